from dataclasses import dataclass, replace

from kerneldbg.ir.loops import For, Kernel, Nest
from kerneldbg.ir.nodes import Op, reads, variables, walk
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
        if not shape or 0 in nest.shape or _calls_scalar_code(shape):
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


def _calls_scalar_code(shape: Perfect) -> bool:
    nodes = (*walk(shape.term), *walk(shape.store.value))
    return any(isinstance(node, Op) and node.name == "erf" for node in nodes)


def _rank(loop: For, tile: Tile, shape: Perfect) -> int:
    """Loops that the column operand does not depend on go inside its loop, to reuse it."""
    if loop.name == tile.column:
        return 4 if tile.depth else 1
    if loop.name == tile.row:
        return 3
    operands = [
        uses
        for read in reads(shape.term)
        if tile.column in (uses := variables(read)) and tile.row not in uses
    ]
    return (
        2 if tile.row and not tile.depth and not any(loop.name in uses for uses in operands) else 0
    )
