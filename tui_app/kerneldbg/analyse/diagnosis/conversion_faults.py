"""The ways in which real compilers have got a narrow float conversion wrong, as codecs to try."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from kerneldbg.evaluate.arrays import Codec, decode, encode, rounded
from kerneldbg.ir.numbers import BF16, F16, F32, FORMATS, Format, integer
from kerneldbg.ir.program import Program
from kerneldbg.native.shared import Array, storage_dtype

# From values, their right codes and whether saturation was asked for, to the faulty codes.
Encoder = Callable[[Array, Array, bool], Array]

_ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "towards zero, not to nearest even": np.floor,
    "away from zero, not to nearest even": np.ceil,
    "ties go away from zero, not to even": lambda steps: np.floor(steps + 0.5),
    "ties go towards zero, not to even": lambda steps: np.ceil(steps - 0.5),
    "ties go to odd, not to even": lambda steps: np.rint(steps + 1) - 1,
    "it sees only the first dropped bit": lambda steps: np.rint(np.floor(2 * steps) / 2),
}


@dataclass(frozen=True)
class Fault(Codec):
    """`table` holds the value that each code is taken for, and `formula` makes a wrong program.

    A fault with no `format` is one of place or of scale, and no value is to blame for it.
    """

    description: str
    format: Format | None = None
    table: Array | None = None
    encoder: Encoder | None = None
    formula: Callable[[], Program] | None = None

    def decode(self, bits: Array, element: Format) -> Array:
        if element != self.format or self.table is None:
            return decode(bits, element)
        return np.asarray(self.table[bits])

    def encode(self, values: Array, element: Format, saturate: bool) -> Array:
        right = encode(values, element, saturate)
        if element != self.format or self.encoder is None:
            return right
        return np.asarray(self.encoder(values.astype(np.float64), right, saturate), right.dtype)


def known_faults(read: list[Format], written: list[Format]) -> Iterator[Fault]:
    """For a kernel that converts from the formats `read` and to those `written`."""
    for element in read:
        yield from _decoding_faults(element)
    for element in written:
        yield from _encoding_faults(element)
        for other in _lookalikes(element) if element in read else ():
            table = decode(np.arange(1 << other.bits, dtype=storage_dtype(other)), other)
            yield Fault(f"{other} stands in for {element}", element, table, _written_as(other))


def _written_as(other: Format) -> Encoder:
    return lambda x, _, saturate: encode(x, other, saturate)


def _lookalikes(element: Format) -> list[Format]:
    return [
        each
        for each in FORMATS.values()
        if each.is_float and each.bits == element.bits and each != element
    ]


def _decoding_faults(element: Format) -> Iterator[Fault]:
    codes = np.arange(1 << element.bits, dtype=storage_dtype(element))
    right = decode(codes, element)
    negative, exponent, mantissa = (
        np.array(each) for each in zip(*map(element.fields, range(len(codes))), strict=True)
    )
    as_normal = (1 - 2 * negative) * np.ldexp(
        1 + mantissa / 2**element.mantissa, exponent - element.bias
    )
    subnormal, special = (exponent == 0) & np.isfinite(right), ~np.isfinite(right)
    zero = np.copysign(0, 1 - 2 * negative)
    as_number = np.where(exponent == 0, zero, as_normal)

    def fault(description: str, where: Array, value: Array | float) -> Fault:
        return Fault(
            f"{element} {description}", element, np.where(where, value, right).astype(np.float32)
        )

    if not element.has_zero:
        # To shift the code into an f32's exponent is right for all but the first and the last.
        first, ends = "code 0 is decoded as zero", np.where(special, np.inf, 0)
        yield fault(first, subnormal, 0.0)
        yield fault(f"{first}, and NaN as infinity", subnormal | special, ends)
    yield fault("subnormals are flushed to zero", subnormal, zero)
    yield fault("subnormals are flushed to +0", subnormal & (mantissa > 0), 0.0)
    yield fault("subnormals are decoded as normal numbers", subnormal & (mantissa > 0), as_normal)
    yield fault("zero and subnormals are decoded as normal numbers", subnormal, as_normal)
    yield fault("NaN codes are decoded as numbers", np.isnan(right), as_number)
    yield fault("NaN and infinity codes are decoded as numbers", special, as_number)
    yield fault(
        "NaN with the sign bit set is decoded as a number: the NaN test does not mask the sign",
        np.isnan(right) & (negative == 1),
        as_number,
    )
    yield fault("infinity is decoded as NaN", special, np.nan)
    yield fault("NaN is decoded as infinity", special, np.copysign(np.inf, zero))
    yield fault("NaN is decoded as zero", np.isnan(right), 0.0)
    yield fault("negative zero loses its sign", right == 0, 0.0)
    for other in _lookalikes(element):
        yield Fault(f"{element} is read as {other}", element, decode(codes, other))
    if not element.has_nan:
        top = exponent == exponent.max()
        as_ieee = np.where(mantissa == 0, np.copysign(np.inf, zero), np.nan)
        yield fault("has its top exponent decoded as infinity and NaN", top, as_ieee)
        yield fault("has its largest code decoded as NaN", abs(right) == element.largest, np.nan)
    if element.is_sub_byte:
        yield fault("loses its sign", ~special, abs(right))
        for other in (integer(element.bits), integer(element.bits, signed=False)):
            values = np.array([other.decode(code) for code in range(len(codes))])
            yield fault(f"is read as the integer {other}", ~special, values)
    for shift in (-1, 1):
        yield fault(
            f"is read with an exponent bias of {element.bias + shift}, not {element.bias}",
            ~special,
            right * 2.0**-shift,
        )


def _encoding_faults(element: Format) -> Iterator[Fault]:
    def fault(description: str, encoder: Encoder) -> Fault:
        return Fault(f"conversion to {element} {description}", element, encoder=encoder)

    def step(values: Array) -> Array:
        exponent = np.frexp(np.maximum(abs(values), element.smallest_normal))[1] - 1
        return np.asarray(np.ldexp(1.0, exponent - element.mantissa))

    def rounding(choose: Callable[[Array], Array]) -> Encoder:
        """`choose` takes a magnitude, in steps of the format, to a whole number of steps."""
        return lambda x, _, saturate: encode(
            np.copysign(choose(abs(x) / step(x)) * step(x), x), element, saturate
        )

    def zero(values: Array) -> Array:
        return encode(np.copysign(0.0, values), element)

    def carries(values: Array, right: Array) -> Array:
        return np.asarray(
            (right % (1 << element.mantissa) == 0) & (abs(decode(right, element)) > abs(values))
        )

    def tiny(values: Array) -> Array:
        return np.asarray(abs(values) < element.smallest_normal)

    def wrapped(values: Array, right: Array, _: bool) -> Array:
        wide = replace(
            element,
            bits=element.bits + 8,
            bias=element.bias + (1 << element.exponent + 7),
            specials="fnuz",
        )
        magnitudes = (
            np.vectorize(wide.encode, [np.int64])(np.where(tiny(values), abs(values), 0))
            % element.sign_mask
        )
        return np.where(
            tiny(values) & (values != 0), magnitudes | np.signbit(values) * element.sign_mask, right
        )

    def unclamped(kept: int) -> Encoder:
        """The code goes on counting past the largest, and so many of its values are kept."""

        def encoder(x: Array, right: Array, _: bool) -> Array:
            binade = np.log2(step(x)) + element.mantissa + element.bias - 1
            count = binade * 2**element.mantissa + np.rint(abs(x) / step(x))
            count = np.where(np.isinf(x), (F32.bias + 1 + element.bias) << element.mantissa, count)
            code = np.nan_to_num(count).astype(np.int64) % kept | right & element.sign_mask
            return np.where(abs(x) > element.largest, code, right)

        return encoder

    def clamped(limit: float) -> Encoder:
        return lambda x, *_: encode(np.clip(x, -limit, limit), element)

    if element.has_zero:
        yield fault(
            "loses the carry from subnormal to normal, and gives zero",
            lambda x, right, _: np.where(tiny(x) & carries(x, right), zero(x), right),
        )
        yield fault(
            "loses the rounding carry from the mantissa into the exponent",
            lambda x, right, _: right - carries(x, right) * (1 << element.mantissa),
        )
        yield fault(
            "flushes subnormal results to zero",
            lambda x, right, _: np.where(tiny(decode(right, element)), zero(x), right),
        )
        yield fault(
            "flushes values below the smallest normal to zero",
            lambda x, right, _: np.where(tiny(x), zero(x), right),
        )
        yield fault(
            "keeps the sign of a negative underflow, and the code of minus zero is NaN",
            lambda x, right, _: right | np.signbit(x) * element.sign_mask,
        )
        yield fault("lets the exponent wrap below the normal range", wrapped)
    if not element.mantissa:
        yield fault(
            "keeps the exponent's bits alone, so it rounds towards zero and ignores the sign",
            lambda x, *_: encode(x, F32).view(np.uint32) >> F32.mantissa & element.sign_mask - 1,
        )
    if not element.has_nan:
        yield fault("does not saturate: the code wraps round", unclamped(element.sign_mask))
        yield fault("does not saturate: it carries into the sign", unclamped(1 << element.bits))
        # As if the largest code were NaN, or the top exponent were reserved.
        for code in (element.largest_code - 1, element.top_exponent_code - 1):
            limit = element.decode(code)
            yield fault(f"saturates at {limit:g}, not {element.largest:g}", clamped(limit))
    yield fault(
        "saturates on overflow",
        lambda x, right, _: np.where(np.isinf(x), right, encode(x, element, True)),
    )
    yield fault("saturates on overflow and on infinity", lambda x, *_: encode(x, element, True))
    yield fault("does not saturate on overflow", lambda x, *_: encode(x, element))

    def nudged(towards: float) -> Encoder:
        return lambda x, _, saturate: encode(
            np.where(abs(x) / step(x) % 1 == 0.5, np.nextafter(x, towards), x), element, saturate
        )

    def when_normal(encoder: Encoder) -> Encoder:
        return lambda x, right, saturate: np.where(tiny(x), right, encoder(x, right, saturate))

    for how, choose in _ROUNDINGS.items():
        yield fault(f"has the wrong rounding: {how}", rounding(choose))
        yield fault(
            f"has the wrong rounding of normal results: {how}", when_normal(rounding(choose))
        )

    for way, turn in (("up", np.inf), ("down", -np.inf)):
        yield fault(f"has the wrong rounding: ties go {way}, not to even", nudged(turn))

    def through(middle: Format) -> Encoder:
        return lambda x, _, saturate: encode(rounded(x, middle), element, saturate)

    for middle in (each for each in (F32, F16, BF16) if each.bits > element.bits):
        yield fault(f"has the wrong rounding: it rounds twice, through {middle}", through(middle))
    for other in _lookalikes(element):
        yield fault(f"writes {other} instead", _written_as(other))
