"""What a compiler adds to this route besides ops: ways to pass buffers, and library routines."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from kerneldbg.lower.llvm import builder as llvm
from kerneldbg.mlir.operation import Operation
from kerneldbg.translate.running.emitter import Emitter
from kerneldbg.translate.running.scope import Scope
from kerneldbg.translate.running.values import Value

if TYPE_CHECKING:
    from kerneldbg.ir.graph import Graph
    from kerneldbg.translate.running.interface import Interface
    from kerneldbg.translate.running.lowered import Callee
    from kerneldbg.translate.running.machine import Machine, Observer


@dataclass(frozen=True)
class Convention:
    """How a function finds buffers that are not its arguments and results."""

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


@dataclass(frozen=True)
class Routine:
    """A model of a function whose code no dump shows. The `finding` admits as much."""

    call: Callable[[Emitter, Sequence[Value]], None]
    call_lowered: Callable[[llvm.FunctionBuilder, Sequence[llvm.Value]], None]
    finding: str


CONVENTIONS: list[Convention] = []
ROUTINES: dict[str, Routine] = {}
