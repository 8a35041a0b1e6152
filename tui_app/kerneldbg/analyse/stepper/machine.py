"""Runs one box of one nest, forwards and backwards."""

import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from kerneldbg.analyse.stepper.instructions import Compiler, Instruction
from kerneldbg.analyse.stepper.memory import Access, Memory
from kerneldbg.analyse.stepper.values import Values, Variables
from kerneldbg.errors import CancelledError, InvalidError
from kerneldbg.evaluate.evaluator import Evaluator
from kerneldbg.ir.loops import Kernel, Nest, task_bounds

CHECKPOINTS, FIRST_INTERVAL = 32, 512


class Checkpoint(NamedTuple):
    steps: int
    previous: Instruction
    current: Instruction
    variables: Variables
    written: dict[tuple[str, int], Any]
    loads: tuple[Access, ...]
    stores: tuple[Access, ...]


class Machine:
    """Going back replays from a checkpoint. They thin out as a run grows, which bounds memory."""

    def __init__(
        self, kernel: Kernel, nest: Nest, box: Sequence[range], reference: Evaluator
    ) -> None:
        self.nest, self.box, self.memory = nest, box, Memory(reference, nest.tensor)
        self.values = Values(kernel, self.memory)
        code = Compiler(nest, self.values)
        self.steps, self.previous, self.current = 0, code.end, code.start
        self.variables: Variables = {}
        for axis, span in zip(nest.axes, box, strict=True):
            low, high = task_bounds(axis)
            self.variables |= {low.name: span.start, high.name: span.stop}
        self._interval, self.checkpoints = FIRST_INTERVAL, list[Checkpoint]()
        self._save()

    @property
    def finished(self) -> bool:
        return not self.current.line

    def run(self, stop: Callable[[], object], cancel: threading.Event | None = None) -> bool:
        """Takes steps until `stop` holds after one. False if the box ends first."""
        while (current := self.current).line:
            if cancel and cancel.is_set():
                raise CancelledError("cancelled")
            try:
                self.previous, self.current = current, current.run(self.variables)
            except InvalidError as error:
                raise InvalidError(f"line {current.line}: {error}") from None
            self.steps += 1
            if not self.steps % self._interval and self.steps > self.checkpoints[-1].steps:
                self._save()
            if stop():
                return True
        return False

    def seek(self, steps: int, cancel: threading.Event | None = None) -> None:
        """Goes to the state after so many steps."""
        saved = next(each for each in reversed(self.checkpoints) if each.steps <= steps)
        self.steps, self.previous, self.current = saved.steps, saved.previous, saved.current
        self.variables, memory = dict(saved.variables), self.memory
        memory.written = dict(saved.written)
        for recent, earlier in ((memory.loads, saved.loads), (memory.stores, saved.stores)):
            recent.clear()
            recent.extend(earlier)
        if self.steps < steps:
            self.run(lambda: self.steps == steps, cancel)

    def _save(self) -> None:
        memory, place = self.memory, (self.steps, self.previous, self.current)
        recent = tuple(memory.loads), tuple(memory.stores)
        self.checkpoints.append(
            Checkpoint(*place, dict(self.variables), dict(memory.written), *recent)
        )
        if len(self.checkpoints) > CHECKPOINTS:
            self.checkpoints, self._interval = self.checkpoints[::2], 2 * self._interval
