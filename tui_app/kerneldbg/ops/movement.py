"""The operators that rearrange the elements of whole tensors."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

from kerneldbg.ir.graph import TensorType
from kerneldbg.ir.indexes import flatten, unflatten
from kerneldbg.ir.nodes import Node, index, op, select
from kerneldbg.ops.expansion import Tabulated
from kerneldbg.ops.shape_rules import (
    Ints,
    other_axes,
    picked,
    require,
    require_axes,
    require_each,
    require_same,
)
from kerneldbg.ops.views import Position, View


class Movement(Tabulated):
    """Each element of its result is one of its only operand."""

    arity = 1
    inlined = True


@dataclass(frozen=True)
class Broadcast(Movement):
    """Axis n of the operand becomes axis `axes[n]` of `shape`. An axis of size 1 is repeated."""

    shape: Ints
    axes: Ints

    def result(self, operands: Sequence[TensorType]) -> TensorType:
        [source] = operands
        require_each(source.rank, axes=self.axes)
        require_axes(self.axes, len(self.shape))
        sizes = zip(source.shape, picked(self.shape, self.axes), strict=True)
        fits = all(old in (1, new) for old, new in sizes)
        require(fits, f"{source} does not broadcast to {list(self.shape)}")
        return TensorType(source.type, self.shape)

    def element(self, at: Position, operands: Sequence[View]) -> Node:
        sizes = zip(self.axes, operands[0].shape, strict=True)
        return operands[0].at([at[n] if size == self.shape[n] else index(0) for n, size in sizes])


@dataclass(frozen=True)
class Reshape(Movement):
    """The same elements in row-major order, in another shape."""

    shape: Ints

    def result(self, operands: Sequence[TensorType]) -> TensorType:
        [source] = operands
        fits = math.prod(self.shape) == source.size
        require(fits, f"{list(source.shape)} does not fit {list(self.shape)}")
        return TensorType(source.type, self.shape)

    def element(self, at: Position, operands: Sequence[View]) -> Node:
        [source] = operands
        if source.shape == self.shape:
            return source.at(at)
        return source.at(unflatten(flatten(at, self.shape), source.shape))


@dataclass(frozen=True)
class Transpose(Movement):
    """Axis n of the result is axis `permutation[n]` of the operand."""

    permutation: Ints

    def result(self, operands: Sequence[TensorType]) -> TensorType:
        [source] = operands
        require_each(source.rank, axes=self.permutation)
        require_axes(self.permutation, source.rank)
        return TensorType(source.type, picked(source.shape, self.permutation))

    def element(self, at: Position, operands: Sequence[View]) -> Node:
        return operands[0].at([at[self.permutation.index(axis)] for axis in range(len(at))])


@dataclass(frozen=True)
class Reverse(Movement):
    """The elements in the opposite order along `axes`."""

    axes: Ints

    def result(self, operands: Sequence[TensorType]) -> TensorType:
        require_axes(self.axes, operands[0].rank)
        return operands[0].tensor_type

    def element(self, at: Position, operands: Sequence[View]) -> Node:
        position = list(at)
        for axis in self.axes:
            position[axis] = index(operands[0].shape[axis] - 1) - at[axis]
        return operands[0].at(position)


@dataclass(frozen=True)
class Tile(Movement):
    """The whole operand, repeated so many times along each axis."""

    repeats: Ints

    def result(self, operands: Sequence[TensorType]) -> TensorType:
        [source] = operands
        require_each(source.rank, repeats=self.repeats)
        sizes = zip(source.shape, self.repeats, strict=True)
        return TensorType(source.type, tuple(size * count for size, count in sizes))

    def element(self, at: Position, operands: Sequence[View]) -> Node:
        [source] = operands
        return source.at([each % size for each, size in zip(at, source.shape, strict=True)])


@dataclass(frozen=True)
class Concatenate(Tabulated):
    """The operands one after another along `axis`."""

    axis: int

    def result(self, operands: Sequence[TensorType]) -> TensorType:
        require(operands, "it needs an operand")
        require_same("operands' formats", (each.type for each in operands))
        require_same("operands' ranks", (each.rank for each in operands))
        require_axes([self.axis], operands[0].rank)
        rest, shape = other_axes(operands[0].rank, [self.axis]), list(operands[0].shape)
        require_same("operands' other sizes", (picked(each.shape, rest) for each in operands))
        shape[self.axis] = sum(each.shape[self.axis] for each in operands)
        return TensorType(operands[0].type, tuple(shape))

    def element(self, at: Position, operands: Sequence[View]) -> Node:
        axis, parts = self.axis, [each for each in operands if each.size]
        starts = [0, *itertools.accumulate(each.shape[axis] for each in parts)]

        def among(first: int, stop: int) -> Node:
            if stop - first == 1:
                along = at[axis] - starts[first] if parts[first].shape[axis] > 1 else index(0)
                return parts[first].at([*at[:axis], along, *at[axis + 1 :]])
            middle = (first + stop) // 2
            is_early = op("lt", at[axis], starts[middle])
            return select(is_early, among(first, middle), among(middle, stop))

        return among(0, len(parts))
