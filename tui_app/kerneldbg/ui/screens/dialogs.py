"""Small modal screens: a question, a choice, and a page to read."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, TypeVar

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical, VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import Input, OptionList, Static

from kerneldbg.ui.drawing.palette import label, plain
from kerneldbg.ui.keys import GRID, GROUPS, PANE_KEYS, TENSORS

T = TypeVar("T")
LEGEND = "● reference  ✓ match  ✗ differs  ! invalid  ‼ crashed  – not run  ○ unchecked  ◌ waiting"


class Dialog(ModalScreen[T | None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,q", "dismiss", show=False)]

    def __init__(self, heading: str, hint: str = "esc closes") -> None:
        super().__init__()
        self.heading, self.hint = heading, hint

    def frame(self) -> Vertical:
        box = Vertical(classes="dialog")
        box.border_title, box.border_subtitle = label(self.heading), label(self.hint)
        return box


class Question(Dialog[str]):
    def __init__(
        self,
        heading: str,
        answer: str = "",
        hint: str = "enter accepts, esc closes",
        problem: str = "",
    ) -> None:
        super().__init__(heading, hint)
        self._answer, self._problem = answer, problem

    def compose(self) -> ComposeResult:
        with self.frame():
            if self._problem:
                yield Static(plain(f"✗ {self._problem}"))
            yield Input(self._answer)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self.dismiss(event.value)


class Choice(Dialog[int]):
    def __init__(
        self,
        heading: str,
        options: Sequence[Text],
        current: int = 0,
        hint: str = "enter chooses, esc closes",
    ) -> None:
        super().__init__(heading, hint)
        self._options, self._current = options, current

    def compose(self) -> ComposeResult:
        with self.frame():
            yield OptionList(*self._options)

    def on_mount(self) -> None:
        self.query_one(OptionList).highlighted = self._current

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self.dismiss(event.option_index)


class Page(Dialog[None]):
    def __init__(self, heading: str, *parts: RenderableType) -> None:
        super().__init__(heading)
        self._parts = parts

    def compose(self) -> ComposeResult:
        with self.frame(), VerticalScroll():
            yield from (Static(part) for part in self._parts)


def confirm(app: App[Any], question: str, deed: str, do: Callable[[], object]) -> None:
    """The harmless answer comes first, so that a hasty enter loses nothing."""
    choice = Choice(question, [Text("Go back"), Text(deed)])

    def answered(agreed: int | None) -> None:
        if agreed:
            do()

    app.push_screen(choice, answered)


def help_page() -> Page:
    table = Table.grid(padding=(0, 2))
    actions = GROUPS | {
        "Grid": [each for each in GRID if each not in GROUPS["App"]],
        "Tensors": TENSORS,
    }
    groups = {name: [(each.keys, each.help) for each in group] for name, group in actions.items()}
    for name, rows in (groups | {"Anywhere": PANE_KEYS}).items():
        for number, (key, text) in enumerate(rows):
            table.add_row(Text("" if number else name, "italic"), Text(key, "bold"), Text(text))
    return Page("Keys", table, Text(f"\n{LEGEND}"))
