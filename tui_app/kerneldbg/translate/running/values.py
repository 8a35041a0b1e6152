"""What an SSA value stands for while a function is translated: a scalar Node, or a Shaped."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass

from kerneldbg.errors import InvalidError, NotRunnableError
from kerneldbg.ir.indexes import Linear
from kerneldbg.ir.nodes import Const, Node, Operand, Read, index
from kerneldbg.ir.numbers import Format
from kerneldbg.mlir.types import kept_axes

ZERO, ONE = index(0), index(1)


@dataclass(frozen=True)
class Shaped:
    """A memref, a tensor or a vector: a strided view of the memory that `base` names.

    Offsets and strides count elements. Views of a tensor or a vector cost nothing, and are safe
    because an op writes only to its own memory, or where `may_overwrite` allows.
    """

    type: Format
    base: str
    sizes: tuple[Node, ...]
    strides: tuple[Node, ...]
    offset: Node = ZERO
    # A memref. Loops and branches pass it on by reference, and any other by copying.
    mutable: bool = False
    # Untyped bytes, whose number is no part of their type and so may differ on each path.
    resizable: bool = False

    @staticmethod
    def dense(element: Format, base: str, sizes: Sequence[Operand]) -> Shaped:
        extents = tuple(map(index, sizes))
        return Shaped(element, base, extents, _dense_strides(extents))

    @property
    def rank(self) -> int:
        return len(self.sizes)

    @property
    def shape(self) -> tuple[int, ...]:
        """The sizes, which must be static."""
        return tuple(map(static, self.sizes))

    @property
    def is_dense(self) -> bool:
        """Whether it is known to be row-major with no gaps."""
        if self.strides == (wanted := _dense_strides(self.sizes)):
            return True
        axes = zip(self.sizes, self.strides, wanted, strict=True)
        return all(size == ONE or stride == dense for size, stride, dense in axes)

    def position(self, at: Sequence[Operand]) -> Node:
        if len(at) != self.rank:
            raise InvalidError(f"it needs {self.rank} indexes, but has {len(at)}")
        return _position(self.offset, self.strides, *at)

    def __getitem__(self, at: Sequence[Operand]) -> Read:
        """An element. Memory is read where the node is used, in `let` or `store`."""
        return Read(self.type, self.base, (self.position(at),))

    def window(
        self, offsets: Sequence[Operand], sizes: Sequence[Operand], steps: Sequence[Operand] = ()
    ) -> Shaped:
        strides = _stepped(self.strides, *(steps or [1] * self.rank))
        return self._viewing(tuple(map(index, sizes)), strides, self.position(offsets))

    def _viewing(self, sizes: tuple[Node, ...], strides: tuple[Node, ...], offset: Node) -> Shaped:
        return Shaped(self.type, self.base, sizes, strides, offset, self.mutable, self.resizable)

    def axes(self, order: Sequence[int]) -> Shaped:
        """These axes in this order. One that is left out stays at index 0."""
        sizes, strides = [self.sizes[n] for n in order], [self.strides[n] for n in order]
        return self._viewing(tuple(sizes), tuple(strides), self.offset)

    def part(self, at: Sequence[Operand]) -> Shaped:
        """What lies at these indexes of its first axes."""
        start = [*at, *[ZERO] * (self.rank - len(at))]
        return self.window(start, self.sizes).axes(range(len(at), self.rank))

    def reduced(self, shape: Sequence[int | None]) -> Shaped:
        """Without the axes of size 1 that `shape` lacks."""
        kept = kept_axes([size == ONE for size in self.sizes], shape)
        if len(kept) != len(shape):
            raise NotRunnableError("we cannot tell which axes it drops")
        return self.axes(kept)

    def reshaped(self, sizes: Sequence[Operand]) -> Shaped:
        """The same elements in row-major order. The view must be dense."""
        dense = Shaped.dense(self.type, self.base, sizes)
        return self._viewing(dense.sizes, dense.strides, self.offset)


Value = Node | Shaped


@functools.lru_cache(maxsize=1024)
def _dense_strides(sizes: tuple[Node, ...]) -> tuple[Node, ...]:
    return tuple(product(sizes[axis + 1 :]) for axis in range(len(sizes)))


@functools.lru_cache(maxsize=1024)
def _stepped(strides: tuple[Node, ...], *steps: Operand) -> tuple[Node, ...]:
    return tuple(product([each, index(step)]) for each, step in zip(strides, steps, strict=True))


@functools.lru_cache(maxsize=4096)
def _position(offset: Node, strides: tuple[Node, ...], *at: Operand) -> Node:
    total = Linear.of(offset)
    for each, stride in zip(map(index, at), strides, strict=True):
        if not isinstance(stride, Const):
            total += Linear.of(each * stride)
        elif each is not ZERO:
            total += Linear.of(each) * int(stride.value)
    return total.node()


def product(factors: Sequence[Node]) -> Node:
    numbers = [int(e.value) for e in factors if isinstance(e, Const) and e.type == ONE.type]
    if len(numbers) == len(factors):
        return index(math.prod(numbers))
    total = ONE
    for factor in factors:
        total = Linear.of(total * factor).node()
    return total


def static(node: Value) -> int:
    if not isinstance(node, Const):
        raise NotRunnableError("it needs a size or a position that is known before it runs")
    return int(node.value)


def scalar(value: Value) -> Node:
    if isinstance(value, Shaped):
        raise InvalidError("it needs a scalar")
    return value


def shaped(value: Value) -> Shaped:
    if not isinstance(value, Shaped):
        raise InvalidError(f"it needs a shaped value, but has {value.type}")
    return value
