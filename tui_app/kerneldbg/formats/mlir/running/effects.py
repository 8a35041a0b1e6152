"""Which globals a function writes to, directly, through a view or in a function that it calls."""

from collections.abc import Iterator, Sequence

from kerneldbg.formats.mlir.operation import Operation, walk
from kerneldbg.formats.mlir.running.scope import Scope
from kerneldbg.formats.mlir.structure import STRUCTURED
from kerneldbg.formats.mlir.tokens import prefixed
from kerneldbg.formats.mlir.types import Type

# Op -> which operand it writes to.
_WRITES = {
    **dict.fromkeys(("memref.store", "memref.copy", "affine.store", "affine.vector_store"), 1),
    **dict.fromkeys(("vector.store", "vector.transfer_write"), 1),
    **dict.fromkeys(("vector.maskedstore", "vector.scatter", "vector.compressstore"), 0),
    "bufferization.materialize_in_destination": 1,
}
_VIEWS = (
    "subview", "view", "cast", "reshape", "expand_shape", "collapse_shape", "transpose",
    "extract_strided_metadata", "assume_alignment",
)  # fmt: skip


def written_globals(function: Operation, scope: Scope) -> dict[str, Type]:
    return {
        str(op.attributes.get("name", op.symbol)).strip('@"'): op.result_types[0]
        for op in _Search(scope).written(function, [])
    }


class _Search:
    """A global is known by the `memref.get_global` that names it."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._seen: set[tuple[Operation | None, ...]] = set()

    def written(self, function: Operation, args: Sequence[Operation | None]) -> Iterator[Operation]:
        if not function.body or (function, *args) in self._seen:
            return
        self._seen.add((function, *args))
        roots = dict(zip(function.body.arguments, args, strict=False))
        for op in walk([function]):
            given = [roots.get(name) for name in op.operands]
            if op.name == "memref.get_global":
                roots[op.results[0]] = op
            elif op.results:
                is_view = op.name.startswith("memref.") and op.name.endswith(_VIEWS)
                roots[op.results[0]] = given[0] if is_view else None
            if callee := self._scope.find(op.callee):
                yield from self.written(callee, given)
            yield from filter(None, _targets(op, given))


def _targets(op: Operation, given: Sequence[Operation | None]) -> Sequence[Operation | None]:
    if op.name in STRUCTURED:
        if outs := op.clause("outs"):
            return given[-len(prefixed(outs.pieces)) :]
        return given[-op.attributes.get("operandSegmentSizes", [1])[-1] :]
    if (position := _WRITES.get(op.name)) is not None:
        return given[position : position + 1]
    return []
