"""Where values wait while control moves: the arguments of loops and blocks, the results of ifs."""

from collections.abc import Sequence
from dataclasses import replace

from kerneldbg.errors import InvalidError, NotRunnableError
from kerneldbg.ir.indexes import UNBOUNDED, Interval
from kerneldbg.ir.nodes import Node, index
from kerneldbg.ir.numbers import INDEX
from kerneldbg.translate.running.emitter import Emitter
from kerneldbg.translate.running.values import Shaped, Value


class Slots:
    """The first values written decide the types."""

    def __init__(self, code: Emitter) -> None:
        self._code = code
        self._slots: list[_Slot] | None = None

    def adopt(self, tensor: Shaped) -> None:
        """The only slot is the dense memory of `tensor`, which nothing else needs."""
        self._slots = [slot := _Slot(self._code, tensor)]
        slot.base, slot.last_read = tensor.base, tensor

    def write(self, values: Sequence[Value]) -> None:
        if self._slots is None:
            self._slots = [_Slot(self._code, each) for each in values]
        if len(values) != len(self._slots):
            raise InvalidError(f"it passes {len(values)} values, not {len(self._slots)}")
        # All move at once, so a view of a slot is saved before any slot changes.
        bases = {slot.base for slot in self._slots}
        saved = [
            self._code.clone(value)
            if isinstance(value, Shaped) and value.base in bases and value != slot.last_read
            else value
            for slot, value in zip(self._slots, values, strict=True)
        ]
        for slot, value in zip(self._slots, saved, strict=True):
            slot.write(value)

    def read(self) -> list[Value]:
        return [slot.read() for slot in self._slots or ()]


class _Size:
    """An index that keeps its bounds. Code that has read it relies on them."""

    def __init__(self, code: Emitter, bounds: Interval | None = None) -> None:
        self._code = code
        self._cell = code.variable(INDEX)
        self._was_read = False
        self._bounds = bounds

    def write(self, size: Node) -> None:
        ends = (*self._code.bounds(size), *(self._bounds or ()))
        bounds = max(min(ends), UNBOUNDED[0]), min(max(ends), UNBOUNDED[1])
        if self._was_read and bounds != self._bounds:
            raise NotRunnableError("a shape changes from one iteration to the next")
        self._bounds = bounds
        self._code.store(self._cell, size)

    def read(self) -> Node:
        assert self._bounds
        self._was_read = True
        low, high = self._bounds
        code = self._code
        return index(low) if low == high else code.named(code.emit(self._cell), INDEX, (low, high))


class _Slot:
    def __init__(self, code: Emitter, first: Value) -> None:
        self._code = code
        self._first = first
        # The memory of a tensor or a vector, which is copied in. A memref stays where it is.
        self.base = ""
        self.last_read: Value | None = None
        if not isinstance(first, Shaped):
            self._cell = code.variable(first.type)
            return
        numbers = first.sizes + first.strides if first.mutable else first.sizes
        self._sizes = [_Size(code) for _ in numbers]
        if first.resizable:
            self._sizes[0] = _Size(code, UNBOUNDED)
        self._is_packed = first.base in code.packed
        if first.mutable:
            self._cell, self._pointer = code.variable(INDEX), code.stack("ptr")
        else:
            self.base = code.allocate(first.type, ()).base

    def write(self, value: Value) -> None:
        code = self._code
        if _described(value) != _described(self._first):
            raise InvalidError(f"it passes {_described(value)} for {_described(self._first)}")
        if not isinstance(value, Shaped):
            code.store(self._cell, value)
            return
        for cell, size in zip(self._sizes, value.sizes + value.strides, strict=False):
            cell.write(size)
        if value.mutable:
            if value.base in code.recycled:
                raise NotRunnableError("it passes on a memref that is allocated in a loop")
            if (value.base in code.packed) != self._is_packed:
                raise NotRunnableError("it passes on a packed memref and one that is not")
            code.store(self._cell, value.offset)
            code.builder.do(f"store {code.pointer(value.base)}, {self._pointer}")
        elif value != self.last_read:
            code.copy(value, code.allocate(value.type, value.sizes, self.base))

    def read(self) -> Value:
        code, first = self._code, self._first
        if not isinstance(first, Shaped):
            return code.let(self._cell)
        sizes = tuple(each.read() for each in self._sizes)
        if not first.mutable:
            self.last_read = Shaped.dense(first.type, self.base, sizes)
            return self.last_read
        pointer = code.builder.make("ptr", f"load ptr, {self._pointer}")
        base = code.packed_base(pointer, first.type) if self._is_packed else code.base(pointer)
        sizes, strides = sizes[: first.rank], sizes[first.rank :]
        return replace(first, base=base, sizes=sizes, strides=strides, offset=code.let(self._cell))


def _described(value: Value) -> str:
    return f"{value.type} of rank {value.rank}" if isinstance(value, Shaped) else value.type.name
