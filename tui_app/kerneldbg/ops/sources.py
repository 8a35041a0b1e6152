"""The operators that have no operands."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kerneldbg import limits
from kerneldbg.errors import NotRunnableError
from kerneldbg.ir import program
from kerneldbg.ir.graph import TensorType
from kerneldbg.ir.nodes import Const, Node, cast
from kerneldbg.ir.numbers import I64, Format
from kerneldbg.native.shared import Array, storage_dtype
from kerneldbg.ops.expansion import Expansion, Operator, Tabulated
from kerneldbg.ops.shape_rules import Ints, require, require_axes
from kerneldbg.ops.views import UNDEFINED, Position, View


def admit_constant(element: Format, shape: Sequence[int]) -> None:
    wanted = TensorType(element, tuple(shape))
    if wanted.size * element.size > limits.MEMORY_BYTES:
        limit = limits.MEMORY_BYTES >> 30
        raise NotRunnableError(f"a constant of {wanted} is over the limit of {limit} GiB")


@dataclass(frozen=True, eq=False)
class Constant(Operator):
    """An array of any size.

    It holds stored bits, so a narrow float is an unsigned integer.
    """

    type: Format
    array: Array
    arity = 0

    def infer(self, operands: Sequence[TensorType]) -> Sequence[TensorType]:
        fits = self.array.itemsize == self.type.size
        require(fits, f"elements of {self.array.dtype} are not the bits of {self.type}")
        admit_constant(self.type, self.array.shape)
        return [TensorType(self.type, self.array.shape)]

    def express(self, into: Expansion, operands: Sequence[View]) -> Sequence[View]:
        axes, codes = program.axes_of(self.array.shape), self.array.view(f"u{self.type.size}")
        first = codes.flat[0]
        if first == codes.flat[-1] and (not any(codes.strides) or (codes == first).all()):
            return [View.over(axes, Const(self.type, self.type.decode(int(first))))]
        array = np.ascontiguousarray(self.array).view(storage_dtype(self.type))
        return [into.add(program.Constant(into.results[0].name, self.type, axes, array))]


@dataclass(frozen=True)
class Splat(Tabulated):
    """One number at every position."""

    value: Const
    shape: Ints = ()
    arity = 0

    def result(self, operands: Sequence[TensorType]) -> TensorType:
        return TensorType(self.value.type, self.shape)

    def element(self, at: Position, operands: Sequence[View]) -> Node:
        return self.value


@dataclass(frozen=True)
class Empty(Tabulated):
    """A tensor whose elements are undefined."""

    type: Format
    shape: Ints = ()
    arity = 0

    def result(self, operands: Sequence[TensorType]) -> TensorType:
        return TensorType(self.type, self.shape)

    def element(self, at: Position, operands: Sequence[View]) -> Node:
        return Const(self.type, 0, origin=UNDEFINED)


@dataclass(frozen=True)
class Iota(Tabulated):
    """Each element's own index along `axis`."""

    type: Format
    shape: Ints
    axis: int
    arity = 0
    inlined = True

    def result(self, operands: Sequence[TensorType]) -> TensorType:
        require_axes([self.axis], len(self.shape))
        return TensorType(self.type, self.shape)

    def element(self, at: Position, operands: Sequence[View]) -> Node:
        return cast(cast(at[self.axis], I64) if self.type.is_float else at[self.axis], self.type)
