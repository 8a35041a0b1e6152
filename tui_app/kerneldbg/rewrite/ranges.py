"""Rules that drop or add elements and terms which padding makes zero."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

from kerneldbg.ir.indexes import Linear, Ranges, ceil_div, interval, ranges_of
from kerneldbg.ir.nodes import Axis, Node, Read, Reduce, variables
from kerneldbg.ir.program import Compute, Program
from kerneldbg.rewrite import base
from kerneldbg.rewrite.base import Rule, require


def _zeroing_reads(tensor: Compute) -> list[Read]:
    sums = not isinstance(tensor.body, Reduce) or tensor.body.kind == "sum"
    require(
        sums and (found := base.factors(base.term_of(tensor))),
        f"{tensor.name} is not a product or a sum of products",
    )
    return found


def _refitted(body: Node, axes: tuple[Axis, ...], program: Program) -> Node:
    return base.map_reads(
        body,
        ranges_of(axes),
        lambda read, ranges: base.padded_to_fit(read, program[read.tensor], ranges),
    )


@dataclass(frozen=True)
class TightenRanges(Rule):
    """Cuts the loop ranges down to where no factor is sure to be padding.

    S[u:9] = A.pad(1)[u - 1];  C[h] = S[h + 1]   ->   S[u:1:8] = A[u - 1];  C[h] = S.pad(1)[h + 1]
    """

    name = "tighten-ranges"

    def rewrite(self, program: Program, tensor: Compute) -> Program:
        axes, ranges = tensor.axes, base.all_ranges(tensor)
        for read in _zeroing_reads(tensor):
            for index, bounds in zip(read.indexes, program[read.tensor].axes, strict=True):
                axes = tuple(_reaching(axis, Linear.of(index), bounds, ranges) for axis in axes)
        require(axes != tensor.axes, "no loop variable has values at which a factor is all padding")
        require(all(axis.extent > 0 for axis in axes), f"{tensor.name} is zero everywhere")
        tight = base.formula(tensor.name, axes, _refitted(tensor.body, axes, program))
        readers = program.readers(tensor.name)
        if tensor.name in program.outputs or not all(isinstance(each, Compute) for each in readers):
            inner = replace(tight, name=base.stage_name(program))
            return base.wrapped(program, tensor, inner, tensor.element.indexes)

        def widened(read: Read, ranges: Ranges) -> Read:
            return base.padded_to_fit(read, tight, ranges) if read.tensor == tensor.name else read

        def reading_tight(each: Compute) -> Compute:
            if each not in readers:
                return each
            return replace(base.with_reads_changed(each, widened), routine=None)

        return base.replaced(program.map_computes(reading_tight), tensor, tight)


def _reaching(axis: Axis, index: Linear, bounds: Axis, ranges: Ranges) -> Axis:
    """The values of `axis` for which `index` can lie within `bounds`."""
    if not (stride := index.strides.get(axis.var)):
        return axis
    low, high = (index + Linear({axis.var: -stride})).interval(ranges)
    least, most = bounds.start - high, bounds.stop - 1 - low
    if stride < 0:
        least, most = most, least
    start, stop = ceil_div(least, stride), most // stride + 1
    return Axis(axis.name, max(axis.start, start), min(axis.stop, stop))


@dataclass(frozen=True)
class ExtendRange(Rule):
    """Lengthens a sum with terms that are zero, because a factor is in its padding there.

    sum(A[h + r] * K[r] for r < 5)   ->   sum(A.pad(1)[h + r] * K.pad(1)[r] for r < 6)
    """

    name = "extend-range"
    variable: str = ""
    stop: int = 0

    def rewrite(self, program: Program, tensor: Compute) -> Program:
        zeroing, summed = _zeroing_reads(tensor), base.summed_axes(tensor)
        axis = base.axis_named(summed, self.variable, "summed variable")
        require(self.stop > axis.stop, f"{axis.name} already runs to {axis.stop}")
        added = {**base.all_ranges(tensor), axis.name: (axis.stop, self.stop - 1)}
        outside = (
            _lies_outside(index, bounds, added)
            for read in zeroing
            for index, bounds in zip(read.indexes, program[read.tensor].axes, strict=True)
            if axis.name in variables(index)
        )
        require(
            any(outside), f"no factor is zero for all of {axis.name} = {axis.stop}..{self.stop - 1}"
        )
        assert isinstance(tensor.body, Reduce)
        body = replace(
            tensor.body, axes=tuple(replace(a, stop=self.stop) if a == axis else a for a in summed)
        )
        return base.replaced(
            program,
            tensor,
            base.formula(tensor.name, tensor.axes, _refitted(body, tensor.axes, program)),
        )

    @classmethod
    def candidates(cls, program: Program, tensor: Compute) -> Iterator[Self]:
        """An odd extent gains a factor by it."""
        odd = (axis for axis in base.summed_axes(tensor) if axis.extent % 2 and axis.extent > 1)
        yield from (cls(tensor.name, axis.name, axis.stop + 1) for axis in odd)


def _lies_outside(index: Node, bounds: Axis, ranges: Ranges) -> bool:
    low, high = interval(index, ranges)
    return bool(high < bounds.start or low >= bounds.stop)
