"""Calls, which are written out in place, and printing."""

from dataclasses import replace

from kerneldbg.errors import NotRunnableError
from kerneldbg.formats.mlir.llvm_dialect import table
from kerneldbg.formats.mlir.llvm_dialect.types import POINTER
from kerneldbg.formats.mlir.operation import Operation
from kerneldbg.formats.mlir.running import crossing, lowered_printing, microkernel, printing
from kerneldbg.formats.mlir.running.control import run_body
from kerneldbg.formats.mlir.running.machine import Machine, Results, translates
from kerneldbg.formats.mlir.running.ops.llvm import instruction
from kerneldbg.formats.mlir.running.values import Value, scalar, shaped
from kerneldbg.ir.nodes import Const, cast
from kerneldbg.ir.numbers import I32


@translates("func.call", "util.call", "llvm.call")
def _call(machine: Machine, operation: Operation, args: list[Value]) -> Results:
    name = str(operation.attributes["callee"])
    callee = machine.scope.find(name)
    if callee and callee.body:
        if sum(each is operation for each in machine.active) > 1:
            raise NotRunnableError(f"{name} is recursive")
        outer, machine.values = machine.values, {}
        results = run_body(machine, callee, args)
        machine.values = outer
        return results
    if name == f"@{microkernel.NAME}":
        microkernel.call(machine, args)
        return [Const(I32, 0) for _ in operation.results]
    if operation.name == "llvm.call" or name[1:] in table.MATHS:
        return instruction(machine, replace(operation, name="llvm.call"), args)
    if not printing.prints(operation):
        raise NotRunnableError(f"{name} is not defined in this stage")
    if half := lowered_printing.HALVES.get(name[1:]):
        args = [cast(scalar(args[0]), half, "bitcast")]
    if args and crossing.is_image(args[0]) and printing.is_on(machine):
        fields = shaped(args[0])
        rank, descriptor = (machine.let(fields[[n]]) for n in range(2))
        given = [machine.emit(rank), crossing.to_llvm(machine, descriptor, POINTER)]
        lowered_printing.emit(machine.builder, name[1:], given)
        return None
    for value in args[name in ("@printf", "@printString") :]:
        printing.record(machine, value, as_float=name == "@printf")
    return [Const(I32, 0) for _ in operation.results]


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
