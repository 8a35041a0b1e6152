"""Scalars, memory and control flow, written out as LLVM IR as they are asked for."""

import contextlib
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TypeGuard

import numpy as np

from kerneldbg import limits
from kerneldbg.errors import NotRunnableError
from kerneldbg.ir.buffer import Buffer
from kerneldbg.ir.indexes import UNBOUNDED, Interval, interval, round_up
from kerneldbg.ir.module import Launch, Module
from kerneldbg.ir.names import Names
from kerneldbg.ir.nodes import Const, Node, Operand, Read, Var, index, op, transform
from kerneldbg.ir.numbers import INDEX, Format, integer
from kerneldbg.ir.program import Constant, axes_of
from kerneldbg.ir.signature import Packing
from kerneldbg.lower.expand_conversions import expanded
from kerneldbg.lower.llvm import builder as llvm
from kerneldbg.lower.llvm.statements import Statements
from kerneldbg.lower.llvm.values import Values
from kerneldbg.native.shared import Array, storage_dtype
from kerneldbg.ops.positions import within
from kerneldbg.translate import memory
from kerneldbg.translate.folding import fold
from kerneldbg.translate.running import bits
from kerneldbg.translate.running.values import ONE, ZERO, Shaped, product

BYTE = integer(8)
ALIGNMENT = 64
MOST_WRITTEN_BYTES = 4096
# These only make the estimate of the running time.
STEP_SECONDS, BYTES_PER_STEP, UNKNOWN_TRIPS = 2e-9, 32, 8
QUICK_SECONDS = 0.2
_PLAIN = (Const, Var)
# Every stage numbers its variables alike, so what is known of their positions serves again.
_variable = functools.lru_cache(maxsize=1 << 14)(Var)


def mark_unwritten(builder: llvm.FunctionBuilder, pointer: llvm.Value, size: llvm.Value) -> None:
    builder.module.declarations[
        "define void @kerneldbg.unwritten(ptr %p, i64 %n) {\n  ret void\n}"
    ] = None
    builder.do(f"call void @kerneldbg.unwritten({pointer}, {size})")


class Emitter:
    """A Var that it returns may be used until the end of the loop or branch that it was made in."""

    def __init__(self, builder: llvm.FunctionBuilder | None = None) -> None:
        self.builder = builder or llvm.FunctionBuilder(llvm.ModuleBuilder(), "stage")
        # The work so far, and how often the code in hand will run. Both are estimates.
        self.steps, self.trips = 0.0, 1.0
        self._names = Names()
        self._memory: dict[str, tuple[Buffer, llvm.Value]] = {}
        self._buffers: dict[Buffer, llvm.Value] = {}
        # Base -> bytes. Each lies in one scratch buffer, which is laid out at the end.
        self._reserved: dict[str, int] = {}
        # By base: the first value of the file that lies there.
        self.owners: dict[str, Buffer] = {}
        self._entry: list[str] = []
        self._start: list[str] = []
        # Each writes code that runs once, after all else.
        self.at_end: list[Callable[[], None]] = []
        # Bases whose memory each iteration of a loop uses anew.
        self.recycled: set[str] = set()
        # Bases whose elements share bytes. In all other memory, an element has at least one.
        self.packed: set[str] = set()
        # What the views of constants hold.
        self.arrays: dict[Shaped, Array] = {}
        self.ranges: dict[str, Interval] = {}
        self._values = Values(self.builder, self._memory)
        self._values.ranges, self._values.holds_data = self.ranges, True

    def emit(self, node: Node) -> llvm.Value:
        if self.packed:
            node = transform(node, lambda e: bits.extracted(e) if self._is_packed(e) else e)
        before, plain = expanded(node, self._names)
        if before:
            Statements(self.builder, self._values).emit(before)
        self.steps += self.trips * (1 + len(before))
        return self._values.emit(plain)

    def _is_packed(self, node: Node) -> TypeGuard[Read]:
        return isinstance(node, Read) and node.tensor in self.packed and node.type.is_sub_byte

    def let(self, node: Node) -> Node:
        """Evaluates `node` here, once. An integer that is known stays a Const."""
        if isinstance(node, _PLAIN) or isinstance(node := fold(node), _PLAIN):
            return node
        low, high = self.bounds(node) if node.type == INDEX else UNBOUNDED
        if low < -(1 << 63) or high >= 1 << 63:
            # It may wrap round, and the bounds of repeated products would grow without end.
            low, high = UNBOUNDED
        if low == high and abs(low) < UNBOUNDED[1]:
            return index(low)
        return self.named(self.emit(node), node.type, (low, high))

    def named(self, value: llvm.Value, element: Format, bounds: Interval = UNBOUNDED) -> Var:
        name = self._names.numbered("v")
        self._values.variables[name], self.ranges[name] = value, bounds
        return _variable(element, name)

    def poison(self, element: Format) -> Var:
        type_ = llvm.type_name(element)
        return self.named(self.builder.make(type_, f"bitcast {type_} poison to {type_}"), element)

    def bounds(self, node: Node) -> Interval:
        return interval(node, self.ranges)

    def store(self, target: Read, value: Node) -> None:
        if self._is_packed(target):
            target, value = bits.inserted(target, self.let(value))
        self._values.memory.store(target, self.let(value))

    def base(self, pointer: llvm.Value) -> str:
        name = self._names.numbered("memory")
        self._memory[name] = Buffer(name, BYTE, (1,), "local"), pointer
        return name

    def packed_base(self, pointer: llvm.Value, element: Format) -> str:
        """For someone else's bytes, in which as many elements share each as fit it exactly."""
        name = self.base(pointer)
        if Packing.of(element):
            self.packed.add(name)
        return name

    def pointer(self, base: str) -> llvm.Value:
        return self._memory[base][1]

    def address(self, view: Shaped) -> llvm.Value:
        """Of the first element."""
        if view.offset == ZERO:
            return self.pointer(view.base)
        offset = self.emit(self._bytes(view, view.offset))
        return self.builder.pure("ptr", f"getelementptr i8, {self.pointer(view.base)}, {offset}")

    def position(self, view: Shaped) -> Node:
        """Its address as a number."""
        return self.named(self.builder.pure("i64", f"ptrtoint {self.address(view)} to i64"), INDEX)

    def bytes_in(self, view: Shaped) -> Node:
        """Of a dense view."""
        return self._bytes(view, product(view.sizes))

    def _bytes(self, view: Shaped, count: Node) -> Node:
        if view.base in self.packed:
            return self.let((count * view.type.bits + 7) // 8)
        return product([count, index(view.type.size)])

    def buffer(self, buffer: Buffer) -> Shaped:
        """Adds an input or an output to the module."""
        self._buffers[buffer] = self.builder.fresh("ptr", buffer.name)
        return Shaped.dense(buffer.type, self.base(self._buffers[buffer]), buffer.shape)

    def constant(self, element: Format, values: Sequence[float], shape: Sequence[int]) -> Shaped:
        """Read-only memory that holds `values` in row-major order. One stands for all."""
        codes = np.array([element.encode(each) for each in values], f"u{element.size}")
        codes = codes.reshape(() if len(values) == 1 else shape)
        return self.stored(element, np.broadcast_to(codes, shape))

    def stored(self, element: Format, array: Array) -> Shaped:
        """Read-only memory that holds these bits. The module carries a large array as a buffer."""
        is_splat = array.size > 0 and not any(array.strides)
        held = np.ascontiguousarray(array.flat[:1] if is_splat else array)
        name = self._names.numbered("constant")
        if held.nbytes > MOST_WRITTEN_BYTES:
            tensor = Constant(name, element, axes_of(held.shape), held.view(storage_dtype(element)))
            base = self.buffer(Buffer(name, element, held.shape, "constant", tensor)).base
        else:
            text = "".join(f"\\{byte:02X}" for byte in held.tobytes())
            line = f'@{name} = private constant [{held.nbytes} x i8] c"{text}", align {ALIGNMENT}'
            self.builder.module.declarations[line] = None
            base = self.base(llvm.Value("ptr", f"@{name}"))
        view = Shaped.dense(element, base, array.shape)
        view = replace(view, strides=(ZERO,) * view.rank) if is_splat else view
        self.arrays[view] = array
        return view

    def stack(self, type_: str) -> llvm.Value:
        pointer = self.builder.fresh("ptr", "cell")
        self._entry.append(f"  {pointer.name} = alloca {type_}")
        return pointer

    def variable(self, element: Format) -> Read:
        """A scalar in memory, to `store` to and read."""
        return Read(element, self.base(self.stack("i64")), (ZERO,))

    def allocate(self, element: Format, sizes: Sequence[Operand], base: str = "") -> Shaped:
        """Dense memory that belongs to this place in the code. With `base`, that memory grows."""
        view = Shaped.dense(element, base or self.base(self.builder.fresh("ptr", "local")), sizes)
        most = element.size * math.prod(max(self.bounds(size)[1], 0) for size in view.sizes)
        if most > limits.MEMORY_BYTES:
            raise NotRunnableError("we find no bound on its size that fits in memory")
        if self.trips != 1:
            self.recycled.add(view.base)
        self._reserved[view.base] = max(most, self._reserved.get(view.base, 0))
        return view

    def unwritten(self, memory: Shaped) -> Shaped:
        """Tells the watcher, if this op has one, that dense memory holds nothing yet."""
        if self.builder.keeps_poison:
            size = self.emit(product([*memory.sizes, index(memory.type.size)]))
            mark_unwritten(self.builder, self.address(memory), size)
        return memory

    def assume(self, condition: Node) -> None:
        """Where it fails, a watched run is undefined."""
        self.builder.call("void", "llvm.assume", self.emit(condition))

    def require_inside(self, view: Shaped, at: Sequence[Node]) -> Sequence[Node]:
        """Tells the watcher, if this op has one, that it is undefined outside `view`."""
        if self.builder.keeps_poison:
            for position, size in zip(at, view.sizes, strict=False):
                self.assume(within(position, size))
        return at

    def copy(self, source: Shaped, target: Shaped) -> None:
        """Over the sizes of `source`."""
        target = replace(target, sizes=source.sizes)
        if self.packed & {source.base, target.base}:
            self.fill(target, source.__getitem__)
            return
        for outer in range(source.rank + 1):
            rows = [each.axes(range(outer, source.rank)) for each in (source, target)]
            if all(row.is_dense for row in rows):
                break
        with self.loops(source.sizes[:outer]) as at:
            at += [ZERO] * (source.rank - outer)
            count = product(rows[0].sizes)
            if count == ONE:
                self.store(target[at], source[at])
                return
            size = self.let(op("max", count * source.type.size, 0))
            self.steps += self.trips * min(self.bounds(size)[1], 1 << 30) / BYTES_PER_STEP
            to, from_ = (self.address(each.part(at[:outer])) for each in (target, source))
            memory.copy(self.builder, to, from_, self.emit(size).name)

    def clone(self, source: Shaped) -> Shaped:
        """A dense copy, which the caller may write to."""
        self.copy(source, target := self.allocate(source.type, source.sizes))
        return target

    def reinterpreted(self, source: Shaped, element: Format, sizes: Sequence[Operand]) -> Shaped:
        """The same bits, in row-major order and with no gaps, as other elements."""
        if not source.is_dense or source.base in self.packed:
            source = self.clone(source)
        if not (source.type.bits % 8 or element.bits % 8):
            base = source.base if source.offset == ZERO else self.base(self.address(source))
            return Shaped.dense(element, base, sizes)
        row, count = source.reshaped([product(source.sizes)]), product([*map(index, sizes)])
        return self.tabulate(
            element, [count], lambda at: bits.regrouped(lambda n: row[[n]], row.type, element, *at)
        ).reshaped(sizes)

    def fill(self, target: Shaped, element: Callable[[list[Node]], Node]) -> Shaped:
        with self.loops(target.sizes) as at:
            self.store(target[at], element(at))
        return target

    def tabulate(
        self, type_: Format, sizes: Sequence[Operand], element: Callable[[list[Node]], Node]
    ) -> Shaped:
        return self.fill(self.allocate(type_, sizes), element)

    def splat(self, value: Node, sizes: Sequence[Operand]) -> Shaped:
        cell = self.allocate(value.type, ())
        self.store(cell[()], value)
        return replace(cell, sizes=tuple(map(index, sizes)), strides=(ZERO,) * len(sizes))

    @contextlib.contextmanager
    def at_start(self) -> Iterator[None]:
        """Encloses code that runs once, before all else. It may use only constants."""
        builder = self.builder
        outer = builder.lines, builder.block, self.trips
        builder.lines, self.trips = self._start, 1
        with builder.branch():
            yield
        builder.lines, builder.block, self.trips = outer

    def abort(self, reason: str) -> None:
        """The last line that a worker writes before it aborts is given as the reason."""
        line = [*f"{reason}\n".encode()]
        text = self.address(self.constant(BYTE, line, [len(line)]))
        stderr, length = llvm.Value("i32", "2"), llvm.Value("i64", str(len(line)))
        self.builder.call("i64", "write", stderr, text, length, pure=False)
        self.builder.call("void", "abort")

    def jump(self, label: str) -> None:
        self.builder.do(f"br label %{label}")

    def fork(self, condition: Node, taken: str, other: str) -> None:
        self.builder.do(f"br {self.emit(condition)}, label %{taken}, label %{other}")

    @contextlib.contextmanager
    def when(self, condition: Node) -> Iterator[None]:
        then, after = self.builder.label("then"), self.builder.label("endif")
        self.fork(condition, then, after)
        self.builder.enter(then)
        with self.builder.branch():
            yield
        self.jump(after)
        self.builder.enter(after)

    @contextlib.contextmanager
    def repeat(self, trips: float = UNKNOWN_TRIPS) -> Iterator[Callable[[Node], None]]:
        """An endless loop. It gives a function that goes on if a condition holds, or leaves."""
        builder = self.builder
        outer_trips = self.trips
        head, after = builder.label("loop"), builder.label("done")

        def proceed(condition: Node) -> None:
            self.fork(condition, body := builder.label("body"), after)
            builder.enter(body)

        self.jump(head)
        builder.enter(head)
        self.trips *= max(trips, 2)
        with builder.branch():
            yield proceed
        self.trips = outer_trips
        self.jump(head)
        builder.enter(after)

    @contextlib.contextmanager
    def loop(self, start: Operand, stop: Operand, step: Operand = 1) -> Iterator[Node]:
        first, end, stride = (self.let(index(each)) for each in (start, stop, step))
        (low, latest), (earliest, high) = self.bounds(first), self.bounds(end)
        least_step = max(self.bounds(stride)[0], 1)
        # It runs exactly once.
        if latest < earliest and high - low <= least_step:
            yield first
            return
        trips = max(high - low, 0) / least_step
        self.store(counter := self.variable(INDEX), first)
        with self.repeat(trips if trips < 1 << 30 else UNKNOWN_TRIPS) as proceed:
            value = self.emit(counter)
            proceed(op("lt", self.named(value, INDEX), end))
            yield (current := self.named(value, INDEX, (low, max(low, high - 1))))
            self.store(counter, current + stride)

    @contextlib.contextmanager
    def loops(self, sizes: Sequence[Operand]) -> Iterator[list[Node]]:
        """Over every position of a shape, in row-major order."""
        with contextlib.ExitStack() as nest:
            yield [nest.enter_context(self.loop(0, size)) for size in sizes]

    def close(self, parameters: Sequence[llvm.Value]) -> None:
        """Adds the function to its module. Only `finish` provides for allocated memory."""
        for ending in self.at_end:
            ending()
        self.builder.lines[1:1] = self._entry + self._start
        self.builder.do("ret void")
        self.builder.finish([*map(str, parameters)])

    def finish(self) -> Module:
        builder = self.builder
        used, owners = 0, []
        scratch = builder.fresh("ptr", "scratch")
        for base, size in self._reserved.items():
            name = self.pointer(base).name
            self._entry.append(f"  {name} = getelementptr i8, {scratch}, i64 {used}")
            owners += [(used, self.owners[base])] if base in self.owners else []
            used += round_up(size, ALIGNMENT)
        if used > limits.MEMORY_BYTES:
            raise NotRunnableError(f"its values need {used >> 30} GiB of memory")
        name = Names(each.name for each in self._buffers).fresh("scratch")
        buffers = {**self._buffers, Buffer(name, BYTE, (used or ALIGNMENT,), "temporary"): scratch}
        self.close([*buffers.values()])
        result = next(each.name for each in buffers if each.role == "output")
        seconds = self.steps * STEP_SECONDS
        names = tuple(each.name for each in buffers)
        launch = Launch(builder.name, result, names, (), (), (), seconds, seconds, threads=1)
        text, notes = builder.module.text(), tuple(builder.module.notes)
        module = Module(text, tuple(buffers), (launch,), None, notes, locals=tuple(owners))
        return replace(module, quick=seconds < QUICK_SECONDS)
