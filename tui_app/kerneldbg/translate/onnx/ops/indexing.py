"""The ops that read and write at positions which a tensor gives."""

import numpy as np

from kerneldbg.errors import NotRunnableError
from kerneldbg.ir.graph import Value
from kerneldbg.ir.nodes import Node, cast, op, select
from kerneldbg.ir.numbers import F64, I64
from kerneldbg.ops import (
    Concatenate,
    Constant,
    Gather,
    Indexing,
    InsertSlice,
    Scatter,
    Slice,
    Splat,
    scalar_region,
)
from kerneldbg.ops.functions import FUNCTIONS, Formula
from kerneldbg.ops.positions import within, wrapped
from kerneldbg.ops.shape_rules import Ints, other_axes, require, require_integers, require_same
from kerneldbg.translate.onnx.node import Op, reads
from kerneldbg.translate.onnx.ops.arrays import along, positions


def _part(own: Op, source: Value, sizes: Ints, last_start: int = 0) -> Value:
    if sizes == source.shape:
        return source
    starts = (*(0 for _ in sizes[1:]), last_start)
    return own.add(Slice(starts, sizes, (1,) * source.rank), source)


def _within(own: Op, indexes: Value, extent: int) -> Value:
    """A negative index counts from the end, and one that is out of range is an error."""
    require_integers([indexes])
    is_written = isinstance(getattr(own.builder.producer(indexes), "operator", 0), Constant | Splat)
    if not is_written or (array := own.builder.array(indexes)) is None:
        return own.builder.map(lambda i: wrapped(i, extent), indexes)
    array = array.astype(np.int64)
    for end in (array.min(), array.max()) if array.size else ():
        require(-extent <= end < extent, f"its index {end} is outside an axis of size {extent}")
    return own.constant(array % extent, I64) if (array < 0).any() else indexes


def _by_elements(source: Value, indexes: Value, axis: int) -> tuple[Indexing, Ints]:
    """Also the shape of the part of the source that the indexes reach."""
    require_same("operands' ranks", (source.rank, indexes.rank))
    others = tuple(other_axes(source.rank, [axis]))
    reached = (*indexes.shape[:axis], source.shape[axis], *indexes.shape[axis + 1 :])
    return Indexing((), (axis,), (axis,), indexes.rank, others, others), reached


def _by_tuples(own: Op, source: Value, indexes: Value, batch: int) -> tuple[Indexing, Value]:
    """Also the indexes, with none negative."""
    fits = 0 <= batch < indexes.rank and indexes.shape[-1] <= source.rank - batch
    require(fits, f"{indexes} cannot index {source}")
    last, axes = indexes.rank - 1, tuple(range(batch, batch + indexes.shape[-1]))
    columns = [
        _within(
            own, _part(own, indexes, (*indexes.shape[:-1], 1), axis - batch), source.shape[axis]
        )
        for axis in axes
    ]
    window = tuple(range(last, last + source.rank - batch - len(axes)))
    shared, whole = tuple(range(batch)), own.add(Concatenate(last), *columns) if axes else indexes
    return Indexing(window, axes, axes, last, shared, shared), whole


def _gathered(own: Op, form: Indexing, source: Value, indexes: Value) -> Value:
    spanned = form.spanned(source)
    sizes = tuple(n if axis in spanned else min(n, 1) for axis, n in enumerate(source.shape))
    return own.add(Gather(form, sizes), source, indexes)


def taken_along(own: Op, source: Value, indexes: Value, axis: int) -> Value:
    form, reached = _by_elements(source, indexes, axis)
    return _gathered(own, form, _part(own, source, reached), indexes)


@reads("Gather")
def _gather(own: Op) -> Value:
    source, indexes = own.operand(0), own.operand(1)
    axis = own.axis(source.rank)
    window = (*range(axis), *range(axis + indexes.rank, source.rank - 1 + indexes.rank))
    form = Indexing(window, (axis,), (axis,), indexes.rank)
    return _gathered(own, form, source, _within(own, indexes, source.shape[axis]))


@reads("GatherElements")
def _gather_elements(own: Op) -> Value:
    source = own.operand(0)
    axis = own.axis(source.rank)
    return taken_along(own, source, _within(own, own.operand(1), source.shape[axis]), axis)


@reads("GatherND")
def _gather_tuples(own: Op) -> Value:
    source = own.operand(0)
    form, indexes = _by_tuples(own, source, own.operand(1), own.integer("batch_dims", 0))
    return _gathered(own, form, source, indexes)


def _scattered(own: Op, form: Indexing, target: Value, indexes: Value) -> Value:
    builder, updates, name = own.builder, own.operand(2), own.word("reduction", "none")

    def scatter(combine: Formula, old: Value, new: Value) -> Value:
        return own.add(Scatter(form, scalar_region(combine, old.type, old.type)), old, indexes, new)

    if name == "none":
        return scatter(lambda _, new: new, target, updates)
    if name != "mean":
        require(name in ("add", "mul", "max", "min"), f"it has no reduction called {name}")
        return scatter(FUNCTIONS[name].formula, target, updates)
    # The mean is of the old element and its updates, and their sum must not overflow.
    element, both = target.type, (target, updates)
    if element.bits == 64 and not element.is_float:
        raise NotRunnableError(f"we cannot take an exact mean of {element}")
    wide = F64 if element.is_float else I64
    total = scatter(Node.__add__, *(builder.convert(each, wide) for each in both))
    count = scatter(Node.__add__, *(builder.splat(wide, 1, each.shape) for each in both))
    divide = "div" if element.is_float else "floordiv"
    return own.builder.map(lambda t, n: cast(op(divide, t, n), element), total, count)


@reads("Scatter", "ScatterElements")
def _scatter_elements(own: Op) -> Value:
    target = own.operand(0)
    axis = own.axis(target.rank)
    indexes = _within(own, own.operand(1), target.shape[axis])
    form, reached = _by_elements(target, indexes, axis)
    part = _scattered(own, form, _part(own, target, reached), indexes)
    if reached == target.shape:
        return part
    return own.add(InsertSlice((0,) * target.rank, (1,) * target.rank), target, part)


@reads("ScatterND")
def _scatter_tuples(own: Op) -> Value:
    target = own.operand(0)
    form, indexes = _by_tuples(own, target, own.operand(1), 0)
    return _scattered(own, form, target, indexes)


@reads("TensorScatter")
def _tensor_scatter(own: Op) -> Value:
    cache, update, starts = own.operand(0), own.operand(1), own.optional(2)
    axis, mode = own.axis(cache.rank), own.word("mode")
    require(mode in ("linear", "circular"), f"it has no mode called {mode}")
    require_same("operands' formats", (cache.type, update.type))
    require_same("operands' ranks", (cache.rank, update.rank))
    room, length = cache.shape[axis], update.shape[axis]

    def offset(at: Node, start: Node) -> Node:
        return (at - start) % room if mode == "circular" else at - start

    offsets = positions(own, cache.shape, axis)
    if starts:
        offsets = own.builder.map(offset, offsets, along(own, starts, 0, cache))
    return own.builder.map(
        lambda n, new, old: select(within(n, length), new, old),
        *(offsets, taken_along(own, update, offsets, axis), cache),
    )


@reads("OneHot")
def _one_hot(own: Op) -> Value:
    indexes, depths, values = own.operand(0), own.listed(1), own.operand(2)
    require(len(depths) == 1 and values.shape == (2,), "it needs one depth and two values")
    axis, depth = own.axis(indexes.rank + 1), int(depths[0])
    before, after = indexes.shape[:axis], indexes.shape[axis:]

    def element(given: Node, at: Node, off: Node, on: Node) -> Node:
        hot = op("eq", cast(given, I64), at)
        from_end = op("eq", cast(given, I64), at - depth)
        return select(hot | from_end if own.opset >= 11 else hot, on, off)

    places = own.builder.reshape(indexes, (*before, 1, *after))
    pair = (own.builder.reshape(_part(own, values, (1,), n), ()) for n in (0, 1))
    return own.builder.map(element, places, positions(own, (*before, depth, *after), axis), *pair)


@reads("Compress")
def _compress(own: Op) -> Value:
    source, axis = own.operand(0), own.attribute("axis", None)
    source = own.builder.reshape(source, [source.size]) if axis is None else source
    return own.call(
        "Gather", source, own.constant(np.flatnonzero(own.known(1)), I64), axis=axis or 0
    )


@reads("NonZero")
def _non_zero(own: Op) -> Value:
    """Its shape depends on its operand's elements. Old exporters count with it, from constants."""
    return own.constant(np.argwhere(own.known(0)).T, I64)
