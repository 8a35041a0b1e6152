"""A rough model of the cycles that a register tile costs, by which its axes and size are chosen."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

from kerneldbg.ir.indexes import is_static, round_up
from kerneldbg.ir.loops import Kernel, Nest
from kerneldbg.ir.nodes import Node, Op, Read, reads, variables, walk
from kerneldbg.ir.numbers import INDEX
from kerneldbg.lower.tuning.nests import Perfect, extent, source_of, stride
from kerneldbg.native.target import Target

# Cycles before an accumulator can take its next term, with some to spare.
LATENCY = 4.5
# Reads this many elements apart fight over a few cache lines and pages.
FAR = 512
# Cycles for one element that is moved on its own, and for summing the lanes of a vector.
SCALAR_MOVE, LANE_SUM = 1.3, 4
CONVERSION_OPERATIONS = 10
# The reductions whose lanes may lie along the terms.
ACROSS_LANES = ("add", "max", "min")
# Copying an operand pays if each copy is used this often.
PACKING_REUSE = 16
MOST_ROWS, MOST_COLUMNS = 14, 6
# What a mask and a far stride each add to a load.
MASKED_LOAD, FAR_LOAD = 0.25, 2


@dataclass(frozen=True)
class Tile:
    """`rows` by `columns` accumulators. Their lanes lie along `column`, or along `depth` if set.

    The tile's rows are `spacing` apart, which makes them share reads with a dilated `column`.
    """

    row: str
    column: str
    depth: str = ""
    rows: int = 1
    columns: int = 1
    spacing: int = 1


def lanes_for(node: Node, target: Target) -> int:
    """Narrow floats are computed in f32, so no lane is thinner than that."""
    sizes = [each.type.size for each in walk(node) if each.type != INDEX]
    return max(target.vector_bytes // max([4, *sizes]), 1)


class Model:
    def __init__(self, shape: Perfect, nest: Nest, kernel: Kernel, target: Target) -> None:
        self._shape, self._target = shape, target
        self.lanes = lanes_for(shape.term, target)
        self.extents = {"": 1} | {
            loop.name: extent(loop, nest) for loop in (*shape.box, *shape.reduction)
        }
        self._terms = max(math.prod(self.extents[loop.name] for loop in shape.reduction), 1)
        depths = [loop.name for loop in reversed(shape.reduction)]
        self._innermost = max(depths, key=self.extents.__getitem__, default="")
        self._reads = list(dict.fromkeys(reads(shape.term)))
        self.stride = functools.cache(lambda access, name: stride(access, name, kernel))
        self._source = functools.cache(lambda operand: source_of(operand, kernel))
        self._uses = functools.cache(variables)
        self.reuse = functools.cache(self._reuse)
        self._latency = LATENCY if shape.update else 0
        self._operations = [
            node for node in walk(shape.term) if isinstance(node, Op) and not is_static(node)
        ]

    def best_axes(self) -> Tile | None:
        """None if scalar code would do as well."""
        tiles = [self.best_size(axes) for axes in self._choices()]
        best = min(tiles, key=self.cycles, default=None)
        scalar = max(self._latency, len(self._reads) * SCALAR_MOVE, self._work(None) / 2)
        return best if best and self.cycles(best) < scalar * self._terms else None

    def _choices(self) -> Iterator[Tile]:
        axes = [loop.name for loop in self._shape.box if self.extents[loop.name] > 1]
        for column in axes:
            yield from (Tile(row, column) for row in ["", *axes] if self._shares(row, column))
        update = self._shape.update and self._shape.update.value
        if not (isinstance(update, Op) and update.name in ACROSS_LANES):
            return
        for loop in self._shape.reduction:
            contiguous = all(self.stride(read, loop.name) in (0, 1) for read in self._reads)
            if contiguous and self.extents[loop.name] >= 2 * self.lanes:
                yield from self._along_depth(loop.name, axes)

    def _along_depth(self, depth: str, axes: list[str]) -> Iterator[Tile]:
        """The shorter axis goes inside, where what it reads stays in the cache."""
        longest_first = sorted(["", *axes], key=lambda name: -self.extents[name])
        for row, column in itertools.combinations(longest_first, 2):
            yield Tile(row, column, depth) if column else Tile("", row, depth)
        yield Tile("", "", depth)

    def _shares(self, row: str, column: str) -> bool:
        """Whether a tile over these two would reuse some read along its rows."""
        shared = (column in (uses := self._uses(read)) and row not in uses for read in self._reads)
        return not row or (bool(self._shape.update) and any(shared))

    def best_size(self, axes: Tile) -> Tile:
        registers = self._target.vector_registers
        most_columns = min(MOST_COLUMNS, self.extents[axes.column]) if self._shape.update else 1
        rows = range(1, min(MOST_ROWS, self.extents[axes.row]) + 1)
        columns = range(1, most_columns + 1)
        spacing = self._spacing(axes) if axes.depth else 1
        tiles = (
            Tile(axes.row, axes.column, axes.depth, r, c, spacing)
            for r, c in itertools.product(rows, columns)
            if r * c + (min(r, c) if axes.depth else c) + 1 <= registers
        )
        return min(tiles, key=self.cycles)

    def _spacing(self, axes: Tile) -> int:
        for read in self._reads:
            down, across = self.stride(read, axes.row), self.stride(read, axes.column)
            if down and across and across % down == 0 and 1 < abs(across // down) <= 16:
                return abs(across // down)
        return 1

    def _reuse(self, operand: Node) -> int:
        """For how many outputs an element of `operand` serves."""
        uses = self._uses(operand)
        return math.prod(
            self.extents[loop.name] for loop in self._shape.box if loop.name not in uses
        )

    def _packed(self, node: Node, tile: Tile | None) -> bool:
        if not tile or tile.depth or not tile.row:
            return False
        uses = self._uses(node)
        return tile.column in uses and tile.row not in uses and self.reuse(node) >= PACKING_REUSE

    def _copies(self, node: Node, tile: Tile | None) -> int:
        """How many distinct values of `node` one step of the tile needs."""
        uses = self._uses(node)
        if not tile:
            return 1
        return (tile.rows if tile.row in uses else 1) * (tile.columns if tile.column in uses else 1)

    def _made_ahead(self, node: Node, tile: Tile | None) -> bool:
        """Packing takes conversions and scaling out of the tile, on either side."""
        return bool(tile and tile.row and not tile.depth) and self.reuse(node) >= PACKING_REUSE

    def _loaded(self, tile: Tile) -> list[Read]:
        """The reads in one step of the tile. An operand that is made ahead takes only one."""
        merged = {
            read
            for node in self._operations
            if self._made_ahead(node, tile)
            for read in reads(node)
            if read != self._source(node)
        }
        return [read for read in self._reads if read not in merged]

    def _work(self, tile: Tile | None) -> int:
        """The operations in one step of the tile, or of scalar code."""
        total = 0
        for node in self._operations:
            if not self._made_ahead(node, tile):
                converts = any(each.type.is_narrow for each in (node, *node.args))
                total += self._copies(node, tile) * (CONVERSION_OPERATIONS if converts else 1)
        return total

    def _loads(self, read: Read, tile: Tile) -> float:
        copies = self._copies(read, tile)
        if tile.depth:
            down, across = self.stride(read, tile.row), self.stride(read, tile.column)
            if down and across:
                places = itertools.product(range(tile.rows), range(tile.columns))
                copies = len({down * tile.spacing * r + across * c for r, c in places})
            # These, like a packed panel, stream from beyond the nearest cache.
            return 2 * copies
        if self._packed(read, tile):
            return 2.5 * copies
        if self.stride(read, tile.column) not in (0, 1):
            gather = 2 * SCALAR_MOVE * self.lanes
            return copies * gather
        each = 1.0
        if read.mask:
            each += MASKED_LOAD
        if abs(self.stride(read, self._innermost) or 0) >= FAR:
            each += FAR_LOAD
        return copies * each

    def _move(self, access: Read, name: str) -> float:
        return 2 / self.lanes if self.stride(access, name) in (0, 1) else SCALAR_MOVE

    def reach(self, tile: Tile) -> list[tuple[str, int]]:
        """How many elements a tile spans, on its axis of rows and on that of columns."""
        width = 1 if tile.depth else self.lanes
        return [(tile.row, tile.rows * tile.spacing), (tile.column, tile.columns * width)]

    def cycles(self, tile: Tile) -> float:
        """For one output element."""
        accumulators = tile.rows * tile.columns
        loads = sum(self._loads(read, tile) for read in self._loaded(tile))
        step = max(self._latency, max(self._work(tile), accumulators) / 2, loads / 2)
        # Among tiles that keep the units busy, fewer loads are still better.
        total = self._terms * (step + loads / 16) / accumulators / self.lanes
        total += self._terms * sum(
            self._move(r, tile.column) / self.reuse(r) for r in self._reads if self._packed(r, tile)
        )
        total += LANE_SUM if tile.depth else self._move(self._shape.store.target, tile.column)
        # A tile that overhangs the tensor does its work all the same.
        for name, size in self.reach(tile):
            total *= round_up(self.extents[name], size) / max(self.extents[name], 1)
        return total


def tagged_axes(shape: Perfect) -> Tile:
    """The axes that `reorder-loops` chose."""
    names = {loop.role: loop.name for loop in (*shape.box, *shape.reduction)}
    return Tile(names.get("rows", ""), names.get("columns", ""), names.get("lanes", ""))
