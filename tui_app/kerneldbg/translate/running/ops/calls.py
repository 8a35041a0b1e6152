"""Calls, which are written out in place, and printing."""

from dataclasses import replace

from kerneldbg.errors import NotRunnableError
from kerneldbg.ir.nodes import Const, cast
from kerneldbg.ir.numbers import I32
from kerneldbg.mlir.operation import Operation
from kerneldbg.translate.llvm_dialect import table
from kerneldbg.translate.llvm_dialect.types import POINTER
from kerneldbg.translate.running import crossing, lowered_printing, printing
from kerneldbg.translate.running.control import run_body
from kerneldbg.translate.running.machine import Machine, Results, translates
from kerneldbg.translate.running.ops.llvm import instruction
from kerneldbg.translate.running.routines import ROUTINES
from kerneldbg.translate.running.values import Value, scalar, shaped


@translates("func.call", "util.call", "llvm.call")
def _call(machine: Machine, operation: Operation, args: list[Value]) -> Results:
    name = operation.callee
    callee = machine.scope.find(name)
    if callee and callee.body:
        if sum(each is operation for each in machine.active) > 1:
            raise NotRunnableError(f"@{name} is recursive")
        with machine.in_callee():
            return run_body(machine, callee, args)
    if name in ROUTINES:
        ROUTINES[name].call(machine, args)
    elif operation.name == "llvm.call" or name in table.MATHS:
        return instruction(machine, replace(operation, name="llvm.call"), args)
    elif printing.is_routine(name):
        _call_printer(machine, operation, args)
    else:
        raise NotRunnableError(f"@{name} is not defined in this stage")
    return [Const(I32, 0) for _ in operation.results]


def _call_printer(machine: Machine, operation: Operation, args: list[Value]) -> None:
    name = operation.callee
    if name in ("printf", "printString"):
        # We hold a pointer as a number too, but its value is not printed.
        typed = zip(args, operation.operand_types, strict=True)
        printing.record_printf(machine, [scalar(each) for each, type_ in typed if type_.format])
    elif half := lowered_printing.HALVES.get(name):
        printing.record(machine, cast(scalar(args[0]), half, "bitcast"))
    elif args and crossing.is_image(args[0]):
        printing.require_outputs(machine)
        rank, descriptor = (machine.let(shaped(args[0])[[n]]) for n in range(2))
        given = [machine.emit(rank), crossing.to_llvm(machine, descriptor, POINTER)]
        lowered_printing.emit(machine.builder, name, given)
    else:
        for value in args:
            printing.record(machine, value)


@translates("vector.print")
def _print(machine: Machine, _: Operation, args: list[Value]) -> Results:
    for value in args:
        printing.record(machine, value)
    return None


@translates("cf.assert")
def _assert(machine: Machine, _: Operation, args: list[Value]) -> Results:
    with machine.when(scalar(args[0]) ^ True):
        machine.builder.call("void", "llvm.trap")
    return None
