"""The ops that rearrange, cut, join and pad tensors."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from kerneldbg.errors import NotRunnableError
from kerneldbg.ir.graph import Value
from kerneldbg.ir.indexes import ceil_div
from kerneldbg.ir.nodes import op, select
from kerneldbg.ir.numbers import I64
from kerneldbg.ops import (
    Broadcast,
    Concatenate,
    GraphBuilder,
    Iota,
    Pad,
    Reshape,
    Slice,
    Tile,
    Transpose,
)
from kerneldbg.ops.shape_rules import Ints, require, require_axes, require_each, require_positive
from kerneldbg.translate.onnx.node import Op, axes_within, reads

LONGEST_PADDED = 1 << 24


def slice_along(
    builder: GraphBuilder, source: Value, axis: int, start: int, size: int, step: int = 1
) -> Value:
    """A slice of one axis."""
    whole = [(0, extent, 1) for extent in source.shape]
    whole[axis] = start, size, step
    return builder.add(Slice(*zip(*whole, strict=True)), source)


def split(builder: GraphBuilder, source: Value, axis: int, sizes: Sequence[int]) -> list[Value]:
    require(sum(sizes) == source.shape[axis], f"{list(sizes)} is no split of {source.shape[axis]}")
    parts = zip(itertools.accumulate(sizes, initial=0), sizes, strict=False)
    return [slice_along(builder, source, axis, start, size) for start, size in parts]


@reads("Transpose")
def _transpose(own: Op) -> Value:
    source = own.operand(0)
    return own.add(Transpose(own.ints("perm", range(source.rank)[::-1])), source)


@reads("Concat")
def _concat(own: Op) -> Value:
    # PyTorch exports an empty tensor of any rank as one of rank 1.
    parts = [each for each in own.operands if each.shape != (0,)] or own.operands
    return own.add(Concatenate(own.axis(parts[0].rank)), *parts)


@reads("Tile")
def _tile(own: Op) -> Value:
    return own.add(Tile(own.listed(1)), own.operand(0))


@reads("Split")
def _split(own: Op) -> list[Value]:
    source, count = own.operand(0), own.integer("num_outputs", len(own.node.output))
    axis = own.axis(source.rank, default=0)
    require(count == len(own.node.output), f"it names {len(own.node.output)} of {count} outputs")
    if not (sizes := own.listed(1, "split", ())):
        extent = source.shape[axis]
        require(own.opset >= 18 or extent % count == 0, f"{count} parts do not divide {extent}")
        size = ceil_div(extent, count)
        sizes = [max(min(size, extent - size * number), 0) for number in range(count)]
    require_each(count, sizes=sizes)
    return split(own.builder, source, axis, sizes)


@reads("Slice")
def _slice(own: Op) -> Value:
    source, starts, ends = own.operand(0), own.listed(1, "starts"), own.listed(2, "ends")
    axes = axes_within(own.listed(3, "axes", range(len(starts))), source.rank)
    steps = own.listed(4, default=[1] * len(starts))
    require_each(len(starts), ends=ends, axes=axes, steps=steps)
    require_axes(axes, source.rank)
    require(all(steps), "a step cannot be 0")
    ranges = [range(extent) for extent in source.shape]
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        # Unlike Python's, a slice that goes backwards from before the start has an element.
        ranges[axis] = ranges[axis][max(start, -source.shape[axis]) : end : step]
    firsts = tuple(each.start if each else 0 for each in ranges)
    strides = tuple(each.step if len(each) > 1 else 1 for each in ranges)
    return own.add(Slice(firsts, tuple(map(len, ranges)), strides), source)


@reads("Pad")
def _pad(own: Op) -> Value:
    source, pads, mode = own.operand(0), own.listed(1, "pads"), own.word("mode")
    axes = axes_within(own.listed(3, default=range(source.rank)), source.rank)
    require_each(2 * len(axes), pads=pads)
    low, high = (
        tuple(dict(zip(axes, side, strict=True)).get(axis, 0) for axis in range(source.rank))
        for side in (pads[: len(axes)], pads[len(axes) :])
    )
    number, given = own.number("value", 0), own.optional(2)
    if mode == "constant":
        filler = given if given and given.size else own.builder.splat(source.type, number)
        return own.add(Pad(low, high), source, own.add(Reshape(()), filler))
    if mode not in ("edge", "reflect", "wrap"):
        raise NotRunnableError(f"we cannot pad in the mode {mode}")
    for axis in (axis for axis in axes if low[axis] or high[axis]):
        if source.shape[axis] + max(low[axis], high[axis]) > LONGEST_PADDED:
            raise NotRunnableError(f"axis {axis} is too long to pad in the mode {mode}")
        kept = np.arange(max(-low[axis], 0), source.shape[axis] + min(high[axis], 0))
        require(kept.size, f"it has no elements on axis {axis} to pad with")
        taken = np.pad(kept, (max(low[axis], 0), max(high[axis], 0)), mode).tolist()  # type: ignore[call-overload]
        parts = [slice_along(own.builder, source, axis, *run) for run in _runs(taken)]
        source = own.add(Concatenate(axis), *parts)
    return source


def _runs(numbers: Sequence[int]) -> Iterator[Ints]:
    """The start, size and step of each stretch in which they are evenly spaced."""
    first = 0
    while first < len(numbers):
        stop = min(first + 2, len(numbers))
        step = numbers[stop - 1] - numbers[first]
        while stop < len(numbers) and numbers[stop] - numbers[stop - 1] == step:
            stop += 1
        yield numbers[first], stop - first, step
        first = stop


@reads("DepthToSpace", "SpaceToDepth")
def _blocks(own: Op) -> Value:
    source, block, mode = own.operand(0), own.integer("blocksize"), own.word("mode", "DCR")
    require(source.rank == 4, f"it needs a rank of 4, not {source}")
    require(mode in ("DCR", "CRD"), f"{mode} is not DCR or CRD")
    require_positive(block_sizes=[block])
    n, c, h, w = source.shape
    # The axes of each form, where y and x are within a block.
    deep, wide = "nyxchw" if mode == "DCR" else "ncyxhw", "nchywx"
    if own.op_type == "DepthToSpace":
        c //= block**2
        before, after, shape = deep, wide, (n, c, h * block, w * block)
    else:
        h, w = h // block, w // block
        before, after, shape = wide, deep, (n, c * block**2, h, w)
    sizes = {"n": n, "c": c, "h": h, "w": w, "y": block, "x": block}
    parted = own.add(Reshape(tuple(sizes[each] for each in before)), source)
    return own.add(Reshape(shape), own.add(Transpose(tuple(map(before.index, after))), parted))


def _diagonals(own: Op, shape: Ints) -> Value:
    """How far above the main diagonal each element is."""
    require(len(shape) >= 2, "it needs a matrix")
    row, column = (own.add(Iota(I64, shape, len(shape) - back)) for back in (2, 1))
    return own.builder.elementwise(lambda i, j: j - i, row, column)


@reads("EyeLike")
def _eye_like(own: Op) -> Value:
    like, k = own.operand(0), own.integer("k")
    chosen = own.builder.elementwise(lambda d: op("eq", d, k), _diagonals(own, like.shape))
    return own.builder.convert(chosen, own.element("dtype", like.type))


@reads("Trilu")
def _trilu(own: Op) -> Value:
    source, test = own.operand(0), "ge" if own.integer("upper") else "le"
    k = own.add(Reshape(()), own.optional(1) or own.builder.splat(I64, 0))
    diagonals = _diagonals(own, source.shape)
    return own.builder.elementwise(
        lambda x, d, k: select(op(test, d, k), x, 0), source, diagonals, k
    )


@reads("ReverseSequence")
def _reverse_sequence(own: Op) -> Value:
    source, lengths = own.operands
    time, batch = own.axis(source.rank, "time_axis"), own.axis(source.rank, "batch_axis")
    taken = own.builder.elementwise(
        lambda t, length: select(op("lt", t, length), length - t - 1, t),
        own.add(Iota(I64, source.shape, time)),
        own.add(Broadcast(source.shape, (batch,)), lengths),
    )
    return own.call("GatherElements", source, taken, axis=time)
