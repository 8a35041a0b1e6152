"""Replaces reads of a tensor that only re-indexes another by reads of that other."""

from dataclasses import replace

from kerneldbg.ir.indexes import Linear, Ranges, interval, simplify
from kerneldbg.ir.nodes import Axis, Read, substitute, walk
from kerneldbg.ir.program import Compute, Program, Tensor
from kerneldbg.rewrite.base import with_reads_changed

# Substituting along a chain of reshapes can double an index at each step.
LARGEST_INDEX = 120


def reindexes(tensor: Tensor) -> bool:
    return isinstance(tensor, Compute) and isinstance(tensor.body, Read)


def inline_reads(reader: Compute, program: Program, names: set[str]) -> Compute:
    """`reader`, reading through the tensors in `names` wherever that keeps its value."""

    def merged(read: Read, ranges: Ranges) -> Read:
        while read.tensor in names and (further := read_through(read, program, ranges)):
            read = further
        return read

    return with_reads_changed(reader, merged)


def read_through(read: Read, program: Program, ranges: Ranges) -> Read | None:
    """None where the read reaches padding that cannot move to the tensor behind."""
    middle = program[read.tensor]
    assert isinstance(middle, Compute)
    assert isinstance(middle.body, Read)
    inner, source = middle.body, program[middle.body.tensor]
    margins = list(inner.margins)
    for axis, index, margin in zip(middle.axes, read.indexes, read.margins, strict=True):
        low, high = interval(simplify(index, ranges), ranges)
        if not margin or (axis.start <= low and high < axis.stop):
            continue
        if (number := _axis_left_with(axis, inner, source)) is None:
            return None
        margins[number] += margin
    values = {axis.name: index for axis, index in zip(middle.axes, read.indexes, strict=True)}
    indexes = tuple(simplify(substitute(each, values), ranges) for each in inner.indexes)
    if sum(1 for each in indexes for _ in walk(each)) > LARGEST_INDEX:
        return None
    return replace(read, tensor=inner.tensor, indexes=indexes, padding=tuple(margins))


def _axis_left_with(axis: Axis, read: Read, source: Tensor) -> int | None:
    """An axis of `source` that `read` is sure to leave whenever its reader leaves `axis`."""
    if sum(node == axis.var for node in walk(read)) != 1:
        return None
    for number, (target, index) in enumerate(zip(source.axes, read.indexes, strict=True)):
        form = Linear.of(index)
        start, stop = axis.start + form.constant, axis.stop + form.constant
        if form.strides == {axis.var: 1} and start <= target.start and stop >= target.stop:
            return number
    return None
