"""Runs the host code of a model as it is read, so that what is left is a graph of its tensors.

Sizes, offsets and operands are numbers by then, and memory holds values of the graph. Whatever
would need an instruction is refused, and such a function runs op by op instead.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NoReturn

import numpy as np

from kerneldbg.errors import NotRunnableError
from kerneldbg.ir import graph
from kerneldbg.ir.buffer import Buffer
from kerneldbg.ir.indexes import is_static
from kerneldbg.ir.nodes import Const, Node, Operand, Read, index
from kerneldbg.ir.numbers import BOOL, INDEX, Format
from kerneldbg.ir.program import axes_of
from kerneldbg.lower.llvm import builder as llvm
from kerneldbg.mlir.operation import Operation, captured
from kerneldbg.native.shared import Array, storage_dtype
from kerneldbg.ops import Bitcast, Concatenate, Empty, InsertSlice, Slice, Splat, Structured
from kerneldbg.translate.graph.reader import Reader, readings
from kerneldbg.translate.running.machine import (
    Machine,
    Observer,
    Results,
    Translation,
    is_expressed,
)
from kerneldbg.translate.running.scope import Scope
from kerneldbg.translate.running.values import ONE, Shaped, Value, static

# Allocations lie this far apart, so an address tells which of them it is in.
SPACING = 1 << 40


@dataclass(frozen=True)
class _Extent:
    """The addresses from `start` to `stop` hold part of a value that begins at `origin`."""

    start: int
    stop: int
    origin: int
    # None for memory that was never written.
    value: graph.Value | None


class _NoCode(llvm.FunctionBuilder):
    def do(self, instruction: str) -> NoReturn:
        raise NotRunnableError("it depends on data, or on a loop")


class Tracer(Machine):
    writes_code = False

    def __init__(self, function: Operation, scope: Scope, observer: Observer | None = None) -> None:
        super().__init__(function, scope, observer, _NoCode(llvm.ModuleBuilder(), "traced"))
        self.reader = Reader(scope.symbols)
        self.graph = self.reader.builder
        self.graph.begin(function.line)
        self.outputs: list[Shaped] = []
        # What an observer wants among the outputs, before the function's own.
        self.noted: list[graph.Value] = []
        self._allocations: list[list[_Extent]] = []

    def translation(self, operation: Operation) -> Translation:
        self.graph.begin(operation.line, operation.location, operation.name)
        name, types = operation.name, operation.result_types
        if name == "scf.if":
            return lambda _, op, args: self.region(op, n=0 if static(args[0]) else 1)
        makes_tensors = bool(types) and all(each.kind == "tensor" for each in types)
        is_read = name in readings() and name.startswith(("linalg.", "tensor.", "arith.", "math."))
        if makes_tensors and (is_read or is_expressed(name)):
            return lambda *_: self._read(operation)
        return super().translation(operation)

    def _read(self, operation: Operation) -> Results:
        results = self.reader.read(operation, self.operands(operation))
        return [*map(self.holding, results)]

    def operands(self, operation: Operation) -> list[graph.Value]:
        """The reader is told of them, and of what the op's regions use."""
        self.reader.values.update({n: self.tensor(self.value(n)) for n in captured(operation)})
        return [*map(self.reader.value, operation.operands)]

    def holding(self, value: graph.Value) -> Shaped:
        self.write(view := self.allocate(value.type, value.shape), value)
        return view

    def tensor(self, view: Value) -> graph.Value:
        if not isinstance(view, Shaped):
            if not isinstance(view, Const):
                raise NotRunnableError("it depends on data")
            return self.graph.add(Splat(view))
        if not view.is_dense:
            whole, starts, sizes = _around(view)
            part = self.graph.add(Slice(starts, sizes, (1,) * whole.rank), self.tensor(whole))
            return self.graph.reshape(part, view.shape)
        start, stop, extents = self._span(view)
        parts = [self._part(each, view.type) for each in _between(extents, start, stop)]
        if len(parts) == 1:
            return self.graph.reshape(parts[0], view.shape)
        flat = [self.graph.reshape(each, [each.size]) for each in parts]
        return self.graph.reshape(self.graph.add(Concatenate(0), *flat), view.shape)

    def write(self, view: Shaped, value: graph.Value) -> None:
        if not view.is_dense:
            view, starts, sizes = _around(view)
            insertion = InsertSlice(starts, (1,) * view.rank)
            value = self.graph.add(insertion, self.tensor(view), self.graph.reshape(value, sizes))
        start, stop, extents = self._span(view)
        before, after = _between(extents, 0, start), _between(extents, stop, extents[-1].stop)
        extents[:] = [*before, _Extent(start, stop, start, value), *after]

    def _span(self, view: Shaped) -> tuple[int, int, list[_Extent]]:
        """Where a dense view starts and stops, and all of the allocation that it is in."""
        start = int(self.address(view).name)
        stop = start + math.prod(view.shape) * view.type.size
        extents = self._allocations[start // SPACING]
        if not extents[0].start <= start < stop <= extents[-1].stop:
            raise NotRunnableError("it is empty, or leaves its memory")
        return start, stop, extents

    def _part(self, extent: _Extent, element: Format) -> graph.Value:
        count, odd = divmod(extent.stop - extent.start, element.size)
        skipped, value = extent.start - extent.origin, extent.value
        if not (value or odd):
            return self.graph.add(Empty(element, (count,)))
        if odd or not value or skipped % value.type.size or element.size % value.type.size:
            raise NotRunnableError(f"it takes parts of elements as {element}")
        node = self.graph.producer(value)
        if node and isinstance(node.operator, Splat):
            return self.graph.add(Splat(_repeated(node.operator.value, element), (count,)))
        if element.bits != value.type.bits:
            raise NotRunnableError(f"it takes {value.type} as {element}")
        if count != value.size:
            row = self.graph.reshape(value, [value.size])
            value = self.graph.add(Slice((skipped // element.size,), (count,), (1,)), row)
        return value if value.type == element else self.graph.add(Bitcast(element), value)

    def allocate(self, element: Format, sizes: Sequence[Operand], base: str = "") -> Shaped:
        if base:
            raise NotRunnableError("its memory grows")
        start = len(self._allocations) * SPACING
        view = Shaped.dense(element, self.base(llvm.Value("ptr", str(start))), sizes)
        stop = start + math.prod(view.shape) * element.size
        self._allocations.append([_Extent(start, stop, start, None)])
        return view

    def address(self, view: Shaped) -> llvm.Value:
        if view.base in self.packed:
            raise NotRunnableError("its elements share bytes")
        start = int(self.pointer(view.base).name)
        return llvm.Value("ptr", str(start + static(view.offset) * view.type.size))

    def position(self, view: Shaped) -> Node:
        return index(int(self.address(view).name))

    def buffer(self, buffer: Buffer) -> Shaped:
        if buffer.role == "input":
            return self.holding(self.graph.input(buffer.name, buffer.type, buffer.shape))
        self.outputs.append(self.allocate(buffer.type, buffer.shape))
        return self.outputs[-1]

    def stored(self, element: Format, array: Array) -> Shaped:
        return self.holding(self.graph.constant(element, array.view(storage_dtype(element))))

    def splat(self, value: Node, sizes: Sequence[Operand]) -> Shaped:
        return self.tabulate(value.type, sizes, lambda _: value)

    def copy(self, source: Shaped, target: Shaped) -> None:
        target = replace(target, sizes=source.sizes)
        if source.type.size != target.type.size:
            raise NotRunnableError(f"it copies {source.type} to {target.type}")
        if not (source.is_dense and target.is_dense):
            self.write(target, self.tensor(replace(source, type=target.type)))
            return
        # Bytes keep the types that they were written in.
        (start, stop, held), (to, end, extents) = self._span(source), self._span(target)
        shift = to - start
        moved = [
            _Extent(each.start + shift, each.stop + shift, each.origin + shift, each.value)
            for each in _between(held, start, stop)
        ]
        extents[:] = [*_between(extents, 0, to), *moved, *_between(extents, end, extents[-1].stop)]

    def fill(self, target: Shaped, element: Callable[[list[Node]], Node]) -> Shaped:
        """With a number, or from a table."""
        axes = axes_of(target.shape)
        at = tuple(axis.var for axis in axes)
        if isinstance(node := element([*at]), Const):
            value = self.graph.add(Splat(node, target.shape))
        elif isinstance(node, Read) and is_static(node.indexes[0]):
            first = int(self.pointer(node.tensor).name)
            count = (self._allocations[first // SPACING][-1].stop - first) // node.type.size
            table = self.tensor(Shaped.dense(node.type, node.tensor, [count]))
            lookup = Structured(axes, (at,), (replace(node, tensor="#1"),))
            value = self.graph.add(lookup, self.graph.add(Empty(node.type, target.shape)), table)
        else:
            raise NotRunnableError("it computes elements one at a time")
        self.write(target, value)
        return target


def _between(extents: Sequence[_Extent], start: int, stop: int) -> Iterator[_Extent]:
    for each in extents:
        if (first := max(each.start, start)) < (last := min(each.stop, stop)):
            yield _Extent(first, last, each.origin, each.value)


def _around(view: Shaped) -> tuple[Shaped, tuple[int, ...], tuple[int, ...]]:
    """The dense rows that a window lies in, and its starts and sizes among them."""
    view = view.axes([axis for axis, size in enumerate(view.sizes) if size != ONE])
    steps = [*map(static, view.strides), 1]
    pairs = [*itertools.pairwise(steps)]
    if min(steps) < 1 or any(outer % inner for outer, inner in pairs):
        raise NotRunnableError("it is no window of a tensor")
    shape = view.shape[0], *(outer // inner for outer, inner in pairs)
    rows, within = divmod(static(view.offset), steps[0])
    whole = replace(Shaped.dense(view.type, view.base, shape), offset=Const(INDEX, rows * steps[0]))
    return whole, tuple(map(int, np.unravel_index(within, shape))), (*view.shape, 1)


def _repeated(pattern: Const, element: Format) -> Const:
    """The element whose bytes are those of the pattern, again and again."""
    if pattern.type == element:
        return pattern
    if BOOL in (element, pattern.type) or element.is_sub_byte or pattern.type.is_sub_byte:
        raise NotRunnableError(f"it takes {pattern.type} as {element}")
    code = pattern.type.encode(pattern.value)
    code = sum(code << shift for shift in range(0, element.bits, pattern.type.bits))
    if element.encode(value := element.decode(code)) != code:
        raise NotRunnableError("it fills with a NaN whose bits may matter")
    return Const(element, value)
