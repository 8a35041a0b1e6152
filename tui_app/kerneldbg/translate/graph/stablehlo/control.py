"""Loops, branches, calls, and the ops that only hand values on."""

from kerneldbg.errors import NotRunnableError
from kerneldbg.ir.graph import TensorType, Value
from kerneldbg.ir.numbers import BOOL, I32
from kerneldbg.ops.shape_rules import require, require_each, require_types
from kerneldbg.translate.graph.reader import Bundle
from kerneldbg.translate.graph.stablehlo.reading import MlirOp, MlirRule, Op


def _while(own: MlirOp) -> list[Value]:
    require_each(2, regions=own.operation.regions)
    condition, body = (own.reader.region(own.operation, number) for number in range(2))
    return own.builder.loop(condition, body, *own.operands)


def _branching(own: MlirOp, chooser: TensorType, order: int) -> list[Value]:
    require_types("it chooses by", own.operands, [chooser])
    numbers = range(len(own.operation.regions))
    branches = [own.reader.region(own.operation, number) for number in numbers]
    return own.builder.case(own.operands[0], branches[::order])


def _member(own: Op) -> Value:
    [whole], number = own.operands, own.integer("index")
    if not isinstance(whole, Bundle):
        raise NotRunnableError("its operand is not a tuple that was made here")
    require(0 <= number < len(whole.members), f"its tuple has no element {number}")
    return whole.members[number]


def unchanged(own: Op) -> list[Value]:
    return list(own.operands)


RULES: dict[str, MlirRule] = {
    "while": _while,
    "case": lambda own: _branching(own, TensorType(I32, ()), 1),
    "if": lambda own: _branching(own, TensorType(BOOL, ()), -1),
    "composite": lambda own: own.reader.call(own.operation, own.operation.callee, own.operands),
    "copy": unchanged,
}
ON_TUPLES: dict[str, MlirRule] = {
    "tuple": lambda own: Bundle.of(own.operands),
    "get_tuple_element": _member,
    "optimization_barrier": unchanged,
}
