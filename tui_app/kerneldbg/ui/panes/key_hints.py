"""The footer: the keys that fit the moment, as many as there is room for."""

from collections.abc import Sequence, Set

from rich.style import Style
from rich.text import Text

from kerneldbg.ui.drawing.framed import Line
from kerneldbg.ui.keys import NEEDED, Action


class KeyHints(Line):
    def __init__(self, actions: Sequence[Action]) -> None:
        super().__init__()
        # Textual would paint all that can be clicked alike, keys and labels.
        self.auto_links = False
        self._actions = [each for each in actions if each.label]
        self._fitting = [each for each in self._actions if not each.when]

    def show(self, moments: Set[str]) -> None:
        fitting = [e for e in self._actions if not e.when or moments & set(e.when.split())]
        if fitting != self._fitting:
            self._fitting = fitting
            self.refresh()

    def line(self) -> Text:
        hints, room = {}, self.size.width + 1
        for action in sorted(self._fitting, key=_rank):
            hint = self._hint(action)
            if (room := room - hint.cell_len - 1) >= 0:
                hints[action] = hint
        return Text(" ").join(hints[each] for each in self._fitting if each in hints)

    def _hint(self, action: Action) -> Text:
        key = self.tone("number") + Style(bold=True)
        hint = Text.assemble(" ", (action.keys, key), f" {action.label}")
        target = action.bound if action.bound.startswith("app.") else f"screen.{action.bound}"
        return hint.on(click=target)


def _rank(action: Action) -> int:
    return NEEDED.index(action.keys) if action.keys in NEEDED else len(NEEDED) + (not action.when)
