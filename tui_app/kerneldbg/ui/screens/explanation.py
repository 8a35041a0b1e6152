"""One element explained: the cause, both trees with their values, and the terms lined up."""

from rich.console import Group, RenderableType
from rich.text import Text
from textual.app import ComposeResult
from textual.containers import VerticalScroll

from kerneldbg.session import wording
from kerneldbg.session.shown import Explanation
from kerneldbg.ui.panes.why import Why, columns
from kerneldbg.ui.screens.dialogs import Dialog

SHOWN_TERMS = 100
# Below this width the two trees lie one above the other.
BESIDE = 110


class _Whole(Why):
    def __init__(self, found: Explanation) -> None:
        super().__init__()
        self._found = found

    def render(self) -> RenderableType:
        found, trees = self._found, self.trees(self._found)
        parts: list[RenderableType] = [*self.sentences(found)]
        parts += [columns([trees])] if self.app.size.width >= BESIDE else trees
        if found.lineup:
            rows = wording.term_rows(found, SHOWN_TERMS)
            terms = [[self.palette.highlighted(term, "kd") for term in row] for row in rows]
            parts += [Text(f"\n{wording.tally(found)}", "bold"), columns(terms)]
        return Group(*parts)


class ExplanationScreen(Dialog[None]):
    def __init__(self, found: Explanation) -> None:
        super().__init__(f"Why {found.place}", "arrows scroll, esc closes")
        self._found = found

    def compose(self) -> ComposeResult:
        with self.frame(), VerticalScroll():
            yield _Whole(self._found)
