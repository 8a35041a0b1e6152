"""Numbers as any version of LLVM spells them, respelled for the version that we run."""

import functools
import math
import re
import struct

from kerneldbg.ir.numbers import BF16, F16, F32, F64, Format
from kerneldbg.llvm.types import FloatType, IntegerType, Type
from kerneldbg.llvm.values import Number

FLOATS = {"half": F16, "bfloat": BF16, "float": F32, "double": F64}
_INTEGER = re.compile(r"-?[0-9]{1,4000}|[us]0x[0-9A-Fa-f]{1,3000}")
_FLOAT = re.compile(
    r"(?P<prefix>f0x|0x[HRKLM]?)(?P<code>[0-9A-Fa-f]{1,32})"
    r"|(?P<sign>[-+])(?P<special>inf|[qs]?nan)(?:\(0x(?P<payload>[0-9A-Fa-f]{1,13})\))?"
    r"|(?P<decimal>[-+]?[0-9]+\.[0-9]*(?:[eE][-+]?[0-9]+)?)"
    r"|(?P<binary>[-+]?0x[0-9A-Fa-f]+\.[0-9A-Fa-f]*[pP][-+]?[0-9]{1,4})"
)
_PREFIXES = {"half": "0xH", "bfloat": "0xR", "x86_fp80": "0xK", "fp128": "0xL", "ppc_fp128": "0xM"}


@functools.lru_cache(maxsize=4096)
def literal(type_: Type, text: str) -> Number | None:
    """None unless `text` is a number of that type."""
    if isinstance(type_, IntegerType):
        return _integer(type_, text)
    if isinstance(type_, FloatType) and (found := _FLOAT.fullmatch(text)):
        return _float(type_, found)
    return None


def number(type_: Type, value: float) -> Number:
    """The nearest float of a scalar type, or the integer that has the same low bits."""
    if isinstance(type_, FloatType):
        rounded = FLOATS.get(type_.name, F64).round(value)
        return Number(rounded, hexadecimal(rounded))
    if type_.bits == 1:
        return Number(int(value) & 1, "true" if int(value) & 1 else "false")
    whole = int(value)
    if whole.bit_length() >= type_.bits:
        half = 1 << type_.bits - 1
        whole = (whole + half) % (2 * half) - half
    return Number(whole, str(whole))


def hexadecimal(value: float) -> str:
    return f"0x{struct.pack('>d', value).hex().upper()}"


def _integer(type_: IntegerType, text: str) -> Number | None:
    if text in ("true", "false"):
        return number(type_, text == "true") if type_.width == 1 else None
    if not _INTEGER.fullmatch(text):
        return None
    value = int(text[3:], 16) if "x" in text else int(text)
    # The highest bit that is set is the sign.
    return number(type_, value - (1 << value.bit_length()) if text[0] == "s" and value else value)


def _float(type_: FloatType, found: re.Match[str]) -> Number | None:
    format_ = FLOATS.get(type_.name)
    if special := found["special"]:
        payload = int(found["payload"] or "0", 16) << (52 - (format_ or F64).mantissa)
        fraction = {"inf": 0, "snan": payload or 1 << 50}.get(special, payload | 1 << 51)
        return _double((found["sign"] == "-") << 63 | 0x7FF << 52 | fraction % (1 << 52))
    if found["decimal"]:
        return number(type_, float(found[0]))
    if found["binary"]:
        try:
            return number(type_, float.fromhex(found[0]))
        except OverflowError:
            return None
    prefix, code = found["prefix"], int(found["code"], 16)
    if prefix == "0x":
        return None if code >> 64 else _double(code)
    if prefix not in ("f0x", _PREFIXES.get(type_.name)) or code >> type_.bits:
        return None
    if format_:
        return _narrow(format_, code, _PREFIXES.get(type_.name))
    if type_.name == "fp128" and prefix == "f0x":
        code = code % (1 << 64) << 64 | code >> 64
    return Number(_wide(type_.name, code), f"{_PREFIXES[type_.name]}{code:0{type_.bits // 4}X}")


def _double(code: int) -> Number:
    return Number(struct.unpack(">d", code.to_bytes(8))[0], f"0x{code:016X}")


def _narrow(format_: Format, code: int, prefix: str | None) -> Number:
    """A float is spelled as the double of the same value, or of the same payload."""
    value = format_.decode(code)
    if prefix:
        return Number(value, f"{prefix}{code:04X}")
    if not math.isnan(value):
        return number(FloatType("double"), value)
    sign, _, mantissa = format_.fields(code)
    return _double(sign << 63 | 0x7FF << 52 | mantissa << 52 - format_.mantissa)


def _wide(name: str, code: int) -> float:
    """Nearly the value of a float that is wider than Python's."""
    if name == "ppc_fp128":
        return _double(code >> 64).number
    if name == "fp128":
        head, fraction = code >> 48 & 0xFFFF, 1 + code % (1 << 48) / 2**48 + (code >> 64) / 2**112
    else:
        head, fraction = code >> 64, code % (1 << 64) / 2**63
    exponent = (head & 0x7FFF) - 16383
    if exponent == 16384 and fraction != 1:
        return math.nan
    size = math.inf if exponent > 1022 else math.ldexp(fraction, exponent)
    return -size if head >> 15 else size
