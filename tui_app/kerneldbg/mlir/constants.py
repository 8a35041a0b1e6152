"""The elements of a constant, which are read only if someone asks."""

import math
import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from kerneldbg import limits
from kerneldbg.errors import InputError, InvalidError, NotRunnableError
from kerneldbg.ir.numbers import BOOL, Format
from kerneldbg.ir.signature import Packing
from kerneldbg.ir.storage import storage_dtype, unpacked
from kerneldbg.mlir.types import UNKNOWN, Type, with_element

Array = np.ndarray[Any, Any]
_NUMBER = re.compile(r"-?(?:0x[0-9a-fA-F]{1,32}|[0-9]{1,400}(\.[0-9]*)?([eE][-+]?[0-9]+)?)")
_PUNCTUATION = str.maketrans(",[]", "   ")
# A blob opens with its alignment, in four bytes.
_BLOB = re.compile(r'([\w$.-]++|"[^"\n]*+")\s*:\s*"0x[0-9a-fA-F]{8}([^"]*+")')


@dataclass(frozen=True)
class Dense:
    """`dense<text> : type`, or a `dense_resource` whose blob the file holds."""

    text: str
    type: Type

    def values(self) -> list[float]:
        """In row-major order. A splat has one."""
        if not self._is_hex:
            return [number(word, self.type) for word in self._words()]
        if not (element := self.type.format):
            raise InputError(f"cannot read packed elements of {self.type}")
        try:
            return [element.decode(code) for code in self._codes(element).tolist()]
        except InvalidError as error:
            raise InputError(str(error)) from None

    def array(self) -> Array:
        """Its stored bits, in its shape and read-only. A splat takes the memory of one element."""
        element, shape = self.type.format, [size or 0 for size in self.type.shape]
        if not element or None in self.type.shape:
            raise NotRunnableError(f"a constant of {self.type} is not supported")
        if self._count * element.size > limits.MEMORY_BYTES:
            gibibytes = limits.MEMORY_BYTES >> 30
            raise NotRunnableError(f"a constant of {self.type} is over the {gibibytes} GiB limit")
        codes = self._codes(element) if self._is_hex else self._listed(element)
        if codes.size not in (1, self._count):
            raise InvalidError(f"{self.type} has {self._count} elements, not {codes.size}")
        stored = codes.view(storage_dtype(element))
        if element.is_sub_byte:
            stored = stored << 8 - element.bits >> 8 - element.bits
        return np.broadcast_to(stored.reshape(() if stored.size == 1 else shape), shape)

    def widened(self, bits: int) -> "Dense":
        """Integers of so many whole bytes, as `i64`."""
        text, size = self.text, bits // 8
        if self._is_hex:
            data = bytes.fromhex(text[3:-1])
            words = (data[at : at + size] for at in range(0, len(data), size))
            text = " ".join(str(int.from_bytes(each, "little", signed=True)) for each in words)
        return Dense(text, with_element(self.type, "i64"))

    @property
    def _is_hex(self) -> bool:
        return self.text.startswith('"0x')

    @property
    def _count(self) -> int:
        return math.prod(self.type.static_shape)

    def _words(self) -> list[str]:
        return self.text.translate(_PUNCTUATION).split()

    def _codes(self, element: Format) -> Array:
        try:
            codes = np.frombuffer(bytes.fromhex(self.text[3:-1]), f"<u{element.size}")
        except ValueError:
            raise InvalidError(f"its hexadecimal data is not whole {element} elements") from None
        packing = Packing.of(element)
        # MLIR gives each element a byte, but a resource may hold them as IREE packs them.
        if packing and 1 < codes.size == packing.bytes(self._count):
            codes = unpacked(codes, packing, element, self._count).view(np.uint8)
        if element != BOOL:
            return codes % (1 << element.bits) if element.is_sub_byte else codes
        # An i1 takes a bit up to MLIR 22, and a byte in a resource and in later versions.
        if codes.size != self._count and codes.size == -(-self._count // 8):
            return np.unpackbits(codes, count=self._count, bitorder="little")
        return codes.astype(bool).view(np.uint8)

    def _listed(self, element: Format) -> Array:
        words = self._words()
        codes = {word: _code(word, element) for word in set(words)}
        return np.fromiter(map(codes.__getitem__, words), f"u{element.size}", len(words))


@dataclass(frozen=True)
class Elided:
    """A constant whose elements were left out of the text."""

    text: str
    type: Type

    def __str__(self) -> str:
        return self.text

    def array(self) -> Array:
        raise NotRunnableError(f"the elements of {self.text} are not in the text")


def blobs(metadata: str) -> dict[str, str]:
    """For each `dense_resource<name>` that `{-# ... #-}` defines, what `dense<...>` would hold."""
    return {f"dense_resource<{name}>": f'"0x{rest}' for name, rest in _BLOB.findall(metadata)}


def number(text: str, declared: Type = UNKNOWN) -> float:
    """A hexadecimal float is its bits."""
    if text in ("true", "false"):
        return text == "true"
    if not (found := _NUMBER.fullmatch(text)):
        raise InputError(f"{text[:40]!r} is not a number")
    if "x" not in text:
        return float(text) if found[1] or found[2] else int(text)
    element, code = declared.format, int(text, 16)
    if element and element.is_float:
        return element.decode(code) if 0 <= code < 1 << element.bits else math.nan
    return code


def _code(word: str, element: Format) -> int:
    try:
        value = number(word)
    except InputError as error:
        raise InvalidError(str(error)) from None
    if isinstance(value, int) and ("x" in word or not element.is_float):
        if -element.sign_mask <= value < 1 << element.bits:
            return value % (1 << element.bits)
    elif element.is_narrow:
        return element.encode(value)
    elif element.is_float:
        with np.errstate(over="ignore"):
            return int(np.array(float(word), storage_dtype(element)).view(f"u{element.size}"))
    raise InvalidError(f"{word[:40]} is not a literal of {element}")
