"""A function of the LLVM dialect, checked and added to the module that calls it."""

from dataclasses import dataclass

from kerneldbg.formats.mlir.llvm_dialect.model import Function
from kerneldbg.formats.mlir.llvm_dialect.reader import read_function
from kerneldbg.formats.mlir.llvm_dialect.translate import translate
from kerneldbg.formats.mlir.llvm_dialect.typecheck import faults, invalid
from kerneldbg.formats.mlir.running.machine import Machine


@dataclass(frozen=True)
class Callee:
    function: Function
    symbol: str


def translated(machine: Machine) -> Callee:
    function = read_function(machine.function)
    if found := faults(function):
        raise invalid(found, machine.function.line)
    return Callee(function, translate(function, machine.builder.module))
