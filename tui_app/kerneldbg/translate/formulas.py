"""The formulas of MLIR's scalar ops that are more than one of our own operations.

MLIR's integers have no sign, and its ops do. Ours are signed, so an unsigned op converts first.
"""

from kerneldbg.ir.nodes import Const, Node, bits_of, cast, op, select
from kerneldbg.ir.numbers import BOOL, F64, INDEX, U8, U64, Format, integer
from kerneldbg.ops.functions import Formula

_OPPOSITES = {"ueq": "one", "ugt": "ole", "uge": "olt", "ult": "oge", "ule": "ogt", "uno": "ord"}


def unsigned(value: Node) -> Node:
    if value.type == INDEX:
        return cast(value, U64)
    if value.type == BOOL:
        return convert(value, U8, signed=False)
    return bits_of(value)


def convert(value: Node, target: Format, signed: bool = True) -> Node:
    """Extends, truncates, or crosses between integers and floats."""
    if value.type == target:
        return value
    if value.type == BOOL:
        return select(value, Const(target, -1 if signed else 1), 0)
    if target == BOOL:
        whole = convert(value, integer(8), signed) if value.type.is_float else value
        return op("ne", whole & 1, 0)
    if not signed and not value.type.is_float:
        value = unsigned(value)
    elif not signed and not target.is_float:
        value = cast(value, integer(target.bits, False))
    return cast(value, target)


def as_unsigned(formula: Formula) -> Formula:
    return lambda *args: convert(formula(*map(unsigned, args)), args[0].type)


def as_signed(formula: Formula) -> Formula:
    """A true `i1` is -1."""

    def widened(*args: Node) -> Node:
        if args[0].type != BOOL:
            return formula(*args)
        return convert(formula(*(convert(each, integer(8)) for each in args)), BOOL)

    return widened


def in_doubles(formula: Formula) -> Formula:
    return lambda *args: cast(formula(*(convert(each, F64) for each in args)), args[0].type)


def _floored(left: Node, right: Node) -> Node:
    """Whether `left // right` lies below the quotient that is rounded towards zero."""
    return op("ne", left % right, 0) & (op("lt", left, 0) ^ op("lt", right, 0))


def quotient(left: Node, right: Node) -> Node:
    if left.type == INDEX:
        # The analysis of positions knows only division that rounds down.
        return left // right + select(_floored(left, right), Const(INDEX, 1), 0)
    return op("div", left, right)


def remainder(left: Node, right: Node) -> Node:
    return left % right - select(_floored(left, right), right, 0)


def ceiling(left: Node, right: Node) -> Node:
    return left // right + select(op("ne", left % right, 0), Const(left.type, 1), 0)


def ones(bits: Node) -> Node:
    return sum((bits >> n & 1 for n in range(1, bits.type.bits)), bits & 1)


def leading_zeros(value: Node) -> Node:
    tests = (op("eq", unsigned(value) >> n, 0) for n in range(value.type.bits))
    counts = [convert(test, value.type, signed=False) for test in tests]
    return sum(counts[1:], counts[0])


def trailing_zeros(value: Node) -> Node:
    if value.type == BOOL:
        return value ^ True
    return as_unsigned(ones)((value ^ -1) & (value - 1))


def upper_product(left: Node, right: Node, signed: bool) -> Node:
    """The half of a product that does not fit in the type of its factors."""
    if left.type.bits <= 32:
        whole = convert(left, integer(64), signed) * convert(right, integer(64), signed)
        return convert(whole >> left.type.bits, left.type)
    # Long multiplication, with digits of 32 bits.
    digit = (1 << 32) - 1
    (a, b), (c, d) = ((unsigned(each) >> 32, unsigned(each) & digit) for each in (left, right))
    middle = a * d + (b * d >> 32)
    upper = cast(a * c + (middle >> 32) + (b * c + (middle & digit) >> 32), left.type)
    if not signed:
        return upper
    return upper - select(op("lt", left, 0), right, 0) - select(op("lt", right, 0), left, 0)


def compare_integers(name: str, left: Node, right: Node) -> Node:
    if name[0] == "u":
        left, right = unsigned(left), unsigned(right)
    elif name[0] == "s" and left.type == BOOL:
        left, right = convert(left, integer(8)), convert(right, integer(8))
    return op(name[-2:], left, right)


def compare_floats(name: str, left: Node, right: Node) -> Node:
    """Our comparisons are false on NaN, but for `ne`. The unordered ones negate an ordered one."""
    if name in ("true", "false"):
        return Const(BOOL, name == "true")
    if name == "une":
        return op("ne", left, right)
    if name[0] == "u":
        return compare_floats(_OPPOSITES[name], left, right) ^ True
    if name == "ord":
        return op("eq", left, left) & op("eq", right, right)
    if name == "one":
        return op("lt", left, right) | op("gt", left, right)
    return op(name[1:], left, right)
