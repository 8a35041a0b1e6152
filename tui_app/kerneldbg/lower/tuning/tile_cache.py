import math
from dataclasses import dataclass, replace

from kerneldbg.ir.loops import Block, For, If, Kernel, Nest, Store, bound_names
from kerneldbg.ir.names import Names
from kerneldbg.ir.nodes import op
from kerneldbg.lower.base import Pass
from kerneldbg.lower.tuning.nests import extent, peel, span, with_role, wrap

# A task holds this many rows if it can, to spread the cost of packing the columns.
TASK_ROWS = 2048
SHORTEST_DEPTH = 16


@dataclass(frozen=True)
class TileCache(Pass):
    """Works through a contraction in blocks whose operands fit the caches.

    for n: for m: for k   ->   for n block: for k block: for m block: for n: for m: for k
    """

    name = "tile-cache"
    rows: int = 96
    columns: int = 1024
    depth: int = 512
    bounds = (1, 1 << 20)

    def apply(self, kernel: Kernel) -> Kernel:
        return kernel.map(self._tiled)

    def _tiled(self, nest: Nest) -> Nest:
        box, tile = peel(nest.body)
        row, column = with_role(box, "rows"), with_role(box, "columns")
        if not (
            row
            and column
            and row is box[-1]
            and len(tile) > 1
            and all(loop.spans_box for loop in box)
        ):
            return nest
        names, place = Names(bound_names(nest)), box.index(column)
        between = box[place + 1 : -1]
        depth_blocks, tile, depth = self._cut_depth(tile, names)
        reuse = math.prod(extent(loop, nest) for loop in (*between, row))
        # A block keeps its size in bytes at any depth, but few rows cannot pay for a wide one.
        scale = min(self.depth / max(depth, 1), 4)
        column_block, columns = _cut(
            column, min(self.columns * scale, 2 * reuse), extent(column, nest), names
        )
        row_block, rows = _cut(row, self.rows * scale, extent(row, nest), names)
        loops = [*box[:place], column_block, *depth_blocks, *between, row_block, columns, rows]

        task, wanted = {column.name: column_block.step}, TASK_ROWS
        for loop in (row, *reversed(between)):
            task[loop.name] = -(-min(extent(loop, nest), wanted) // loop.step) * loop.step
            wanted = -(-wanted // task[loop.name])
        return replace(
            nest, body=wrap(loops, *tile), tile=tuple(task.get(axis.name, 1) for axis in nest.axes)
        )

    def _cut_depth(self, tile: Block, names: Names) -> tuple[list[For], Block, int]:
        """Partial results wait in the output, so it must hold the accumulator as it is."""
        loops, update = peel(tile[1:2])
        reduction = [loop for loop in loops if not loop.role]
        depth = math.prod(span(loop) or 1 for loop in reduction)
        inner, (write, *_) = peel(tile[-1:])
        longest = span(reduction[-1]) or 1
        size = self.depth // (depth // longest)
        resumable = (
            len(tile) == 3
            and isinstance(write, Store)
            and isinstance(update[0], Store)
            and write.value == update[0].target
        )
        if not resumable or not min(SHORTEST_DEPTH, self.depth) <= size < longest:
            return [], tile, depth
        assert isinstance(write, Store)
        assert isinstance(update[0], Store)
        block, within = _cut(replace(reduction[-1], role="depth"), size, longest, names)
        loops = tuple(replace(within, role="") if loop is reduction[-1] else loop for loop in loops)
        reload = wrap(inner, Store(update[0].target, write.target, origin=write.origin))
        resume = If(op("gt", block.var, block.start), reload)
        return (
            [block],
            (tile[0], resume, *wrap(loops, *update), tile[2]),
            depth // longest * block.step,
        )


def _cut(loop: For, most: float, length: int, names: Names) -> tuple[For, For]:
    """A loop over blocks of even size, and one within a block."""
    steps = -(-length // loop.step)
    blocks = -(-steps // max(int(most) // loop.step, 1))
    size = -(-steps // blocks) * loop.step
    block = replace(
        loop, name=names.fresh(f"{loop.name}_block"), step=size, role=f"blocks of {loop.role}"
    )
    return block, replace(loop, start=block.var, stop=op("min", block.var + size, loop.stop))
