"""The ways in which compilers pass buffers to their functions."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from kerneldbg.ir.graph import Graph
from kerneldbg.mlir.operation import Operation
from kerneldbg.translate.running.interface import Interface
from kerneldbg.translate.running.lowered import Callee
from kerneldbg.translate.running.machine import Machine, Observer
from kerneldbg.translate.running.scope import Scope


@dataclass(frozen=True)
class Convention:
    """How a function finds buffers that are not its arguments and results."""

    name: str
    governs: Callable[[Operation], bool]
    # None if the function no longer tells all its types.
    interface: Callable[[Operation, Scope], Interface | None]
    # Lays the buffers out and runs the function, which is a `Callee` once it is wholly lowered.
    call: Callable[[Machine, Interface, Callee | None], None]
    # The function as a whole, given the functions that it may call.
    read: Callable[[Operation, Sequence[Operation]], Graph]
    # The ops that give it its tensors, in the `order` of their ports, and then its integers.
    entrances: Callable[[Operation], Sequence[Operation]] = lambda _: ()
    # Its interface in one call, given the integers that those ops then took and gave.
    called: Callable[[Operation, Mapping[str, int]], Interface] | None = None
    # `read`, with an observer of the values on the way.
    observed: Callable[[Operation, Sequence[Operation], Observer], Graph] | None = None


CONVENTIONS: list[Convention] = []


def convention_of(function: Operation, earlier: Interface | None = None) -> Convention | None:
    """A lowered function no longer shows its own, but the interface of an `earlier` stage does."""
    if earlier and earlier.convention:
        return next(each for each in CONVENTIONS if each.name == earlier.convention)
    return next((each for each in CONVENTIONS if each.governs(function)), None)
