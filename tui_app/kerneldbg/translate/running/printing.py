"""Which ops print, and the recording of what they print before they are lowered."""

from collections.abc import Iterable, Sequence

from kerneldbg.errors import NotRunnableError
from kerneldbg.ir.buffer import Buffer
from kerneldbg.ir.nodes import Node
from kerneldbg.ir.numbers import BOOL, F64, I64
from kerneldbg.mlir.operation import Operation
from kerneldbg.translate import prints
from kerneldbg.translate.formulas import convert
from kerneldbg.translate.running.machine import Machine
from kerneldbg.translate.running.values import Shaped, Value

# A routine with this prefix takes its memref by address.
C_INTERFACE = "_mlir_ciface_"


def is_routine(name: str) -> bool:
    return name.removeprefix(C_INTERFACE).startswith("print")


def outputs(operations: Iterable[Operation]) -> tuple[Buffer, ...]:
    """`printf` alone has the outputs that it has in LLVM IR, so that the two can be compared."""
    printers = {
        each.callee for each in operations if each.name == "vector.print" or is_routine(each.callee)
    }
    if not printers:
        return ()
    return prints.PRINTF_OUTPUTS if printers == {"printf"} else prints.OUTPUTS


def start(machine: Machine, wanted: Sequence[Buffer]) -> None:
    """What would go to an output that is not wanted goes to scratch memory."""
    pointers = {}
    for each in prints.OUTPUTS:
        view = machine.buffer(each) if each in wanted else machine.allocate(each.type, each.shape)
        pointers[each] = machine.pointer(view.base)
    prints.start(machine.builder, pointers)


def require_outputs(machine: Machine) -> None:
    if not machine.prints:
        raise NotRunnableError("it prints, and the reference does not")


def record(machine: Machine, value: Value) -> None:
    require_outputs(machine)
    if isinstance(value, Shaped):
        with machine.loops(value.sizes) as at:
            record(machine, value[at])
    elif value.type.is_float:
        prints.record(machine.builder, machine.emit(convert(value, F64)))
    else:
        number = convert(value, I64, signed=value.type != BOOL)
        prints.record_integer(machine.builder, machine.emit(number))


def record_printf(machine: Machine, numbers: Sequence[Node]) -> None:
    require_outputs(machine)
    # We hold a narrow float as an integer.
    widened = [convert(each, F64) if each.type.is_float else each for each in numbers]
    prints.record_printf(machine.builder, [*map(machine.emit, widened)])
