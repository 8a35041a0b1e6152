"""A function of the LLVM dialect, checked and linked with the symbols that it uses."""

import re
from dataclasses import dataclass

from kerneldbg.errors import NotRunnableError
from kerneldbg.lower.llvm.builder import FunctionBuilder, Value, symbol
from kerneldbg.mlir.attributes import Dense, attribute
from kerneldbg.mlir.operation import Operation
from kerneldbg.native.protocol import POISON
from kerneldbg.translate import memory
from kerneldbg.translate.llvm_dialect import constants, table
from kerneldbg.translate.llvm_dialect.model import Function, Instruction
from kerneldbg.translate.llvm_dialect.reader import read_function
from kerneldbg.translate.llvm_dialect.translate import translate
from kerneldbg.translate.llvm_dialect.typecheck import faults, invalid
from kerneldbg.translate.llvm_dialect.types import Type, parse_type
from kerneldbg.translate.running import lowered_copying, lowered_printing, printing
from kerneldbg.translate.running.emitter import BYTE, mark_unwritten
from kerneldbg.translate.running.machine import Machine
from kerneldbg.translate.running.routines import ROUTINES
from kerneldbg.translate.running.scope import Scope
from kerneldbg.translate.running.values import Shaped


@dataclass(frozen=True)
class Callee:
    function: Function
    symbol: str


def is_lowered(function: Operation, scope: Scope) -> bool:
    return all(op.name.startswith("llvm.") for op in scope.reached(function))


def translated(machine: Machine) -> Callee:
    function = read_function(machine.function)
    if found := faults(function):
        raise invalid(found, machine.function.line)
    linker = Linker(machine)
    return Callee(function, translate(function, machine.builder.module, linker=linker))


class Linker:
    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._linked = machine.linked

    def call(self, builder: FunctionBuilder, op: Instruction, args: list[Value]) -> Value | None:
        callee = self._machine.scope.find(op.word)
        if callee and callee.body:
            self._link(builder, callee)
            text = f"call {op.type.llvm} @mlir_{symbol(op.word)}({', '.join(map(str, args))})"
            if op.result:
                return builder.make(op.type.llvm, text)
            builder.do(text)
        elif op.word in ROUTINES:
            ROUTINES[op.word].call_lowered(builder, args)
        elif op.word in ("malloc", "aligned_alloc"):
            return _poisoned(builder, op.word, args)
        elif op.word == lowered_copying.NAME:
            lowered_copying.emit(builder, *args)
        elif op.word == "abort":
            builder.call("void", "llvm.trap")
        elif op.word in ("puts", "printString"):
            pass  # We compare no text, and an assertion has some in a function that prints nothing.
        elif printing.is_routine(op.word):
            printing.require_outputs(self._machine)
            lowered_printing.emit(builder, op.word, args)
        else:
            return None
        return Value(op.type.llvm, "0")

    def _link(self, builder: FunctionBuilder, callee: Operation) -> None:
        if callee.symbol not in self._linked:
            self._linked.add(callee.symbol)
            function = read_function(callee)
            if faults(function):
                raise NotRunnableError(f"it calls {callee.symbol}, which is ill-typed")
            translate(function, builder.module, linker=self)

    def address(self, name: str) -> Value:
        """A global gets its first value anew in each run."""
        machine = self._machine
        pointer = Value("ptr", f"@global_{symbol(name)}")
        definition = machine.scope.find(name)
        if not definition or definition.name != "llvm.mlir.global" or _is_computed(definition):
            raise NotRunnableError(f"the stage gives no value for the global {name}")
        if name not in self._linked:
            self._linked.add(name)
            type_, value = _initial(definition)
            first = Value("ptr", f"{pointer.name}.first")
            for each in (pointer, first):
                line = f"{each.name} = internal global {type_.llvm} {value}, align 64"
                machine.builder.module.declarations[line] = None
            with machine.at_start():
                memory.copy(machine.builder, pointer, first, type_.size)
            machine.state[f"@{name}"] = Shaped.dense(BYTE, machine.base(pointer), [type_.size])
        return pointer


def _poisoned(builder: FunctionBuilder, routine: str, args: list[Value]) -> Value:
    """New memory holds what it did in earlier stages, and never the answer of the last run."""
    pointer = builder.call("ptr", routine, *args, pure=False)
    memory.fill(builder, pointer, POISON, args[-1])
    if builder.keeps_poison:
        mark_unwritten(builder, pointer, args[-1])
    return pointer


def _is_computed(definition: Operation) -> bool:
    """A global that starts undefined has a region too."""
    ops = definition.body.operations[:-1] if definition.body else []
    return any(op.name.removeprefix("llvm.") not in table.CONSTANTS for op in ops)


def _initial(definition: Operation) -> tuple[Type, str]:
    if definition.generic:
        value = definition.attributes.get("value", 0)
        declared = definition.attributes["global_type"]
    else:
        written = definition.groups("(")[0].pieces
        value = attribute(written, {}) if written else 0
        declared = definition.types[-1] if definition.types else ""
    if isinstance(value, str):
        codes = re.findall(rb"\\[0-9A-Fa-f]{2}|\\?.", value.encode())
        value = [int(each[1:], 16) if len(each) == 3 else each[-1] for each in codes]
        declared = f"array<{len(value)} x i8>"
    if isinstance(value, Dense):
        value = value.values()
    type_ = parse_type(str(declared))
    return type_, constants.spell(value if isinstance(value, list) else [value], type_)
