"""The footer: as many keys as there is room for, and always the way to the rest."""

from collections.abc import Sequence

from rich.style import Style
from rich.text import Text

from kerneldbg.ui.drawing.palette import Painted
from kerneldbg.ui.keys import Action

# These go first when room is short, in this order.
SPARE = ("C", "o", "t", "a", "/", "s", "l", "p", "r", "X", "e", "f", "b")


class KeyHints(Painted):
    def __init__(self, actions: Sequence[Action]) -> None:
        super().__init__()
        # Textual would paint all that can be clicked alike, keys and labels.
        self.auto_links = False
        self._actions = [each for each in actions if each.label]

    def render(self) -> Text:
        for dropped in range(len(SPARE) + 1):
            kept = (each for each in self._actions if each.keys not in SPARE[:dropped])
            line = Text(" ").join(map(self._hint, kept))
            if line.cell_len <= self.size.width:
                break
        return line

    def _hint(self, action: Action) -> Text:
        key = self.tone("number") + Style(bold=True)
        hint = Text.assemble(" ", (action.keys, key), f" {action.label}")
        target = action.bound if action.bound.startswith("app.") else f"screen.{action.bound}"
        return hint.on(click=target)
