"""What a module's text says of how exactly its results are fixed, and of which inputs matter."""

import re
import struct

from kerneldbg.formats.llvm.isolate import private
from kerneldbg.formats.llvm.syntax import Function, definitions, signature

# Each leaves LLVM a choice of roundings, or shows the bits of a NaN, which are not fixed either.
_LATITUDE = re.compile(
    r"\b(fast|nnan|ninf|nsz|arcp|contract|afn|reassoc|bitcast)\b"
    r"|@(?!file\.|llvm\.(sqrt|fma|fabs|floor|ceil|trunc|round|rint|m(in|ax)imum)\.)"
)
_COMPARED = re.compile(
    r"\b[if]cmp [^\n!]*, (-?\d{1,40}|0x[0-9A-F]{16})\b|\bi\d+ (-?\d{1,40}), label"
)


def is_strict(text: str) -> bool:
    """Whether it is a file's function of values alone, whose every rounding IEEE 754 fixes."""
    own = [each for name, each in definitions(text).items() if name.startswith(private(""))]
    return bool(own) and not any(map(_has_latitude, map(signature, own)))


def _has_latitude(function: Function) -> bool:
    has_pointers = any(each.is_pointer for each in function.parameters)
    return has_pointers or bool(_LATITUDE.search(function.body))


def thresholds(text: str) -> list[int | float]:
    """The constants that it compares values with."""
    literals = sorted({compared or case for compared, case in _COMPARED.findall(text)})
    return [
        struct.unpack(">d", bytes.fromhex(each[2:]))[0] if "x" in each else int(each)
        for each in literals
    ]
