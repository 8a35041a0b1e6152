"""Smaller versions of a step, the boldest first. Each changes all of its programs alike."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from kerneldbg.analyse.reduce.cropping import Step, reshaped
from kerneldbg.ir.nodes import CONVERSIONS, Axis, Const, Node, Op, Reduce
from kerneldbg.ir.numbers import INDEX
from kerneldbg.ir.program import Compute, Layout, Program, Tensor


def _trims(extent: int) -> Iterator[tuple[int, int]]:
    """How much to take off the front and the back of a range."""
    for amount in dict.fromkeys((extent - 1, extent // 2, extent // 4, extent // 16, 1)):
        if 0 < amount < extent:
            yield from ((0, amount), (amount, 0))


def only_output(step: Step, number: int) -> Step:
    return tuple(replace(each, outputs=(each.outputs[number],)).pruned() for each in step)


def trim_output(step: Step, axis: int, front: int, back: int) -> Step:
    """The step as it is, unless each program has one output, and a formula for it."""

    def trim(name: str, tensor: Tensor) -> Tensor:
        if tensor.name != name:
            return tensor
        axes = list(tensor.axes)
        axes[axis] = Axis(axes[axis].name, axes[axis].start + front, axes[axis].stop - back)
        return replace(tensor, axes=tuple(axes))

    outputs = [tensor for each in step for tensor in each.results]
    if len(outputs) > len(step) or not all(
        isinstance(each, Compute) and axis < len(each.axes) and each.shape[axis] > front + back
        for each in outputs
    ):
        return step
    return tuple(each.map(partial(trim, each.outputs[0])) for each in step)


def fewer_outputs(step: Step) -> Iterator[Step]:
    if (count := min(len(each.outputs) for each in step)) > 1:
        yield from (only_output(step, number) for number in range(count))
    for axis, extent in enumerate(step[0].results[0].shape):
        yield from (trim_output(step, axis, *trim) for trim in _trims(extent))


def shorter_reductions(step: Step) -> Iterator[Step]:
    """Cuts the axes that share a name or, as a rewrite may rename them, a range."""

    def cut(group: set[Axis], start: int, stop: int, node: Node) -> Node:
        if not isinstance(node, Reduce):
            return node
        axes = tuple(
            Axis(a.name, max(a.start, start), min(a.stop, stop)) if a in group else a
            for a in node.axes
        )
        return replace(node, axes=axes) if all(a.extent > 0 for a in axes) else node

    reductions = (node for each in step for node in each.nodes() if isinstance(node, Reduce))
    axes = dict.fromkeys(axis for node in reductions for axis in node.axes)
    for axis in sorted(axes, key=lambda each: -each.extent):
        named = {each for each in axes if each.name == axis.name}
        alike = {each for each in axes if (each.start, each.stop) == (axis.start, axis.stop)}
        for front, back in _trims(axis.extent):
            for group in (named, alike):
                start = axis.start + front if front else min(each.start for each in group)
                stop = axis.stop - back if back else max(each.stop for each in group)
                yield tuple(each.transform(partial(cut, group, start, stop)) for each in step)


def fewer_terms(step: Step) -> Iterator[Step]:
    """Replaces an operation that the programs have in common by one of its operands."""

    def swap(old: Node, new: Node, node: Node) -> Node:
        return new if node == old else node

    counts = [Counter(each.nodes()) for each in step]
    for node, count in counts[0].items():
        if not isinstance(node, Op) or node.type == INDEX or node.name in CONVERSIONS:
            continue
        for arg in node.args if all(each[node] == count for each in counts) else ():
            if arg.type == node.type and not isinstance(arg, Const):
                yield tuple(each.transform(partial(swap, node, arg)) for each in step)


def smaller_blocks(step: Step) -> Iterator[Step]:
    """A layout cannot be cropped. Its block shrinks, with every extent and stride made of it."""
    layouts = [t for each in step for t in each.tensors if isinstance(t, Layout)]
    for block in sorted({each.block for each in layouts}, reverse=True):
        for size in (2**n for n in range(1, block.bit_length() - 1)):
            yield tuple(_rescaled(each, block, size) for each in step)


def _rescaled(program: Program, block: int, size: int) -> Program:
    def number(value: int) -> int:
        return value if value % block else value // block * size

    def axes(old: tuple[Axis, ...]) -> tuple[Axis, ...]:
        return tuple(Axis(each.name, number(each.start), number(each.stop)) for each in old)

    def rule(node: Node) -> Node:
        if isinstance(node, Const) and node.type == INDEX:
            return Const(INDEX, number(int(node.value)))
        return replace(node, axes=axes(node.axes)) if isinstance(node, Reduce) else node

    made: dict[str, Tensor] = {}
    for tensor in program.transform(rule).tensors:
        made[tensor.name] = reshaped(replace(tensor, axes=axes(tensor.axes)), made)
    return replace(program, tensors=tuple(made.values()))
