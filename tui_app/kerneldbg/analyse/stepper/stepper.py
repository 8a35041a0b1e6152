"""What a user can ask of a run: an element to go to, breakpoints, and ways to move."""

import contextlib
import re
import threading
import time
from collections.abc import Callable, Iterator, Mapping

from kerneldbg.analyse.stepper.conditions import element_for, read_condition
from kerneldbg.analyse.stepper.machine import Machine
from kerneldbg.errors import CancelledError, InputError, TimedOutError
from kerneldbg.evaluate.evaluator import DEFAULT_TIMEOUT, Evaluator
from kerneldbg.evaluate.positions import position
from kerneldbg.ir.loop_notation import kernel_lines
from kerneldbg.ir.loops import Kernel, Nest, statements
from kerneldbg.ir.nodes import Node, variables
from kerneldbg.native.shared import Array

_ELEMENT = re.compile(r"(?:([^\W\d]\w*)(?=\[|$))?\[?\(?([0-9,]*)\)?\]?")


class Stepper:
    """It runs the smallest box that holds the chosen element. `reason` says why it stands still."""

    def __init__(
        self,
        kernel: Kernel,
        inputs: Mapping[str, Array],
        at: str = "",
        timeout: float | None = None,
    ) -> None:
        self.kernel, self.cancel = kernel, threading.Event()
        self._timeout = min(timeout or DEFAULT_TIMEOUT, threading.TIMEOUT_MAX)
        self._reference = Evaluator(kernel.program, inputs, cancel=self.cancel, timeout=timeout)
        listed = list(kernel_lines(kernel))
        self.text = [line.text for line, _ in listed]
        owners = (nest for nest in kernel.nests for _ in statements(nest.body))
        numbers = (n for n, (_, statement) in enumerate(listed, 1) if statement)
        self._nest_of = dict(zip(numbers, owners, strict=False))
        self.lines: set[int] = set()
        self.condition: tuple[str, Node] | None = None
        if not kernel.nests:
            raise InputError("it has no loops")
        self._open(*self._element(at, kernel.nests[-1]))

    def _element(self, text: str, default: Nest) -> tuple[Nest, tuple[int, ...]]:
        if not (found := _ELEMENT.fullmatch(text.replace(" ", ""))):
            raise InputError(f"{text!r}: expected an element, such as 0,3 or {default.tensor}[0,3]")
        nests = {each.tensor: each for each in self.kernel.nests}
        if not (nest := nests.get(found[1] or default.tensor)):
            raise InputError(f"{text!r}: the tensors with loops are {', '.join(nests)}")
        element = tuple(int(n[:30]) for n in found[2].split(",") if n) or (0,) * len(nest.shape)
        if len(element) != len(nest.shape) or any(map(int.__ge__, element, nest.shape)):
            raise InputError(f"{nest.tensor}{list(nest.shape)} has no element {list(element)}")
        return nest, element

    def _open(self, nest: Nest, element: tuple[int, ...]) -> None:
        box = [
            range(at - at % grain, min(at - at % grain + grain, extent))
            for at, grain, extent in zip(element, nest.grain, nest.shape, strict=True)
        ]
        self.machine = Machine(self.kernel, nest, box, self._reference)
        self.element, self.reason = element, "at the start of the box"

    @contextlib.contextmanager
    def timed(self) -> Iterator[None]:
        """Cancels the moves made inside it, once they have taken the time that one run may."""
        deadline = time.monotonic() + self._timeout
        alarm = threading.Timer(self._timeout, self.cancel.set)
        alarm.daemon = True
        alarm.start()
        try:
            yield
        except CancelledError:
            if time.monotonic() < deadline:
                raise
            raise TimedOutError(
                f"timed out: still stepping after {self._timeout:.3g} s (--timeout)"
            ) from None
        finally:
            alarm.cancel()

    @property
    def target(self) -> str:
        return f"{self.machine.nest.tensor}{list(self.element)}"

    def go_to(self, text: str) -> None:
        """Starts again, in the box of `0,3` or `T[0,3]`."""
        nest, element = self._element(text, self.machine.nest)
        self.condition = self.condition if nest is self.machine.nest else None
        self._open(nest, element)

    def set_break(self, text: str) -> None:
        """Turns a line's breakpoint on or off, or replaces the condition. Either may move box."""
        nest = self.machine.nest
        if re.fullmatch("[0-9]{1,9}", text := text.strip()):
            if not (owner := self._nest_of.get(line := int(text))):
                raise InputError(f"no statement starts on line {line}")
            if owner is not nest and line not in self.lines:
                self.go_to(owner.tensor)
            self.lines ^= {line}
        elif text:
            self.condition = text, read_condition(text, nest)
            if (element := element_for(self.condition[1], nest, self.element)) != self.element:
                self._open(nest, element)
        else:
            self.condition = None

    def step(self) -> None:
        self._run(lambda: "stepped")

    def step_over(self) -> None:
        """Runs the whole statement, or the rest of a loop."""
        machine, hit = self.machine, self._breakpoints()
        inside = range(machine.current.line, machine.current.last_line + 1)
        self._run(lambda: hit() or ("" if machine.current.line in inside else "stepped over"))

    def step_back(self) -> None:
        self.machine.seek(max(self.machine.steps - 1, 0), self.cancel)
        self.reason = "stepped back" if self.machine.steps else "at the start of the box"

    def resume(self, watch: bool = True) -> bool:
        """Runs to a breakpoint or, with `watch`, until the element is written."""
        hit, wrote = self._breakpoints(), self._writes()
        return self._run((lambda: wrote() or hit()) if watch else hit)

    def to_break(self) -> bool:
        """Unlike `resume`, it stays on a breakpoint that it is already on."""
        if self.machine.current.line not in self.lines:
            return self.resume(watch=False)
        self.reason = "breakpoint"
        return True

    def to_last_write(self) -> bool:
        """A sum that is cut into blocks is written once for each, and only the last is whole."""
        self.machine.seek(0)
        wrote, last = self._writes(), None
        while self._run(wrote):
            last = self.machine.steps
        if last is not None:
            self.machine.seek(last, self.cancel)
            self.reason = f"wrote {self.target} for the last time"
        return last is not None

    def _run(self, stop: Callable[[], str]) -> bool:
        def stopped() -> str:
            if reason := stop():
                self.reason = reason
            return reason

        if not (found := self.machine.run(stopped, self.cancel)):
            self.reason = "the box is finished"
        return found

    def _writes(self) -> Callable[[], str]:
        nest, stores = self.machine.nest, self.machine.memory.stores
        at, seen = int(position(0, self.element, nest.shape)), stores[-1] if stores else None

        def wrote() -> str:
            nonlocal seen
            if not stores or stores[-1] is seen:
                return ""
            seen = stores[-1]
            mine = seen.buffer.name == nest.tensor and at in seen.positions
            return f"wrote {self.target}" if mine else ""

        return wrote

    def _breakpoints(self) -> Callable[[], str]:
        """The condition is tested whenever one of its variables has just been set."""
        machine, lines = self.machine, self.lines
        text, node = self.condition or ("", None)
        names, holds = (variables(node), machine.values.of(node)) if node else (set(), bool)

        def hit() -> str:
            if machine.current.line in lines:
                return "breakpoint"
            due = machine.previous.sets in names and names <= machine.current.scope.keys()
            return f"{text} holds" if due and holds(machine.variables) else ""

        return hit
