"""The ops that work along axes: reductions, running totals, softmax and order."""

import math
from collections.abc import Sequence
from functools import partial

from kerneldbg.ir.graph import Value
from kerneldbg.ir.nodes import Node, cast, op, select
from kerneldbg.ir.numbers import BOOL, F64, I64
from kerneldbg.ops import ReduceWindow, TopK, Window, scalar_region
from kerneldbg.ops.functions import Formula
from kerneldbg.ops.shape_rules import require
from kerneldbg.translate.onnx.node import Op, axes_within, reads
from kerneldbg.translate.onnx.ops.arrays import floats, mean, positions, reduced, widened
from kerneldbg.translate.onnx.ops.indexing import taken_along


def _square(x: Node) -> Node:
    return x * x


# What is done to each element, what combines them, and the function of the total.
_REDUCTIONS: dict[str, tuple[Formula | None, str, str]] = {
    "ReduceSum": (None, "add", ""),
    "ReduceProd": (None, "mul", ""),
    "ReduceMax": (None, "max", ""),
    "ReduceMin": (None, "min", ""),
    "ReduceL1": (lambda x: x if x.type.kind == "unsigned" else op("abs", x), "add", ""),
    "ReduceL2": (_square, "add", "sqrt"),
    "ReduceSumSquare": (_square, "add", ""),
    "ReduceLogSum": (None, "add", "log"),
}


def _axes(own: Op) -> tuple[Sequence[int], bool]:
    """Those that it reduces, and whether it keeps them."""
    rank, stays = own.operand(0).rank, own.integer("noop_with_empty_axes", 0)
    axes = sorted(set(axes_within(own.listed(1, "axes", ()), rank)))
    return axes if axes or stays else range(rank), bool(own.integer("keepdims"))


def _real(own: Op, value: Value) -> Value:
    return widened(own, value) if value.type.is_float else own.builder.convert(value, F64)


@reads(*_REDUCTIONS)
def _reduce(own: Op) -> Value:
    source, (before, combiner, after) = own.operand(0), _REDUCTIONS[own.op_type]
    if source.type == BOOL:
        require(combiner in ("max", "min"), "it does not work on bool")
        combiner = "or" if combiner == "max" else "and"
    terms = _real(own, source) if after else widened(own, source)
    total = reduced(own, combiner, own.builder.map(before, terms) if before else terms, *_axes(own))
    total = own.builder.map(partial(op, after), total) if after else total
    return own.builder.convert(total, source.type)


@reads("ReduceMean")
def _reduce_mean(own: Op) -> Value:
    source = own.operand(0)
    return own.builder.convert(mean(own, widened(own, source), *_axes(own)), source.type)


@reads("ReduceLogSumExp")
def _log_sum_exp(own: Op) -> Value:
    source, (axes, keep) = _real(own, own.operand(0)), _axes(own)
    peak = reduced(own, "max", source, axes)
    shift = own.builder.map(lambda x: select(op("lt", op("abs", x), math.inf), x, 0), peak)
    powers = own.builder.map(lambda x, m: op("exp", x - m), source, shift)
    total = reduced(own, "add", powers, axes, keep)
    result = own.builder.map(
        lambda t, m: op("log", t) + m, total, own.builder.reshape(shift, total.shape)
    )
    return own.builder.convert(result, own.operand(0).type)


def _place(own: Op, end: str, source: Value, axis: int, keep: bool, last: bool = False) -> Value:
    """Of the first or the last extreme. A NaN is more extreme than any number."""

    def label(x: Node, best: Node, position: Node) -> Node:
        attains = op("eq", x, best) | op("ne", x, x)
        return select(attains, position, 0 if last else source.shape[axis])

    peak = reduced(own, end, source, [axis])
    labels = own.builder.map(label, source, peak, positions(own, source.shape, axis))
    return reduced(own, "max" if last else "min", labels, [axis], keep)


@reads("ArgMax", "ArgMin")
def _arg_extreme(own: Op) -> Value:
    source = own.operand(0)
    keep, last = bool(own.integer("keepdims")), bool(own.integer("select_last_index", 0))
    return _place(own, own.op_type[3:].lower(), source, own.axis(source.rank), keep, last)


def _log_softmax(own: Op, rows: Value, axis: int) -> Value:
    """The peak's own term is 1, and is left out of the sum so that small terms survive in it."""
    shifted = own.builder.map(Node.__sub__, rows, reduced(own, "max", rows, [axis]))
    small = own.builder.map(lambda x: select(op("eq", x, 0), 0, op("exp", x)), shifted)
    peaks = own.builder.map(lambda x: cast(op("eq", x, 0), x.type), shifted)
    totals = (reduced(own, "add", each, [axis]) for each in (small, peaks))
    logarithm = own.builder.map(lambda total, count: op("log1p", total + (count - 1)), *totals)
    return own.builder.map(Node.__sub__, shifted, logarithm)


@reads("Softmax", "LogSoftmax", "Hardmax")
def _softmax(own: Op) -> Value:
    source = floats(own.operand(0))
    rows, axis = source, own.axis(source.rank)
    if own.opset < 13:
        rows = own.builder.reshape(rows, (*source.shape[:axis], math.prod(source.shape[axis:])))
    if own.op_type == "Hardmax":
        places = _place(own, "max", rows, axis, keep=True), positions(own, rows.shape, axis)
        result = own.builder.map(lambda best, at: cast(op("eq", best, at), rows.type), *places)
    elif own.op_type == "Softmax":
        # A narrow float rounds at each step, as in the op's function body.
        powers = own.builder.map(
            lambda x, m: op("exp", x - m), rows, reduced(own, "max", rows, [axis])
        )
        total = own.builder.convert(reduced(own, "add", widened(own, powers), [axis]), rows.type)
        result = own.builder.map(partial(op, "div"), powers, total)
    else:
        result = _log_softmax(own, widened(own, rows), axis)
    return own.builder.convert(own.builder.reshape(result, source.shape), source.type)


@reads("CumSum", "CumProd")
def _running_total(own: Op) -> Value:
    source, listed = widened(own, own.operand(0)), own.listed(1)
    require(len(listed) == 1, f"it needs one axis, not {len(listed)}")
    [axis], element = axes_within(listed, source.rank), source.type
    length, exclusive = max(source.shape[axis], 1), int(bool(own.integer("exclusive")))
    pads = (length - 1 + exclusive, -exclusive)
    low, high = pads[::-1] if own.integer("reverse") else pads
    window = Window(low=(low,), high=(high,)).on([axis], source.rank)
    sizes = tuple(length if each == axis else 1 for each in range(source.rank))
    combiner, start = ("add", 0) if own.op_type == "CumSum" else ("mul", 1)
    operator = ReduceWindow(sizes, scalar_region(partial(op, combiner), element, element), window)
    totals = own.add(operator, source, own.builder.splat(element, start))
    return own.builder.convert(totals, own.operand(0).type)


@reads("TopK")
def _top_k(own: Op) -> list[Value]:
    source, counts = own.operand(0), own.listed(1, "k")
    require([*map(type, counts)] == [int], "its k must be one integer")
    # Where any order is allowed, the sorted one is too.
    own.ignore("sorted")
    axis = own.axis(source.rank)
    operator = TopK(counts[0], axis, bool(own.integer("largest", 1)), I64)
    if not source.type.is_float:
        return own.builder.add_all(operator, source)
    # The two zeros tie, and so does every NaN.
    keys = own.builder.map(lambda x: select(op("ne", x, x), math.nan, x + 0), source)
    _, places = own.builder.add_all(operator, keys)
    return [taken_along(own, source, places, axis), places]
