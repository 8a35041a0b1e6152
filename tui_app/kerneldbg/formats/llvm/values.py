"""How a scalar or a vector lies in a buffer."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from kerneldbg.errors import NotRunnableError
from kerneldbg.formats.llvm.upgrade import FLOATS
from kerneldbg.ir.numbers import BOOL, F64, Format, integer
from kerneldbg.lower.llvm.builder import FunctionBuilder, Value, constant

_TYPE = re.compile(r"(?:([<\[])\s*(\d{1,9})\s*x\s*)?(\w+)\s*[>\]]?")


@dataclass(frozen=True)
class Layout:
    """`stored` is `type` with each integer widened to whole elements of `element`."""

    type: str
    stored: str
    element: Format
    shape: tuple[int, ...]

    @staticmethod
    def of(type_: str) -> "Layout":
        found = _TYPE.fullmatch(type_)
        bracket, count, scalar = found.groups("") if found else ("", "", "")
        shape = (int(count),) if count else ()
        if scalar in FLOATS:
            return Layout(type_, type_, FLOATS[scalar], shape)
        if re.fullmatch(r"i[1-9]\d{0,3}", scalar):
            bits = int(scalar[1:])
            width = max(8, 1 << (bits - 1).bit_length())
            element = BOOL if bits == 1 else integer(min(width, 64))
            words = (width // 64,) if width > 64 else ()
            # No instruction widens the elements of an array.
            if width == bits or bracket != "[":
                return Layout(type_, type_.replace(scalar, f"i{width}"), element, shape + words)
        raise NotRunnableError(f"kerneldbg cannot pass or return a value of type {type_}")

    def fits(self, element: Format, shape: tuple[int, ...]) -> bool:
        """An integer may hold the bits of any format of its size."""
        same = element == self.element or (
            not self.element.is_float and element.size == self.element.size
        )
        return same and math.prod(shape) == math.prod(self.shape)

    def constant(self, values: Sequence[float]) -> str:
        """One value stands for every lane."""
        element = self.element
        texts = [
            constant(F64, element.round(each)).name if element.is_float else str(each)
            for each in values
        ]
        opener, closer = self.type[0], self.type[-1]
        if opener not in "<[":
            return texts[0]
        scalar = self.type[1:-1].partition("x")[2]
        lanes = texts * (self.shape[0] // len(texts))
        return opener + ", ".join(f"{scalar} {each}" for each in lanes) + closer

    def load(self, builder: FunctionBuilder, pointer: Value) -> Value:
        value = builder.make(self.stored, f"load {self.stored}, {pointer}, align 1")
        if self.stored == self.type:
            return value
        return builder.make(self.type, f"trunc {value} to {self.type}")

    def store(self, builder: FunctionBuilder, value: Value, pointer: Value) -> None:
        if self.stored != self.type:
            value = builder.make(self.stored, f"zext {value} to {self.stored}")
        builder.do(f"store {value}, {pointer}, align 1")
