"""Calls a function whose arguments and results are tensors, memrefs, vectors and scalars."""

import math
from dataclasses import replace

from kerneldbg.errors import NotRunnableError
from kerneldbg.ir import nodes
from kerneldbg.ir.nodes import Const
from kerneldbg.ir.numbers import I32
from kerneldbg.lower.llvm import builder as llvm
from kerneldbg.mlir.operation import walk
from kerneldbg.mlir.types import Type
from kerneldbg.translate.llvm_dialect.types import VOID, parse_type
from kerneldbg.translate.llvm_dialect.types import Type as LlvmType
from kerneldbg.translate.running import crossing, printing
from kerneldbg.translate.running.control import run_body
from kerneldbg.translate.running.interface import Interface
from kerneldbg.translate.running.lowered import Callee
from kerneldbg.translate.running.machine import Machine
from kerneldbg.translate.running.values import Shaped, Value, static
from kerneldbg.translate.scalars import format_of


def call(machine: Machine, interface: Interface, callee: Callee | None) -> None:
    arguments, outputs, borrowed = [], [], []
    for port in interface.ports:
        first, *copy = map(machine.buffer, port.buffers)
        if copy:
            machine.copy(first, copy[0])
        elif port.lent and machine.scope.watched:
            # A watch needs the buffer itself, to see a read that leaves it.
            copy = [first]
        elif port.lent:
            copy = [machine.clone(first)]
            borrowed.append((port.name, first, copy[0]))
        if port.access == "write":
            outputs.append(first)
        else:
            arguments.append(replace(copy[0], mutable=True) if copy else first)
    stored = {name: machine.buffer(buffer) for name, buffer in interface.stored}
    if interface.printed:
        printing.start(machine, interface.printed)
    held = [(n, each) for n, each in zip(interface.holders, outputs, strict=False) if n is not None]
    for position, output in held:
        outputs.remove(output)
        if position < len(arguments):
            machine.copy(arguments[position], output.reshaped(arguments[position].sizes))
        arguments[position : position + 1] = [replace(output, mutable=True)]
    if machine.function.name == "llvm.func":
        _call_lowered(machine, callee, arguments, outputs)
    else:
        _call_body(machine, arguments, outputs)
    for name, original, used in borrowed:
        _require_unchanged(machine, name, original, used)
    for name, output in stored.items():
        if not isinstance(memory := machine.state.get(f"@{name}"), Shaped):
            raise NotRunnableError(f"the reference stores to @{name}, which it does not use")
        if math.prod(memory.shape) * memory.type.size != math.prod(output.shape) * output.type.size:
            raise NotRunnableError(f"@{name} has another size than in the reference")
        machine.copy(Shaped.dense(output.type, memory.base, output.sizes), output)


def _require_unchanged(machine: Machine, name: str, original: Shaped, used: Shaped) -> None:
    """No output shows a write to a memref that the reference only reads, so it ends the run."""
    size = llvm.Value("i64", str(math.prod(original.shape) * original.type.size))
    pointers = map(machine.address, (original, used))
    order = machine.builder.call("i32", "memcmp", *pointers, size, pure=False)
    with machine.when(nodes.op("ne", machine.named(order, I32), 0)):
        machine.abort(f"it changed %{name}, which its reference only reads")


def _call_body(machine: Machine, arguments: list[Shaped], outputs: list[Shaped]) -> None:
    values = run_body(machine, machine.function, passed(machine, arguments))
    for value, output in zip(values, outputs, strict=True):
        give(machine, value, output)


def give(machine: Machine, value: Value, output: Shaped) -> None:
    view = value if isinstance(value, Shaped) else machine.splat(value, ())
    if view.type.size != output.type.size:
        raise NotRunnableError(f"it returns {view.type}, and the reference {output.type}")
    if view.rank != output.rank or all(isinstance(each, Const) for each in view.sizes):
        if math.prod(view.shape) != math.prod(output.shape):
            raise NotRunnableError("it returns another number of elements than the reference")
        output = output.reshaped(view.sizes)
    machine.copy(replace(view, type=output.type, sizes=output.sizes), output)


def passed(machine: Machine, arguments: list[Shaped]) -> list[Value]:
    """Buffers, as the function's own types have them."""
    assert machine.function.body
    types = machine.function.body.arguments.values()
    return [_passed(machine, *pair) for pair in zip(arguments, types, strict=True)]


def _passed(machine: Machine, view: Shaped, declared: Type) -> Value:
    view = replace(view, type=format_of(declared))
    if not declared.element:
        return view[()]
    if declared.kind == "memref" and not view.mutable:
        view = machine.clone(view)
    return view if None in declared.shape else view.reshaped(declared.static_shape)


def _call_lowered(
    machine: Machine, callee: Callee | None, arguments: list[Shaped], outputs: list[Shaped]
) -> None:
    assert machine.function.body
    types = [parse_type(each.text) for each in machine.function.body.arguments.values()]
    given = _lowered_arguments(machine, arguments, types)
    if found := _returned(machine, callee, given, types):
        _give_lowered(machine, *found, outputs)
    elif outputs:
        raise NotRunnableError("it returns nothing, and the reference does")


def _lowered_arguments(
    machine: Machine, arguments: list[Shaped], wanted: list[LlvmType]
) -> list[llvm.Value]:
    """A memref arrives as a bare pointer, or as the fields of its descriptor."""
    given: list[llvm.Value] = []
    is_bare = len(wanted) == len(arguments)
    for view in arguments:
        type_ = wanted[len(given)]
        if type_.kind in ("vector", "array") and view.type.bits < 8:
            given.append(crossing.to_llvm(machine, view, type_))
            continue
        if type_.kind != "pointer":
            load = f"load {type_.llvm}, {machine.pointer(view.base)}, align 1"
            given.append(machine.builder.make(type_.llvm, load))
            continue
        pointer = machine.pointer((view if view.mutable else machine.clone(view)).base)
        numbers = (llvm.Value("i64", str(n)) for n in (0, *view.shape, *map(static, view.strides)))
        given += [pointer] if is_bare else [pointer, pointer, *numbers]
    if [each.type for each in given] != [each.llvm for each in wanted]:
        raise NotRunnableError("its arguments are not those of the reference")
    return given


def _give_lowered(
    machine: Machine, returned: llvm.Value, result: LlvmType, outputs: list[Shaped]
) -> None:
    """Several results come back in one struct."""
    for n, output in enumerate(outputs):
        type_, value = result, returned
        if len(outputs) > 1:
            type_ = result.member(n)
            value = machine.builder.make(type_.llvm, f"extractvalue {returned}, {n}")
        if type_.kind == "struct":
            machine.copy(crossing.described(machine, value, output, output.rank), output)
        elif type_.kind == "array":
            give(machine, crossing.as_vector(machine, value, type_, output.shape), output)
        else:
            give(machine, crossing.from_llvm(machine, value, type_), output)


def _returned(
    machine: Machine, callee: Callee | None, given: list[llvm.Value], types: list[LlvmType]
) -> tuple[llvm.Value, LlvmType] | None:
    """Calls a function that is wholly lowered, and writes out one that is not."""
    if callee:
        result = callee.function.result
        text = f"call {result.llvm} @{callee.symbol}({', '.join(map(str, given))})"
        if result != VOID:
            return machine.builder.make(result.llvm, text), result
        machine.builder.do(text)
        return None
    args = [crossing.from_llvm(machine, *pair) for pair in zip(given, types, strict=True)]
    if not (values := run_body(machine, machine.function, args)):
        return None
    last = next(op for op in walk([machine.function]) if op.name == "llvm.return")
    result = parse_type(last.types[0].text)
    return crossing.to_llvm(machine, values[0], result), result
