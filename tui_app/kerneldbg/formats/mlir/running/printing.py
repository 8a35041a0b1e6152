"""The numbers that a function prints, which are an output like any other."""

from kerneldbg.errors import NotRunnableError
from kerneldbg.formats.mlir.operation import Operation
from kerneldbg.formats.mlir.running.interface import MOST_PRINTED, PRINTED, PRINTED_COUNT
from kerneldbg.formats.mlir.running.machine import Machine
from kerneldbg.formats.mlir.running.values import Shaped, Value, shaped
from kerneldbg.formats.mlir.scalars import convert
from kerneldbg.ir.nodes import Const, cast, op
from kerneldbg.ir.numbers import BOOL, F64, INDEX


def prints(operation: Operation) -> bool:
    callee = str(operation.attributes.get("callee", "")).lstrip("@")
    return operation.name == "vector.print" or callee.startswith("print")


def start(machine: Machine) -> None:
    printed, count = machine.buffer(PRINTED), machine.buffer(PRINTED_COUNT)
    machine.state |= {PRINTED.name: printed, PRINTED_COUNT.name: count}
    machine.fill(printed, lambda _: Const(F64, 0))
    machine.store(count[()], Const(count.type, 0))


def record(machine: Machine, value: Value) -> None:
    """Past the end of the buffer, numbers are added to those at its start, so that all count."""
    if PRINTED.name not in machine.state:
        raise NotRunnableError("it prints, and the reference does not")
    if isinstance(value, Shaped):
        with machine.loops(value.sizes) as at:
            record(machine, value[at])
        return
    printed, count = (shaped(machine.state[each.name]) for each in (PRINTED, PRINTED_COUNT))
    position = machine.let(cast(count[()], INDEX))
    number, place = convert(value, F64, value.type != BOOL), printed[[position % MOST_PRINTED]]
    machine.store(place, op("add", place, number))
    machine.store(count[()], count[()] + 1)
