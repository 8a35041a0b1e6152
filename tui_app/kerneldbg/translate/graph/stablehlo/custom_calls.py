"""The targets of `custom_call` that need no library."""

from kerneldbg import ops
from kerneldbg.ir.graph import TensorType, Value
from kerneldbg.translate.graph.stablehlo.control import unchanged
from kerneldbg.translate.graph.stablehlo.reading import Op, Rule

_HINTS = (
    "Sharding", "LayoutConstraint", "MoveToDevice", "MoveToHost", "annotate_device_placement",
    "xla.sdy.FuncResultSharding",
)  # fmt: skip


def _approximate_top_k(own: Op) -> list[Value]:
    """(operand..., initial...), by a comparator that it names. The exact answer is a right one."""
    operands, axis = own.operands[: len(own.operands) // 2], own.integer("reduction_dim")
    scalars = [TensorType(each.type, ()) for each in operands for _ in range(2)]
    body = own.reader.callee(own.operation.callee)
    comparator = own.reader.nested(body.arguments, scalars, lambda args: own.reader.run(body, args))
    ordered = own.builder.add_all(ops.Sort(axis, comparator), *operands)
    first = ops.Slice((0,) * len(own.shape), own.shape, (1,) * len(own.shape))
    return [own.builder.add(first, each) for each in ordered]


RULES: dict[str, Rule] = {
    **dict.fromkeys(_HINTS, unchanged),
    "ApproxTopK": _approximate_top_k,
    "AllocateBuffer": lambda own: own.add(ops.Empty(own.element, own.shape)),
}
