"""Rules that change a formula's variables."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

from kerneldbg.ir.indexes import Linear, ranges_of
from kerneldbg.ir.nodes import Axis, Node, Reduce, reads, variables
from kerneldbg.ir.program import Compute, Program
from kerneldbg.rewrite import base
from kerneldbg.rewrite.base import Rule, require


def _forms(tensor: Compute) -> list[Linear]:
    return [Linear.of(index) for read in reads(tensor.body) for index in read.indexes]


def _with(axes: tuple[Axis, ...], old: Axis, *new: Axis) -> tuple[Axis, ...]:
    return tuple(each for axis in axes for each in (new if axis == old else (axis,)))


@dataclass(frozen=True)
class SplitVariable(Rule):
    """Splits a variable into a quotient and a remainder.

    C[m:12] = f(m)   ->   S[q:3, r:4] = f(4*q + r);  C[m:12] = S[m//4, m%4]
    """

    name = "split-variable"
    variable: str = ""
    factor: int = 2

    def rewrite(self, program: Program, tensor: Compute) -> Program:
        factor = self.factor
        summed = base.summed_axes(tensor)
        names = base.axis_names(tensor)
        axis = base.axis_named([*tensor.axes, *summed], self.variable)
        require(
            1 < factor < axis.extent and axis.extent % factor == 0,
            f"{factor} is not a proper factor of {axis.name}'s extent, {axis.extent}",
        )
        quotient = Axis(names.fresh(f"{axis.name}q"), 0, axis.extent // factor)
        remainder = Axis(names.fresh(f"{axis.name}r"), 0, factor)
        values = {axis.name: Linear({quotient.var: factor, remainder.var: 1}, axis.start).node()}
        if isinstance(tensor.body, Reduce) and axis in summed:
            body = replace(tensor.body, axes=_with(summed, axis, quotient, remainder))
            return base.replaced(
                program, tensor, base.formula(tensor.name, tensor.axes, body, values)
            )
        inner = base.formula(
            base.stage_name(program),
            _with(tensor.axes, axis, quotient, remainder),
            tensor.body,
            values,
        )
        offset = axis.var - axis.start
        parts = {quotient: offset // factor, remainder: offset % factor}
        return base.wrapped(
            program, tensor, inner, (parts.get(each, each.var) for each in inner.axes)
        )

    @classmethod
    def candidates(cls, program: Program, tensor: Compute) -> Iterator[Self]:
        """The strides beside a variable are its most promising factors. Then the smallest."""
        for axis in (*tensor.axes, *base.summed_axes(tensor)):
            beside = {
                abs(s)
                for form in _forms(tensor)
                if axis.var in form.strides
                for s in form.strides.values()
            }
            proper = [
                n
                for n in (*sorted(beside), 2, 3, 5)
                if 1 < n < axis.extent and axis.extent % n == 0
            ]
            yield from (cls(tensor.name, axis.name, factor) for factor in proper[:1])


@dataclass(frozen=True)
class MergeVariables(Rule):
    """Makes one variable of two that share an index.

    C[h, r] = A[h + r] * K[r]   ->   S[u, r] = A[u] * K[r];  C[h, r] = S[h + r, r]

    `second` goes too if nothing else uses it.
    """

    name = "merge-variables"
    first: str = ""
    second: str = ""

    def rewrite(self, program: Program, tensor: Compute) -> Program:
        first, second = (
            base.axis_named(tensor.axes, name, "loop variable")
            for name in (self.first, self.second)
        )
        shared = [
            f.strides for f in _forms(tensor) if first.var in f.strides and second.var in f.strides
        ]
        require(first != second and shared, f"{first.name} and {second.name} share no index")
        step, inexact = divmod(shared[0][second.var], shared[0][first.var])
        require(not inexact, f"the stride of {first.name} does not divide that of {second.name}")
        merged = Linear({first.var: 1, second.var: step})
        low, high = merged.interval(ranges_of(tensor.axes))
        axis = Axis(base.axis_names(tensor).fresh(f"{first.name}{second.name}"), 0, high - low + 1)
        values = {first.name: Linear({axis.var: 1, second.var: -step}, low).node()}
        inner = base.formula(
            base.stage_name(program), _with(tensor.axes, first, axis), tensor.body, values
        )
        if second.name not in variables(inner.body):
            inner = replace(inner, axes=_with(inner.axes, second))
        place: dict[Axis, Node] = {axis: (merged + Linear({}, -low)).node()}
        return base.wrapped(
            program, tensor, inner, (place.get(each, each.var) for each in inner.axes)
        )

    @classmethod
    def candidates(cls, program: Program, tensor: Compute) -> Iterator[Self]:
        longest_first = sorted(tensor.axes, key=lambda axis: -axis.extent)
        for pair in itertools.combinations(longest_first, 2):
            for form in (f for f in _forms(tensor) if all(axis.var in f.strides for axis in pair)):
                first, second = sorted(pair, key=lambda axis: abs(form.strides[axis.var]))
                yield cls(tensor.name, first.name, second.name)
                break
