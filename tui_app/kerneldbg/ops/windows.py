"""A window that slides over a tensor, as in convolution and pooling."""

from collections.abc import Sequence
from dataclasses import dataclass

from kerneldbg.ir.nodes import Node
from kerneldbg.ops.expansion import Expansion
from kerneldbg.ops.positions import sliced
from kerneldbg.ops.shape_rules import Ints, require_each, require_positive
from kerneldbg.ops.slices import dilated, padded
from kerneldbg.ops.views import Position, View


@dataclass(frozen=True)
class Window:
    """Each field has an entry for each axis, or is empty if it changes nothing.

    `dilations` spread the window's elements, and `base_dilations` the operand's, which is then
    padded by `low` and `high`. Padding may be negative.
    """

    strides: Ints = ()
    low: Ints = ()
    high: Ints = ()
    dilations: Ints = ()
    base_dilations: Ints = ()

    def filled(self, rank: int) -> "Window":
        ones, zeros = (1,) * rank, (0,) * rank
        steps = {
            key: getattr(self, key) or ones for key in ("strides", "dilations", "base_dilations")
        }
        low, high = self.low or zeros, self.high or zeros
        require_each(rank, low_pads=low, high_pads=high, **steps)
        require_positive(**steps)
        return Window(low=low, high=high, **steps)

    def on(self, axes: Sequence[int], rank: int) -> "Window":
        """The window over `rank` axes that is this one on `axes`."""

        def spread(values: Ints, neutral: int) -> Ints:
            return tuple(values[axes.index(n)] if n in axes else neutral for n in range(rank))

        own = self.filled(len(axes))
        pads = spread(own.low, 0), spread(own.high, 0)
        dilations = spread(own.dilations, 1), spread(own.base_dilations, 1)
        return Window(spread(own.strides, 1), *pads, *dilations)

    def extents(self, shape: Ints) -> Ints:
        """Of an operand, once it is spread and padded."""
        own = self.filled(len(shape))
        axes = zip(own.low, shape, own.base_dilations, own.high, strict=True)
        return tuple(low + dilated(size, gap) + high for low, size, gap, high in axes)

    def counts(self, shape: Ints, sizes: Ints) -> Ints:
        """How many places a window of `sizes` has along each axis."""
        own = self.filled(len(shape))
        axes = zip(
            self.extents(shape), map(dilated, sizes, own.dilations), own.strides, strict=True
        )
        return tuple(
            (extent - span) // stride + 1 if extent >= max(span, 1) else 0
            for extent, span, stride in axes
        )

    def base(self, into: Expansion, source: View, filler: View) -> View:
        """The operand, spread and padded."""
        own = self.filled(source.rank)
        if max(own.base_dilations, default=1) > 1:
            shape = tuple(map(dilated, source.shape, own.base_dilations))
            spread = padded(into, source, filler, (0,) * source.rank, shape, own.base_dilations)
            source, own = (
                into.stored(spread, into.fresh("dilated")),
                Window(low=own.low, high=own.high),
            )
        return padded(into, into.affine(source), filler, own.low, own.extents(source.shape))

    def position(self, place: Position, offset: Position) -> list[Node]:
        """Where in the base that element of the window at that place is."""
        own = self.filled(len(place))
        return sliced(place, sliced(offset, [0] * len(place), own.dilations), own.strides)
