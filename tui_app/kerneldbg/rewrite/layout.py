"""The rule that regroups an operand by remainder."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

from kerneldbg.ir.indexes import Linear, Ranges, linear
from kerneldbg.ir.names import Names
from kerneldbg.ir.nodes import Node, Read, reads
from kerneldbg.ir.program import Compute, Layout, Program, Routine, Tensor, axes_of
from kerneldbg.rewrite import base
from kerneldbg.rewrite.base import Rule, require


@dataclass(frozen=True)
class TransformLayout(Rule):
    """Groups an operand's elements by their remainder on one axis, which removes a dilation.

    B.pad(8)[4*q + r + 4*w - 8]   ->   T.pad(0, 2)[r, q + w - 2],  where T[r, q] = B[4*q + r]

    The constant is divided too. Where padding is read, each block gets an axis to be padded along.
    """

    name = "layout"
    operand: str = ""
    axis: int = 0
    factor: int = 2

    def rewrite(self, program: Program, tensor: Compute) -> Program:
        require(
            self.operand in tensor.operands,
            f"{tensor.name} reads {', '.join(tensor.operands)}, not {self.operand!r}",
        )
        source = program[self.operand]
        axis, factor = self.axis, self.factor
        require(axis < len(source.axes), f"{source.name} has {len(source.axes)} axes")
        require(
            not any(each.start for each in source.axes),
            f"an axis of {source.name} does not start at 0",
        )
        extent = source.shape[axis]
        require(
            1 < factor < extent and extent % factor == 0,
            f"{factor} is not a proper factor of the axis's extent, {extent}",
        )
        name = Names(program.names).numbered("T")
        padded = any(
            read.tensor == source.name and read.margins[axis] for read in reads(tensor.body)
        )
        regrouped = (
            self._with_block_axis(name, source)
            if padded
            else Layout(name, source.type, axes_of(source.shape), source.name, axis, factor)
        )

        def reading_regrouped(read: Read, ranges: Ranges) -> Node:
            if read.tensor != source.name:
                return read
            quotient, remainder = linear(read.indexes[axis], ranges).split(factor)
            low, high = remainder.interval(ranges)
            require(
                low >= 0 and high < factor,
                f"the index is not {factor}*q + r with r in 0..{factor - 1}",
            )
            parts = [remainder, quotient] if padded else [quotient + remainder * (extent // factor)]
            indexes = (
                *read.indexes[:axis],
                *(part.node() for part in parts),
                *read.indexes[axis + 1 :],
            )
            return base.padded_to_fit(regrouped[indexes], regrouped, ranges)

        reader = base.with_reads_changed(tensor, reading_regrouped)
        return base.replaced(program, tensor, regrouped, replace(reader, routine=None))

    def _with_block_axis(self, name: str, source: Tensor) -> Compute:
        shape, at = source.shape, self.axis
        axes = axes_of((*shape[:at], self.factor, shape[at] // self.factor, *shape[at + 1 :]))
        indexes: list[Node] = [axis.var for axis in axes]
        indexes[at : at + 2] = [self.factor * indexes[at + 1] + indexes[at]]
        return Compute(name, source.type, axes, source[indexes], Routine("ElementWise"))

    @classmethod
    def candidates(cls, program: Program, tensor: Compute) -> Iterator[Self]:
        for read in dict.fromkeys(reads(tensor.body)):
            for axis, index in enumerate(read.indexes):
                strides = {abs(stride) for stride in Linear.of(index).strides.values()} - {1}
                yield from (
                    cls(tensor.name, read.tensor, axis, factor) for factor in sorted(strides)
                )
