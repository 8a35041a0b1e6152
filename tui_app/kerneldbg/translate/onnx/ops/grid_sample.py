"""GridSample: a blend of the elements round each point of a grid."""

import functools
import itertools
from dataclasses import dataclass

from kerneldbg.ir.graph import Value
from kerneldbg.ir.nodes import Node, cast, op, select
from kerneldbg.ir.numbers import F32, F64, I64
from kerneldbg.ops import Broadcast, Concatenate, Gather, Indexing
from kerneldbg.ops.shape_rules import require
from kerneldbg.translate.onnx.node import Op, reads
from kerneldbg.translate.onnx.ops.movement import slice_along
from kerneldbg.translate.onnx.ops.resize import cubic_weights

# The neighbours that each mode blends, counted from the one at or before the point.
_OFFSETS = {"nearest": (0,), "linear": (0, 1), "cubic": (-1, 0, 1, 2)}


@dataclass(frozen=True)
class _Line:
    """One spatial axis of the input."""

    size: int
    mode: str
    padding: str
    is_aligned: bool

    def point(self, normal: Node) -> Node:
        x = (
            (normal + 1) * 0.5 * (self.size - 1)
            if self.is_aligned
            else ((normal + 1) * self.size - 1) * 0.5
        )
        return op("roundeven", x) if self.mode == "nearest" else x

    def place(self, offset: int, x: Node) -> Node:
        """A gather clamps it, which is what the padding `border` asks for."""
        at = op("floor", x) + offset
        low = 0 if self.is_aligned else -0.5
        if self.padding == "reflection" and (span := self.size - 1 - 2 * low):
            folded = op("fmod", op("abs", at - low), 2 * span)
            at = op("min", folded, op("sub", 2 * span, folded)) + low
        return cast(at, I64)

    def weight(self, offset: int, x: Node) -> Node:
        far = op("abs", x - op("floor", x) - offset)
        is_cubic = self.mode == "cubic"
        weight = cubic_weights(far, -0.75)[offset not in (0, 1)] if is_cubic else op("sub", 1, far)
        if self.padding != "zeros":
            return weight
        is_inside = op("ge", x, -offset) & op("lt", x, self.size - offset)
        return select(is_inside, weight, 0)


@reads("GridSample")
def _grid_sample(own: Op) -> Value:
    (given, grid), builder = own.operands, own.builder
    mode, padding = own.word("mode").removeprefix("bi"), own.word("padding_mode")
    require(mode in _OFFSETS, f"`{mode}` is not a mode")
    require(padding in ("zeros", "border", "reflection"), f"`{padding}` is not a kind of padding")
    rank = given.rank - 2
    require(grid.shape[-1:] == (rank,), f"{grid} does not hold points of {given}")
    wide = F64 if F64 in (given.type, grid.type) else F32
    source, grid = builder.convert(given, wide), builder.convert(grid, wide)
    neighbours = []
    for axis, size in enumerate(source.shape[2:]):
        line = _Line(size, mode, padding, bool(own.integer("align_corners")))
        # A point lists its coordinates from the last axis to the first.
        normal = slice_along(builder, grid, rank + 1, rank - 1 - axis, 1)
        x = builder.elementwise(line.point, normal)
        neighbours.append(
            [
                [
                    builder.elementwise(functools.partial(each, offset), x)
                    for each in (line.place, line.weight)
                ]
                for offset in _OFFSETS[mode]
            ]
        )
    space = tuple(range(2, rank + 2))
    gather = Gather(
        Indexing((1,), space, space, rank + 1, (0,), (0,)), (1, source.shape[1], *(1,) * rank)
    )
    total = builder.splat(wide, 0)
    for corner in itertools.product(*neighbours):
        places, weights = zip(*corner, strict=True)
        taken = own.add(gather, source, own.add(Concatenate(rank + 1), *places))
        weight = builder.elementwise(lambda *each: functools.reduce(Node.__mul__, each), *weights)
        spread = own.add(Broadcast(taken.shape, (0, *space, 1)), weight)
        total = builder.elementwise(lambda so_far, x, w: so_far + x * w, total, taken, spread)
    return builder.convert(total, given.type)
