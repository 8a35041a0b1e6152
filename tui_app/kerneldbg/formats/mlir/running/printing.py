"""The numbers that a function prints, which are an output like any other."""

from collections.abc import Iterable, Sequence

from kerneldbg.errors import NotRunnableError
from kerneldbg.formats.mlir.operation import Operation
from kerneldbg.formats.mlir.running.interface import (
    MOST_PRINTED,
    PRINTED,
    PRINTED_COUNT,
    PRINTED_INTEGERS,
)
from kerneldbg.formats.mlir.running.machine import Machine
from kerneldbg.formats.mlir.running.values import Shaped, Value, shaped
from kerneldbg.formats.mlir.scalars import convert
from kerneldbg.ir.loops import Buffer
from kerneldbg.ir.nodes import Const, cast, op
from kerneldbg.ir.numbers import BOOL, INDEX

OUTPUTS = (PRINTED, PRINTED_INTEGERS, PRINTED_COUNT)
# A routine with this prefix takes its memref by address.
C_INTERFACE = "_mlir_ciface_"


def is_routine(name: str) -> bool:
    return name.removeprefix(C_INTERFACE).startswith("print")


def prints(operation: Operation) -> bool:
    callee = str(operation.attributes.get("callee", "")).lstrip("@")
    return operation.name == "vector.print" or is_routine(callee)


def outputs(operations: Iterable[Operation]) -> tuple[Buffer, ...]:
    """`printf` alone has the outputs that it has in LLVM IR, so that the two can be compared."""
    routines = {str(each.attributes.get("callee")) for each in operations if prints(each)}
    return (PRINTED, PRINTED_COUNT) if routines == {"@printf"} else OUTPUTS * bool(routines)


def start(machine: Machine, wanted: Sequence[Buffer]) -> None:
    for each in OUTPUTS:
        view = machine.buffer(each) if each in wanted else machine.allocate(each.type, each.shape)
        machine.copy(machine.splat(Const(each.type, 0), each.shape), view)
        machine.state[each.name] = view


def is_on(machine: Machine) -> bool:
    return PRINTED.name in machine.state


def record(machine: Machine, value: Value, as_float: bool = False) -> None:
    """Past the end of the buffer, numbers are added to those at its start, so that all count."""
    if not is_on(machine):
        raise NotRunnableError("it prints, and the reference does not")
    if isinstance(value, Shaped):
        with machine.loops(value.sizes) as at:
            record(machine, value[at], as_float)
        return
    output = PRINTED if as_float or value.type.is_float else PRINTED_INTEGERS
    printed, count = (shaped(machine.state[each.name]) for each in (output, PRINTED_COUNT))
    position = machine.let(cast(count[()], INDEX))
    number = convert(value, output.type, value.type != BOOL)
    place = printed[[position % MOST_PRINTED]]
    machine.store(place, op("add", place, number))
    machine.store(count[()], count[()] + 1)
