from dataclasses import dataclass, replace
from enum import IntEnum, auto

from kerneldbg.ir.loops import For, Kernel, Nest
from kerneldbg.ir.nodes import reads, variables
from kerneldbg.lower.base import TargetPass
from kerneldbg.lower.tuning.model import Model, Tile
from kerneldbg.lower.tuning.nests import Perfect


@dataclass(frozen=True)
class ReorderLoops(TargetPass):
    """Chooses the axes of the register tile and the vectors, and moves their loops inwards.

    for n: for f: for h: for w: ...   ->   for n: for h: for w (columns): for f (rows): ...
    """

    name = "reorder-loops"

    def apply(self, kernel: Kernel) -> Kernel:
        return kernel.map(lambda nest: self._reordered(nest, kernel))

    def _reordered(self, nest: Nest, kernel: Kernel) -> Nest:
        shape = Perfect.of(nest)
        if not shape or 0 in nest.shape:
            return nest
        model = Model(shape, nest, kernel, self.target)
        if 0 in model.extents.values() or not (tile := model.best_axes()):
            return nest
        roles = {
            tile.row: "rows",
            tile.column: "columns" if shape.update else "lanes",
            tile.depth: "lanes",
        }
        box, reduction = (
            [replace(loop, role=roles.get(loop.name, "")) for loop in loops]
            for loops in (shape.box, shape.reduction)
        )
        box.sort(key=lambda loop: _rank(loop, tile, shape))
        reduction.sort(key=lambda loop: (loop.role == "lanes", model.extents[loop.name]))
        return replace(nest, body=replace(shape, box=tuple(box), reduction=tuple(reduction)).body)


class _Depth(IntEnum):
    """Where a loop over the box goes, from the outside in."""

    OUTSIDE = auto()
    COLUMNS = auto()
    REUSING_COLUMNS = auto()
    ROWS = auto()
    # With the lanes along a sum, the columns are the shorter axis.
    SHORT_COLUMNS = auto()


def _rank(loop: For, tile: Tile, shape: Perfect) -> _Depth:
    """Loops that the column operand does not depend on go inside its loop, to reuse it."""
    if loop.name == tile.column:
        return _Depth.SHORT_COLUMNS if tile.depth else _Depth.COLUMNS
    if loop.name == tile.row:
        return _Depth.ROWS
    if tile.depth or not tile.row:
        return _Depth.OUTSIDE
    for uses in map(variables, reads(shape.term)):
        if tile.column in uses and tile.row not in uses and loop.name in uses:
            return _Depth.OUTSIDE
    return _Depth.REUSING_COLUMNS
