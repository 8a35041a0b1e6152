"""The ops that make tensors, and move their elements about."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from kerneldbg.errors import InvalidError, NotRunnableError
from kerneldbg.formats.mlir.attributes import Dense, attribute
from kerneldbg.formats.mlir.builder import (
    UNDEFINED,
    Builder,
    Element,
    Value,
    View,
    as_scalar,
    as_size,
    as_view,
)
from kerneldbg.formats.mlir.operation import Operation
from kerneldbg.formats.mlir.scalars import every, format_of
from kerneldbg.formats.mlir.structure import integers
from kerneldbg.formats.mlir.tokens import Group
from kerneldbg.ir.indexes import flatten, is_static, unflatten
from kerneldbg.ir.nodes import Const, Node, Read, index, op, select
from kerneldbg.ir.numbers import BOOL

Values = Sequence[Value]
Position = Sequence[Node]
# A constant becomes a tree of choices, which is no way to hold a model's weights.
MOST_CONSTANTS = 4096
_DYNAMIC = -(1 << 63)


def constant(builder: Builder, operation: Operation, _: Values) -> Value:
    declared, value = operation.result_types[0], operation.attributes["value"]
    element = format_of(declared)
    if not isinstance(value, Dense | int | float):
        raise NotRunnableError("its elements are not written in it")
    numbers = value.values() if isinstance(value, Dense) else [value]
    if len(numbers) > MOST_CONSTANTS:
        raise NotRunnableError(f"it is over the limit of {MOST_CONSTANTS:,} elements")
    nodes = [Const(element, bool(n) if element == BOOL else element.round(n)) for n in numbers]
    return _listed(builder, operation, nodes) if declared.element else nodes[0]


def _listed(builder: Builder, operation: Operation, values: Values) -> Value:
    shape, nodes = result_shape(operation), [as_scalar(each) for each in values]
    if len(nodes) not in (1, math.prod(shape)):
        raise InvalidError(f"it lists {len(nodes)} elements of {math.prod(shape)}")

    def choose(position: Node, start: int, stop: int) -> Node:
        if all(each == nodes[start] for each in nodes[start:stop]):
            return nodes[start]
        middle = (start + stop) // 2
        halves = choose(position, start, middle), choose(position, middle, stop)
        return select(op("lt", position, middle), *halves)

    return builder.tabulate(shape, lambda at: choose(flatten(at, shape), 0, len(nodes)))


def result_shape(operation: Operation, dynamic: Values = ()) -> list[int]:
    if (declared := operation.result_types[0]).kind != "tensor":
        raise NotRunnableError(f"{declared} is not a ranked tensor")
    return _filled(declared.shape, iter(dynamic))


def _filled(sizes: Sequence[int | None], dynamic: Iterator[Value]) -> list[int]:
    return [as_size(next(dynamic)) if size in (None, _DYNAMIC) else size or 0 for size in sizes]


def _written(group: Group | None) -> list[int | None]:
    """`[1, %size]`"""
    items = group.items if group else []
    return [None if str(item[0])[0] == "%" else int(str(item[0])) for item in items]


def _empty(_: Builder, operation: Operation, args: Values) -> Value:
    nothing = Const(format_of(operation.result_types[0]), 0, origin=UNDEFINED)
    return View.splat(nothing, result_shape(operation, args))


def _extract(_: Builder, __: Operation, args: Values) -> Value:
    source, position = as_view(args[0]), [as_scalar(each) for each in args[1:]]
    if not all(map(is_static, position)):
        raise NotRunnableError("its position depends on data")
    if len(position) != len(source.shape):
        raise InvalidError(f"it needs {len(source.shape)} indexes")
    return source.at(position)


def _reshape(builder: Builder, operation: Operation, args: Values) -> Value:
    source, sizes = as_view(args[0]), operation.result_types[0].shape
    if None not in sizes:
        shape = result_shape(operation)
    elif operation.name == "tensor.collapse_shape":
        groups = operation.attributes.get("reassociation") or attribute(operation.groups("["), {})
        shape = [math.prod(source.shape[axis] for axis in group) for group in groups]
    elif operation.name == "tensor.expand_shape" and args[1:]:
        written = _written(operation.clause("output_shape"))
        shape = _filled(written or integers(operation, "static_output_shape"), iter(args[1:]))
    elif sizes.count(None) == 1:
        rest = math.prod(source.shape) // math.prod(size or 1 for size in sizes)
        shape = [rest if size is None else size for size in sizes]
    else:
        raise NotRunnableError("the shape of its result depends on data")
    if math.prod(shape) != math.prod(source.shape):
        raise InvalidError(f"{list(source.shape)} does not fit {shape}")
    return builder.tabulate(
        shape, lambda at: source.at(unflatten(flatten(at, shape), source.shape))
    )


def _slice(operation: Operation, dynamic: Values) -> list[tuple[int, int, int]]:
    """The offset, size and stride on each axis."""
    lists: Sequence[Sequence[int | None]] = [_written(group) for group in operation.groups("[")]
    if operation.generic:
        lists = [integers(operation, f"static_{key}") for key in ("offsets", "sizes", "strides")]
    rest = iter(dynamic)
    offsets, sizes, strides = (_filled(each, rest) for each in lists)
    return list(zip(offsets, sizes, strides, strict=True))


def _kept(sizes: Sequence[int], shape: Sequence[int | None]) -> list[int]:
    """The axes of a slice that `shape` has. It may drop those of size 1."""
    kept: list[int] = []
    for axis, size in enumerate(sizes):
        spare = len(sizes) - axis > len(shape) - len(kept)
        if not (spare and size == 1 and shape[len(kept) : len(kept) + 1] != (1,)):
            kept.append(axis)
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
            inside += [op("eq", (each - start) % step, 0)] * (step > 1)
        return _where(inside, source.at([steps[axis] for axis in kept]), target.at(at))

    return builder.tabulate(target.shape, element)


def _within(position: Node, start: int, stop: int, extent: int) -> list[Node]:
    return [op("ge", position, start)] * (start > 0) + [op("lt", position, stop)] * (stop < extent)


def _where(conditions: Sequence[Node], chosen: Node, otherwise: Node) -> Node:
    if chosen.type != otherwise.type:
        raise InvalidError(f"it mixes {chosen.type} and {otherwise.type}")
    return select(every(conditions), chosen, otherwise) if conditions else chosen


def _padded(source: View, low: Sequence[int], shape: Sequence[int], filler: Element) -> Element:
    def element(at: Position) -> Node:
        axes = list(zip(at, low, source.shape, shape, strict=True))
        value, outside = source.at([each - start for each, start, _, _ in axes]), filler(at)
        if source.tensor and isinstance(value, Read) and outside == Const(source.type, 0):
            margins = (max(start, extent - start - size, 0) for _, start, size, extent in axes)
            return replace(value, padding=tuple(margins))
        tests = (_within(each, start, start + size, extent) for each, start, size, extent in axes)
        return _where([test for pair in tests for test in pair], value, outside)

    return element


def pad(builder: Builder, operation: Operation, args: Values, filler: Element) -> Value:
    source, rest = as_view(args[0]), iter(args[1:])
    low, high = (
        _filled(_written(operation.clause(key)) or integers(operation, f"static_{key}"), rest)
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


def _pack(builder: Builder, operation: Operation, args: Values) -> Value:
    source, target = (each for each in args if isinstance(each, View))
    order, tiles = _tiling(operation, source, target)
    rank = len(order)
    covered = [target.shape[order.index(axis)] * tiles.get(axis, 1) for axis in range(rank)]
    filler: Node = Const(source.type, 0, origin=UNDEFINED)
    if operation.clause("padding_value") or integers(operation, "operandSegmentSizes")[2:3] == [1]:
        filler = next(each for each in args if isinstance(each, Node))
    padded = _padded(source, [0] * rank, covered, lambda _: filler)

    def element(at: Position) -> Node:
        position = [at[order.index(axis)] for axis in range(rank)]
        for inner, (axis, tile) in zip(at[rank:], tiles.items(), strict=True):
            position[axis] = position[axis] * tile + inner
        return padded(position)

    return builder.tabulate(target.shape, element)


def _unpack(builder: Builder, operation: Operation, args: Values) -> Value:
    source, target = (each for each in args if isinstance(each, View))
    order, tiles = _tiling(operation, target, source)

    def element(at: Position) -> Node:
        outer = [at[axis] // tiles.get(axis, 1) for axis in order]
        return source.at([*outer, *(at[axis] % tile for axis, tile in tiles.items())])

    return builder.tabulate(target.shape, element)


TENSOR_OPS: dict[str, Callable[[Builder, Operation, Values], Value]] = {
    "arith.constant": constant,
    "tensor.empty": _empty,
    "tensor.from_elements": _listed,
    "tensor.splat": lambda _, o, args: View.splat(as_scalar(args[0]), result_shape(o, args[1:])),
    "tensor.dim": lambda _, __, args: index(as_view(args[0]).shape[as_size(args[1])]),
    "tensor.cast": lambda _, __, args: args[0],
    "tensor.extract": _extract,
    "tensor.extract_slice": extract_slice,
    "tensor.insert_slice": insert_slice,
    **{f"tensor.{name}": _reshape for name in ("reshape", "collapse_shape", "expand_shape")},
    **{f"{dialect}.pack": _pack for dialect in ("tensor", "linalg")},
    **{f"{dialect}.unpack": _unpack for dialect in ("tensor", "linalg")},
}
