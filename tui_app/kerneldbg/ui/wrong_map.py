"""Projects an output onto a grid of cells, to show where it is wrong."""

from dataclasses import dataclass

import numpy as np

from kerneldbg.check.reference import coordinates
from kerneldbg.check.result import WRONG, Evidence
from kerneldbg.native.shared import Array


@dataclass(frozen=True)
class WrongMap:
    """`seen` and `wrong` count the elements of each cell. `cells` places each listed element."""

    seen: Array
    wrong: Array
    cells: Array

    @staticmethod
    def of(
        evidence: Evidence, axes: tuple[int | None, int | None], room: tuple[int, int]
    ) -> "WrongMap":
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
        return WrongMap(seen, wrong, cells)


def _binned(mask: Array, axes: tuple[int | None, int | None], size: list[int]) -> Array:
    kept = [axis for axis in axes if axis is not None]
    plane = np.moveaxis(mask, kept, range(len(kept))).sum(axis=tuple(range(len(kept), mask.ndim)))
    plane = np.reshape(plane, [1 if axis is None else mask.shape[axis] for axis in axes])
    for axis, cells in enumerate(size):
        plane = np.add.reduceat(plane, -(-np.arange(cells) * plane.shape[axis] // cells), axis)
    return np.asarray(plane)
