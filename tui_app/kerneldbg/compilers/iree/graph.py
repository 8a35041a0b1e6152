"""A dispatch before tiling, as a graph of the tensors that it loads and stores."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from kerneldbg.compilers.iree.dialects import LOADS, STORES, binding_name, held
from kerneldbg.errors import NotRunnableError
from kerneldbg.ir.graph import Graph, Value
from kerneldbg.ir.numbers import BOOL, INDEX, Format, integer
from kerneldbg.mlir.flags import fast_maths
from kerneldbg.mlir.operation import Operation
from kerneldbg.mlir.types import Type
from kerneldbg.ops import Bitcast, Empty, GraphBuilder, expand
from kerneldbg.translate.faults import FAULTS
from kerneldbg.translate.graph import slices
from kerneldbg.translate.graph.reader import Reader, Results, reads
from kerneldbg.translate.running.scope import Scope
from kerneldbg.translate.scalars import format_of

# They change what the compiler knows of a value, and not the value.
ANNOTATIONS = (
    "iree_encoding.set_encoding",
    "iree_encoding.unset_encoding",
    "amdgpu.fat_raw_buffer_cast",
    "memref.assume_alignment",
)


def dispatch_graph(function: Operation, symbols: Sequence[Operation] = ()) -> Graph:
    """Inputs and outputs are in order of binding and offset."""
    if not function.body:
        raise NotRunnableError(f"line {function.line}: @{function.symbol} has no body")
    reader = _Dispatch(symbols, list(function.body.arguments))
    reader.builder.begin(function.line)
    reader.builder.fast_maths |= fast_maths(Scope(symbols).reached(function))
    try:
        args = [reader.argument(*each) for each in enumerate(function.body.arguments.values())]
        reader.run(function.body, args)
        return reader.finish(function.line)
    except FAULTS as error:
        raise NotRunnableError(str(reader.located(error, function))) from None


@reads("flow.tensor.bitcast", "iree_tensor_ext.bitcast")
def _bitcast(reader: Reader, operation: Operation, operands: list[Value]) -> Results:
    """The bits run on from row to row, so it goes by way of the pieces that both formats have."""
    value, declared = operands[0], operation.result_types[0]
    element = format_of(declared)
    if None in declared.shape or BOOL in (element, value.type):
        raise NotRunnableError(f"it takes {value.type} as {declared}")
    shape, unit = declared.static_shape, math.gcd(element.bits, value.type.bits)
    if unit < value.type.bits:
        value = reader.builder.add(Bitcast(integer(unit, signed=False)), value)
    pieces = [element.bits // unit] if unit < element.bits else []
    return reader.builder.add(Bitcast(element), reader.builder.reshape(value, [*shape, *pieces]))


@dataclass
class _Slot:
    """A tensor at a byte offset in a binding. The offset is None where only the host knows it."""

    binding: int
    offset: int | None
    initial: Value
    content: Value
    is_input: bool = False
    is_output: bool = False


class _Dispatch(Reader):
    """A slot travels through the function as a handle, which is no value of the graph."""

    def __init__(self, symbols: Sequence[Operation], arguments: list[str]) -> None:
        super().__init__(symbols)
        self._arguments = arguments
        self._slots: dict[Value, _Slot] = {}

    def argument(self, number: int, declared: Type) -> Value:
        if declared.kind.endswith("dispatch.tensor"):
            return self._open(number, 0, declared)
        return self._from_host(declared.format or INDEX)

    def apply(self, operation: Operation, operands: list[Value]) -> Results:
        name = operation.name
        if name in ANNOTATIONS:
            return operands[: len(operation.results)]
        if name == "hal.interface.constant.load":
            return self._from_host(format_of(operation.result_types[0]))
        if name == "util.assume.int":
            return self._assumed(operation, operands)
        if name.endswith("binding.subspan"):
            return self._subspan(operation, operands)
        if name == "iree_codegen.load_from_buffer":
            return self._slot(operands[0]).content
        if name in LOADS:
            return slices.extracted(self, operation, self._slot(operands[0]).content)
        if name in STORES or name == "iree_codegen.store_to_buffer":
            stored, slot = operands[0], self._slot(operands[1])
            if any(each.regions for each in self.active):
                raise NotRunnableError("it stores inside another op")
            if name in STORES:
                stored = slices.inserted(self, operation, stored, slot.content)
            slot.content, slot.is_output = stored, True
            return []
        if any(each in self._slots for each in operands):
            raise NotRunnableError("it works on a buffer")
        return super().apply(operation, operands)

    def finish(self, line: int) -> Graph:
        """With an input for each slot that it may read, under the name of its binding."""
        slots = sorted(self._slots.values(), key=lambda each: (each.binding, each.offset or 0))
        whole = self.builder.finish([slot.content for slot in slots if slot.is_output])
        used = {name for each in expand(whole).tensors for name in each.operands}
        builder, inputs = GraphBuilder(), {}
        builder.begin(line)
        for slot in slots:
            shared = sum(other.binding == slot.binding for other in slots) > 1
            if shared and slot.offset is None:
                raise NotRunnableError(f"only the host knows the offsets in binding {slot.binding}")
            if slot.is_input or slot.initial.name in used:
                name = binding_name(slot.binding, slot.offset, shared)
                inputs[slot.initial] = builder.input(name, slot.initial.type, slot.initial.shape)
        if not whole.outputs or any(e.name in used and e not in inputs for e in whole.inputs):
            raise NotRunnableError("it stores nothing, or needs values from the host")
        args = [inputs.get(e) or builder.add(Empty(e.type, e.shape)) for e in whole.inputs]
        return builder.finish(builder.inline(whole, *args))

    def _from_host(self, element: Format) -> Value:
        return self.builder.input("host", element)

    def _slot(self, handle: Value) -> _Slot:
        if handle not in self._slots:
            raise NotRunnableError("its buffer is not a whole binding")
        return self._slots[handle]

    def _assumed(self, operation: Operation, operands: Sequence[Value]) -> list[Value]:
        """Where the first call site pins a value down, that is the one that we run."""
        results = []
        _, *hints = " ".join(map(str, operation.pieces)).split("%")
        for value, facts in zip(operands, hints, strict=True):
            found = re.match(r"[^<]*<\s*umin = (\d+), umax = \1\b", facts)
            results.append(self.builder.splat(value.type, int(found[1])) if found else value)
        return results

    def _subspan(self, operation: Operation, operands: list[Value]) -> Value:
        if operation.name.startswith("stream."):
            binding, operands = self._arguments.index(operation.operands[0]), operands[1:]
        else:
            binding = operation.number("binding")
        offset = self.builder.array(operands[0]) if operands else 0
        handle = self._open(
            binding, None if offset is None else int(offset), operation.result_types[0]
        )
        self._slots[handle].is_input |= "ReadOnly" in str(operation.clause("flags"))
        return handle

    def _open(self, binding: int, offset: int | None, declared: Type) -> Value:
        tensor = held(declared)
        if None in tensor.shape:
            raise NotRunnableError(f"only the host knows the sizes of {tensor}")
        if any(each.regions for each in self.active):
            raise NotRunnableError("it opens a binding inside another op")
        element, shape = format_of(tensor), tensor.static_shape
        same = (h for h, s in self._slots.items() if (s.binding, s.offset) == (binding, offset))
        if offset is None or not (handle := next(same, None)):
            initial = self.builder.input("slot", element, shape)
            handle = Value(element, shape, f"&{initial.name}")
            self._slots[handle] = _Slot(binding, offset, initial, initial)
        elif (handle.type, handle.shape) != (element, shape):
            raise NotRunnableError(f"binding {binding} is seen as two types")
        self._slots[handle].is_input |= "<read" in declared.text
        return handle
