"""TOSA's fixed-point arithmetic. It is done in 64 bits, which no product of its operands passes."""

from kerneldbg.errors import NotRunnableError
from kerneldbg.ir.nodes import Const, Node, cast, op, select
from kerneldbg.ir.numbers import I32, I64, Format
from kerneldbg.mlir.attributes import keyword
from kerneldbg.mlir.operation import Operation


def wide(value: Node) -> Node:
    return cast(value, I64)


def fits(value: Node, element: Format) -> Node:
    return op("ge", value, element.lowest) & op("le", value, element.largest)


def saturated(value: Node, element: Format) -> Node:
    return cast(op("min", op("max", value, element.lowest), element.largest), element)


def half_unit(shift: Node) -> Node:
    """Half of `1 << shift`, rounded down."""
    return op("shl", 1, wide(shift)) >> 1


def scaled(value: Node, multiplier: Node, shift: Node, twice: bool = False) -> Node:
    """`value * multiplier >> shift`, with ties going up.

    To round `twice` is to round away from zero at bit 31 first, as 32-bit hardware does.
    """
    rounding = half_unit(shift)
    if twice:
        nudge = select(op("ge", value, 0), Const(I64, 1 << 30), -(1 << 30))
        rounding += select(op("gt", shift, 31), nudge, 0)
    return wide(value) * wide(multiplier) + rounding >> wide(shift)


def rounds_twice(operation: Operation) -> bool:
    mode = keyword(operation.attributes.get("rounding_mode", "SINGLE_ROUND"))
    if mode not in ("SINGLE_ROUND", "DOUBLE_ROUND"):
        raise NotRunnableError(f"{mode} leaves its result to the implementation")
    return mode == "DOUBLE_ROUND" or bool(operation.attributes.get("double_round"))


def apply_scale(operation: Operation, value: Node, multiplier: Node, shift: Node) -> Node:
    return cast(scaled(value, multiplier, shift, rounds_twice(operation)), I32)
