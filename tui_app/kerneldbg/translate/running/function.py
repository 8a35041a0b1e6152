"""A function at any stage of its lowering, as a module that the one runner takes."""

import contextlib
from dataclasses import replace

from kerneldbg.errors import CrashError, InputError, NotRunnableError
from kerneldbg.ir.module import Module
from kerneldbg.mlir.flags import fast_maths
from kerneldbg.mlir.operation import MALFORMED, Operation
from kerneldbg.mlir.types import how_to_size, suggested_sizes
from kerneldbg.native.runner import Runner
from kerneldbg.translate.faults import FAULTS
from kerneldbg.translate.running import lowered, plain, signature
from kerneldbg.translate.running import ops as ops
from kerneldbg.translate.running.control import run_body
from kerneldbg.translate.running.conventions import convention_of
from kerneldbg.translate.running.interface import Interface, Port
from kerneldbg.translate.running.machine import Machine, Observer
from kerneldbg.translate.running.risks import risky_lines
from kerneldbg.translate.running.scope import Scope
from kerneldbg.translate.running.taint import Taint, Tainter, is_clean

_UNRUN = *FAULTS, CrashError


def interface_of(function: Operation, scope: Scope) -> Interface | None:
    """None if the stage no longer has the types. NotRunnableError if we cannot supply them."""
    place = f"line {function.line}: @{function.symbol}"
    if not function.body:
        raise NotRunnableError(f"{place} has no body")
    try:
        if convention := convention_of(function):
            found = convention.interface(function, scope)
            return found and replace(found, convention=convention.name)
        return signature.interface(function, scope)
    except (NotRunnableError, InputError) as error:
        raise NotRunnableError.because(place, error) from None
    except MALFORMED:
        raise NotRunnableError(f"{place}: its interface is not as we expect") from None


def _unsized(port: Port) -> str:
    if port.binding is not None:
        return f"the sizes of {port.name} are not known"
    return f"{port.name} has dynamic sizes; {how_to_size(port.name, port.sizes)}"


def module_for(
    function: Operation, scope: Scope, interface: Interface, observer: Observer | None = None
) -> Module:
    """Its buffers are those of `interface`, which may be an earlier stage's.

    Origins are lines of the file. The lines of an InvalidError count from the function's first.
    """
    return _translated(Machine(function, scope, observer), interface)


def _translated(machine: Machine, interface: Interface) -> Module:
    function, scope = machine.function, machine.scope
    machine.builder.origin = function.line
    machine.prints = bool(interface.printed)
    callee = lowered.translated(machine) if lowered.is_lowered(function, scope) else None
    try:
        if unsized := next((port for port in interface.ports if None in port.sizes), None):
            # The sizes of the results follow from those of the arguments.
            alike = (e for e in interface.ports if e.access != "write" or e is unsized or e.lent)
            sizes = {each.name: each.sizes for each in alike if each.binding is None}
            raise NotRunnableError(_unsized(unsized)).suggesting(*suggested_sizes(sizes))
        if not any(each.role == "output" for each in interface.buffers):
            raise NotRunnableError("it returns, writes and prints nothing")
        if function.name == "llvm.func" and not callee and interface.is_dispatch:
            stray = next(op for op in scope.reached(function) if not op.name.startswith("llvm."))
            raise NotRunnableError(
                f"{stray.name}, at line {stray.line}, is not in the LLVM dialect"
            )
        for initialiser in scope.initialisers:
            run_body(machine, initialiser, [])
        convention = convention_of(function, interface if interface.is_dispatch else None)
        (convention.call if convention else plain.call)(machine, interface, callee)
        return replace(machine.finish(), fast_maths=fast_maths(scope.reached(function)))
    except FAULTS as error:
        raise machine.located(error) from error


def with_poison(
    function: Operation,
    scope: Scope,
    interface: Interface,
    certain: bool = False,
    runner: Runner | None = None,
) -> Module | None:
    """The module that is undefined where the function is. None if there is nothing to watch.

    That includes a function that does not run op by op. A `runner` may clear its `ub.poison`.
    """

    def is_dropped(taint: Taint) -> bool:
        with contextlib.suppress(*_UNRUN):
            if runner:
                marking = _translated(Tainter(function, scope, taint), interface)
                return marking.quick and is_clean(marking, runner)
        return False

    with contextlib.suppress(*_UNRUN):
        if lines := risky_lines(function, scope, certain, is_dropped):
            return module_for(function, replace(scope, watched=lines), interface)
    return None
