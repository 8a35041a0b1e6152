"""Conversions between narrow and wide floats, as integer and float operations on their bits.

Each is straight-line code, the same for scalars and vectors, and needs no run-time library.
"""

from collections.abc import Callable

from kerneldbg.ir.nodes import Const, Node, bits_of, cast, op, select
from kerneldbg.ir.numbers import F32, I32, U32, Format, integer

# Gives a value a name and a label, and returns the variable that holds it.
Let = Callable[[str, str, Node], Node]
# The label of the only steps that use float arithmetic.
SUBNORMAL = "subnormal"


def extend(value: Node, let: Let) -> Node:
    """From a narrow float to f32, which holds every value of it."""
    narrow = value.type
    to_top = F32.bits - narrow.bits
    code = let("code", "bits", cast(bits_of(value), U32))
    if narrow.bias == F32.bias and narrow.has_infinity:
        return let("wide", "mantissa", cast(code << to_top, F32, "bitcast"))
    sign, magnitude = None, code
    if narrow.is_signed:
        sign = let("sign", "sign", (code & narrow.sign_mask) << to_top)
        magnitude = let("magnitude", "sign", code & (narrow.sign_mask - 1))
    aligned = magnitude << (F32.mantissa - narrow.mantissa)
    rebias = (F32.bias - narrow.bias) << F32.mantissa
    normal = let("normal", "exponent rebias", aligned + rebias)
    if narrow.has_zero:
        # With a zero exponent, the code counts steps of the smallest subnormal.
        steps = cast(cast(magnitude, I32), F32)
        tiny = bits_of(let("tiny", SUBNORMAL, steps * narrow.smallest_subnormal))
    else:
        # The lowest power of two is a subnormal of f32.
        tiny = Const(U32, F32.encode(narrow.lowest))
    is_tiny = op("lt", magnitude, 1 << narrow.mantissa)
    finite = let("finite", SUBNORMAL, select(is_tiny, tiny, normal))
    unsigned = finite
    if narrow.has_infinity:
        is_special = op("gt", magnitude, narrow.largest_code)
        unsigned = let(
            "unsigned", "NaN", select(is_special, normal | F32.top_exponent_code, finite)
        )
    elif narrow.has_nan:
        tested = code if narrow.specials == "fnuz" else magnitude
        is_nan = op("eq", tested, narrow.nan_code)
        unsigned = let("unsigned", "NaN", select(is_nan, F32.nan_code, finite))
    if sign is None:
        return let("wide", "exponent", cast(unsigned, F32, "bitcast"))
    return let("wide", "sign", cast(unsigned | sign, F32, "bitcast"))


def fused(*doubles: Node, note: str, let: Let) -> Node:
    """`a * b + c` of narrow floats, rounded to odd, so that narrowing it rounds only once."""
    left, right, addend = doubles
    product = let("product", note, left * right)
    total = let("total", note, product + addend)
    part = let("part", "rounding", total - product)
    lost = let("lost", "rounding", (product - (total - part)) + (addend - part))
    bits = bits_of(total)
    odd = select(op("lt", lost, 0) ^ op("lt", total, 0), bits - 1, bits) | 1
    return select(op("gt", op("abs", lost), 0), cast(odd, total.type, "bitcast"), total)


def truncate(value: Node, narrow: Format, saturate: bool, let: Let) -> Node:
    """From f32 or f64 to a narrow float, rounding once, to nearest even."""
    wide = value.type
    bits = let("bits", "bits", bits_of(value))
    sign = None
    if narrow.is_signed:
        sign = let("sign", "sign", (bits >> (wide.bits - narrow.bits)) & narrow.sign_mask)
    magnitude = let("magnitude", "sign", bits & (wide.sign_mask - 1))
    rebias = (wide.bias - narrow.bias) << wide.mantissa
    rebiased = let("rebiased", "exponent rebias", magnitude - rebias)
    # Just under half a step, and one more if the result is odd. A carry goes into the exponent.
    dropped = wide.mantissa - narrow.mantissa
    half_step = 1 << (dropped - 1)
    # With no mantissa the last bit is the leading one, which is always odd.
    nudge = ((magnitude >> dropped) & 1) + (half_step - 1) if narrow.mantissa else half_step
    code = let("normal", "rounding", (rebiased + nudge) >> dropped)
    if not narrow.has_zero:
        is_tiny = op("lt", magnitude, wide.encode((narrow.decode(0) + narrow.decode(1)) / 2))
        code = let("finite", SUBNORMAL, select(is_tiny, 0, code))
    elif narrow.bias != wide.bias:
        # The last place of this sum is one subnormal step, so the addition does the rounding.
        anchor = narrow.smallest_subnormal * 2**wide.mantissa
        steps = bits_of(cast(magnitude, wide, "bitcast") + anchor) - wide.encode(anchor)
        is_tiny = op("lt", magnitude, wide.encode(narrow.smallest_normal))
        code = let("finite", SUBNORMAL, select(is_tiny, let("tiny", SUBNORMAL, steps), code))
    code = let("clamped", "overflow", op("min", code, narrow.overflow_code(saturate)))
    if sign is None:
        is_positive = op("gt", cast(bits, integer(wide.bits), "bitcast"), 0)
        code = let("positive", "sign", select(is_positive, code, narrow.encode(-1, saturate)))
    is_nan = op("gt", magnitude, wide.top_exponent_code)
    code = let("unsigned", "NaN", select(is_nan, narrow.nan_code, code))
    signed = code
    if sign is not None:
        # Where there is no NaN, one becomes the zero of the other sign.
        signed = code | sign if narrow.has_nan else code ^ sign
    if narrow.specials == "fnuz":
        # Minus zero's code is NaN.
        signed = select(op("eq", code, 0), code, signed)
    narrow_bits = cast(signed, integer(narrow.bits, signed=False))
    return let(
        "narrow", "exponent" if sign is None else "sign", cast(narrow_bits, narrow, "bitcast")
    )
