"""What a model passes to the kernels that it launches, as learnt from one run of it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from kerneldbg.ir.module import Module
from kerneldbg.ir.program import Program
from kerneldbg.native.shared import Array
from kerneldbg.trace.stage import Stage


@dataclass(frozen=True, eq=False)
class Calls:
    """Calls of one kernel. Its inputs go by its own names, as stored, with a first axis of calls.

    With a `reference`, they differ from the call that its stages are built for, and `fitted`
    builds a stage for them.
    """

    # They are gathered when asked for, since keeping them would be a second copy of the record.
    inputs: Callable[[], Mapping[str, Array]]
    # For each call, words such as "call 2 of 7".
    titles: Sequence[str]
    reference: Stage | None = None
    fitted: Callable[[Stage], Stage] = lambda stage: stage
    # The kernel runs in no other way, since only its model knows its offsets or its sizes.
    sole: bool = False


@dataclass(frozen=True)
class Record:
    """By a kernel's name, for each op by which values enter it: what that gave in each call."""

    entered: Mapping[str, Sequence[Sequence[Mapping[str, int | Array]]]]
    is_whole: bool


class Launcher(Protocol):
    model: Stage

    def journalled(self) -> tuple[Module, str]:
        """The model with one more output, and the name of that. It must start as zeros."""

    def traced(self) -> Program | None:
        """The model as an expression with further outputs, if it is one."""

    def read(self, outputs: Sequence[Array]) -> Record:
        """From the journal after a run, or from all the outputs of the expression."""

    def take(self, record: Record) -> None:
        """It may have been made in another process."""

    def calls(self, stage: Stage) -> Sequence[Calls]: ...
