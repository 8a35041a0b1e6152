"""The sums of products."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from kerneldbg.ir.graph import TensorType
from kerneldbg.ir.nodes import Axis, Const, Node, index
from kerneldbg.ir.numbers import BOOL, Format
from kerneldbg.ops.elementwise import converted
from kerneldbg.ops.expansion import Expansion, Operator
from kerneldbg.ops.shape_rules import (
    Ints,
    other_axes,
    picked,
    require,
    require_axes,
    require_each,
    require_positive,
    require_same,
)
from kerneldbg.ops.totals import total
from kerneldbg.ops.views import View, position_of
from kerneldbg.ops.windows import Window


def _axes(stem: str, sizes: Sequence[int]) -> list[Axis]:
    return [Axis(f"{stem}{n}" if sizes[1:] else stem, 0, size) for n, size in enumerate(sizes)]


def _arranged(axes: Sequence[int], position: Sequence[Node]) -> list[Node]:
    return [position[axes.index(axis)] for axis in range(len(axes))]


def _products(left: Node, right: Node, over: Sequence[Axis], result: Format) -> Node:
    """Factors are never rounded before they are multiplied."""
    own = left.type
    wide = own if own.is_float and own.holds(right.type) and own.bits > result.bits else result
    left, right = converted(left, wide), converted(right, wide)
    if wide == BOOL:
        return total("or", over, left & right)
    return converted(total("add", over, left * right), result)


@dataclass(frozen=True)
class DotGeneral(Operator):
    """Sums products over the contracted axes. The result has the batch, left and right axes.

    It has the format `type`, in which the sum is taken too, or else that of the left operand.
    """

    left_contracted: Ints
    right_contracted: Ints
    left_batch: Ints = ()
    right_batch: Ints = ()
    type: Format | None = None
    arity = 2

    def _sizes(self, left: TensorType, right: TensorType) -> tuple[Ints, Ints, Ints]:
        rows = other_axes(left.rank, self.left_batch, self.left_contracted)
        columns = other_axes(right.rank, self.right_batch, self.right_contracted)
        batch = picked(left.shape, self.left_batch)
        return batch, picked(left.shape, rows), picked(right.shape, columns)

    def infer(self, operands: Sequence[TensorType]) -> Sequence[TensorType]:
        left, right = operands
        require_axes(self.left_batch + self.left_contracted, left.rank, "left axes")
        require_axes(self.right_batch + self.right_contracted, right.rank, "right axes")
        for what, ours, theirs in (
            ("batch sizes", self.left_batch, self.right_batch),
            ("contracted sizes", self.left_contracted, self.right_contracted),
        ):
            require_same(what, (picked(left.shape, ours), picked(right.shape, theirs)))
        return [TensorType(self.type or left.type, sum(self._sizes(left, right), ()))]

    def express(self, into: Expansion, operands: Sequence[View]) -> Sequence[View]:
        left, right = map(into.affine, operands)
        batch, rows, columns = map(_axes, "bmn", self._sizes(left, right))
        inner = _axes("k", picked(left.shape, self.left_contracted))

        def factor(view: View, shared: Ints, free: list[Axis]) -> Node:
            order = (*shared, *other_axes(view.rank, shared))
            return view.at(_arranged(order, position_of([*batch, *inner, *free])))

        first = factor(left, self.left_batch + self.left_contracted, rows)
        second = factor(right, self.right_batch + self.right_contracted, columns)
        body = _products(first, second, inner, into.results[0].type)
        return [View.over([*batch, *rows, *columns], body)]


@dataclass(frozen=True)
class Convolution(Operator):
    """(input, kernel): sums products over a sliding window and the input's features.

    `input_axes` and `result_axes` are (batch, feature, spatial...), and `kernel_axes` are (output
    feature, input feature, spatial...). `window` and `reversed` have the spatial axes alone.
    `type` is as for `dot_general`.
    """

    input_axes: Ints
    kernel_axes: Ints
    result_axes: Ints
    window: Window = field(default_factory=Window)
    reversed: tuple[bool, ...] = ()
    feature_groups: int = 1
    batch_groups: int = 1
    type: Format | None = None
    arity = 2

    def infer(self, operands: Sequence[TensorType]) -> Sequence[TensorType]:
        source, kernel = operands
        require_same("operands' ranks", (source.rank, kernel.rank))
        require(source.rank > 1, "its operands need a batch axis and a feature axis")
        for axes in (self.input_axes, self.kernel_axes, self.result_axes):
            require_each(source.rank, axes=axes)
            require_axes(axes, source.rank)
        if self.reversed:
            require_each(source.rank - 2, reversals=self.reversed)
        groups = self.feature_groups, self.batch_groups
        require_positive(group_counts=groups)
        require(1 in groups, "it cannot have both feature groups and batch groups")
        batch, features, *space = picked(source.shape, self.input_axes)
        outputs, inputs, *sizes = picked(kernel.shape, self.kernel_axes)
        wanted = inputs * self.feature_groups
        require(features == wanted, f"its input has {features} features, but it takes {wanted}")
        require(outputs % max(groups) == 0, f"{outputs} features are not {max(groups)} groups")
        require(batch % groups[1] == 0, f"a batch of {batch} is not {groups[1]} groups")
        shape = (batch // groups[1], outputs, *self.window.counts(tuple(space), tuple(sizes)))
        order = map(self.result_axes.index, range(source.rank))
        return [TensorType(self.type or source.type, picked(shape, order))]

    def express(self, into: Expansion, operands: Sequence[View]) -> Sequence[View]:
        source, kernel, result = operands[0], into.affine(operands[1]), into.results[0]
        zero = View.over((), Const(source.type, 0))
        base = self.window.on(self.input_axes[2:], source.rank).base(into, source, zero)
        batches, outputs, *counts = picked(result.shape, self.result_axes)
        _, inputs, *sizes = picked(kernel.shape, self.kernel_axes)
        n, f, c = Axis("n", 0, batches), Axis("f", 0, outputs), Axis("c", 0, inputs)
        is_plane = len(sizes) == 2
        places = list(map(Axis, "hw", (0, 0), counts)) if is_plane else _axes("x", counts)
        offsets = list(map(Axis, "rs", (0, 0), sizes)) if is_plane else _axes("r", sizes)

        group = f.var // (outputs // (self.feature_groups * self.batch_groups))
        batch = group * batches + n.var if self.batch_groups > 1 else n.var
        feature = group * inputs + c.var if self.feature_groups > 1 else c.var
        space = self.window.position(position_of(places), position_of(offsets))
        taps = [
            index(axis.extent - 1) - axis.var if is_reversed else axis.var
            for axis, is_reversed in zip(
                offsets, self.reversed or [False] * len(sizes), strict=True
            )
        ]
        left = base.at(_arranged(self.input_axes, [batch, feature, *space]))
        right = kernel.at(_arranged(self.kernel_axes, [f.var, c.var, *taps]))
        inner = sorted(zip(self.kernel_axes[1:], [c, *offsets], strict=True))
        outer = sorted(zip(self.result_axes, [n, f, *places], strict=True))
        body = _products(left, right, [axis for _, axis in inner], result.type)
        return [View.over([axis for _, axis in outer], body)]
