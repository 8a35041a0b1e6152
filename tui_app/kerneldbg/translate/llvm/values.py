"""How a scalar or a vector lies in a buffer."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from kerneldbg.errors import NotRunnableError
from kerneldbg.ir.numbers import BOOL, Format, integer
from kerneldbg.llvm.literals import FLOATS, number
from kerneldbg.llvm.types import ArrayType, IntegerType, Type, VectorType
from kerneldbg.lower.llvm.builder import FunctionBuilder, Value

_WIDEST = 1 << 14


@dataclass(frozen=True)
class Layout:
    """`stored` is `type` with each integer widened to whole elements of `element`."""

    type: Type
    stored: Type
    element: Format
    shape: tuple[int, ...]

    @staticmethod
    def of(type_: Type) -> "Layout":
        scalar, shape = type_, tuple[int, ...]()
        if isinstance(type_, ArrayType | VectorType):
            scalar, shape = type_.item, (type_.count,)
        is_sized = all(shape) and not (isinstance(type_, VectorType) and type_.scalable)
        if is_sized and str(scalar) in FLOATS:
            return Layout(type_, type_, FLOATS[str(scalar)], shape)
        if is_sized and isinstance(scalar, IntegerType) and scalar.width <= _WIDEST:
            width = max(8, 1 << (scalar.width - 1).bit_length())
            element = BOOL if scalar.width == 1 else integer(min(width, 64))
            shape += (width // 64,) if width > 64 else ()
            if width == scalar.width:
                return Layout(type_, type_, element, shape)
            # No instruction widens the elements of an array.
            if not isinstance(type_, ArrayType):
                return Layout(type_, type_.of(IntegerType(width)), element, shape)
        raise NotRunnableError(f"kerneldbg cannot pass or return a value of type {type_}")

    def fits(self, element: Format, shape: tuple[int, ...]) -> bool:
        """An integer may hold the bits of any format of its size."""
        same = element == self.element or (
            not self.element.is_float and element.size == self.element.size
        )
        return same and math.prod(shape) == math.prod(self.shape)

    def constant(self, values: Sequence[float]) -> str:
        """One value stands for every lane."""
        if not self.type.parts:
            return str(number(self.type, values[0]))
        (scalar,) = self.type.parts
        lanes = [f"{scalar} {number(scalar, each)}" for each in values]
        listed = ", ".join(lanes * (self.shape[0] // len(lanes)))
        return f"<{listed}>" if self.type.lanes else f"[{listed}]"

    def load(self, builder: FunctionBuilder, pointer: Value) -> Value:
        value = builder.make(str(self.stored), f"load {self.stored}, {pointer}, align 1")
        if self.stored == self.type:
            return value
        return builder.make(str(self.type), f"trunc {value} to {self.type}")

    def store(self, builder: FunctionBuilder, value: Value, pointer: Value) -> None:
        if self.stored != self.type:
            value = builder.make(str(self.stored), f"zext {value} to {self.stored}")
        builder.do(f"store {value}, {pointer}, align 1")
