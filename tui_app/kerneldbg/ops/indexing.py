"""The operators that read and write at positions which a tensor gives."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from kerneldbg.ir.graph import Graph, TensorType
from kerneldbg.ir.nodes import Axis, Const, Node, index, op
from kerneldbg.ir.program import axes_of
from kerneldbg.ops.accumulation import accumulate
from kerneldbg.ops.elementwise import converted
from kerneldbg.ops.expansion import Expansion, Operator, Tabulated
from kerneldbg.ops.positions import clamped, where
from kerneldbg.ops.reductions import combined, reducer_formats
from kerneldbg.ops.shape_rules import (
    Ints,
    other_axes,
    picked,
    require,
    require_axes,
    require_each,
    require_integers,
    require_same,
)
from kerneldbg.ops.views import Position, View, position_of

T = TypeVar("T")


@dataclass(frozen=True)
class Indexing:
    """How a tensor of indexes names slices of an operand, and how those lie side by side.

    Along `vector_axis`, which may be one past their last, the indexes hold a slice's start on each
    of the operand's `start_axes`. Their other axes count the slices. On `operand_batch` a slice
    lies at its own position along `index_batch`. Where slices lie side by side, `window_axes` run
    within one, over the operand's axes that are neither `collapsed` nor batch axes.
    """

    window_axes: Ints
    collapsed: Ints
    start_axes: Ints
    vector_axis: int
    operand_batch: Ints = ()
    index_batch: Ints = ()

    def check(self, operand: TensorType, indexes: TensorType) -> None:
        require_integers([indexes])
        require_axes([self.vector_axis], indexes.rank + 1, "index vector's axis")
        require_each((*indexes.shape, 1)[self.vector_axis], start_axes=self.start_axes)
        require_axes(self.collapsed + self.operand_batch, operand.rank, "collapsed and batch axes")
        require_axes(self.start_axes + self.operand_batch, operand.rank, "start and batch axes")
        require_axes(self.index_batch, indexes.rank, "indexes' batch axes")
        require(self.vector_axis not in self.index_batch, "its index vector is on a batch axis")
        batches = picked(operand.shape, self.operand_batch), picked(indexes.shape, self.index_batch)
        require_same("batch sizes", batches)
        require_each(len(self.spanned(operand)), window_axes=self.window_axes)
        rank = len(self.window_axes) + len(self.counting(indexes))
        require_axes(self.window_axes, rank, "window axes")
        require(self.window_axes == (*sorted(self.window_axes),), "its window axes must ascend")

    def spanned(self, operand: TensorType) -> list[int]:
        return other_axes(operand.rank, self.collapsed, self.operand_batch)

    def counting(self, indexes: TensorType) -> list[int]:
        return other_axes(indexes.rank, [self.vector_axis])

    def side_by_side(self, which: Sequence[T], within: Sequence[T]) -> list[T]:
        parts = iter(which), iter(within)
        return [next(parts[n in self.window_axes]) for n in range(len(which) + len(within))]

    def starts(self, indexes: View, which: Position) -> dict[int, Node]:
        before, after = which[: self.vector_axis], which[self.vector_axis :]
        if self.vector_axis == indexes.rank:
            return {self.start_axes[0]: indexes.at(which)}
        return {a: indexes.at([*before, index(n), *after]) for n, a in enumerate(self.start_axes)}


@dataclass(frozen=True)
class Gather(Tabulated):
    """(operand, indexes): slices of `sizes`, each moved as far as it must be to lie within."""

    indexing: Indexing
    sizes: Ints
    arity = 2

    def result(self, operands: Sequence[TensorType]) -> TensorType:
        (operand, indexes), form = operands, self.indexing
        form.check(operand, indexes)
        require_each(operand.rank, slice_sizes=self.sizes)
        fits = all(0 <= size <= n for size, n in zip(self.sizes, operand.shape, strict=True))
        require(fits, f"a slice of {list(self.sizes)} does not lie within {list(operand.shape)}")
        dropped = picked(self.sizes, form.collapsed + form.operand_batch)
        require(max(dropped, default=0) <= 1, "a collapsed or batch axis has a size over 1")
        counts = picked(indexes.shape, form.counting(indexes))
        shape = form.side_by_side(counts, picked(self.sizes, form.spanned(operand)))
        return TensorType(operand.type, tuple(shape))

    def element(self, at: Position, operands: Sequence[View]) -> Node:
        (operand, indexes), form = operands, self.indexing
        if not operand.size:
            return Const(operand.type, 0)
        which = [at[axis] for axis in other_axes(len(at), form.window_axes)]
        position = [index(0)] * operand.rank
        for axis, window_axis in zip(form.spanned(operand), form.window_axes, strict=True):
            position[axis] = at[window_axis]
        for axis, index_axis in zip(form.operand_batch, form.index_batch, strict=True):
            position[axis] = which[form.counting(indexes).index(index_axis)]
        for axis, start in form.starts(indexes, which).items():
            last = operand.shape[axis] - max(self.sizes[axis], 1)
            position[axis] = clamped(start, 0, last) + position[axis]
        return operand.at(position)


@dataclass(frozen=True)
class Scatter(Operator):
    """(operand..., indexes, update...): combines slices of updates into the operands, in order.

    An update that lands outside is dropped. With `whole_slices`, as in XLA, so is all of its slice.
    """

    indexing: Indexing
    reducer: Graph
    whole_slices: bool = False

    def infer(self, operands: Sequence[TensorType]) -> Sequence[TensorType]:
        count, form = len(operands) // 2, self.indexing
        require(count and len(operands) % 2, "it needs indexes, and an update for each operand")
        targets, indexes, updates = operands[:count], operands[count], operands[count + 1 :]
        require_same("operands' shapes", (each.shape for each in targets))
        require_same("updates' shapes", (each.shape for each in updates))
        for target, update in zip(targets, updates, strict=True):
            require_same("operand's and update's formats", (target.type, update.type))
        form.check(target, indexes)
        counts = picked(indexes.shape, form.counting(indexes))
        most = form.side_by_side(counts, picked(target.shape, form.spanned(target)))
        fits = update.rank == len(most) and all(
            size <= most[n] if n in form.window_axes else size == most[n]
            for n, size in enumerate(update.shape)
        )
        require(fits, f"updates of {list(update.shape)} do not fit its operand and its indexes")
        return [TensorType(each, target.shape) for each in reducer_formats(self.reducer, targets)]

    def express(self, into: Expansion, operands: Sequence[View]) -> Sequence[View]:
        count, form = len(into.results), self.indexing
        targets, indexes, updates = operands[:count], operands[count], operands[count + 1 :]
        axes = axes_of(targets[0].shape)
        at = position_of(axes)
        initial = [converted(t.at(at), r.type) for t, r in zip(targets, into.results, strict=True)]
        if not updates[0].size:
            return [View.over(axes, each) for each in initial]
        batch = dict(zip(form.index_batch, form.operand_batch, strict=True))
        counting = form.counting(indexes)
        over = {n: Axis(f"k{n}", 0, indexes.shape[n]) for n in counting if n not in batch}
        which = [at[batch[n]] if n in batch else over[n].var for n in counting]
        within, tests = self._landing(axes, form.starts(indexes, which), targets[0], updates[0])
        terms = [each.at(form.side_by_side(which, within)) for each in updates]

        def step(running: Sequence[Node]) -> list[Node]:
            pairs = zip(combined(self.reducer, running, terms), running, strict=True)
            return [where(tests, new, old) for new, old in pairs]

        return accumulate(into, axes, list(over.values()), initial, step)

    def _landing(
        self, axes: Sequence[Axis], starts: dict[int, Node], target: View, update: View
    ) -> tuple[list[Node], list[Node]]:
        """Which element of a slice lands on a position, and the tests that one does."""
        form, within, tests = self.indexing, [], []
        sizes = dict(zip(form.spanned(target), picked(update.shape, form.window_axes), strict=True))
        for number in other_axes(target.rank, form.operand_batch):
            axis, size = axes[number], sizes.get(number, 1)
            offset: Node = axis.var
            if number in starts:
                start = clamped(starts[number], -size, axis.extent)
                offset = axis.var - start
                if size == 1:
                    tests.append(op("eq", axis.var, start))
                else:
                    tests += [op("ge", offset, 0), op("lt", offset, size)]
                if self.whole_slices and size > 1:
                    tests += [op("ge", start, 0), op("le", start, axis.extent - size)]
            elif size < axis.extent:
                tests.append(op("lt", offset, size))
            if number in sizes:
                is_whole = number not in starts and size == axis.extent
                within.append(offset if is_whole else clamped(offset, 0, size - 1))
        return within, tests
