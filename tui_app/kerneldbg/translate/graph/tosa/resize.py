"""Resizing an image, along its rows and then along its columns."""

import math

from kerneldbg import ops
from kerneldbg.ir.graph import Value
from kerneldbg.ir.nodes import Node, cast, op
from kerneldbg.ir.numbers import I64
from kerneldbg.mlir.attributes import keyword
from kerneldbg.ops.functions import Formula
from kerneldbg.ops.shape_rules import other_axes, require, require_each, require_positive
from kerneldbg.translate.graph.tosa.reading import TosaOp, floating, reads


@reads("resize", partial_on=floating)
def _resize(tosa: TosaOp) -> Value:
    image, [scale, offset, border] = tosa.take_sized("scale", "offset", "border")
    require(image.rank == 4, f"its input must have rank 4, but is {image}")
    require_each(4, scales=scale)
    require_each(2, offsets=offset, borders=border)
    require_positive(scales=scale)
    mode = keyword(tosa.get("mode"))
    require(mode in ("BILINEAR", "NEAREST_NEIGHBOR"), f"there is no mode {mode}")
    image = tosa.graph.convert(image, tosa.element)
    for n in 1, 0:
        unit, step = scale[2 * n : 2 * n + 2]
        size = ((image.shape[n + 1] - 1) * unit - offset[n] + border[n]) // step + 1
        terms = [tosa.graph.splat(I64, each) for each in (step, offset[n])]
        counts = tosa.graph.add(ops.Iota(I64, (size,), 0))
        places = tosa.map(lambda count, step, start: count * step + start, counts, *terms)
        image = _sampled(tosa, image, n + 1, places, unit, mode == "BILINEAR")
    if mode == "BILINEAR" and image.type.is_float:
        # Whether an infinity with no weight gives a NaN is the lowering's choice.
        tosa.defined_where(lambda x: op("lt", op("abs", x), math.inf), image)
    return image


def _sampled(
    tosa: TosaOp, image: Value, axis: int, places: Value, unit: int, blends: bool
) -> Value:
    """Pixels are `unit` places apart, and those at the ends go on for ever."""
    graph = tosa.graph
    indexing = ops.Indexing(tuple(other_axes(4, [axis])), (axis,), (axis,), 1)
    gather = ops.Gather(indexing, (*image.shape[:axis], 1, *image.shape[axis + 1 :]))

    def pixels(position: Formula) -> Value:
        return graph.add(gather, image, tosa.map(position, places))

    def blend(before: Node, after: Node, place: Node) -> Node:
        part = cast(place % unit, image.type)
        if not image.type.is_float:
            return before * op("sub", unit, part) + after * part
        part = op("div", part, unit)
        return before * op("sub", 1, part) + after * part

    if not blends:
        return pixels(lambda place: (place * 2 + unit) // (2 * unit))
    before, after = pixels(lambda place: place // unit), pixels(lambda place: place // unit + 1)
    return tosa.map(blend, before, after, graph.add(ops.Broadcast(before.shape, (axis,)), places))
