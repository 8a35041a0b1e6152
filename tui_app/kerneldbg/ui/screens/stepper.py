"""The stepper's screen: the loops, the variables, and the last loads and stores."""

from collections.abc import Callable
from typing import ClassVar

from rich.style import Style
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Horizontal
from textual.screen import Screen
from textual.widgets import Footer, Static

from kerneldbg.errors import CancelledError, KerneldbgError
from kerneldbg.session.shown import State, Stepper
from kerneldbg.ui import keys
from kerneldbg.ui.drawing.frame import Row
from kerneldbg.ui.drawing.palette import plain
from kerneldbg.ui.drawing.row_view import RowView
from kerneldbg.ui.jobs import Jobs
from kerneldbg.ui.keys import Action
from kerneldbg.ui.screens.dialogs import Question

KEYS = [
    Action("s", "move('step')", "Run one statement", "step"),
    Action("n", "move('step_over')", "Run a whole statement or loop", "over"),
    Action("p", "move('step_back')", "Go back one statement", "back"),
    Action("c", "move('resume')", "Continue to a breakpoint or the write", "continue"),
    Action("w", "move('to_last_write')", "Go to the element's last write", "write"),
    Action("b", "break_line", "Break on this line", "break"),
    Action("B", "break_when", "Break on a condition", "when"),
    Action("g", "go_to", "Choose an element", "go to"),
    Action("escape,q", "leave", "Stop a run, or close", "close"),
]


class Lines(RowView):
    def __init__(self, heading: str) -> None:
        super().__init__()
        self.entitle(heading)
        self.lines: list[str] = []

    def show(self, lines: list[str]) -> None:
        self.lines = lines
        self.resize_to(len(lines), max(map(len, lines), default=0) + 8)

    def row(self, number: int, width: int) -> Row:
        return Row(Text(), self.palette.highlighted(self.lines[number], "kd"), self._ground(number))

    def _ground(self, number: int) -> Style:
        return self.wash("cursor") if self.has_focus and number == self.cursor else Style()


class Code(Lines):
    state: State

    def row(self, number: int, width: int) -> Row:
        line, state = number + 1, self.state
        gutter = Text.assemble(
            ("●" if line in state.breakpoints else " ", self.tone("bad")),
            (f"{line:4}", self.tone("dim")),
            ("▶ " if line == state.line else "· " if line == state.last_line else "  "),
            end="",
        )
        return super().row(number, width)._replace(gutter=gutter)


class StepperScreen(Screen[None]):
    BINDINGS: ClassVar[list[BindingType]] = keys.bindings(KEYS)

    def __init__(
        self, heading: str, stepper: Stepper, jobs: Jobs, complain: Callable[[Exception], None]
    ) -> None:
        super().__init__()
        self.stepper, self._jobs, self._complain = stepper, jobs, complain
        self._asked = self._answered = 0
        self._status, self._code = Static(), Code(f"Stepping: {heading}")
        self._locals, self._loads, self._stores = Lines("Locals"), Lines("Loads"), Lines("Stores")
        self._code.state = State.of(stepper)

    def compose(self) -> ComposeResult:
        yield from (self._status, self._code, self._locals)
        yield Horizontal(self._loads, self._stores)
        yield Footer(compact=True, show_command_palette=False)

    def on_mount(self) -> None:
        self._code.show(self.stepper.text)
        self._show(self._code.state)

    def _show(self, state: State) -> None:
        old, self._code.state = self._code.state, state
        if old.breakpoints == state.breakpoints or old.line != state.line:
            self._code.move_to((state.line or state.last_line) - 1)
        self._code.refresh()
        self._status.update(
            Text("\n").join([plain(state.heading, "bold"), plain(self._watched(state))])
        )
        self._locals.show(state.locals)
        self._loads.show(state.loads)
        self._stores.show(state.stores)

    def _watched(self, state: State) -> str:
        condition = f" or {self.stepper.condition[0]}" if self.stepper.condition else ""
        return f"{state.indexes}   (stops at {self.stepper.target}{condition})".strip()

    def _do(self, change: Callable[[], object]) -> None:
        """Only the other thread touches the run. Each key is a job of its own, so none is lost."""

        def work() -> tuple[State, KerneldbgError | None]:
            try:
                with self.stepper.timed():
                    change()
            except CancelledError:
                self.stepper.reason = "stopped"
            except KerneldbgError as error:
                return State.of(self.stepper), error
            finally:
                self._answered += 1
            return State.of(self.stepper), None

        def done(result: tuple[State, KerneldbgError | None]) -> None:
            if self.is_attached:
                self._show(result[0])
            if result[1]:
                self._complain(result[1])

        if self._asked == self._answered:
            self.stepper.cancel.clear()
        self._asked += 1
        self._status.update(Text("Running… esc stops\n"))
        self._jobs.submit(f"step {self._asked}", work, done)

    def action_move(self, how: str) -> None:
        self._do(getattr(self.stepper, how))

    def action_break_line(self) -> None:
        line = str(self._code.cursor + 1)
        self._do(lambda: self.stepper.set_break(line))

    def _ask(self, question: str, answer: str, use: Callable[[str], None]) -> None:
        def answered(text: str | None) -> None:
            if text is not None:
                self._do(lambda: use(text))

        self.app.push_screen(Question(question, answer), answered)

    def action_break_when(self) -> None:
        old = self.stepper.condition[0] if self.stepper.condition else ""
        self._ask("Break when, as in k == 3", old, self.stepper.set_break)

    def action_go_to(self) -> None:
        self._ask("Element", self.stepper.target, self.stepper.go_to)

    def action_leave(self) -> None:
        self.stepper.cancel.set()
        if self._asked == self._answered:
            self.dismiss()
