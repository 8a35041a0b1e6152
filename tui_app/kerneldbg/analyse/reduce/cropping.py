"""Crops tensors and paddings to what is read. No output changes its value."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from kerneldbg.ir import indexes
from kerneldbg.ir.indexes import Interval, Linear, Ranges, ranges_of, scoped
from kerneldbg.ir.nodes import Axis, Node, Read, Reduce
from kerneldbg.ir.ordering import Sort, View
from kerneldbg.ir.program import Compute, Input, Layout, Program, Tensor, axes_of

# The parent and the wrong stage, or one kernel that fails alone.
Step = tuple[Program, ...]
Box = tuple[Interval, ...]


def cropped(step: Step) -> tuple[Step, dict[str, Box]]:
    """Also gives the part of each input that is left, which is the same in every program."""
    step = tuple(program.pruned() for program in step)
    demands = [_demand(program) for program in step]
    shared: dict[str, Box] = {}
    for program, demand in zip(step, demands, strict=True):
        for tensor in program.inputs:
            if tensor.name in demand:
                _widen(shared, tensor.name, demand[tensor.name])
    pairs = zip(step, demands, strict=True)
    return tuple(_crop(program, demand, shared) for program, demand in pairs), shared


def reshaped(tensor: Tensor, known: Mapping[str, Tensor]) -> Tensor:
    """A layout or a sort takes its shape from its source."""
    if isinstance(tensor, Sort) and tensor.axis is None:
        return replace(tensor, axes=axes_of([known[tensor.source].size]))
    if isinstance(tensor, Layout | Sort):
        pairs = zip(tensor.axes, known[tensor.source].shape, strict=True)
        return replace(tensor, axes=tuple(replace(a, stop=a.start + n) for a, n in pairs))
    return tensor


def _whole(tensor: Tensor) -> Box:
    return tuple((axis.start, axis.stop - 1) for axis in tensor.axes)


def _widen(boxes: dict[str, Box], name: str, box: Box) -> None:
    pairs = zip(boxes.get(name, box), box, strict=True)
    boxes[name] = tuple((min(a[0], b[0]), max(a[1], b[1])) for a, b in pairs)


def _within(axes: tuple[Axis, ...], box: Box) -> tuple[Axis, ...]:
    pairs = zip(axes, box, strict=True)
    return tuple(Axis(axis.name, low, min(high + 1, axis.stop)) for axis, (low, high) in pairs)


def _reach(index: Node, ranges: Ranges) -> Interval:
    if any(low > high for low, high in ranges.values()):
        return indexes.UNBOUNDED
    low, high = indexes.interval(indexes.simplify(index, ranges), ranges)
    return int(low), int(high)


def _demand(program: Program) -> dict[str, Box]:
    boxes = {tensor.name: _whole(tensor) for tensor in program.results}
    for tensor in reversed(program.definitions):
        for name, box in _needs(program, tensor, boxes[tensor.name]):
            # Clipping keeps the border where it was, so that padding stays padding.
            ends = zip(box, _whole(program[name]), strict=True)
            clipped = (
                (max(min(low, last), first), min(max(high, first), last))
                for (low, high), (first, last) in ends
            )
            _widen(boxes, name, tuple(clipped))
    return boxes


def _needs(program: Program, tensor: Tensor, box: Box) -> Iterator[tuple[str, Box]]:
    if isinstance(tensor, Compute):
        for node, ranges in scoped(tensor.body, ranges_of(_within(tensor.axes, box))):
            if isinstance(node, Read):
                yield node.tensor, tuple(_reach(index, ranges) for index in node.indexes)
        return
    assert isinstance(tensor, Layout | Sort | View)
    for name in tensor.operands:
        needed = list(_whole(program[name]))
        if not isinstance(tensor, View) and tensor.axis is not None:
            for n, (axis, (_, high)) in enumerate(zip(tensor.axes, box, strict=True)):
                if n != tensor.axis:
                    needed[n] = needed[n][0], needed[n][0] + high - axis.start
        yield name, tuple(needed)


def _crop(program: Program, demand: Mapping[str, Box], inputs: Mapping[str, Box]) -> Program:
    made: dict[str, Tensor] = {}

    def refit(node: Node, ranges: Ranges) -> Node:
        if isinstance(node, Reduce):
            ranges = {**ranges, **ranges_of(node.axes)}
        if not isinstance(node, Read):
            return node.with_children(tuple(refit(child, ranges) for child in node.children))
        source, at = made[node.tensor], node.indexes
        if isinstance(source, Input):
            # An input starts at zero, so its readers move with it.
            at = tuple(
                (Linear.of(index) + Linear({}, -low)).node() if low else index
                for index, (low, _) in zip(at, inputs[source.name], strict=True)
            )
        margins = []
        for index, margin, (first, last) in zip(at, node.margins, _whole(source), strict=True):
            low, high = _reach(index, ranges)
            margins.append(min(margin, max(0, first - low, high - last)))
        return replace(node, indexes=at, padding=tuple(margins))

    for tensor in program.tensors:
        if isinstance(tensor, Compute):
            axes = _within(tensor.axes, demand[tensor.name])
            body = refit(tensor.body, ranges_of(axes))
            made[tensor.name] = replace(tensor, axes=axes, body=body, routine=None)
        elif not isinstance(tensor, Input):
            made[tensor.name] = reshaped(tensor, made)
        elif tensor.name in inputs:
            shape = (axis.extent for axis in _within(tensor.axes, inputs[tensor.name]))
            made[tensor.name] = replace(tensor, axes=axes_of(shape))
    return replace(program, tensors=tuple(made.values()))
