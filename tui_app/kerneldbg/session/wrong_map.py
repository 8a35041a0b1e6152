"""Projects an output onto a grid of cells, to show where it is wrong."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kerneldbg.check.result import WRONG, Evidence
from kerneldbg.evaluate.positions import coordinates
from kerneldbg.ir.numbers import Format
from kerneldbg.native.shared import Array

Axes = tuple[int | None, int | None]
Cell = tuple[int, int]


class Address(NamedTuple):
    output: str
    call: int
    at: list[int]

    @staticmethod
    def of(evidence: Evidence, listed: int) -> "Address":
        call, *at = map(int, coordinates(evidence.positions[listed], evidence.shape))
        return Address(evidence.output, call, at)


class Element(NamedTuple):
    name: str
    type: Format
    expected: float
    actual: float
    wrong: bool


@dataclass(frozen=True)
class WrongMap:
    """`seen` and `wrong` count the elements of each cell. `cells` places each listed element."""

    evidence: Evidence
    axes: Axes
    seen: Array
    wrong: Array
    cells: Array
    # The listed elements, the wrong ones first, each kind in order of position.
    ranked: Array

    @staticmethod
    def of(evidence: Evidence, axes: Axes, room: tuple[int, int]) -> "WrongMap":
        """`axes` run down and across. None stands for an axis that the output lacks."""
        extents = [1 if axis is None else max(evidence.shape[axis], 1) for axis in axes]
        size = [max(1, min(pair)) for pair in zip(extents, room, strict=True)]
        offsets = coordinates(evidence.positions, evidence.shape)[1:]
        down, across = (
            0 * evidence.positions if axis is None else offsets[axis] * cells // extent
            for axis, cells, extent in zip(axes, size, extents, strict=True)
        )
        cells = down * size[1] + across
        if evidence.everywhere is None or not evidence.everywhere.size:
            seen, wrong = (
                np.bincount(each, minlength=size[0] * size[1]).reshape(size)
                for each in (cells, cells[evidence.wrong])
            )
        else:
            seen, wrong = (
                _binned(mask, axes, size)
                for mask in (evidence.everywhere > 0, evidence.everywhere == WRONG)
            )
        return WrongMap(evidence, axes, seen, wrong, cells, ranked(evidence))

    def clamped(self, cell: Cell | None) -> Cell:
        """With none given, the cell of the first wrong element."""
        rows, columns = self.seen.shape
        if cell:
            return min(max(cell[0], 0), rows - 1), min(max(cell[1], 0), columns - 1)
        return divmod(int(self.cells[self.ranked[0]]), columns) if len(self.ranked) else (0, 0)

    def nearest(self, cell: Cell | None) -> Array:
        """The listed elements that lie nearest to `cell`, or else all of them, ranked."""
        if not (cell and len(self.ranked)):
            return self.ranked
        row, column = self.clamped(cell)
        rows, columns = np.divmod(self.cells[self.ranked], self.seen.shape[1])
        distance = abs(rows - row) + abs(columns - column)
        return np.asarray(self.ranked[distance == distance.min()])


def ranked(evidence: Evidence) -> Array:
    return np.lexsort((evidence.positions, ~evidence.wrong))


def elements(evidence: Evidence, chosen: Array) -> Iterator[Element]:
    """Each is named by its index alone."""
    indexes = np.stack(coordinates(evidence.positions[chosen], evidence.shape), -1)[:, 1:]
    columns = (each[chosen] for each in (evidence.expected, evidence.actual, evidence.wrong))
    for index, *values in zip(*(each.tolist() for each in (indexes, *columns)), strict=True):
        yield Element(str(index), evidence.type, *values)


def _binned(mask: Array, axes: Axes, size: list[int]) -> Array:
    kept = [axis for axis in axes if axis is not None]
    plane = np.moveaxis(mask, kept, range(len(kept)))
    if others := tuple(range(len(kept), mask.ndim)):
        plane = plane.sum(axis=others)
    plane = np.reshape(plane, [1 if axis is None else mask.shape[axis] for axis in axes])
    down, across = (
        -(-np.arange(n) * extent // n) for n, extent in zip(size, plane.shape, strict=True)
    )
    # A band at a time, since `reduceat` would first make an integer of every element.
    bands = np.stack([band.sum(axis=0) for band in np.split(plane, down[1:])])
    return np.asarray(np.add.reduceat(bands, across, 1))
