from dataclasses import dataclass, replace

from kerneldbg.ir.buffer import Buffer
from kerneldbg.ir.indexes import ceil_div
from kerneldbg.ir.loops import (
    Assign,
    Block,
    Define,
    For,
    If,
    Kernel,
    Nest,
    Statement,
    Store,
    While,
    over_box,
)
from kerneldbg.ir.nodes import Const, Node, Read, Var, cast, index, op
from kerneldbg.ir.numbers import INDEX, U32, Format
from kerneldbg.ir.ordering import Sort
from kerneldbg.lower.base import Pass
from kerneldbg.lower.locals import Locals, map_with_locals

# Wider digits mean fewer passes, which only long rows can repay for the extra buckets.
DIGIT_BITS, WIDE_DIGIT_BITS = 8, 11
LONG_ROW = 4096


@dataclass(frozen=True)
class ExpandSorts(Pass):
    """Turns each sort into a stable radix sort of its rows, or an insertion sort if they are short.

    V = sort(X, keys=K)   ->   for each row: count the digits; for each digit: scatter; write out

    A partition is sorted fully. Rows of up to `short` elements are sorted by insertion.
    """

    name = "expand-sorts"
    short: int = 32

    def apply(self, kernel: Kernel) -> Kernel:
        return map_with_locals(kernel, self._expanded)

    def _expanded(self, nest: Nest, kernel: Kernel, local_buffers: Locals) -> Nest:
        match nest.body:
            case (Define(tensor=Sort() as tensor),):
                row = _RowSort(tensor, kernel, local_buffers, self.short)
                others = [axis for number, axis in enumerate(nest.axes) if number != tensor.axis]
                return replace(nest, body=over_box(others, row.statements(), nest.origin))
        return nest


def _loop(variable: Var, stop: int, *body: Statement) -> For:
    return For(variable.name, index(0), index(stop), body)


_J, _DIGIT, _BUCKET, _SIDE, _PLACE, _TOTAL, _COUNT = (
    Var(INDEX, name) for name in ("j", "digit", "bucket", "side", "place", "total", "count")
)


class _RowSort:
    """Keys move together with their items, the values or positions that are the result."""

    def __init__(self, tensor: Sort, kernel: Kernel, local_buffers: Locals, short: int) -> None:
        assert tensor.axis is not None
        self._tensor, self._kernel, self._locals = tensor, kernel, local_buffers
        self._length = tensor.shape[tensor.axis]
        self._short = self._length <= short
        position = U32 if self._length < 1 << 32 else INDEX
        shape = (1 if self._short else 2, self._length)
        self._keys = self._local("keys", kernel[tensor.keys].type, shape)
        self._items = self._local("items", position if tensor.gives_indexes else tensor.type, shape)
        self._key = Var(self._keys.type, "key")

    def _local(self, name: str, element: Format, shape: tuple[int, ...]) -> Buffer:
        return self._locals.new(f"{self._tensor.name}_{name}", element, shape)

    def _element(self, name: str) -> Read:
        """Element j of the row in hand."""
        axes = enumerate(self._tensor.axes)
        indexes = (_J if number == self._tensor.axis else axis.var for number, axis in axes)
        return self._kernel[name][indexes]

    def statements(self) -> Block:
        tensor = self._tensor
        item = cast(_J, self._items.type) if tensor.gives_indexes else self._element(tensor.source)
        parts = self._by_insertion(item) if self._short else self._by_digits(item)
        result = cast(self._items[index(0) if self._short else _SIDE, _J], tensor.type)
        parts.append(
            ("write out", _loop(_J, self._length, Store(self._element(tensor.name), result)))
        )
        return tuple(
            replace(statement, origin=tensor.origin, note=note) for note, statement in parts
        )

    def _put(self, side: Node, place: Node, key: Node, item: Node) -> Block:
        return Store(self._keys[side, place], key), Store(self._items[side, place], item)

    def _by_insertion(self, item: Node) -> list[tuple[str, Statement]]:
        only, before = index(0), op("max", _PLACE - 1, 0)
        shift = While(
            op("gt", _PLACE, 0) & op("gt", self._keys[only, before], self._key),
            (
                *self._put(only, _PLACE, self._keys[only, before], self._items[only, before]),
                Assign(_PLACE, before),
            ),
        )
        take = Assign(self._key, self._element(self._tensor.keys)), Assign(_PLACE, _J)
        put = self._put(only, _PLACE, self._key, item)
        return [("insert", _loop(_J, self._length, *take, shift, *put))]

    def _by_digits(self, item: Node) -> list[tuple[str, Statement]]:
        """Least significant digit first, between the two sides of the local buffers."""
        key, length = self._key, self._length
        width = WIDE_DIGIT_BITS if length >= LONG_ROW and key.type.bits == 32 else DIGIT_BITS
        digits = ceil_div(key.type.bits, width)
        buckets = 1 << width
        counts = self._local("counts", INDEX, (digits, buckets))
        tally = counts[_DIGIT, _BUCKET]
        other_side = op("sub", 1, _SIDE)
        shifted = key >> cast(width * _DIGIT, key.type)
        bucket = Assign(_BUCKET, cast(shifted & (buckets - 1), INDEX))
        clear = _loop(_DIGIT, digits, _loop(_BUCKET, buckets, Store(tally, Const(INDEX, 0))))
        count = _loop(
            _J,
            length,
            Assign(key, self._element(self._tensor.keys)),
            *self._put(index(0), _J, key, item),
            _loop(_DIGIT, digits, bucket, Store(tally, tally + 1)),
        )
        starts = _loop(
            _BUCKET,
            buckets,
            Assign(_COUNT, tally),
            Store(tally, _TOTAL),
            Assign(_TOTAL, _TOTAL + _COUNT),
        )
        scatter = _loop(
            _J,
            length,
            Assign(key, self._keys[_SIDE, _J]),
            bucket,
            Assign(_PLACE, tally),
            Store(tally, _PLACE + 1),
            *self._put(other_side, _PLACE, key, self._items[_SIDE, _J]),
        )
        one_pass = (
            Assign(_TOTAL, index(0)),
            replace(starts, note="bucket starts"),
            scatter,
            Assign(_SIDE, other_side),
        )
        # A digit that every key shares leaves the order as it is.
        varies = If(op("lt", tally, length), one_pass)
        passes = _loop(_DIGIT, digits, Assign(key, self._keys[_SIDE, index(0)]), bucket, varies)
        return [
            ("count", clear),
            ("count", count),
            ("scatter", Assign(_SIDE, index(0))),
            ("scatter", passes),
        ]
