"""Calls, which are written out in place, and printing."""

from kerneldbg.errors import NotRunnableError
from kerneldbg.formats.mlir.operation import Operation
from kerneldbg.formats.mlir.running import microkernel, printing
from kerneldbg.formats.mlir.running.control import run_body
from kerneldbg.formats.mlir.running.machine import Machine, Results, translates
from kerneldbg.formats.mlir.running.values import Value, scalar
from kerneldbg.formats.mlir.scalars import unsigned
from kerneldbg.ir.nodes import Const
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
    if not printing.prints(operation):
        raise NotRunnableError(f"{name} is not defined in this stage")
    if name in ("@printF16", "@printBF16"):
        raise NotRunnableError(f"we have no routine {name}")
    for value in args[name in ("@printf", "@printString") :]:
        printing.record(machine, unsigned(scalar(value)) if name == "@printU64" else value)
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
