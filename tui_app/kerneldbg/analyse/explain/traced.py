"""The tree of one element, from the events of a traced run."""

import bisect
import math
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from kerneldbg.analyse.explain import conversions
from kerneldbg.analyse.explain.instructions import format_of, op_of
from kerneldbg.analyse.explain.tree import CONSTANT, CUT, INPUT, STORED, UNWRITTEN, Element, Tree
from kerneldbg.instrument.tracing.run import OFFSET_BITS, Event, Run
from kerneldbg.instrument.tracing.sites import CONSTANTS
from kerneldbg.ir.buffer import Buffer
from kerneldbg.ir.numbers import Format, integer
from kerneldbg.ir.program import Tensor

_NOT_FOLLOWED = "tracing does not follow what made it"


class Trees:
    """`tensors` has the reference's tensor for each input and output of the module.

    `line` turns a line of the module into one of the stage's file.
    """

    def __init__(self, run: Run, tensors: Mapping[str, Tensor], line: Callable[[int], int]) -> None:
        self._run, self._tensors, self._line = run, tensors, line
        self._nodes: dict[int, Tree] = {}
        # For each step of a narrow float's conversion, what is being converted.
        self._converting: dict[int, Tree] = {}
        # By address, writer and format.
        self._reads: dict[tuple[int, int, Format], Tree] = {}

    def of(self, position: int) -> Tree:
        """`position` is in the output as it is stored."""
        run, writer = self._run, int(self._run.writers[position])
        self._build([writer])
        type_ = self._tensors[run.output.name].type
        bits = int(run.results[position : position + 1].view(f"u{type_.size}")[0])
        root = self._read(writer, run.address(position), type_, bits, 0)
        reads = dict(self._reads)
        later = run.next_writers(key[:2] for key in reads)
        self._build([*later.values()])
        for (address, earlier, type_), node in reads.items():
            if event := run.events.get(number := later.get((address, earlier), 0)):
                known = event.bits if event.site.kind == "store" else None
                node.overwritten = self._read(number, address, type_, known, 0)
        # LLVM's integers have no sign, but the output's have.
        return replace(root, type=type_, value=type_.decode(bits % (1 << type_.bits)))

    def _build(self, roots: list[int]) -> None:
        self._run.gather(roots)
        for number in sorted(self._run.events.keys() - self._nodes.keys()):
            if (event := self._run.events[number]).site.kind not in ("copy", "fill", "opaque"):
                self._nodes[number] = self._node(event)
                if conversions.is_step(event.site):
                    self._convert(number, event)

    def _convert(self, number: int, event: Event) -> None:
        known = (each for each in event.sources if each in self._nodes and each < CONSTANTS)
        sources = {self._converting.get(each) or self._nodes[each] for each in known}
        if len(sources) == 1:
            source, formats = sources.pop(), [each.type for each in self._tensors.values()]
            if cast := conversions.as_cast(event.site, source, self._nodes[number], formats):
                self._nodes[number] = cast
            else:
                self._converting[number] = source

    def _node(self, event: Event) -> Tree:
        site, (first, *_) = event.site, event.sources
        type_, line = format_of(site.type), self._line(site.line)
        value = type_.decode(event.bits)
        if site.kind == "load":
            if len(set(event.sources)) == 1:
                return self._read(first, event.address, type_, event.bits, line, event)
            return self._joined(event, type_, line)
        if site.kind == "join":
            return self._joined(event, type_, line)
        if site.kind == "split":
            lanes = site.instruction.type.lanes // (site.instruction.operands[0].type.lanes or 1)
            return self._part(first, event.address % lanes * type_.bits, type_, event.bits, line)
        if site.kind in ("pass", "store"):
            if not first and site.instruction.opcode == "argument":
                return Tree(CONSTANT, value, type_)
            return self._part(first, 0, type_, event.bits, line)
        sources = event.sources[: len(site.instruction.operands)]
        if site.kind == "reduce":
            sources = event.sources[not first :]
        operands = tuple(self._source(each, type_) for each in sources)
        return op_of(site.instruction, Tree("", value, type_, operands, line))

    def _source(self, number: int, type_: Format, bits: int | None = None) -> Tree:
        if number >= CONSTANTS and number not in self._nodes:
            operand, line = self._run.constants[number - CONSTANTS]
            own = format_of(operand.type)
            value = own.round(operand.numbers[0])
            self._nodes[number] = Tree(CONSTANT, value, own, line=self._line(line))
        return self._nodes.get(number) or self._cut(number, type_, bits)

    def _cut(self, number: int, type_: Format, bits: int | None) -> Tree:
        is_missing = number and number not in self._run.events
        remark = self._run.cut if is_missing else _NOT_FOLLOWED
        return Tree(CUT, _decoded(type_, bits), type_, remark=remark)

    def _part(self, number: int, shift: int, type_: Format, bits: int | None, line: int) -> Tree:
        """The bits of a number from `shift` on. Several elements may have travelled as one."""
        whole, value = self._source(number, type_, bits), _decoded(type_, bits)
        if whole.type.bits == type_.bits or (not shift and whole.type.size == type_.size):
            return _as(whole, type_, value, line)
        if whole.op == CONSTANT:
            return Tree(CONSTANT, value, type_, line=whole.line)
        if (event := self._run.events.get(number)) and shift + type_.bits <= whole.type.bits:
            width = whole.type.bits
            source = event.sources[0 if not shift else 1 if 2 * shift == width else 2]
            is_known = shift in (0, width // 2, width - type_.bits) or len({*event.sources}) == 1
            if event.site.kind == "load" and is_known:
                return self._read(source, event.address + shift // 8, type_, bits, line)
            if event.site.kind == "join" and 2 * type_.bits == width:
                return self._part(source, 0, type_, bits, line)
        return Tree("bits", value, type_, (whole,), line, remark=f"from bit {shift}")

    def _joined(self, event: Event, type_: Format, line: int) -> Tree:
        """A number whose halves came from different places."""
        low, high, last = event.sources
        if high != last or type_.bits % 16:
            return Tree(CUT, type_.decode(event.bits), type_, line=line, remark=_NOT_FOLLOWED)
        half = integer(type_.bits // 2)
        parts = zip((low, high), reversed(divmod(event.bits, 1 << half.bits)), strict=True)
        operands = tuple(
            self._read(source, event.address + n * half.size, half, bits, line)
            if event.site.kind == "load"
            else self._part(source, 0, half, bits, line)
            for n, (source, bits) in enumerate(parts)
        )
        return Tree("join", type_.decode(event.bits), type_, operands, line)

    def _read(
        self,
        writer: int,
        address: int,
        type_: Format,
        bits: int | None,
        line: int,
        load: Event | None = None,
    ) -> Tree:
        """What `writer` left at `address`, through any number of copies."""
        copies = []
        while (event := self._run.events.get(writer)) and event.site.kind == "copy":
            copies.append((address, writer, event))
            writer, address = event.sources[0], event.bits + address - event.address
        if not writer:
            node = self._initial(address, type_, bits, line)
            node.address_line = self._line(load.site.address_line) if load else 0
            if node.op == UNWRITTEN:
                node = self._reads.setdefault((address, 0, type_), node)
        elif known := self._reads.get((address, writer, type_)):
            node = known
        elif event:
            node = self._stored(address, writer, event, self._written(event, address, type_, bits))
        else:
            node = self._cut(writer, type_, bits)
        for address, writer, event in reversed(copies):
            node = self._stored(address, writer, event, node)
        return node

    def _written(self, event: Event, address: int, type_: Format, bits: int | None) -> Tree:
        line, size = self._line(event.site.line), -(-event.site.type.bits // 8)
        if event.site.kind == "fill":
            return Tree(CONSTANT, _decoded(type_, bits), type_, line=line)
        # The heap moves between runs, but a whole number needs no offset.
        shift = 8 * (address - event.address) if size != type_.size else 0
        is_inside = event.site.kind == "store" and 0 <= shift <= 8 * (size - type_.size)
        # If the bits are others, something that is not traced has written there since.
        if not is_inside or bits not in (None, (event.bits >> shift) % (1 << type_.bits)):
            return self._cut(0, type_, bits)
        bits = (event.bits >> shift) % (1 << type_.bits)
        return self._part(event.sources[0], shift, type_, bits, line)

    def _stored(self, address: int, writer: int, event: Event, value: Tree) -> Tree:
        # The cells that hold a loop's variables, and the copies round a call, are our own.
        if not (line := self._line(event.site.line)):
            return value
        element = self._element(address, value.type)
        node = Tree(STORED, value.value, value.type, (value,), line, element)
        node.address_line = self._line(event.site.address_line)
        return self._reads.setdefault((address, writer, value.type), node)

    def _initial(self, address: int, type_: Format, bits: int | None, line: int) -> Tree:
        buffer, element = self._buffer(address), self._element(address, type_)
        if buffer and buffer.role == "input" and element:
            if (own := self._tensors[buffer.name].type).size == type_.size:
                type_ = own
            if bits is None and type_ == own:
                bits = self._run.initial(buffer, address)
            op = CONSTANT if element.padding else INPUT
            return Tree(op, _decoded(type_, bits), type_, line=line, element=element)
        is_constant = buffer.role == "constant" if buffer else address >> OFFSET_BITS
        op = CONSTANT if is_constant else UNWRITTEN
        return Tree(op, _decoded(type_, bits), type_, line=line, element=element)

    def _buffer(self, address: int) -> Buffer | None:
        buffers, region = self._run.module.buffers, address >> OFFSET_BITS
        return buffers[region - 1] if 0 < region <= len(buffers) else None

    def _element(self, address: int, type_: Format) -> Element | None:
        """None in memory that has no shape of its own, such as the heap."""
        buffer, offset = self._buffer(address), address % (1 << OFFSET_BITS)
        if (owners := self._run.module.locals) and buffer == self._run.module.buffers[-1]:
            start, buffer = owners[bisect.bisect(owners, offset, key=lambda each: each[0]) - 1]
            offset -= start
        if (
            not buffer
            or offset < 0
            or (buffer.name not in self._tensors and buffer.type.size != type_.size)
        ):
            return None
        position = offset // buffer.type.size
        tensor = self._tensors.get(buffer.name) or buffer
        layout = next((e for e in self._run.module.layouts if e.name == buffer.name), None)
        if not (layout and layout.storage):
            is_inside = position < math.prod(tensor.shape)
            return Element(tensor.name, _index(position, tensor.shape)) if is_inside else None
        at = [0] * len(layout.shape)
        digits = _index(position, layout.storage.shape)
        for (axis, extent), digit in zip(layout.storage.digits, digits, strict=True):
            at[axis] = at[axis] * extent + digit
        padding = any(n >= extent for n, extent in zip(at, layout.shape, strict=True))
        return Element(tensor.name, tuple(at), padding)


def _index(position: int, shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(map(int, np.unravel_index(position, shape)))


def _decoded(type_: Format, bits: int | None) -> float:
    return math.nan if bits is None else type_.decode(bits % (1 << type_.bits))


def _as(node: Tree, type_: Format, value: float, line: int) -> Tree:
    """The same bits in another format. LLVM's integers have no sign, and carry narrow floats."""
    carries = not type_.is_float and (node.type.is_narrow or not node.type.is_float)
    if node.type == type_ or carries:
        return node
    if node.op == "bitcast" and node.operands[0].type == type_:
        return node.operands[0]
    if node.op == CONSTANT or (type_.is_narrow and not node.type.is_float):
        return replace(node, type=type_, value=value)
    return Tree("bitcast", value, type_, (node,), line)
