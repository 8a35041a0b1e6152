"""The buffers of a function that takes and gives tensors, memrefs, vectors and scalars."""

import contextlib
import re
from collections.abc import Sequence
from dataclasses import replace

from kerneldbg.errors import KerneldbgError, NotRunnableError
from kerneldbg.ir.names import Names
from kerneldbg.mlir.operation import MALFORMED, Operation, walk
from kerneldbg.mlir.types import Type, fits
from kerneldbg.translate import prints
from kerneldbg.translate.running import printing
from kerneldbg.translate.running.control import run_body
from kerneldbg.translate.running.effects import is_written, written_globals
from kerneldbg.translate.running.flow import Flow
from kerneldbg.translate.running.interface import Access, Interface, Port
from kerneldbg.translate.running.machine import Machine
from kerneldbg.translate.running.operands import require_row_major
from kerneldbg.translate.running.plain import passed
from kerneldbg.translate.running.scope import Scope
from kerneldbg.translate.running.values import Shaped
from kerneldbg.translate.scalars import format_of


def interface(function: Operation, scope: Scope) -> Interface | None:
    """None if pointers and structs have taken the place of its types."""
    assert function.body
    arguments = function.body.arguments
    results = _results(function)
    if function.name == "llvm.func" and not all(t.format for t in (*arguments.values(), *results)):
        return None
    names = Names(each.name for each in prints.OUTPUTS)

    def port(name: str, declared: Type, access: Access) -> Port:
        return _sized(Port(names.fresh(name), format_of(declared), declared.shape, access), scope)

    for name, declared in arguments.items():
        require_row_major(declared)
        if re.search(r"offset: [1-9]", declared.text):
            raise NotRunnableError(f"{name} is {declared}, which starts at an offset")
    flow = Flow(function, scope)
    given = [
        replace(port(name[1:], declared, "read"), lent=declared.kind == "memref")
        for name, declared in arguments.items()
    ]
    returned = [port("result", declared, "write") for declared in results]
    updated = [
        n for n, each in enumerate(given) if each.lent and is_written(flow.parameters[n], flow)
    ]
    found = Interface((*given, *_inferred(function, scope, given, returned))).updating(updated)
    if printed := printing.outputs(scope.reached(function)):
        # It is a whole program, whose globals a pass may rightly do away with.
        return replace(found, printed=printed)
    stored = written_globals(flow)
    outputs = ((name, port(name, type_, "write").buffers[0]) for name, type_ in stored.items())
    found = replace(found, stored=tuple(outputs))
    # All that a function with no effect can show is that it leaves its arguments alone.
    return found if updated or returned or stored else found.updating(range(len(given)))


def _results(function: Operation) -> list[Type]:
    if function.name != "llvm.func":
        return list(function.attributes["function_type"].results)
    return next((op.types for op in walk([function]) if op.name == "llvm.return"), [])


def _sized(port: Port, scope: Scope) -> Port:
    if None not in port.sizes or not (sizes := scope.shapes.get(port.name)):
        return port
    if not fits(sizes, port.sizes):
        raise NotRunnableError(f"--shape does not fit %{port.name}")
    return replace(port, sizes=tuple(sizes))


def _inferred(
    function: Operation, scope: Scope, given: Sequence[Port], returned: Sequence[Port]
) -> Sequence[Port]:
    """The results, with the sizes that follow from those of the arguments."""
    assert function.body
    if any(None in each.sizes for each in given) or all(None not in e.sizes for e in returned):
        return returned
    with contextlib.suppress(KerneldbgError, *MALFORMED):
        machine = Machine(function, scope)
        machine.prints = True  # This code never runs, so it needs no outputs.
        views = [machine.buffer(each.buffers[0]) for each in given]
        pairs = zip(returned, run_body(machine, function, passed(machine, views)), strict=True)
        return [replace(p, sizes=v.shape) if isinstance(v, Shaped) else p for p, v in pairs]
    return returned
