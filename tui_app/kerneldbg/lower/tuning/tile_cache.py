import math
from dataclasses import dataclass, replace

from kerneldbg.ir.indexes import ceil_div, round_up
from kerneldbg.ir.loops import Block, For, If, Kernel, Nest, Store, bound_names
from kerneldbg.ir.names import Names
from kerneldbg.ir.nodes import op
from kerneldbg.lower.base import Pass
from kerneldbg.lower.tuning.nests import extent, peel, span, with_role, wrap

# A task holds this many rows if it can, to spread the cost of packing the columns.
TASK_ROWS = 2048
# Blocks of depth are multiples of this, so they are packed in whole and aligned vectors.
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
        if not (row and column and row is box[-1] and len(tile) > 1):
            return nest
        if not all(loop.spans_box for loop in box):
            return nest
        names = Names(bound_names(nest))
        place = box.index(column)
        between = box[place + 1 : -1]
        depth_blocks, tile, depth = self._cut_depth(tile, nest, names)
        reuse = math.prod(extent(loop, nest) for loop in (*between, row))
        # A block keeps its size in bytes at any depth, but few rows cannot pay for a wide one.
        scale = min(self.depth / max(depth, 1), 4)
        column_block, columns = _cut(
            column, min(self.columns * scale, 2 * reuse), extent(column, nest), names
        )
        row_block, rows = _cut(row, self.rows * scale, extent(row, nest), names)
        loops = [*box[:place], column_block, *depth_blocks, *between, row_block, columns, rows]
        task = {column.name: column_block.step} | _task_rows([row, *reversed(between)], nest)
        task_shape = tuple(task.get(axis.name, 1) for axis in nest.axes)
        return replace(nest, body=wrap(loops, *tile), tile=task_shape)

    def _cut_depth(self, tile: Block, nest: Nest, names: Names) -> tuple[list[For], Block, int]:
        """Partial results wait in the output, so it must hold the accumulator as it is."""
        loops, (update, *others) = peel(tile[1:2])
        inner, (write, *_) = peel(tile[2:3])
        reduction = [loop for loop in loops if not loop.role]
        depth = math.prod(span(loop) or 1 for loop in reduction)
        longest = span(reduction[-1]) or 1
        outer_depth = depth // longest
        size, grain = self.depth // outer_depth, min(SHORTEST_DEPTH, self.depth)
        if not (
            isinstance(write, Store)
            and write.target.tensor == nest.tensor
            and isinstance(update, Store)
            and write.value == update.target
            and grain <= size < longest
        ):
            return [], tile, depth
        block, within = _cut(replace(reduction[-1], role="depth", step=grain), size, longest, names)
        within = replace(within, role="", step=1)
        loops = tuple(within if loop is reduction[-1] else loop for loop in loops)
        reload = wrap(inner, Store(update.target, write.target, origin=write.origin))
        resume = If(op("gt", block.var, block.start), reload)
        clear, _, write_out, *epilogue = tile
        resumed: Block = (clear, resume, *wrap(loops, update, *others), write_out)
        if epilogue:
            resumed += (If(op("ge", block.var + block.step, block.stop), tuple(epilogue)),)
        return [block], resumed, outer_depth * block.step


def _task_rows(loops: list[For], nest: Nest) -> dict[str, int]:
    """How much of each loop a task takes, from the innermost out, until it has TASK_ROWS."""
    sizes = {}
    wanted = TASK_ROWS
    for loop in loops:
        sizes[loop.name] = round_up(min(extent(loop, nest), wanted), loop.step)
        wanted = ceil_div(wanted, sizes[loop.name])
    return sizes


def _cut(loop: For, most: float, length: int, names: Names) -> tuple[For, For]:
    """A loop over blocks of even size, and one within a block."""
    steps = ceil_div(length, loop.step)
    blocks = ceil_div(steps, max(int(most) // loop.step, 1))
    size = ceil_div(steps, blocks) * loop.step
    block = replace(
        loop, name=names.fresh(f"{loop.name}_block"), step=size, role=f"blocks of {loop.role}"
    )
    return block, replace(loop, start=block.var, stop=op("min", block.var + size, loop.stop))
