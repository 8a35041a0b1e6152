"""The ops that take a quantised model from one scale to another."""

import numpy as np

from kerneldbg import ops
from kerneldbg.ir.graph import Value
from kerneldbg.ir.nodes import Node, cast, op
from kerneldbg.ir.numbers import I32, I64, Format, integer
from kerneldbg.ops.shape_rules import require, require_integers
from kerneldbg.translate.fixed_point import fits, half_unit, rounds_twice, saturated, scaled, wide
from kerneldbg.translate.graph.tosa.reading import TosaOp, always, reads


def _signed_as(tosa: TosaOp, side: str, element: Format) -> Format:
    return integer(element.bits, signed=False) if tosa.get(f"{side}_unsigned", False) else element


def _rescale_operands(tosa: TosaOp) -> list[Value]:
    """The input, the multipliers, the shifts and the two zero points."""
    graph, (source, *rest) = tosa.graph, tosa.take(1, 5)
    require_integers(tosa.operands)
    given = _signed_as(tosa, "input", source.type)
    if not rest:
        lists = [np.array(tosa.get(name), np.int64) for name in ("multiplier", "shift")]
        points = [graph.splat(I64, tosa.get(name)) for name in ("input_zp", "output_zp")]
        return [graph.convert(source, given), *(graph.constant(I64, e) for e in lists), *points]
    multiplier, shift, before, after = rest
    before = graph.convert(tosa.scalar(before), given)
    after = graph.convert(tosa.scalar(after), _signed_as(tosa, "output", after.type))
    return [graph.convert(source, given), multiplier, shift, before, after]


@reads("rescale", partial_on=always)
def _rescale(tosa: TosaOp) -> Value:
    source, multiplier, shift, before, after = _rescale_operands(tosa)
    channels = source.shape[-1:] if tosa.get("per_channel") else (1,)
    for each in multiplier, shift:
        require(each.shape == channels, f"it needs {list(channels)} scales, not {list(each.shape)}")
    if channels == (1,):
        multiplier, shift = tosa.scalar(multiplier), tosa.scalar(shift)
    is_32, target = tosa.get("scale32"), _signed_as(tosa, "output", tosa.element)
    twice = is_32 and rounds_twice(tosa.operation)

    def is_defined(x: Node, m: Node, n: Node, a: Node, b: Node) -> Node:
        value = wide(x) - wide(a)
        product, half = scaled(value, m, n, twice), half_unit(n)
        inside = op("ge", value + half, 0) & op("lt", value, half) if is_32 else fits(product, I32)
        is_scale = op("ge", m, 0) & op("ge", n, 2) & op("le", n, 62)
        return is_scale & inside & fits(product + wide(b), I32)

    def formula(x: Node, m: Node, n: Node, a: Node, b: Node) -> Node:
        whole = cast(scaled(wide(x) - wide(a), m, n, twice) + wide(b), I32)
        return cast(saturated(wide(whole), target), tosa.element)

    tosa.defined_where(is_defined, source, multiplier, shift, before, after)
    return tosa.map(formula, source, multiplier, shift, before, after)


@reads("table", partial_on=lambda element: element.bits > 8)
def _table(tosa: TosaOp) -> Value:
    """An i8 picks an entry. The upper nine bits of an i16 pick two, and the rest interpolate."""
    source, table = tosa.take(2)
    entries = {integer(8): 256, integer(16): 513}.get(source.type)
    require(entries, f"it cannot take {source.type}")
    require(table.shape == (entries,), f"its table needs {entries} entries, but is {table}")

    def entry(shift: int, offset: int) -> Value:
        at = tosa.map(lambda x: (cast(x, I32) >> shift) + offset, source)
        return tosa.graph.add(ops.Gather(ops.Indexing((), (0,), (0,), at.rank), (1,)), table, at)

    if entries == 256:
        return entry(0, 128)
    base, following = (tosa.graph.convert(entry(7, offset), I32) for offset in (256, 257))
    tosa.defined_where(lambda a, b: fits(b - a, source.type), base, following)
    return tosa.map(
        lambda x, a, b: (a << 7) + (b - a) * (cast(x, I32) & 127), source, base, following
    )
