"""How far reads go beyond their tensors, and a position at which one leaves its padding too."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from kerneldbg.errors import InvalidError
from kerneldbg.ir import indexes
from kerneldbg.ir.indexes import Ranges, ranges_of
from kerneldbg.ir.nodes import Axis, Node, Op, Read, Reduce, op, variables
from kerneldbg.ir.notation import spell
from kerneldbg.ir.program import Program

SEARCH_POINTS = 1 << 22


@dataclass(frozen=True)
class Doubt:
    """One index of a read, which intervals alone do not show to be in bounds."""

    reader: str
    read: Read
    axis: int
    allowed: tuple[int, int]
    ranges: Ranges
    conditions: tuple[Node, ...]

    @property
    def index(self) -> Node:
        return self.read.indexes[self.axis]

    def error(self, point: dict[str, int]) -> InvalidError:
        read, used = self.read, variables(*self.read.indexes)
        # An index that depends on data has no one value there.
        element = ", ".join(
            str(indexes.evaluate(each, point)) if indexes.is_static(each) else "?"
            for each in read.indexes
        )
        where = ", ".join(f"{name}={point[name]}" for name in self.ranges if name in used)
        padding = ", padding included" if read.margins[self.axis] else ""
        return InvalidError(
            f"{self.reader} reads {spell(read)} out of bounds: "
            f"{read.tensor}[{element}]{f' at {where}' if where else ''}, but axis {self.axis} "
            f"allows {self.allowed[0]}..{self.allowed[1]}{padding}"
        )


def padding_reached(at: Iterable[Node], axes: Iterable[Axis], ranges: Ranges) -> tuple[int, ...]:
    """How far the indexes `at` can go beyond either end of each axis."""
    padding = []
    for index, axis in zip(at, axes, strict=True):
        low, high = indexes.interval(indexes.simplify(index, ranges), ranges)
        padding.append(int(max(0, axis.start - low, high + 1 - axis.stop)))
    return tuple(padding)


def doubtful_reads(program: Program) -> Iterator[Doubt]:
    for tensor in program.computes:
        for read, ranges, conditions in guarded_reads(tensor.body, ranges_of(tensor.axes)):
            source = program[read.tensor]
            for number, (axis, margin) in enumerate(zip(source.axes, read.margins, strict=True)):
                allowed = (axis.start - margin, axis.stop + margin - 1)
                low, high = indexes.interval(indexes.simplify(read.indexes[number], ranges), ranges)
                if low < allowed[0] or high > allowed[1]:
                    yield Doubt(tensor.name, read, number, allowed, ranges, conditions)


def check_bounds(program: Program) -> None:
    for doubt in (doubt for each in program.nested() for doubt in doubtful_reads(each)):
        if not indexes.is_static(doubt.index):
            raise InvalidError(
                f"{doubt.reader} reads {spell(doubt.read)} at an index that depends on data, "
                f"and is not clamped to {doubt.allowed[0]}..{doubt.allowed[1]}"
            )
        if (point := _escape(doubt)) is not None:
            raise doubt.error(point)


def guarded_reads(
    node: Node, ranges: Ranges, conditions: tuple[Node, ...] = ()
) -> Iterator[tuple[Read, Ranges, tuple[Node, ...]]]:
    """Each read that happens, with the conditions on positions under which it does."""
    if any(low > high for low, high in ranges.values()):
        return
    match node:
        case Read():
            yield node, ranges, conditions
            for index in node.indexes:
                yield from guarded_reads(index, ranges, conditions)
        case Reduce():
            yield from guarded_reads(node.body, {**ranges, **ranges_of(node.axes)}, conditions)
        case Op(name="select", args=(condition, chosen, otherwise)) if indexes.is_static(condition):
            yield from guarded_reads(chosen, ranges, (*conditions, condition))
            yield from guarded_reads(otherwise, ranges, (*conditions, op("eq", condition, False)))
        case _:
            for child in node.children:
                yield from guarded_reads(child, ranges, conditions)


def _escape(doubt: Doubt) -> dict[str, int] | None:
    grid = _grid(sorted(variables(doubt.index, *doubt.conditions)), doubt.ranges)
    value = indexes.evaluate(doubt.index, grid)
    low, high = doubt.allowed
    outside = np.asarray((value < low) | (value > high))
    for condition in doubt.conditions:
        outside = outside & indexes.evaluate(condition, grid)
    if not outside.any():
        return None
    first = np.unravel_index(outside.argmax(), outside.shape)
    found = {name: int(np.broadcast_to(line, outside.shape)[first]) for name, line in grid.items()}
    return {name: start for name, (start, _) in doubt.ranges.items()} | found


def _grid(names: list[str], ranges: Ranges) -> dict[str, Any]:
    """Every point if they are few, else the ends of each range, where linear indexes peak."""
    extents = {name: ranges[name][1] - ranges[name][0] + 1 for name in names}
    if math.prod(min(extent, 2) for extent in extents.values()) > SEARCH_POINTS:
        return _corners(names, ranges)
    keep = SEARCH_POINTS
    while keep > 2 and math.prod(min(extent, keep) for extent in extents.values()) > SEARCH_POINTS:
        keep //= 2
    varying = {name: _ends(*ranges[name], keep) for name in names if extents[name] > 1}
    fixed = {name: ranges[name][0] for name in names}
    return fixed | dict(zip(varying, np.ix_(*varying.values()), strict=True))


def _ends(first: int, last: int, count: int) -> Any:
    """The `count` values of a range that lie nearest its ends."""
    if last - first < count:
        return first + np.arange(last - first + 1)
    steps = np.arange(count // 2)
    return np.concatenate([first + steps, last - steps[::-1]])


def _corners(names: list[str], ranges: Ranges) -> dict[str, Any]:
    """Where even the corners are too many: the lowest, the highest and a sample of the rest."""
    random = np.random.default_rng(0)
    return {
        name: np.append(ranges[name], random.choice(ranges[name], SEARCH_POINTS // len(names)))
        for name in names
    }
