"""Number formats as data. One description drives decoding, encoding, lowering and display."""

import ctypes
import math
import struct
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal

from kerneldbg.caches import cached_property


@dataclass(frozen=True, repr=False)
class Format:
    """An element type.

    `specials` says where a float keeps its non-numbers. ieee: the top exponent is infinity and
    NaN. fn: no infinity, and all ones is NaN. fnuz: no infinity, and minus zero's code is NaN.
    none: every code is a number. Without `has_zero`, the lowest exponent is one like the rest,
    so there are no subnormals either.

    A format of under 8 bits takes a byte in our memory: a float's code, or an integer's value.
    """

    name: str
    kind: Literal["float", "signed", "unsigned", "bool"]
    bits: int
    mantissa: int = 0
    bias: int = 0
    specials: Literal["ieee", "fn", "fnuz", "none"] = "ieee"
    has_sign_bit: bool = True
    has_zero: bool = True

    def __repr__(self) -> str:
        return self.name

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Format) and self.name == other.name)

    def __hash__(self) -> int:
        return hash(self.name)

    @cached_property
    def is_float(self) -> bool:
        return self.kind == "float"

    @cached_property
    def is_narrow(self) -> bool:
        """A float that hosts have no arithmetic for, so it travels as its bits."""
        return self.is_float and self.bits < 32

    @cached_property
    def is_sub_byte(self) -> bool:
        """A number that leaves part of its byte unused, and that others may pack."""
        return self.bits < 8 and self.kind != "bool"

    @property
    def is_signed(self) -> bool:
        return self.has_sign_bit if self.is_float else self.kind == "signed"

    @property
    def has_nan(self) -> bool:
        return self.is_float and self.specials != "none"

    @property
    def has_infinity(self) -> bool:
        return self.is_float and self.specials == "ieee"

    @cached_property
    def size(self) -> int:
        return (self.bits + 7) // 8

    @property
    def exponent(self) -> int:
        return self.bits - self.has_sign_bit - self.mantissa

    @property
    def sign_mask(self) -> int:
        """The bit above the magnitude. In a float with no sign, it lies outside the code."""
        return 1 << (self.bits - self.has_sign_bit)

    @property
    def sign_bit(self) -> int:
        """The part of `sign_mask` that lies within a code."""
        return self.sign_mask * self.has_sign_bit

    @property
    def top_exponent_code(self) -> int:
        return ((1 << self.exponent) - 1) << self.mantissa

    @property
    def largest_code(self) -> int:
        if self.specials == "ieee":
            return self.top_exponent_code - 1
        return self.sign_mask - (2 if self.specials == "fn" else 1)

    @property
    def nan_code(self) -> int:
        """What a NaN becomes. Where there is none, that is minus zero, as in ml_dtypes."""
        if self.specials == "ieee":
            return self.top_exponent_code | 1 << (self.mantissa - 1)
        return self.largest_code + 1

    @property
    def largest(self) -> float:
        if self.is_float:
            return self.decode(self.largest_code)
        return (self.sign_mask if self.kind == "signed" else 1 << self.bits) - 1

    @property
    def lowest(self) -> float:
        if self.is_float:
            return -self.largest if self.is_signed else self.decode(0)
        return -self.sign_mask if self.kind == "signed" else 0

    @property
    def smallest_normal(self) -> float:
        return math.ldexp(1, self.has_zero - self.bias)

    @property
    def smallest_subnormal(self) -> float:
        return math.ldexp(self.smallest_normal, -self.mantissa)

    def fields(self, code: int) -> tuple[int, int, int]:
        """The sign, exponent and mantissa of a float's code."""
        exponent, mantissa = divmod(code % self.sign_mask, 1 << self.mantissa)
        return code // self.sign_mask, exponent, mantissa

    def decode(self, code: int) -> float:
        if not self.is_float:
            return code - (1 << self.bits) if code > self.largest else code
        sign, exponent, mantissa = self.fields(code)
        magnitude = code % self.sign_mask
        if self.specials == "ieee" and magnitude == self.top_exponent_code:
            return -math.inf if sign else math.inf
        if self.specials == "fnuz" and code == self.nan_code:
            return math.nan
        if magnitude > self.largest_code:
            payload = mantissa << F64.mantissa - self.mantissa or F64.nan_code
            bits = sign * F64.sign_mask | F64.top_exponent_code | payload
            return float(struct.unpack("<d", struct.pack("<Q", bits))[0])
        significand = mantissa + (1 << self.mantissa if exponent >= self.has_zero else 0)
        value = math.ldexp(significand, max(exponent, self.has_zero) - self.bias - self.mantissa)
        return -value if sign else value

    def encode(self, value: float, saturate: bool = False) -> int:
        """The code nearest to `value`, ties to even. Integers wrap, and a NaN keeps its bits."""
        if not self.is_float:
            return int(value) % (1 << self.bits)
        sign = self.sign_mask if math.copysign(1, value) < 0 else 0
        if (sign and not self.is_signed) or (value == 0 and not self.has_zero):
            return 0 if saturate and not math.isnan(value) else self.nan_code
        if math.isnan(value) and not self.has_nan:
            return sign ^ self.nan_code
        if math.isnan(value):
            payload = F64.fields(*struct.unpack("<Q", struct.pack("<d", value)))[2]
            kept = payload >> F64.mantissa - self.mantissa if self.specials == "ieee" else 0
            return sign | (self.top_exponent_code | kept if kept else self.nan_code)
        magnitude = self.largest_code + 1
        if math.isfinite(value):
            exponent = math.frexp(max(abs(value), self.smallest_normal))[1] - 1
            steps = round(Fraction(abs(value)) / Fraction(2) ** (exponent - self.mantissa))
            magnitude = max(((exponent + self.bias - 1) << self.mantissa) + steps, 0)
        magnitude = min(magnitude, self.overflow_code(saturate))
        if magnitude == 0 and self.specials == "fnuz":
            return 0
        return magnitude | sign

    def overflow_code(self, saturate: bool) -> int:
        """One past the largest code is infinity, or else NaN. With neither, a format saturates."""
        return self.largest_code if saturate or not self.has_nan else self.largest_code + 1

    def round(self, value: float) -> float:
        if self is F32 and isinstance(value, float) and not math.isnan(value):
            # The CPU rounds alike, and far faster than fractions do.
            return ctypes.c_float(value).value
        if self.kind == "signed" and type(value) is int and value.bit_length() < self.bits:
            return value
        return self.decode(self.encode(value))

    def holds(self, other: "Format") -> bool:
        """Whether every finite value of `other` is one of ours."""
        if not self.is_float:
            return (
                not other.is_float and self.lowest <= other.lowest <= other.largest <= self.largest
            )
        if not other.is_float:
            return (
                other.bits <= self.mantissa + 1 and self.has_zero and self.largest >= other.largest
            )
        return (
            self.mantissa >= other.mantissa
            and self.lowest <= other.lowest <= other.largest <= self.largest
            and self.smallest_subnormal <= other.smallest_subnormal
        )


def integer(bits: int, signed: bool = True) -> Format:
    return Format(f"i{bits}", "signed", bits) if signed else Format(f"u{bits}", "unsigned", bits)


BOOL = Format("bool", "bool", 1)
INDEX = Format("index", "signed", 64)
I32, I64, U32, U64 = integer(32), integer(64), integer(32, False), integer(64, False)
F64 = Format("f64", "float", 64, 52, 1023)
F32 = Format("f32", "float", 32, 23, 127)
F16 = Format("f16", "float", 16, 10, 15)
BF16 = Format("bf16", "float", 16, 7, 127)
FP8 = (
    Format("f8E4M3FN", "float", 8, 3, 7, "fn"),
    Format("f8E4M3FNUZ", "float", 8, 3, 8, "fnuz"),
    Format("f8E5M2", "float", 8, 2, 15),
    Format("f8E5M2FNUZ", "float", 8, 2, 16, "fnuz"),
    Format("f8E4M3", "float", 8, 3, 7),
    Format("f8E3M4", "float", 8, 4, 3),
    Format("f8E4M3B11FNUZ", "float", 8, 3, 11, "fnuz"),
)
F4E2M1FN = Format("f4E2M1FN", "float", 4, 1, 1, "none")
F6E2M3FN = Format("f6E2M3FN", "float", 6, 3, 1, "none")
F6E3M2FN = Format("f6E3M2FN", "float", 6, 2, 3, "none")
F8E8M0FNU = Format("f8E8M0FNU", "float", 8, 0, 127, "fn", has_sign_bit=False, has_zero=False)
MX = (F4E2M1FN, F6E2M3FN, F6E3M2FN, F8E8M0FNU)
I4, U4, U8 = integer(4), integer(4, False), integer(8, False)
_INTEGERS = [integer(bits, signed) for signed in (True, False) for bits in (4, 8, 16, 32, 64)]
FORMATS = {each.name: each for each in (F64, F32, F16, BF16, *FP8, *MX, *_INTEGERS, BOOL, INDEX)}
