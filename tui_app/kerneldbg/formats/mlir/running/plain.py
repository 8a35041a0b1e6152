"""Calls a function whose arguments and results are tensors, memrefs, vectors and scalars."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace

from kerneldbg.errors import NotRunnableError
from kerneldbg.formats.mlir.operation import Operation, walk
from kerneldbg.formats.mlir.running import lowered_printing, printing
from kerneldbg.formats.mlir.running.control import run_body
from kerneldbg.formats.mlir.running.interface import Access, Interface, Port
from kerneldbg.formats.mlir.running.lowered import Callee
from kerneldbg.formats.mlir.running.machine import Machine
from kerneldbg.formats.mlir.running.operands import require_row_major
from kerneldbg.formats.mlir.running.scope import Scope
from kerneldbg.formats.mlir.running.values import Shaped, Value, static
from kerneldbg.formats.mlir.scalars import format_of
from kerneldbg.formats.mlir.types import Type
from kerneldbg.ir.names import Names
from kerneldbg.ir.nodes import Node
from kerneldbg.ir.numbers import INDEX
from kerneldbg.lower.llvm import builder as llvm

_STORES = ("memref.store", "affine.store", "vector.store", "memref.copy")


def interface(function: Operation, scope: Scope) -> Interface | None:
    assert function.body
    if function.name == "llvm.func":
        return None
    arguments, results = function.body.arguments, function.attributes["function_type"]
    names = Names(["printed", "printed_count"])

    def port(name: str, declared: Type, access: Access) -> Port:
        require_row_major(declared)
        if re.search(r"offset: [1-9]", declared.text):
            raise NotRunnableError(f"{name} is {declared}, which starts at an offset")
        return Port(names.fresh(name), format_of(declared), declared.shape, access)

    ports = [
        port(name[1:], declared, "both" if declared.kind == "memref" else "read")
        for name, declared in arguments.items()
    ]
    ports += [port("result", declared, "write") for declared in results.results]
    reached = [*_reached(function, scope, set())]
    if any(map(printing.prints, reached)):
        # It is a whole program, whose globals a pass may rightly do away with.
        return Interface(tuple(ports), prints=True)
    stored = {name: type_ for each in reached for name, type_ in _stored(each)}
    outputs = ((name, port(name, type_, "write").buffers[0]) for name, type_ in stored.items())
    return Interface(tuple(ports), stored=tuple(outputs))


def _stored(function: Operation) -> Iterator[tuple[str, Type]]:
    """The globals that a function stores or copies straight into."""
    ops = [*walk([function])] if function.is_function else []
    targets = {name for op in ops if op.name in _STORES for name in op.operands[1:2]}
    for op in ops:
        if op.name == "memref.get_global" and op.results[0] in targets:
            yield str(op.attributes.get("name", op.symbol)).strip('@"'), op.result_types[0]


def _reached(function: Operation, scope: Scope, seen: set[Operation]) -> Iterator[Operation]:
    seen.add(function)
    for op in walk([function]):
        yield op
        callee = scope.find(op.attributes["callee"]) if "callee" in op.attributes else None
        if callee and callee not in seen:
            yield from _reached(callee, scope, seen)


def call(machine: Machine, interface: Interface, callee: Callee | None) -> None:
    arguments, outputs = [], []
    for port in interface.ports:
        first, *copy = map(machine.buffer, port.buffers)
        if copy:
            machine.copy(first, copy[0])
        if port.access == "write":
            outputs.append(first)
        else:
            arguments.append(replace(copy[0], mutable=True) if copy else first)
    stored = {name: machine.buffer(buffer) for name, buffer in interface.stored}
    if interface.prints:
        printing.start(machine)
    if callee:
        if interface.prints:
            lowered_printing.connect(machine)
        _call_lowered(machine, callee, arguments, outputs)
    else:
        _call_body(machine, arguments, outputs)
    for name, output in stored.items():
        if not isinstance(memory := machine.state.get(f"@{name}"), Shaped):
            raise NotRunnableError(f"the reference stores to @{name}, which it does not use")
        if math.prod(memory.shape) * memory.type.size != math.prod(output.shape) * output.type.size:
            raise NotRunnableError(f"@{name} has another size than in the reference")
        machine.copy(Shaped.dense(output.type, memory.base, output.sizes), output)


def _call_body(machine: Machine, arguments: list[Shaped], outputs: list[Shaped]) -> None:
    assert machine.function.body
    types = machine.function.body.arguments.values()
    given = [_passed(machine, *pair) for pair in zip(arguments, types, strict=True)]
    for value, output in zip(run_body(machine, machine.function, given), outputs, strict=True):
        view = value if isinstance(value, Shaped) else machine.splat(value, ())
        view = view if view.is_dense else machine.clone(view)
        if view.type.size != output.type.size:
            raise NotRunnableError(f"it returns {view.type}, and the reference {output.type}")
        machine.copy(replace(view.reshaped(output.sizes), type=output.type), output)


def _passed(machine: Machine, view: Shaped, declared: Type) -> Value:
    view = replace(view, type=format_of(declared))
    if not declared.element:
        return view[()]
    if declared.kind == "memref" and not view.mutable:
        view = machine.clone(view)
    return view if None in declared.shape else view.reshaped([n or 0 for n in declared.shape])


def _call_lowered(
    machine: Machine, callee: Callee, arguments: list[Shaped], outputs: list[Shaped]
) -> None:
    """A memref arrives as a bare pointer, or as the fields of its descriptor."""
    builder, function = machine.builder, callee.function
    wanted = [*function.blocks[0].arguments.values()]
    given: list[llvm.Value] = []
    is_bare = len(wanted) == len(arguments)
    for view in arguments:
        type_, pointer = wanted[len(given)], machine.pointer(view.base)
        if type_.kind != "pointer":
            given.append(builder.make(type_.llvm, f"load {type_.llvm}, {pointer}, align 1"))
            continue
        pointer = pointer if view.mutable else machine.pointer(machine.clone(view).base)
        numbers = (llvm.Value("i64", str(n)) for n in (0, *view.shape, *map(static, view.strides)))
        given += [pointer] if is_bare else [pointer, pointer, *numbers]
    if [each.type for each in given] != [each.llvm for each in wanted]:
        raise NotRunnableError("its arguments are not those of the reference")
    text = f"call {function.result.llvm} @{callee.symbol}({', '.join(map(str, given))})"
    if function.result.kind == "void" and not outputs:
        builder.do(text)
        return
    returned = builder.make(function.result.llvm, text)
    for n, output in enumerate(outputs):
        type_, value = function.result, returned
        if len(outputs) > 1:
            type_ = type_.member(n)
            value = builder.make(type_.llvm, f"extractvalue {returned}, {n}")
        if type_.kind == "struct":
            machine.copy(_described(machine, value, output), output)
        elif type_.scalar.bits != 1 and type_.size == output.type.size * math.prod(output.shape):
            builder.do(f"store {value}, {machine.pointer(output.base)}, align 1")
        else:
            raise NotRunnableError(f"it returns {type_.mlir}, which we cannot take apart")


def _described(machine: Machine, descriptor: llvm.Value, like: Shaped) -> Shaped:
    def number(position: str) -> Node:
        field = machine.builder.make("i64", f"extractvalue {descriptor}, {position}")
        return machine.named(field, INDEX)

    base = machine.base(machine.builder.make("ptr", f"extractvalue {descriptor}, 1"))
    strides = tuple(number(f"4, {axis}") for axis in range(like.rank))
    return replace(like, base=base, offset=number("2"), strides=strides)
