"""The operators that take a part of a tensor or put one in a larger: slices, padding and tiles."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from kerneldbg.ir.graph import TensorType
from kerneldbg.ir.indexes import ceil_div
from kerneldbg.ir.nodes import Const, Node, Read
from kerneldbg.ops.expansion import Expansion, Operator, Tabulated
from kerneldbg.ops.movement import Movement
from kerneldbg.ops.positions import clamped, placed, sliced, tiled, untiled, where
from kerneldbg.ops.shape_rules import (
    Ints,
    require,
    require_axes,
    require_each,
    require_integers,
    require_positive,
    require_same,
)
from kerneldbg.ops.views import UNDEFINED, Position, View


def _require_inside(whole: TensorType, starts: Ints, sizes: Ints, strides: Ints) -> None:
    require_each(whole.rank, starts=starts, sizes=sizes, strides=strides)
    for start, size, stride, extent in zip(starts, sizes, strides, whole.shape, strict=True):
        ends = (start, start + (size - 1) * stride)
        fits = 0 <= min(ends) <= max(ends) < extent if size else 0 <= start <= extent
        require(fits, f"its slice does not lie within {list(whole.shape)}")


@dataclass(frozen=True)
class Slice(Movement):
    """On each axis, `sizes` elements from `starts` on, in steps of `strides`."""

    starts: Ints
    sizes: Ints
    strides: Ints

    def result(self, operands: Sequence[TensorType]) -> TensorType:
        _require_inside(operands[0], self.starts, self.sizes, self.strides)
        return TensorType(operands[0].type, self.sizes)

    def element(self, at: Position, operands: Sequence[View]) -> Node:
        return operands[0].at(sliced(at, self.starts, self.strides))


@dataclass(frozen=True)
class InsertSlice(Tabulated):
    """(target, part): the target, with the part written from `starts` on in steps of `strides`."""

    starts: Ints
    strides: Ints
    arity = 2

    def result(self, operands: Sequence[TensorType]) -> TensorType:
        target, part = operands
        require_same("operands' formats", (target.type, part.type))
        require_positive(strides=self.strides)
        _require_inside(target, self.starts, part.shape, self.strides)
        return target.tensor_type

    def element(self, at: Position, operands: Sequence[View]) -> Node:
        target, part = operands
        position, tests = placed(at, self.starts, part.shape, self.strides, target.shape)
        return where(tests, part.at(position), target.at(at)) if part.size else target.at(at)


def _require_starts(whole: TensorType, sizes: Ints, starts: Sequence[TensorType]) -> None:
    require_each(whole.rank, starts=starts)
    require_integers(starts)
    require(not any(each.shape for each in starts), "its starts must be scalars")
    _require_inside(whole, (0,) * whole.rank, sizes, (1,) * whole.rank)


def _starts(whole: View, sizes: Ints, starts: Sequence[View]) -> list[Node]:
    axes = zip(starts, whole.shape, sizes, strict=True)
    return [clamped(start.at(), 0, extent - size) for start, extent, size in axes]


@dataclass(frozen=True)
class DynamicSlice(Tabulated):
    """(source, start...): a slice of `sizes`, moved as far as it must be to lie within."""

    sizes: Ints

    def result(self, operands: Sequence[TensorType]) -> TensorType:
        require(operands, "it needs an operand")
        _require_starts(operands[0], self.sizes, operands[1:])
        return TensorType(operands[0].type, self.sizes)

    def element(self, at: Position, operands: Sequence[View]) -> Node:
        source, *starts = operands
        return source.at(sliced(at, _starts(source, self.sizes, starts), [1] * source.rank))


@dataclass(frozen=True)
class DynamicUpdateSlice(Tabulated):
    """(target, part, start...): writes the part, moved as far as it must be to lie within."""

    def result(self, operands: Sequence[TensorType]) -> TensorType:
        require(len(operands) > 1, "it needs a target and an update")
        target, part, *starts = operands
        require_same("operands' formats", (target.type, part.type))
        _require_starts(target, part.shape, starts)
        return target.tensor_type

    def element(self, at: Position, operands: Sequence[View]) -> Node:
        target, part, *given = operands
        if not part.size:
            return target.at(at)
        nodes = _starts(target, part.shape, given)
        starts = [int(each.value) if isinstance(each, Const) else each for each in nodes]
        position, tests = placed(at, starts, part.shape, extents=target.shape)
        if not all(isinstance(each, int) for each in starts):
            position = [clamped(i, 0, n - 1) for i, n in zip(position, part.shape, strict=True)]
        return where(tests, part.at(position), target.at(at))


def dilated(size: int, dilation: int) -> int:
    return max((size - 1) * dilation + 1, 0)


def padded(
    into: Expansion, source: View, filler: View, low: Ints, shape: Ints, strides: Ints = ()
) -> View:
    """`source` at `low` in a tensor of `shape`. Zeros round it become the padding of a Read."""
    is_spread = any(stride > 1 for stride in strides)
    ends = zip(low, source.shape, shape, strict=True)
    margins = tuple(max(start, extent - start - size, 0) for start, size, extent in ends)
    is_zero = filler.body == Const(source.type, 0) and filler.body.origin != UNDEFINED
    in_read = is_zero and any(margins) and not is_spread and not isinstance(source.body, Const)
    if in_read and source.size:
        source = into.stored(source)

    def element(at: Position) -> Node:
        if not source.size:
            return filler.at(at)
        position, tests = placed(at, low, source.shape, strides, shape)
        value = source.at(position)
        if in_read and isinstance(value, Read):
            return replace(value, padding=margins)
        return where(tests, value, filler.at(at))

    return View.tabulate(shape, element)


@dataclass(frozen=True)
class Pad(Operator):
    """(source, filler): fills before, after and between elements. A negative amount cuts off.

    The filler is a scalar, or has the result's shape.
    """

    low: Ints
    high: Ints
    interior: Ints = ()
    arity = 2
    inlined = True

    def infer(self, operands: Sequence[TensorType]) -> Sequence[TensorType]:
        source, filler = operands
        interior = self.interior or (0,) * source.rank
        require_each(source.rank, low_pads=self.low, high_pads=self.high, interior_pads=interior)
        require(min(interior, default=0) >= 0, "its interior padding cannot be negative")
        require_same("operands' formats", (source.type, filler.type))
        axes = zip(self.low, source.shape, interior, self.high, strict=True)
        shape = tuple(low + dilated(size, gap + 1) + high for low, size, gap, high in axes)
        require(filler.shape in ((), shape), f"it cannot pad with {filler}")
        return [TensorType(source.type, shape)]

    def express(self, into: Expansion, operands: Sequence[View]) -> Sequence[View]:
        strides = tuple(gap + 1 for gap in self.interior)
        return [padded(into, operands[0], operands[1], self.low, into.results[0].shape, strides)]


def _packed_shape(plain: Ints, order: Ints, axes: Ints, tiles: Ints) -> Ints:
    require_each(len(plain), outer_axes=order)
    require_axes(order, len(plain), "outer axes")
    require_axes(axes, len(plain), "tiled axes")
    require_each(len(axes), tiles=tiles)
    require_positive(tiles=tiles)
    tile = dict(zip(axes, tiles, strict=True))
    return (*(ceil_div(plain[axis], tile.get(axis, 1)) for axis in order), *tiles)


def _require_cover(plain: Ints, packed: Ints, order: Ints, axes: Ints) -> None:
    least = _packed_shape(plain, order, axes, packed[len(plain) :])
    covers = len(least) == len(packed) and all(a >= b for a, b in zip(packed, least, strict=True))
    require(covers, f"tiles of {list(packed)} do not cover {list(plain)}")


@dataclass(frozen=True)
class Pack(Operator):
    """(source, filler): cuts `axes` into tiles, which are the last axes of `shape`.

    Outer axis n of the result is axis `order[n]` of the source.
    """

    shape: Ints
    order: Ints
    axes: Ints
    arity = 2

    def infer(self, operands: Sequence[TensorType]) -> Sequence[TensorType]:
        source, filler = operands
        require(filler.tensor_type == TensorType(source.type, ()), f"it cannot pad with {filler}")
        _require_cover(source.shape, self.shape, self.order, self.axes)
        return [TensorType(source.type, self.shape)]

    def express(self, into: Expansion, operands: Sequence[View]) -> Sequence[View]:
        source, filler = operands
        tiles = dict(zip(self.axes, self.shape[source.rank :], strict=True))
        covered = (self.shape[self.order.index(n)] * tiles.get(n, 1) for n in range(source.rank))
        whole = padded(into, source, filler, (0,) * source.rank, tuple(covered))
        return [View.tabulate(self.shape, lambda at: whole.at(untiled(at, self.order, tiles)))]


@dataclass(frozen=True)
class Unpack(Tabulated):
    """Undoes the `pack` of a tensor of `shape`."""

    shape: Ints
    order: Ints
    axes: Ints
    arity = 1

    def result(self, operands: Sequence[TensorType]) -> TensorType:
        _require_cover(self.shape, operands[0].shape, self.order, self.axes)
        return TensorType(operands[0].type, self.shape)

    def element(self, at: Position, operands: Sequence[View]) -> Node:
        tiles = dict(zip(self.axes, operands[0].shape[len(at) :], strict=True))
        return operands[0].at(tiled(at, self.order, tiles))
