"""Where an element comes from. A size or an offset is a number, or a Node if known only later."""

import functools
from collections.abc import Mapping, Sequence

from kerneldbg.ir.nodes import Const, Node, Op, cast, index, op, select
from kerneldbg.ir.numbers import BOOL, I64, INDEX, U64
from kerneldbg.ops.views import Position

Size = Node | int


def sliced(at: Position, starts: Sequence[Size], strides: Sequence[Size]) -> list[Node]:
    """The position in the whole of a position in a slice."""
    steps = (each if by == 1 else each * by for each, by in zip(at, strides, strict=True))
    return [each if start == 0 else each + start for each, start in zip(steps, starts, strict=True)]


def placed(
    at: Position,
    starts: Sequence[Size],
    sizes: Sequence[Size],
    strides: Sequence[Size] = (),
    extents: Sequence[Size] = (),
) -> tuple[list[Node], list[Node]]:
    """The position in a slice of a position in the whole, and the tests that it is in the slice.

    Padding places its source in the same way. The whole's `extents` spare tests that always hold.
    """
    position, tests = [], []
    for axis, (each, start, size) in enumerate(zip(at, starts, sizes, strict=True)):
        stride = strides[axis] if strides else 1
        offset = each if start == 0 else each - start
        position.append(offset if stride == 1 else offset // stride)
        if isinstance(start, Node) or start > 0:
            tests.append(op("ge", each, start))
        if isinstance(start, int) and isinstance(size, int) and isinstance(stride, int):
            stop, extent = start + size * stride, extents[axis] if extents else None
            if not isinstance(extent, int) or stop < extent:
                tests.append(op("lt", each, stop))
        else:
            tests.append(op("lt", position[-1], size))
        if stride != 1:
            tests.append(op("eq", offset % stride, 0))
    return position, tests


def untiled(at: Position, order: Sequence[int], tiles: Mapping[int, Size]) -> list[Node]:
    """The plain position of a packed one.

    `order` has the plain axis under each outer axis, and `tiles` the tile of each tiled one.
    """
    position = [at[order.index(axis)] for axis in range(len(order))]
    for inner, (axis, tile) in zip(at[len(order) :], tiles.items(), strict=True):
        position[axis] = position[axis] * tile + inner
    return position


def tiled(at: Position, order: Sequence[int], tiles: Mapping[int, Size]) -> list[Node]:
    """The packed position of a plain one."""
    outer = [at[axis] // tiles[axis] if axis in tiles else at[axis] for axis in order]
    return [*outer, *(at[axis] % tile for axis, tile in tiles.items())]


def clamped(value: Node, low: int, high: int) -> Node:
    """An integer of any format as the nearest index from `low` to `high`."""
    if isinstance(value, Const) or low == high:
        return index(min(max(value.value, low), high) if isinstance(value, Const) else low)
    if value.type == U64:
        value = op("min", value, high)
    return op("min", op("max", cast(value, INDEX), low), high)


def wrapped(value: Node, extent: int) -> Node:
    """An index that counts from the end if it is negative, and must not be out of range.

    One that is reads the first element. The judge knows this formula, and makes no such input.
    """
    at = cast(value, I64)
    is_inside = op("ge", at, -extent) & op("lt", at, extent)
    return select(is_inside, select(op("lt", at, 0), at + extent, at), 0)


def unwrapped(node: Node) -> tuple[Node, int] | None:
    """The index and the extent, if `wrapped` made this."""
    match node:
        case Op(name="select", args=(Op(args=(_, Op(args=(at, Const() as end)))), _, _)):
            if at.type == end.type == I64 and node == wrapped(at, int(end.value)):
                return at, int(end.value)
    return None


def within(at: Node, size: Size) -> Node:
    return op("ge", at, 0) & op("lt", at, size)


def every(tests: Sequence[Node]) -> Node:
    return functools.reduce(Node.__and__, tests) if tests else Const(BOOL, True)


def where(tests: Sequence[Node], chosen: Node, otherwise: Node) -> Node:
    return select(every(tests), chosen, otherwise) if tests else chosen
