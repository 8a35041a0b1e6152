"""Finds the ops at which a function may be undefined, so that only such functions are watched."""

from collections.abc import Callable, Sequence
from contextlib import closing

from kerneldbg.mlir.attributes import Dense
from kerneldbg.mlir.flags import promises
from kerneldbg.mlir.operation import Operation
from kerneldbg.translate import scalars
from kerneldbg.translate.graph.reader import is_partial
from kerneldbg.translate.llvm_dialect.table import LOWERED_FROM
from kerneldbg.translate.running.flow import Definition, Flow, reachable
from kerneldbg.translate.running.holes import is_covered
from kerneldbg.translate.running.machine import is_expressed
from kerneldbg.translate.running.scope import Scope
from kerneldbg.translate.running.taint import Taint
from kerneldbg.translate.structure import STRUCTURED, ignores_output, implied_op, input_count

_ALLOCATIONS = (
    "tensor.empty", "bufferization.alloc_tensor", "memref.alloc", "memref.alloca", "memref.realloc",
)  # fmt: skip
_LOWERED_ALLOCATIONS = ("llvm.alloca", "malloc", "aligned_alloc")
# These set every element of their second operand.
_OVERWRITES = (
    "memref.copy", "linalg.softmax", "linalg.pack", "linalg.unpack", "tensor.pack", "tensor.unpack",
)  # fmt: skip
# How many of its first operands decide what runs.
_DECIDED_BY = {
    "scf.if": 1, "scf.condition": 1, "scf.index_switch": 1, "scf.for": 3,
    "cf.cond_br": 1, "cf.switch": 1, "llvm.cond_br": 1, "llvm.switch": 1,
}  # fmt: skip
_BLIND = (".dim", ".rank", ".dealloc")
_ACCESSES = {
    "memref": "load store atomic_rmw subview",
    "affine": "load store vector_load vector_store",
    "tensor": "extract insert extract_slice insert_slice parallel_insert_slice",
    "vector": "load store maskedload maskedstore gather scatter transfer_read transfer_write "
    "extract insert extractelement insertelement",
}
_INDEXED = {f"{dialect}.{op}" for dialect, ops in _ACCESSES.items() for op in ops.split()}
# Ops of other dialects that take positions from a tensor.
INDEXED_BY_DATA: set[str] = set()
# These hold no number that their first operand does not.
_SAME_NUMBERS = (
    "vector.broadcast", "vector.splat", "vector.extract", "vector.shape_cast", "tensor.splat",
    "arith.index_cast", "llvm.extractvalue", "builtin.unrealized_conversion_cast",
)  # fmt: skip


def risky_lines(
    function: Operation,
    scope: Scope,
    certain: bool = False,
    is_dropped: Callable[[Taint], bool] = lambda _: False,
) -> frozenset[int]:
    """With `certain`, unwritten memory is no reason to watch, unless data steers the code.

    It is then read on every input or on none, and holds a pattern that shows in the results.
    Nor is `ub.poison`, if it `is_dropped` before it reaches them.
    """
    with closing(Flow(function, scope)) as flow:
        risks = _Risks(flow)
        found = [op for op in flow.operands if risks.at(op)]
        poisons = {op for op in found if op.name == "ub.poison"}
        taint = Taint.of(flow, poisons, risks.data) if poisons else None
    if taint and is_dropped(taint):
        found = [op for op in found if op not in poisons]
    if certain and all(op.name in _ALLOCATIONS for op in found) and not risks.is_steered():
        return frozenset()
    return frozenset(op.line for op in found)


class _Risks:
    def __init__(self, flow: Flow) -> None:
        self._flow = flow
        values = [each for results in flow.results.values() for each in results]
        memory = (each for each in values if _is_memory(each))
        self.data = reachable([*flow.parameters, *memory], lambda each: each.feeds)
        addresses = (e for e in values if e.maker and e.maker.name == "llvm.getelementptr")
        self._offsets = reachable(addresses, lambda each: each.sources)
        masks = (op for op in flow.operands if op.name == "vector.mask")
        self._masked = {each for op in masks for each in _nested(op)}

    def is_steered(self) -> bool:
        deciding = (
            each
            for op, operands in self._flow.operands.items()
            for each in operands[: _DECIDED_BY.get(op.name, 0)]
        )
        return not self.data.isdisjoint(deciding)

    def at(self, op: Operation) -> bool:
        operands, results = self._flow.operands[op], self._flow.results[op]
        if is_expressed(op.name):
            # Its regions are written out with it, under its line.
            return is_partial(op) or any(map(self.at, _nested(op)))
        if op.name in INDEXED_BY_DATA or scalars.loses_nan(op):
            return True
        if op.name in _INDEXED:
            return any(each in self.data for each in _indexes(op, operands))
        if op.name in _ALLOCATIONS:
            return any(map(self._may_be_read_unwritten, results))
        if op.name == "ub.poison":
            is_idle = all(self._is_idle_padding(*use) for each in results for use in each.uses)
            return not (is_idle or is_covered(results[0], self._flow))
        if op.name in ("llvm.mlir.poison", "llvm.mlir.undef"):
            # Lowering builds every vector and every struct on one of these.
            return any(each.type.format and not each.type.element for each in results)
        if op.name in _LOWERED_ALLOCATIONS or op.callee in _LOWERED_ALLOCATIONS:
            return True
        if promises(op) and not all(map(self._is_bookkeeping, results)):
            return True
        return self._may_leave_domain(op, operands)

    def _is_idle_padding(self, user: Operation, position: int) -> bool:
        """A lane takes it if it is out of bounds, or if a mask leaves it out."""
        if user.name != "vector.transfer_read" or position < len(user.operands) - 1:
            return False
        return all(user.attributes.get("in_bounds", [False])) and user not in self._masked

    def _is_bookkeeping(self, value: Definition) -> bool:
        """Arithmetic on counters and addresses, which comes nowhere near 64 bits."""
        from_counters = value not in self.data and not all(map(_numbers, value.sources))
        return value.type.kind in ("index", "i64") and (from_counters or value in self._offsets)

    def _may_leave_domain(self, op: Operation, operands: Sequence[Definition]) -> bool:
        name = LOWERED_FROM.get(op.name.removeprefix("llvm."), op.name)
        if name in STRUCTURED:
            name, operands = implied_op(op, [e.type for e in operands]), operands[: input_count(op)]
        if not (operands and (scalar := scalars.OPS.get(name)) and scalar.domain):
            return False
        element = operands[-1].type.format
        if element and (numbers := _numbers(operands[-1])):
            return not all(scalar.domain(element.round(each), element) for each in numbers)
        return operands[-1].type.kind != "index" or operands[-1] in self.data

    def _may_be_read_unwritten(self, memory: Definition) -> bool:
        """A tensor is as it was made at every use, and a memref only at its first."""
        uses = [(op, position) for op, position in memory.uses if not op.name.endswith(_BLIND)]
        if memory.type.kind == "memref" and uses and memory.maker:
            first, blocks = uses[0][0], self._flow.block_of
            if blocks[first] is not blocks[memory.maker]:
                return True
            uses = [use for use in uses if use[0] is first]
        return not all(self._overwrites(*use) for use in uses)

    def _overwrites(self, op: Operation, position: int) -> bool:
        if op.name not in STRUCTURED:
            return op.name in _OVERWRITES and position == 1
        elements = self._flow.arguments[op.body] if op.body else []
        is_unused = bool(op.body) and not any(each.uses for each in elements[position:][:1])
        return position >= input_count(op) and (is_unused or ignores_output(op))


def _nested(op: Operation) -> list[Operation]:
    return [each for region in op.regions for block in region for each in block.operations]


def _is_memory(value: Definition) -> bool:
    """What it holds came from elsewhere, as far as the flow of values can tell."""
    return value.type.kind == "memref" or value.type.kind.endswith((".tensor", "llvm.ptr"))


def _indexes(op: Operation, operands: Sequence[Definition]) -> Sequence[Definition]:
    if op.name in ("vector.gather", "vector.scatter"):
        return operands[1:-2]
    stores_first = any(verb in op.name for verb in (".store", ".insert", "atomic"))
    rest = operands[2 if stores_first else 1 :]
    return [each for each in rest if each.type.kind in ("index", "?") or "element" in op.name]


def _numbers(value: Definition) -> list[float]:
    """Those that it holds, if it is a constant."""
    while value.maker and value.maker.name in _SAME_NUMBERS and value.sources:
        value = value.sources[0]
    if not (value.maker and value.maker.name.endswith(".constant")):
        return []
    written = value.maker.attributes.get("value")
    if isinstance(written, Dense):
        return written.values()
    return [written] if isinstance(written, int | float) else []
