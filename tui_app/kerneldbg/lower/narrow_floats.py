"""Conversions between narrow and wide floats, as integer and float operations on their bits.

Each is straight-line code, the same for scalars and vectors, and needs no run-time library.
"""

from collections.abc import Callable

from kerneldbg.ir.nodes import Node, cast, op, select
from kerneldbg.ir.numbers import F32, I32, U32, Format, integer

# Gives a value a name and a label, and returns the variable that holds it.
Let = Callable[[str, str, Node], Node]
# The label of the only steps that use float arithmetic.
SUBNORMAL = "subnormal"


def _bits(value: Node) -> Node:
    return cast(value, integer(value.type.bits, signed=False), "bitcast")


def extend(value: Node, let: Let) -> Node:
    """From a narrow float to f32, which holds every value of it."""
    narrow = value.type
    to_top = F32.bits - narrow.bits
    code = let("code", "bits", cast(_bits(value), U32))
    if narrow.bias == F32.bias:
        return let("wide", "mantissa", cast(code << to_top, F32, "bitcast"))
    sign = let("sign", "sign", (code & narrow.sign_mask) << to_top)
    magnitude = let("magnitude", "sign", code & (narrow.sign_mask - 1))
    aligned = magnitude << (F32.mantissa - narrow.mantissa)
    rebias = (F32.bias - narrow.bias) << F32.mantissa
    normal = let("normal", "exponent rebias", aligned + rebias)
    # With a zero exponent, the code counts steps of the smallest subnormal.
    tiny = let("tiny", SUBNORMAL, cast(cast(magnitude, I32), F32) * narrow.smallest_subnormal)
    is_tiny = op("lt", magnitude, 1 << narrow.mantissa)
    finite = let("finite", SUBNORMAL, select(is_tiny, _bits(tiny), normal))
    if narrow.specials == "ieee":
        is_special = op("gt", magnitude, narrow.largest_code)
        unsigned = select(is_special, normal | F32.top_exponent_code, finite)
    else:
        tested = code if narrow.specials == "fnuz" else magnitude
        unsigned = select(op("eq", tested, narrow.nan_code), F32.nan_code, finite)
    unsigned = let("unsigned", "NaN", unsigned)
    return let("wide", "sign", cast(unsigned | sign, F32, "bitcast"))


def fused(*doubles: Node, note: str, let: Let) -> Node:
    """`a * b + c` of narrow floats, rounded to odd, so that narrowing it rounds only once."""
    left, right, addend = doubles
    product = let("product", note, left * right)
    total = let("total", note, product + addend)
    part = let("part", "rounding", total - product)
    lost = let("lost", "rounding", (product - (total - part)) + (addend - part))
    bits = _bits(total)
    odd = select(op("lt", lost, 0) ^ op("lt", total, 0), bits - 1, bits) | 1
    return select(op("gt", op("abs", lost), 0), cast(odd, total.type, "bitcast"), total)


def truncate(value: Node, narrow: Format, saturate: bool, let: Let) -> Node:
    """From f32 or f64 to a narrow float, rounding once, to nearest even."""
    wide = value.type
    bits = let("bits", "bits", _bits(value))
    sign = let("sign", "sign", (bits >> (wide.bits - narrow.bits)) & narrow.sign_mask)
    magnitude = let("magnitude", "sign", bits & (wide.sign_mask - 1))
    rebias = (wide.bias - narrow.bias) << wide.mantissa
    rebiased = let("rebiased", "exponent rebias", magnitude - rebias)
    # Just under half a step, and one more if the result is odd. A carry goes into the exponent.
    dropped = wide.mantissa - narrow.mantissa
    half_step = 1 << (dropped - 1)
    nudge = ((magnitude >> dropped) & 1) + (half_step - 1)
    code = let("normal", "rounding", (rebiased + nudge) >> dropped)
    if narrow.bias != wide.bias:
        # The last place of this sum is one subnormal step, so the addition does the rounding.
        anchor = narrow.smallest_subnormal * 2**wide.mantissa
        steps = _bits(cast(magnitude, wide, "bitcast") + anchor) - wide.encode(anchor)
        is_tiny = op("lt", magnitude, wide.encode(narrow.smallest_normal))
        code = let("finite", SUBNORMAL, select(is_tiny, let("tiny", SUBNORMAL, steps), code))
    code = let("clamped", "overflow", op("min", code, narrow.overflow_code(saturate)))
    is_nan = op("gt", magnitude, wide.top_exponent_code)
    code = let("unsigned", "NaN", select(is_nan, narrow.nan_code, code))
    signed = code | sign
    if narrow.specials == "fnuz":
        # Minus zero's code is NaN.
        signed = select(op("eq", code, 0), code, signed)
    narrow_bits = cast(signed, integer(narrow.bits, signed=False))
    return let("narrow", "sign", cast(narrow_bits, narrow, "bitcast"))
