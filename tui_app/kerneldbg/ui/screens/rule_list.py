"""The rules that apply at the selected node, with a preview of what each would do."""

from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.widgets import Input, OptionList, Static

from kerneldbg.errors import KerneldbgError
from kerneldbg.session.rewriting import Offer, preview
from kerneldbg.session.shown import Stage
from kerneldbg.ui.drawing.palette import plain
from kerneldbg.ui.jobs import Jobs
from kerneldbg.ui.screens.dialogs import Dialog

COLOURS = {"+": "green", "-": "red"}


class RuleList(Dialog[Stage]):
    AUTO_FOCUS = "Input"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up", "move(-1)", show=False),
        Binding("down", "move(1)", show=False),
    ]

    def __init__(self, stage: Stage, offer: Offer, jobs: Jobs) -> None:
        hint = "↑ ↓ choose, typing edits the options, enter applies, esc closes"
        super().__init__(f"Rules for {offer.tensor} in {stage.name}", hint)
        self._stage, self._jobs, (tensor, rules, refused) = stage, jobs, offer
        self._texts = [*map(str, rules), *(f"{name}{{tensor={tensor}}}" for name, _ in refused)]
        rows = [Text.assemble(plain(str(each)), (f"  {each.summary}", "dim")) for each in rules]
        rows += [plain(f"✗ {name}: {reason}", "dim") for name, reason in refused]
        self._list, self._preview = OptionList(*rows), Static()
        self._list.can_focus = False
        self._input = Input(select_on_focus=False)

    def compose(self) -> ComposeResult:
        with self.frame():
            yield self._list
            yield self._input
            yield VerticalScroll(self._preview)

    def on_mount(self) -> None:
        self._list.highlighted = 0

    def action_move(self, rows: int) -> None:
        self._list.highlighted = ((self._list.highlighted or 0) + rows) % len(self._texts)

    def on_option_list_option_highlighted(self, event: OptionList.OptionHighlighted) -> None:
        self._input.value = text = self._texts[event.option_index]
        self._input.cursor_position = len(text.removesuffix("}"))

    def on_input_changed(self, event: Input.Changed) -> None:
        self._jobs.submit("preview", lambda: self._attempt(event.value)[1], self._preview.update)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        def apply(stage: Stage | None) -> None:
            if stage and self.is_active:
                self.dismiss(stage)

        self._jobs.submit("apply", lambda: self._attempt(event.value)[0], apply)

    def _attempt(self, text: str) -> tuple[Stage | None, Text]:
        try:
            stage, lines = preview(self._stage, text)
        except KerneldbgError as error:
            return None, plain(f"✗ {error}", "red")
        lines = lines or ["It changes nothing."]
        return stage, Text("\n").join(plain(line, COLOURS.get(line[:1], "dim")) for line in lines)
