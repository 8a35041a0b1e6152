"""Which memory a function may write to: directly, or through views, regions and calls."""

from kerneldbg.mlir.operation import Operation
from kerneldbg.mlir.types import Type
from kerneldbg.translate.running import printing
from kerneldbg.translate.running.flow import Definition, Flow, reachable
from kerneldbg.translate.structure import STRUCTURED, input_count

# These only read a memref that is their first operand, or give a view of it.
_READERS = {
    "memref": "load copy dim rank prefetch dealloc subview view cast reinterpret_cast reshape "
    "expand_shape collapse_shape transpose memory_space_cast extract_strided_metadata "
    "assume_alignment",
    "affine": "load vector_load prefetch",
    "vector": "load maskedload expandload gather transfer_read type_cast",
    "linalg": "softmax pack unpack",
    "bufferization": "clone to_tensor",
}
READS_FIRST = {f"{dialect}.{op}" for dialect, ops in _READERS.items() for op in ops.split()}
# These pass their operands on, and the flow of values says where to.
_PASSING = ("scf.", "cf.", "affine.for", "affine.yield", "func.return", "arith.select")


def is_written(memref: Definition, flow: Flow) -> bool:
    """An op that we know nothing of is taken to write."""
    views = reachable([memref], lambda each: (v for v in each.feeds if _may_be_memref(v.type)))
    return not all(_only_reads(op, position, flow) for view in views for op, position in view.uses)


def written_globals(flow: Flow) -> dict[str, Type]:
    return {
        str(op.attributes.get("name", op.symbol)).strip('@"'): results[0].type
        for op, results in flow.results.items()
        if op.name == "memref.get_global" and is_written(results[0], flow)
    }


def _may_be_memref(declared: Type) -> bool:
    return declared.kind == "memref" or not declared.format


def _only_reads(op: Operation, position: int, flow: Flow) -> bool:
    if op.name in STRUCTURED:
        return position < input_count(op)
    if op.callee:
        callee = flow.scope.find(op.callee)
        return bool(callee and callee.body) or printing.is_routine(op.callee)
    if "writable" in op.pieces or "writable" in op.attributes:
        # Bufferization is free to put its results there.
        return False
    return op.name.startswith(_PASSING) or (op.name in READS_FIRST and position == 0)
