"""Replaces reads of a tensor that only re-indexes another by reads of that other."""

from dataclasses import replace

from kerneldbg.ir.indexes import Linear, Ranges, interval, ranges_of, simplify
from kerneldbg.ir.nodes import Node, Read, Reduce, substitute, walk
from kerneldbg.ir.program import Compute, Program, Tensor

# Substituting along a chain of reshapes can double an index at each step.
LARGEST_INDEX = 120


def reindexes(tensor: Tensor) -> bool:
    return isinstance(tensor, Compute) and isinstance(tensor.body, Read)


def inline_reads(reader: Compute, program: Program, names: set[str]) -> Compute:
    """`reader`, reading through the tensors in `names` wherever that keeps its value."""

    def visit(node: Node, ranges: Ranges) -> Node:
        if isinstance(node, Read):
            while node.tensor in names and (merged := read_through(node, program, ranges)):
                node = merged
            return node
        if isinstance(node, Reduce):
            ranges = {**ranges, **ranges_of(node.axes)}
        return node.with_children(tuple(visit(child, ranges) for child in node.children))

    return replace(reader, body=visit(reader.body, ranges_of(reader.axes)))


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
        # The margin can move if leaving this axis means leaving one of the source's.
        for number, (target, each) in enumerate(zip(source.axes, inner.indexes, strict=True)):
            form = Linear.of(each)
            covers = (
                axis.start + form.constant <= target.start
                and axis.stop + form.constant >= target.stop
            )
            if form.strides == {axis.var: 1} and covers and _alone(axis.var, inner):
                margins[number] += margin
                break
        else:
            return None
    values = {axis.name: index for axis, index in zip(middle.axes, read.indexes, strict=True)}
    indexes = tuple(simplify(substitute(each, values), ranges) for each in inner.indexes)
    if sum(1 for each in indexes for _ in walk(each)) > LARGEST_INDEX:
        return None
    return replace(read, tensor=inner.tensor, indexes=indexes, padding=tuple(margins))


def _alone(variable: Node, read: Read) -> bool:
    return sum(node == variable for node in walk(read)) == 1
