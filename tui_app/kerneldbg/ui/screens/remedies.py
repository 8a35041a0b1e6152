"""A form of the options that say what a file does not."""

from collections.abc import Sequence
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, VerticalScroll
from textual.suggester import Suggester
from textual.widgets import Input, Static

from kerneldbg.session.remedies import FORMS, Field, completed_path
from kerneldbg.ui.drawing.palette import plain
from kerneldbg.ui.screens.dialogs import Dialog


class Paths(Suggester):
    async def get_suggestion(self, value: str) -> str | None:
        return completed_path(value)


class FieldRow(Horizontal):
    def __init__(self, field: Field) -> None:
        super().__init__(classes="suggested" if field.suggested else "")
        takes_path = field.option in ("source", "input")
        paths = Paths(use_cache=False, case_sensitive=True) if takes_path else None
        self._field = field
        self.input = Input(field.value, FORMS[field.option], suggester=paths, select_on_focus=False)

    @property
    def field(self) -> Field:
        return self._field._replace(value=self.input.value.strip())

    def compose(self) -> ComposeResult:
        yield Static(plain(f"{'›' if self._field.suggested else ' '} --{self._field.option}"))
        yield self.input


class Remedies(Dialog[list[Field]]):
    """`problem` is why the last answer could not be used."""

    AUTO_FOCUS = "Input"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up", "app.focus_previous", show=False),
        Binding("down", "app.focus_next", show=False),
    ]

    def __init__(self, heading: str, why: str, fields: Sequence[Field], problem: str = "") -> None:
        super().__init__(heading, "↑ ↓ move, → completes a path, enter checks again, esc closes")
        self._why, self._fields, self._problem = why, fields, problem

    def compose(self) -> ComposeResult:
        with self.frame():
            yield Static(plain(self._why), id="reason")
            yield VerticalScroll(*map(FieldRow, self._fields), can_focus=False)
            if self._problem:
                yield Static(plain(f"✗ {self._problem}"), id="problem")

    def on_input_changed(self, event: Input.Changed) -> None:
        """An option that may be repeated keeps a blank row for its next value."""
        rows = [*self.query(FieldRow)]
        option = next(each for each in rows if each.input is event.input).field.option
        alike = [each for each in rows if each.field.option == option]
        if option != "source" and all(each.field.value for each in alike):
            self.query_one(VerticalScroll).mount(FieldRow(Field(option)), after=alike[-1])

    def on_input_submitted(self) -> None:
        self.dismiss([each.field for each in self.query(FieldRow)])
