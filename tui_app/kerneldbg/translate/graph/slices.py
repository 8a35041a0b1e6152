"""The ops that take a part of a tensor or put one in a larger: slices, padding and tiles."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from kerneldbg.errors import InvalidError
from kerneldbg.ir.nodes import Const, Node, Read, index, op, select
from kerneldbg.mlir.operation import DYNAMIC, Operation
from kerneldbg.mlir.tokens import Group
from kerneldbg.mlir.types import kept_axes
from kerneldbg.translate.graph.builder import (
    UNDEFINED,
    Builder,
    Element,
    Value,
    View,
    as_size,
    as_view,
)
from kerneldbg.translate.scalars import every
from kerneldbg.translate.structure import has_padding_value, integers

Values = Sequence[Value]
Position = Sequence[Node]


def filled(sizes: Sequence[int | None], dynamic: Iterator[Value]) -> list[int]:
    """`sizes`, with the next of `dynamic` for each that is not known."""
    return [as_size(next(dynamic)) if size in (None, DYNAMIC) else size or 0 for size in sizes]


def written_sizes(group: Group | None) -> list[int | None]:
    """`[1, %size]`"""
    items = group.items if group else []
    return [None if str(item[0])[0] == "%" else int(str(item[0])) for item in items]


def _slice(operation: Operation, dynamic: Values) -> list[tuple[int, int, int]]:
    """The offset, size and stride on each axis."""
    lists: Sequence[Sequence[int | None]] = [
        written_sizes(group) for group in operation.groups("[")
    ]
    if operation.generic:
        lists = [integers(operation, f"static_{key}") for key in ("offsets", "sizes", "strides")]
    rest = iter(dynamic)
    offsets, sizes, strides = (filled(each, rest) for each in lists)
    return list(zip(offsets, sizes, strides, strict=True))


def _kept(sizes: Sequence[int], shape: Sequence[int | None]) -> list[int]:
    """The axes of a slice that `shape` has. It may drop those of size 1."""
    kept = kept_axes([size == 1 for size in sizes], shape)
    if any(want not in (None, sizes[axis]) for axis, want in zip(kept, shape, strict=True)):
        raise InvalidError(f"a slice of {list(sizes)} is not {list(shape)}")
    return kept


def extract_slice(builder: Builder, operation: Operation, args: Values) -> Value:
    source, box = as_view(args[0]), _slice(operation, args[1:])
    kept = _kept([size for _, size, _ in box], operation.result_types[0].shape)
    if len(kept) == len(box) and box == [(0, size, 1) for size in source.shape]:
        return source

    def element(at: Position) -> Node:
        steps = dict(zip(kept, at, strict=True))
        axes = zip(range(len(source.shape)), box, strict=True)
        return source.at([steps.get(n, index(0)) * step + start for n, (start, _, step) in axes])

    return builder.tabulate([box[axis][1] for axis in kept], element)


def insert_slice(builder: Builder, operation: Operation, args: Values) -> Value:
    source, target, box = as_view(args[0]), as_view(args[1]), _slice(operation, args[2:])
    kept = _kept([size for _, size, _ in box], source.shape)
    for (start, size, step), extent in zip(box, target.shape, strict=True):
        if step < 1 or start < 0 or start + (size - 1) * step >= extent:
            raise InvalidError(f"its slice does not lie within {list(target.shape)}")
    if (source.type, source.shape) == (target.type, target.shape):
        return source

    def element(at: Position) -> Node:
        steps = [(each - start) // step for each, (start, _, step) in zip(at, box, strict=True)]
        inside = []
        for each, (start, size, step), extent in zip(at, box, target.shape, strict=True):
            inside += _within(each, start, start + size * step, extent)
            if step > 1:
                inside.append(op("eq", (each - start) % step, 0))
        return _where(inside, source.at([steps[axis] for axis in kept]), target.at(at))

    return builder.tabulate(target.shape, element)


def _within(position: Node, start: int, stop: int, extent: int) -> list[Node]:
    """The tests that do not always hold on an axis of that extent."""
    tests = []
    if start > 0:
        tests.append(op("ge", position, start))
    if stop < extent:
        tests.append(op("lt", position, stop))
    return tests


def _where(conditions: Sequence[Node], chosen: Node, otherwise: Node) -> Node:
    if chosen.type != otherwise.type:
        raise InvalidError(f"it mixes {chosen.type} and {otherwise.type}")
    return select(every(conditions), chosen, otherwise) if conditions else chosen


def _padded(source: View, low: Sequence[int], shape: Sequence[int], filler: Element) -> Element:
    def element(at: Position) -> Node:
        axes = list(zip(at, low, source.shape, shape, strict=True))
        value = source.at([each - start for each, start, _, _ in axes])
        outside = filler(at)
        if source.tensor and isinstance(value, Read) and outside == Const(source.type, 0):
            margins = (max(start, extent - start - size, 0) for _, start, size, extent in axes)
            return replace(value, padding=tuple(margins))
        tests = (_within(each, start, start + size, extent) for each, start, size, extent in axes)
        return _where([test for pair in tests for test in pair], value, outside)

    return element


def pad(builder: Builder, operation: Operation, args: Values, filler: Element) -> Value:
    source, rest = as_view(args[0]), iter(args[1:])
    low, high = (
        filled(written_sizes(operation.clause(key)) or integers(operation, f"static_{key}"), rest)
        for key in ("low", "high")
    )
    shape = [sum(parts) for parts in zip(low, source.shape, high, strict=True)]
    return builder.tabulate(shape, _padded(source, low, shape, filler))


def _tiling(operation: Operation, plain: View, packed: View) -> tuple[list[int], dict[int, int]]:
    """The plain axis under each outer axis, and the tile of each tiled one, in packed order."""
    rank = len(plain.shape)
    order = integers(operation, "outer_dims_perm") or list(range(rank))
    tiles = dict(zip(integers(operation, "inner_dims_pos"), packed.shape[rank:], strict=True))
    if sorted(order) != list(range(rank)) or 0 in tiles.values() or not set(tiles) <= set(order):
        raise InvalidError("its axes are not those of its operand")
    if any(
        packed.shape[n] * tiles.get(axis, 1) < plain.shape[axis] for n, axis in enumerate(order)
    ):
        raise InvalidError(f"tiles of {list(packed.shape)} do not cover {list(plain.shape)}")
    return order, tiles


def pack(builder: Builder, operation: Operation, args: Values) -> Value:
    source, target = (each for each in args if isinstance(each, View))
    order, tiles = _tiling(operation, source, target)
    rank = len(order)
    covered = [target.shape[order.index(axis)] * tiles.get(axis, 1) for axis in range(rank)]
    filler: Node = Const(source.type, 0, origin=UNDEFINED)
    if has_padding_value(operation):
        filler = next(each for each in args if isinstance(each, Node))
    padded = _padded(source, [0] * rank, covered, lambda _: filler)

    def element(at: Position) -> Node:
        position = [at[order.index(axis)] for axis in range(rank)]
        for inner, (axis, tile) in zip(at[rank:], tiles.items(), strict=True):
            position[axis] = position[axis] * tile + inner
        return padded(position)

    return builder.tabulate(target.shape, element)


def unpack(builder: Builder, operation: Operation, args: Values) -> Value:
    source, target = (each for each in args if isinstance(each, View))
    order, tiles = _tiling(operation, target, source)

    def element(at: Position) -> Node:
        outer = [at[axis] // tiles.get(axis, 1) for axis in order]
        return source.at([*outer, *(at[axis] % tile for axis, tile in tiles.items())])

    return builder.tabulate(target.shape, element)
