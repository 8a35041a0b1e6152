"""The targets of `custom_call` that need no library."""

from kerneldbg import ops
from kerneldbg.ir.graph import Graph, TensorType, Value
from kerneldbg.translate.graph.stablehlo.control import unchanged
from kerneldbg.translate.graph.stablehlo.reading import MlirOp, MlirRule, Op

HINTS = (
    "Sharding", "LayoutConstraint", "MoveToDevice", "MoveToHost", "annotate_device_placement",
    "xla.sdy.FuncResultSharding",
)  # fmt: skip


def _named_comparator(own: MlirOp) -> Graph:
    operands = own.operands[: len(own.operands) // 2]
    scalars = [TensorType(each.type, ()) for each in operands for _ in range(2)]
    body = own.reader.callee(own.operation.callee)
    return own.reader.nested(body.arguments, scalars, lambda args: own.reader.run(body, args))


def approximate_top_k(own: Op, comparator: Graph, axis: int) -> list[Value]:
    """(operand..., initial...). The exact answer is a right one."""
    operands = own.operands[: len(own.operands) // 2]
    ordered = own.builder.add_all(ops.Sort(axis, comparator), *operands)
    first = ops.Slice((0,) * len(own.shape), own.shape, (1,) * len(own.shape))
    return [own.builder.add(first, each) for each in ordered]


RULES: dict[str, MlirRule] = {
    **dict.fromkeys(HINTS, unchanged),
    "ApproxTopK": lambda own: approximate_top_k(
        own, _named_comparator(own), own.integer("reduction_dim")
    ),
    "AllocateBuffer": lambda own: own.add(ops.Empty(own.element, own.shape)),
}
