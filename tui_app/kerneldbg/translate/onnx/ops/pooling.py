"""The pools. A global one has a window as large as its input."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from kerneldbg.errors import NotRunnableError
from kerneldbg.ir.graph import Value
from kerneldbg.ir.indexes import ceil_div, flatten, unflatten
from kerneldbg.ir.nodes import Node, cast, op, select
from kerneldbg.ir.numbers import I64, INDEX
from kerneldbg.ops import Iota, ReduceWindow, Reshape, Window, parameter, scalar_region
from kerneldbg.ops.shape_rules import Ints, require, require_positive
from kerneldbg.ops.slices import dilated
from kerneldbg.ops.totals import identity
from kerneldbg.translate.onnx.node import Op, Results, reads
from kerneldbg.translate.onnx.ops.arrays import floats, widened
from kerneldbg.translate.onnx.ops.convolution import window_of, written_window


@dataclass(frozen=True)
class _Pool:
    own: Op
    space: Ints
    sizes: Ints
    stated: Window
    # Padded further, for the windows that `ceil_mode` lets hang over the end.
    window: Window

    @staticmethod
    def of(own: Op, source: Value) -> "_Pool":
        space = source.shape[2:]
        require(space, f"{source} has no spatial axis")
        sizes = space if "Global" in own.op_type else own.ints("kernel_shape")
        require_positive(kernel_sizes=sizes)
        stated = window_of(own, space, sizes)
        high = list(stated.high)
        if own.integer("ceil_mode", 0):
            for axis, span in enumerate(map(dilated, sizes, stated.dilations)):
                end, stride = stated.low[axis] + space[axis], stated.strides[axis]
                # No window starts beyond the input.
                last = min(ceil_div(end + high[axis] - span, stride), (end - 1) // stride)
                high[axis] = max(last * stride + span - end, 0)
        return _Pool(own, space, sizes, stated, replace(stated, high=tuple(high)))

    def reduced(
        self, formula: Callable[..., Node | list[Node]], *starts: tuple[Value, float]
    ) -> list[Value]:
        builder, rank = self.own.builder, len(self.space) + 2
        sources = [source for source, _ in starts]
        reducer = scalar_region(formula, *[each.type for each in sources] * 2)
        operator = ReduceWindow((1, 1, *self.sizes), reducer, self.window.on(range(2, rank), rank))
        initial = [builder.splat(source.type, start) for source, start in starts]
        return builder.add_all(operator, *sources, *initial)

    def total(self, source: Value) -> Value:
        return self.reduced(Node.__add__, (source, 0))[0]

    def counts(self, with_padding: bool) -> np.ndarray:
        """How many elements each window has."""
        lines, stated = [], self.stated
        for axis, places in enumerate(self.window.counts(self.space, self.sizes)):
            starts = np.arange(places)[:, None] * stated.strides[axis] - stated.low[axis]
            at, size = (
                starts + np.arange(self.sizes[axis]) * stated.dilations[axis],
                self.space[axis],
            )
            inside = at < size + stated.high[axis] if with_padding else (at >= 0) & (at < size)
            lines.append(inside.sum(1))
        return np.asarray(functools.reduce(np.multiply.outer, lines))


def averaged(own: Op, source: Value) -> Value:
    pool, builder = _Pool.of(own, source), own.builder
    total = pool.total(widened(own, floats(source)))
    counts = pool.counts(with_padding := bool(own.integer("count_include_pad", 0)))
    # ONNX's own test counts what hangs over the padding, and ONNX Runtime does not. Where there
    # is no dilation PyTorch settles it, since the specification refers to its pools.
    if with_padding and max(pool.window.dilations) > 1 and counts.min() < math.prod(pool.sizes):
        raise NotRunnableError("ONNX and ONNX Runtime differ on a dilated window that overhangs")
    mean = own.builder.map(functools.partial(op, "div"), total, own.constant(counts, total.type))
    return builder.convert(mean, source.type)


@reads("AveragePool", "GlobalAveragePool")
def _average_pool(own: Op) -> Value:
    return averaged(own, own.operand(0))


@reads("LpPool", "GlobalLpPool")
def _lp_pool(own: Op) -> Value:
    source, p, each = own.operand(0), own.number("p"), own.builder.elementwise
    require_positive(powers=[math.ceil(p)])
    powers = each(
        lambda x: x * x if p == 2 else op("pow", op("abs", x), p), widened(own, floats(source))
    )
    total = _Pool.of(own, source).total(powers)
    root = each(lambda x: op("sqrt", x) if p == 2 else op("pow", x, x.type.round(1 / p)), total)
    return own.builder.convert(root, source.type)


@reads("MaxPool", "GlobalMaxPool")
def _max_pool(own: Op) -> Results:
    source, by_columns = own.operand(0), own.integer("storage_order", 0)
    pool, lowest = _Pool.of(own, source), identity("max", parameter(0, source.type)).value
    [largest] = pool.reduced(lambda x, y: op("max", x, y), (source, lowest))
    if not own.wants(1):
        return largest

    def first_largest(best: Node, place: Node, value: Node, number: Node) -> list[Node]:
        stays = op("gt", best, value) | op("eq", best, value) & op("lt", place, number)
        return [select(stays, best, value), select(stays, place, number)]

    def column_major(number: Node) -> Node:
        plane, *at = unflatten(cast(number, INDEX), (math.prod(source.shape[:2]), *pool.space))
        return cast(plane * math.prod(pool.space) + flatten(at[::-1], pool.space[::-1]), I64)

    numbers = own.add(Reshape(source.shape), own.add(Iota(I64, (source.size,), 0)))
    _, places = pool.reduced(first_largest, (source, lowest), (numbers, source.size))
    return [largest, own.builder.elementwise(column_major, places) if by_columns else places]


@reads("MaxUnpool")
def _max_unpool(own: Op) -> Value:
    source, window = own.operand(0), written_window(own, own.operand(0).rank - 2)
    sizes = own.ints("kernel_shape")
    axes = zip(source.shape[2:], window.strides, sizes, window.low, window.high, strict=True)
    space = [(n - 1) * stride + size - low - high for n, stride, size, low, high in axes]
    shape = own.listed(2, default=(*source.shape[:2], *space))
    values, places = (own.add(Reshape((source.size,)), own.operand(n)) for n in range(2))
    zeros = own.builder.splat(source.type, 0, (math.prod(shape),))
    return own.add(Reshape(shape), own.call("ScatterElements", zeros, places, values))
