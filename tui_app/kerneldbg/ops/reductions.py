"""The operators that combine many elements with a region.

A reducer takes the running values and then the new ones, all scalars, and gives the running values.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from kerneldbg.errors import NotRunnableError
from kerneldbg.ir.graph import Graph, TensorType
from kerneldbg.ir.indexes import ceil_div, flatten
from kerneldbg.ir.nodes import Axis, Const, Node, cast, index, op, select
from kerneldbg.ir.numbers import BOOL, I64, Format
from kerneldbg.ir.program import axes_of
from kerneldbg.ops.accumulation import accumulate
from kerneldbg.ops.elementwise import converted
from kerneldbg.ops.expansion import Expansion, Operator, call_region
from kerneldbg.ops.positions import clamped, every, placed
from kerneldbg.ops.shape_rules import (
    Ints,
    other_axes,
    picked,
    require,
    require_axes,
    require_each,
    require_positive,
    require_same,
    require_types,
)
from kerneldbg.ops.views import View, position_of
from kerneldbg.ops.windows import Window


def _require_takes(region: Graph, scalars: Sequence[TensorType]) -> None:
    if region.captures:
        raise NotRunnableError("its region uses a value from outside that is not a constant")
    require_types("its region takes", region.inputs, scalars)


def reducer_formats(reducer: Graph, operands: Sequence[TensorType]) -> list[Format]:
    """What it works in, which may be wider than the operands."""
    require_each(len(operands), results_of_its_region=reducer.outputs)
    scalars = [TensorType(each.type, ()) for each in reducer.outputs]
    require_types("its region gives", reducer.outputs, scalars)
    _require_takes(reducer, scalars * 2)
    for own, given in zip(scalars, operands, strict=True):
        fits = own.type.is_float == given.type.is_float and own.type.bits >= given.type.bits
        require(fits, f"its region takes {own.type}, but its operand is {given.type}")
    return [each.type for each in scalars]


def require_comparator(comparator: Graph, operands: Sequence[TensorType]) -> None:
    pairs = [TensorType(each.type, ()) for each in operands for _ in range(2)]
    _require_takes(comparator, pairs)
    require_types("its region gives", comparator.outputs, [TensorType(BOOL, ())])


def combined(reducer: Graph, running: Sequence[Node], terms: Sequence[Node]) -> list[Node]:
    widened = (converted(term, own.type) for term, own in zip(terms, running, strict=True))
    return call_region(reducer, *running, *widened)


def _formats(reducer: Graph, operands: Sequence[TensorType]) -> list[Format]:
    count = len(operands) // 2
    require(count and len(operands) == 2 * count, "it needs an initial value for each operand")
    sources = operands[:count]
    require_same("operands' shapes", (each.shape for each in sources))
    require_types("it starts from", operands[count:], [TensorType(s.type, ()) for s in sources])
    return reducer_formats(reducer, sources)


def _reduced(
    into: Expansion,
    reducer: Graph,
    axes: Sequence[Axis],
    over: Sequence[Axis],
    starts: Sequence[View],
    terms: Sequence[Node],
) -> list[View]:
    initial = [converted(s.at(), each.type) for s, each in zip(starts, into.results, strict=True)]
    return accumulate(into, axes, over, initial, lambda running: combined(reducer, running, terms))


@dataclass(frozen=True)
class Reduce(Operator):
    """(operand..., initial...): combines the elements along `axes`, which the results lack."""

    axes: Ints
    reducer: Graph

    def infer(self, operands: Sequence[TensorType]) -> Sequence[TensorType]:
        formats = _formats(self.reducer, operands)
        require_axes(self.axes, operands[0].rank)
        shape = picked(operands[0].shape, other_axes(operands[0].rank, self.axes))
        return [TensorType(each, shape) for each in formats]

    def express(self, into: Expansion, operands: Sequence[View]) -> Sequence[View]:
        count, shape = len(into.results), operands[0].shape
        axes = [Axis(f"{'ik'[n in self.axes]}{n}", 0, size) for n, size in enumerate(shape)]
        kept = [axes[n] for n in other_axes(len(shape), self.axes)]
        over = [axes[n] for n in sorted(self.axes)]
        terms = [each.at(position_of(axes)) for each in operands[:count]]
        return _reduced(into, self.reducer, kept, over, operands[count:], terms)


@dataclass(frozen=True)
class ReduceWindow(Operator):
    """(operand..., initial...): combines each window of `sizes`. Padding is the initial value."""

    sizes: Ints
    reducer: Graph
    window: Window = field(default_factory=Window)

    def infer(self, operands: Sequence[TensorType]) -> Sequence[TensorType]:
        formats = _formats(self.reducer, operands)
        require_each(operands[0].rank, window_sizes=self.sizes)
        require_positive(window_sizes=self.sizes)
        shape = self.window.counts(operands[0].shape, self.sizes)
        return [TensorType(each, shape) for each in formats]

    def express(self, into: Expansion, operands: Sequence[View]) -> Sequence[View]:
        count = len(into.results)
        axes, over = axes_of(into.results[0].shape), axes_of(self.sizes, "r")
        position = self.window.position(position_of(axes), position_of(over))
        terms = [
            self.window.base(into, source, start).at(position)
            for source, start in zip(operands[:count], operands[count:], strict=True)
        ]
        return _reduced(into, self.reducer, axes, over, operands[count:], terms)


@dataclass(frozen=True)
class SelectAndScatter(Operator):
    """(operand, source, initial): sends each element of the source to the one its window selects.

    `selector` says whether the earlier of two elements stays selected. Padding is never selected.
    """

    sizes: Ints
    selector: Graph
    reducer: Graph
    window: Window = field(default_factory=Window)
    arity = 3

    def infer(self, operands: Sequence[TensorType]) -> Sequence[TensorType]:
        operand = operands[0]
        require_each(operand.rank, window_sizes=self.sizes)
        require_positive(window_sizes=self.sizes)
        require({*self.window.dilations, *self.window.base_dilations} <= {1}, "it cannot dilate")
        source = TensorType(operand.type, self.window.counts(operand.shape, self.sizes))
        require_types("it scatters", operands[1:], [source, TensorType(operand.type, ())])
        require_comparator(self.selector, [operand])
        return [TensorType(reducer_formats(self.reducer, [operand])[0], operand.shape)]

    def express(self, into: Expansion, operands: Sequence[View]) -> Sequence[View]:
        operand, source, start = operands
        window, axes = self.window.filled(operand.rank), axes_of(operand.shape)
        initial = converted(start.at(), into.results[0].type)
        if not source.size:
            return [View.over(axes, initial)]
        selected = self._selected(into, operand, source.shape)
        over = axes_of(map(ceil_div, self.sizes, window.strides), "r")
        # The windows that may hold a position, in order. The last one starts just before it.
        places = [
            (axis.var + low) // stride + back.var - (back.extent - 1)
            for axis, back, low, stride in zip(axes, over, window.low, window.strides, strict=True)
        ]
        nearest = [clamped(each, 0, n - 1) for each, n in zip(places, source.shape, strict=True)]
        own = cast(flatten(position_of(axes), operand.shape), I64)
        exists = [op("eq", *pair) for pair in zip(places, nearest, strict=True)]
        is_hit = every([*exists, op("eq", selected.at(nearest), own)])

        def step(running: Sequence[Node]) -> list[Node]:
            [updated] = combined(self.reducer, running, [source.at(nearest)])
            return [select(is_hit, updated, running[0])]

        return accumulate(into, axes, over, [initial], step)

    def _selected(self, into: Expansion, operand: View, counts: Ints) -> View:
        """The row-major position that each window selects, or -1 if it is all padding."""
        window = self.window.filled(operand.rank)
        axes, over = axes_of(counts), axes_of(self.sizes, "r")
        in_base = window.position(position_of(axes), position_of(over))
        at, tests = placed(in_base, window.low, operand.shape, (), window.extents(operand.shape))
        at = [clamped(each, 0, size - 1) for each, size in zip(at, operand.shape, strict=True)]
        value, number = operand.at(at), cast(flatten(at, operand.shape), I64)

        def step(running: Sequence[Node]) -> list[Node]:
            [stays] = call_region(self.selector, running[0], value)
            takes = every([*tests, op("lt", running[1], 0) | (stays ^ True)])
            return [select(takes, value, running[0]), select(takes, number, running[1])]

        initial = [Const(operand.type, 0), cast(index(-1), I64)]
        return accumulate(into, axes, over, initial, step, ["best", "selected"])[1]
