"""The reductions along an axis, and the pools."""

import math
from functools import partial

from kerneldbg import ops
from kerneldbg.ir.graph import Value
from kerneldbg.ir.nodes import Const, Node, Reduce, cast, op, select
from kerneldbg.ir.numbers import BOOL, I32, I64, Format
from kerneldbg.ops.functions import Formula
from kerneldbg.ops.shape_rules import other_axes, require, require_axes, require_each
from kerneldbg.translate.fixed_point import saturated, scaled, wide
from kerneldbg.translate.formulas import leading_zeros
from kerneldbg.translate.graph.tosa.reading import TosaOp, floating, reads

# The op that combines, and what it starts from.
_TOTALS = {
    "reduce_sum": ("add", 0),
    "reduce_product": ("mul", 1),
    "reduce_prod": ("mul", 1),
    "reduce_all": ("and", 1),
    "reduce_any": ("or", 0),
}


def _reduced(tosa: TosaOp, source: Value, combine: Formula, start: float) -> Value:
    """The axis stays, with a size of 1."""
    graph, element, axis = tosa.graph, source.type, tosa.get("axis")
    if not source.rank and axis == 0:
        return source
    reduce = ops.Reduce((axis,), ops.scalar_region(combine, element, element))
    total = graph.add(reduce, source, graph.splat(element, start))
    return graph.add(ops.Reshape((*source.shape[:axis], 1, *source.shape[axis + 1 :])), total)


@reads(*_TOTALS)
def _total(tosa: TosaOp) -> Value:
    [source], (name, start) = tosa.take(1), _TOTALS[tosa.name]
    require((source.type == BOOL) == (name in ("and", "or")), f"it cannot take {source.type}")
    return _reduced(tosa, source, partial(op, name), start)


def _start(tosa: TosaOp, end: str, element: Format) -> float:
    if tosa.ignores_nan and element.is_float:
        return math.nan
    return Reduce(element, end, (), Const(element, 0)).identity.value


def _moved(tosa: TosaOp, end: str, extreme: Value) -> Value:
    """TOSA starts from an infinity and MLIR from the last finite float. Either may be left."""
    if extreme.type.is_float:
        beyond = -math.inf if end == "max" else math.inf
        tosa.defined_where(lambda x: op("ne", x, beyond), extreme)
    return extreme


@reads("reduce_max", "reduce_min", partial_on=floating)
def _extreme(tosa: TosaOp) -> Value:
    [source], end = tosa.take(1), tosa.name[-3:]
    extreme = _reduced(tosa, source, tosa.extreme(end), _start(tosa, end, source.type))
    return _moved(tosa, end, extreme)


@reads("argmax", partial_on=floating)
def _argmax(tosa: TosaOp) -> Value:
    """The first position that holds the maximum, which may be a NaN."""
    graph, [source], axis, element = tosa.graph, tosa.take(1), tosa.get("axis"), tosa.element
    require_axes([axis], source.rank)
    peak = _reduced(tosa, source, tosa.extreme("max"), _start(tosa, "max", source.type))

    def label(x: Node, best: Node, position: Node) -> Node:
        attains = op("eq", x, best) | (op("ne", x, x) & op("ne", best, best))
        return select(attains, position, element.largest)

    labels = tosa.map(label, source, peak, graph.add(ops.Iota(element, source.shape, axis)))
    flat = ops.Reshape(tuple(source.shape[n] for n in other_axes(source.rank, [axis])))
    if source.type.is_float:
        # Before `nan_mode`, which is not printed when it is the default, MLIR passed over a NaN.
        is_stated = "nan_mode" in tosa.operation.attributes
        tosa.defined_where(
            lambda x: op("gt", x, x.type.lowest) | (op("ne", x, x) & is_stated),
            graph.add(flat, peak),
        )
    return graph.add(flat, _reduced(tosa, labels, partial(op, "min"), element.largest))


def _pooled(tosa: TosaOp, source: Value, combine: Formula, start: float) -> Value:
    kernel, window, element = tosa.get("kernel"), tosa.window(2), source.type
    require_each(2, kernel_sizes=kernel)
    require(source.rank == 4, f"its input must have rank 4, but is {source}")
    fits = all(pad < kernel[n // 2] for n, pad in enumerate(tosa.get("pad")))
    require(fits, f"its padding {tosa.get('pad')} must be less than its kernel {kernel}")
    reducer = ops.scalar_region(combine, element, element)
    pool = ops.ReduceWindow((1, *kernel, 1), reducer, window.on((1, 2), 4))
    return tosa.graph.add(pool, source, tosa.graph.splat(element, start))


@reads("max_pool2d", partial_on=floating)
def _max_pool(tosa: TosaOp) -> Value:
    [source] = tosa.take(1)
    peak = _pooled(tosa, source, tosa.extreme("max"), _start(tosa, "max", source.type))
    if tosa.ignores_nan:
        # MLIR leaves its start where there was nothing but NaN, too.
        tosa.defined_where(lambda x: op("eq", x, x), peak)
    return _moved(tosa, "max", peak)


@reads("avg_pool2d")
def _average_pool(tosa: TosaOp) -> Value:
    """Padding is not counted. Integers are divided by way of a fixed-point reciprocal."""
    graph, ([source], (before, after)) = tosa.graph, tosa.take_quantised(1, "input_zp", "output_zp")
    element = source.type
    accumulator = tosa.accumulator(element if element.is_float else I32)
    centred = graph.convert(tosa.centred(source, before, accumulator), accumulator)
    total = _pooled(tosa, centred, Node.__add__, 0)
    count = _pooled(tosa, graph.splat(I32, 1, (1, *source.shape[1:3], 1)), Node.__add__, 0)
    if element.is_float:
        return tosa.map(lambda x, n: cast(op("div", x, cast(n, x.type)), element), total, count)
    bits = tosa.map(lambda n: op("sub", 32, wide(leading_zeros(n - 1))), count)
    reciprocal = tosa.map(lambda n, k: op("shl", (1 << 30) + 1, k) // wide(n), count, bits)
    return tosa.map(
        lambda x, m, k, zero: saturated(scaled(x, m, k + 30) + wide(zero), element),
        *(total, reciprocal, bits, after or graph.splat(I64, 0)),
    )
