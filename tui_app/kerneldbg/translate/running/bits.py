"""Values that are smaller than a byte, taken out of bytes and put into them, low bits first."""

import functools
import math
from collections.abc import Callable

from kerneldbg.ir.nodes import Const, Node, Read, cast
from kerneldbg.ir.numbers import U8, U64, Format, integer
from kerneldbg.translate.formulas import convert


def _code(value: Node, word: Format) -> Node:
    if value.type.is_float:
        value = cast(value, integer(value.type.bits), "bitcast")
    return convert(value, word, signed=False)


def _value(code: Node, element: Format) -> Node:
    """Of the low bits."""
    if not element.is_float:
        return convert(code, element)
    return cast(cast(code, integer(element.bits)), element, "bitcast")


def regrouped(source: Callable[[Node], Node], old: Format, new: Format, position: Node) -> Node:
    """One element of `new`, in the bits that a row of `old` makes."""
    unit = math.gcd(old.bits, new.bits)

    def piece(offset: int) -> Node:
        bit = position * new.bits + offset
        shifted = _code(source(bit // old.bits), U64) >> cast(bit % old.bits, U64)
        return (shifted & (1 << unit) - 1) << offset

    return _value(functools.reduce(Node.__or__, map(piece, range(0, new.bits, unit))), new)


def _place(packed: Read) -> tuple[Read, Node]:
    """The byte that holds an element, and the element's first bit there."""
    [position], count = packed.indexes, 8 // packed.type.bits
    shift = cast(position % count * packed.type.bits, U8)
    return Read(U8, packed.tensor, (position // count,)), shift


def extracted(packed: Read) -> Node:
    byte, shift = _place(packed)
    return _value(byte >> shift, packed.type)


def inserted(packed: Read, value: Node) -> tuple[Read, Node]:
    """The byte that holds an element, and what it is once the element is `value`."""
    byte, shift = _place(packed)
    others = (Const(U8, (1 << value.type.bits) - 1) << shift) ^ 0xFF
    return byte, (byte & others) | (_code(value, U8) << shift)
