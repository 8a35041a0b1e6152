"""Library routines that a compiler calls, and that we have models of."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from kerneldbg.lower.llvm import builder as llvm
from kerneldbg.translate.running.emitter import Emitter
from kerneldbg.translate.running.values import Value


@dataclass(frozen=True)
class Routine:
    """A model of a function whose code no dump shows. The `finding` admits as much."""

    call: Callable[[Emitter, Sequence[Value]], None]
    call_lowered: Callable[[llvm.FunctionBuilder, Sequence[llvm.Value]], None]
    finding: str


ROUTINES: dict[str, Routine] = {}
