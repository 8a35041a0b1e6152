"""How a scalar or a vector lies in a buffer."""

import math
import re
from dataclasses import dataclass

from kerneldbg.errors import NotRunnableError
from kerneldbg.formats.llvm.upgrade import FLOATS
from kerneldbg.ir.numbers import BOOL, Format, integer
from kerneldbg.lower.llvm.builder import FunctionBuilder, Value


@dataclass(frozen=True)
class Layout:
    """`stored` is `type` with each integer widened to whole elements of `element`."""

    type: str
    stored: str
    element: Format
    shape: tuple[int, ...]

    @staticmethod
    def of(type_: str) -> "Layout":
        found = re.fullmatch(r"(?:([<\[])\s*(\d{1,9})\s*x\s*)?(\w+)\s*[>\]]?", type_)
        shape = (int(found[2]),) if found and found[2] else ()
        if found and found[3] in FLOATS:
            return Layout(type_, type_, FLOATS[found[3]], shape)
        if found and re.fullmatch(r"i[1-9]\d{0,3}", found[3]):
            bits = int(found[3][1:])
            width = max(8, 1 << (bits - 1).bit_length())
            element = BOOL if bits == 1 else integer(min(width, 64))
            if width == bits or found[1] != "[":
                stored = type_ if width == bits else type_.replace(found[3], f"i{width}")
                return Layout(type_, stored, element, shape + (width // 64,) * (width > 64))
        raise NotRunnableError(f"kerneldbg cannot pass or return a value of type {type_}")

    def fits(self, element: Format, shape: tuple[int, ...]) -> bool:
        """An integer may hold the bits of any format of its size."""
        same = element == self.element or (
            not self.element.is_float and element.size == self.element.size
        )
        return same and math.prod(shape) == math.prod(self.shape)

    def load(self, builder: FunctionBuilder, pointer: Value) -> Value:
        value = builder.make(self.stored, f"load {self.stored}, {pointer}, align 1")
        if self.stored == self.type:
            return value
        return builder.make(self.type, f"trunc {value} to {self.type}")

    def store(self, builder: FunctionBuilder, value: Value, pointer: Value) -> None:
        if self.stored != self.type:
            value = builder.make(self.stored, f"zext {value} to {self.stored}")
        builder.do(f"store {value}, {pointer}, align 1")
