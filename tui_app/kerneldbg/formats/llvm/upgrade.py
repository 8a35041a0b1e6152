"""Any version's IR as the LLVM that we run accepts it. Every line keeps its number.

A stage runs unoptimised, so hints cannot change what it computes. They are what differs most from
version to version, so they go: metadata, function attributes, and with those the CPU's name.
"""

import math
import re
import struct

from kerneldbg.formats.llvm.syntax import (
    NAME,
    STRING,
    Entity,
    blank,
    closing,
    first_type,
    signature,
    split,
)
from kerneldbg.ir.numbers import BF16, F16, F32, F64

FLOATS = {"half": F16, "bfloat": BF16, "float": F32, "double": F64}
_OPAQUE = rf"[@%]{NAME}|{STRING}"
_ARGUMENTS = r"\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)"
_MARKERS = r"@llvm\.(?:dbg\.|lifetime\.|experimental\.noalias\.scope\.decl)[\w.]*"
_HINT = re.compile(
    rf"(?:(?:no)?tail +)?call void {_MARKERS}{_ARGUMENTS}|#dbg_\w+{_ARGUMENTS}"
    rf"|(?:, *)?![-a-zA-Z_][-\w.]* +!(?:\d+|\{{[^{{}}]*\}}|\w+{_ARGUMENTS})|#\d+"
    rf"|{STRING} *= *{STRING}|(?:, *)?\b(?:(?:section|partition) +{STRING}|comdat\b(?!:))"
    rf"(?:\(\${NAME}\))?"
    r"|(?<![-\w.$])(?:captures|initializes|dead_on_return|dead_on_unwind|nofpclass|nocapture"
    r"|nofree\w*|writable|noext|memory|denormal_fpenv|nocreateundeforpoison|thread_local"
    r"|dso_local|dllimport|dllexport|hidden|protected|available_externally)"
    rf"(?![-\w.$:])(?:{_ARGUMENTS})?"
    rf"|(?P<kept>{_OPAQUE})"
)
_PUTS = re.compile(rf"(?:tail )?call (?:noundef )?i32 @puts\([^%\n]*@{NAME}[^%\n]*\)")
_LITERAL = re.compile(
    rf"{_OPAQUE}|(?<![-+\w.$])(?:(?P<type>half|bfloat|float|double|x86_fp80|fp128|ppc_fp128)"
    r"|f0x(?P<bits>[0-9A-Fa-f]+)"
    r"|(?P<sign>[-+])(?P<special>inf|[qs]?nan)(?:\(0x(?P<payload>[0-9A-Fa-f]+)\))?"
    r"|(?P<number>[-+]?(?:\d+\.\d*(?:[eE][-+]?\d+)?|0x[0-9A-Fa-f]+\.[0-9A-Fa-f]*[pP][-+]?\d{1,3}))"
    r")(?![-\w.$:])"
)
_BITS_PREFIX = {"half": "H", "bfloat": "R", "x86_fp80": "K", "double": ""}


def upgraded(entity: Entity) -> str:
    text = entity.text
    if entity.kind in ("define", "declare"):
        function = signature(entity)
        end = len(text) - len(function.body) - len(function.tail)
        personality = re.search(r"\bpersonality\b[^!\n]*", function.tail)
        tail = f" {personality[0] if personality else ''}{blank(function.tail)}"
        text = text[:end] + tail + function.body
    # Text is not compared, and a dump of one function lacks the string that a pass made for it.
    text = _PUTS.sub("add i32 0, 0", text)
    return _literals(_HINT.sub(lambda found: found["kept"] or blank(found[0]), text))


def declared_from_call(name: str, text: str) -> str | None:
    """A stand-in for a declaration that a dump leaves out, with the types of its first call."""
    call = re.search(rf"\bcall\b([^@\n]*)@{re.escape(name)}(?=\()", text)
    if not call:
        return None
    result = first_type(call[1])
    if result.endswith(")") and not result.startswith("ptr addrspace"):
        result, _, parameters = result[:-1].partition("(")
    else:
        arguments = split(text[call.end() + 1 : closing(text, call.end()) - 1])
        parameters = ", ".join(
            "metadata" if each.startswith("metadata") else first_type(each) for each in arguments
        )
    return f"declare {result} @{name}({parameters})"


def _literals(text: str) -> str:
    """A literal has the float type that was last named."""
    current = "double"

    def respelled(found: re.Match[str]) -> str:
        nonlocal current
        current = found["type"] or current
        if bits := found["bits"]:
            if current == "float":
                return _widened(int(bits, 16))
            if current == "fp128":
                return f"0xL{bits[16:]}{bits[:16]}"
            return f"0x{_BITS_PREFIX.get(current, 'M')}{bits}"
        if not (element := FLOATS.get(current)):
            return found[0]
        if special := found["special"]:
            payload = int(found["payload"] or "0", 16) << (52 - element.mantissa)
            fraction = {"inf": 0, "snan": payload or 1 << 50}.get(special, payload | 1 << 51)
            return f"0x{(found['sign'] == '-') << 63 | 0x7FF << 52 | fraction:016X}"
        if number := found["number"]:
            value = float.fromhex(number) if "x" in number else float(number)
            return hexadecimal(element.round(value))
        return found[0]

    return _LITERAL.sub(respelled, text)


def hexadecimal(value: float) -> str:
    return f"0x{struct.pack('>d', value).hex().upper()}"


def _widened(code: int) -> str:
    """Older LLVM spells a float as the double of the same value, or of the same payload."""
    sign, _, mantissa = F32.fields(code := code & 0xFFFFFFFF)
    if math.isnan(value := F32.decode(code)):
        return f"0x{sign << 63 | 0x7FF << 52 | mantissa << 29:016X}"
    return hexadecimal(value)
