"""The buffers of an IREE dispatch, as the tensors that it loads and stores."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from kerneldbg.compilers.iree.dialects import LOADS, STORES, binding_name, held
from kerneldbg.errors import InputError, InvalidError, NotRunnableError
from kerneldbg.ir.nodes import Const, Node, Read, Var, transform, variables
from kerneldbg.ir.numbers import INDEX
from kerneldbg.ir.program import Compute, Input, Program, axes_of
from kerneldbg.mlir.operation import MALFORMED, Block, Operation
from kerneldbg.mlir.types import Type
from kerneldbg.translate.graph import slices
from kerneldbg.translate.graph.builder import Builder, Value, View, as_size, as_view
from kerneldbg.translate.graph.function import Interpreter, Scope, Shapes
from kerneldbg.translate.scalars import format_of

# The variable that stands for any number that the host passes in.
FROM_HOST = "#host"
# They change what the compiler knows of a value, and not the value.
ANNOTATIONS = (
    "iree_encoding.set_encoding",
    "iree_encoding.unset_encoding",
    "amdgpu.fat_raw_buffer_cast",
    "memref.assume_alignment",
)


@dataclass
class Slot:
    """A tensor at a byte offset in a binding. The offset is None where only the host knows it."""

    binding: int
    offset: int | None
    content: View
    is_input: bool
    is_output: bool = False


class Bindings:
    """A slot travels through the function as a View that stands for it."""

    def __init__(self, builder: Builder, function: Operation) -> None:
        self.builder = builder
        self.slots: list[Slot] = []
        self._handles: dict[int, tuple[View, Slot]] = {}
        self._arguments = list(function.body.arguments) if function.body else []
        self._inputs: dict[int, Input] = {}

    def argument(self, number: int, declared: Type) -> Value:
        if declared.kind.endswith("dispatch.tensor"):
            return self._open(number, 0, declared)
        return Var(declared.format or INDEX, FROM_HOST)

    def apply(self, operation: Operation, args: Sequence[Value]) -> Sequence[Value] | None:
        """The results of an op of the interface, or None for any other op."""
        name = operation.name
        if name in ANNOTATIONS:
            return args[: len(operation.results)]
        if name == "hal.interface.constant.load":
            return [Var(format_of(operation.result_types[0]), FROM_HOST)]
        if name == "util.assume.int":
            return self._assumed(operation, args)
        if name.endswith("binding.subspan"):
            return [self._subspan(operation, args)]
        if name == "iree_codegen.load_from_buffer":
            return [self._slot(args[0]).content]
        if name in LOADS:
            content = self._slot(args[0]).content
            return [slices.extract_slice(self.builder, operation, [content, *args[1:]])]
        if name in STORES or name == "iree_codegen.store_to_buffer":
            slot, stored = self._slot(args[1]), as_view(args[0])
            if name in STORES:
                stored = as_view(
                    slices.insert_slice(self.builder, operation, [stored, slot.content, *args[2:]])
                )
            slot.content, slot.is_output = stored, True
            return []
        if any(id(each) in self._handles for each in args):
            raise NotRunnableError("it works on a buffer")
        return None

    def ordered(self) -> list[tuple[str, Slot, Input]]:
        """Each slot with its name, and the input that stands for what it held at the start."""
        named = []
        for slot in sorted(self.slots, key=lambda each: (each.binding, each.offset or 0)):
            shared = sum(other.binding == slot.binding for other in self.slots) > 1
            if shared and slot.offset is None:
                raise NotRunnableError(f"only the host knows the offsets in binding {slot.binding}")
            name = binding_name(slot.binding, slot.offset, shared)
            named.append((name, slot, self._inputs[id(slot)]))
        return named

    def _slot(self, value: Value) -> Slot:
        if id(value) not in self._handles:
            raise NotRunnableError("its buffer is not a whole binding")
        return self._handles[id(value)][1]

    def _assumed(self, operation: Operation, args: Sequence[Value]) -> list[Value]:
        """Where the first call site pins a value down, that is the one that we run."""
        results = []
        _, *hints = " ".join(map(str, operation.pieces)).split("%")
        for value, facts in zip(args, hints, strict=True):
            found = re.match(r"[^<]*<\s*umin = (\d+), umax = \1\b", facts)
            results.append(Const(value.type, int(found[1])) if found else value)
        return results

    def _subspan(self, operation: Operation, args: Sequence[Value]) -> View:
        offset: Value | None
        if operation.name.startswith("stream."):
            binding, offset = self._arguments.index(operation.operands[0]), args[1]
        else:
            binding = operation.number("binding")
            offset = args[0] if args else Const(INDEX, 0)
        known = isinstance(offset, Node) and not variables(offset)
        read_only = "ReadOnly" in str(operation.clause("flags"))
        start = as_size(offset) if known else None
        return self._open(binding, start, operation.result_types[0], read_only)

    def _open(
        self, binding: int, offset: int | None, declared: Type, read_only: bool = False
    ) -> View:
        tensor = held(declared)
        if None in tensor.shape:
            raise NotRunnableError(f"only the host knows the sizes of {tensor}")
        element = format_of(tensor)
        axes = axes_of(size or 0 for size in tensor.shape)
        slot = next((s for s in self.slots if (s.binding, s.offset) == (binding, offset)), None)
        if slot is None or offset is None:
            content = self.builder.add(Input("slot", element, axes))
            assert isinstance(content.tensor, Input)
            self.slots.append(slot := Slot(binding, offset, content, False))
            self._inputs[id(slot)] = content.tensor
        elif (slot.content.type, slot.content.shape) != (element, tensor.shape):
            raise NotRunnableError(f"binding {binding} is seen as two types")
        slot.is_input |= read_only or "<read" in declared.text
        handle = replace(slot.content)
        self._handles[id(handle)] = handle, slot
        return handle


def dispatch_program(function: Operation, functions: Sequence[Operation] = ()) -> Program:
    """An IREE dispatch before tiling. Inputs and outputs are in order of binding and offset."""
    if not function.body:
        raise NotRunnableError(f"line {function.line}: @{function.symbol} has no body")
    return _Dispatch(function, functions).program(function.body, {})


class _Dispatch(Interpreter):
    def program(self, body: Block, shapes: Shapes) -> Program:
        self.builder.line = self.function.line
        self.bindings = Bindings(self.builder, self.function)
        try:
            args = [self.bindings.argument(*each) for each in enumerate(body.arguments.values())]
            self._block(body, args, {})
            slots = self.bindings.ordered()
        except (NotRunnableError, InvalidError, InputError, *MALFORMED) as error:
            raise NotRunnableError(str(self._located(error))) from None
        whole = self._returning([slot.content for _, slot, _ in slots if slot.is_output])
        computed = [each for each in whole.tensors if isinstance(each, Compute)]
        if not whole.outputs or FROM_HOST in variables(*(each.body for each in computed)):
            raise NotRunnableError(
                f"line {self.function.line}: it stores nothing, or needs values from the host"
            )
        used = {name for each in computed for name in each.operands}
        names = {initial.name: name for name, _, initial in slots}
        inputs = [initial for _, slot, initial in slots if slot.is_input or initial.name in used]

        def renamed(node: Node) -> Node:
            if isinstance(node, Read) and node.tensor in names:
                return replace(node, tensor=names[node.tensor])
            return node

        return Program(
            (
                *(replace(each, name=names[each.name]) for each in inputs),
                *(replace(each, body=transform(each.body, renamed)) for each in computed),
            ),
            whole.outputs,
            whole.fast_maths,
        )

    def _operation(self, operation: Operation, args: list[Value], scope: Scope) -> Sequence[Value]:
        if len(self.active) == 1:
            self.builder.begin(operation)
        results = self.bindings.apply(operation, args)
        return super()._operation(operation, args, scope) if results is None else results
