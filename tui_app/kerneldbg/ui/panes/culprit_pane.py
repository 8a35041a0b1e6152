"""The culprit's pane: the first wrong value, the user's line that made it, and both trees."""

import textwrap
from dataclasses import dataclass

from rich.console import Group, RenderableType
from rich.text import Text
from textual.containers import VerticalScroll

from kerneldbg.errors import CancelledError, InputError, KerneldbgError
from kerneldbg.session import wording
from kerneldbg.session.shown import Culprit, Explanation
from kerneldbg.session.source_lines import Excerpt
from kerneldbg.ui.drawing.palette import label, plain
from kerneldbg.ui.panes.why import Why, columns

KEYS = "tab, ↑↓ scroll · e in full · X reduces · v output"


@dataclass
class Inquiry:
    """What is known so far. An error says why a part will not come."""

    culprit: Culprit
    source: Excerpt | InputError | None = None
    explanation: Explanation | KerneldbgError | None = None


class CulpritPane(VerticalScroll):
    def __init__(self) -> None:
        self._account = _Account()
        super().__init__(self._account, id="why")
        self.border_subtitle = label(KEYS)

    def show(self, inquiry: Inquiry) -> None:
        self.border_title = label(f"✗ First wrong value: {wording.site(inquiry.culprit)}")
        self._account.show(inquiry)


class _Account(Why):
    _inquiry: Inquiry | None = None
    _explanation: object = None

    def show(self, inquiry: Inquiry) -> None:
        if inquiry is not self._inquiry or inquiry.explanation is not self._explanation:
            self._inquiry, self._explanation = inquiry, inquiry.explanation
            self.refresh(layout=True)

    def render(self) -> RenderableType:
        if not (inquiry := self._inquiry):
            return ""
        found, roomy = inquiry.explanation, not self.screen.has_class("narrow")
        source = self._source(inquiry, roomy and not self.screen.has_class("short"))
        if isinstance(found, Explanation):
            words, trees = self.sentences(found), [columns([self.trees(found, brief=True)])]
        else:
            words, trees = [Text.assemble(plain(_absence(found), self.tone("dim")))], []
        if roomy and source:
            return Group(columns([[Group(*words), Group(*source)]]), *trees)
        # The trees have both values, so where room is short the headline can follow them.
        later = len(words) > 1
        return Group(*source, *words[later:], *trees, *words[:later])

    def _source(self, inquiry: Inquiry, with_context: bool) -> list[Text]:
        source, place = inquiry.source, inquiry.culprit.source
        if not isinstance(source, Excerpt):
            where, why = plain(f"▌{place}", "bold"), plain(f"  {source}", self.tone("dim"))
            return [Text.assemble(where, why)] if source else []
        numbers = list(source.lines) if with_context else [source.line]
        code = textwrap.dedent("\n".join(source.lines[n].expandtabs(4) for n in numbers))
        language, name = source.path.suffix.removeprefix("."), source.path.name
        rows = []
        for number, line in zip(numbers, code.split("\n"), strict=True):
            lit = number == source.line
            margin = f"{name}:{number}" if lit else str(number)
            row = Text.assemble(
                ("▌" if lit else " ", self.tone("doubt")),
                plain(
                    f"{margin:>{len(f'{name}:{numbers[-1]}')}}  ",
                    "bold" if lit else self.tone("dim"),
                ),
                self.palette.highlighted(line, language),
                style=self.wash("lit") if lit else "",
            )
            row.truncate(self.size.width * (1 + lit) // 2 - 1, overflow="ellipsis")
            rows.append(row)
        return rows


def _absence(why: KerneldbgError | None) -> str:
    if isinstance(why, CancelledError):
        return "Cancelled. b traces it again."
    return f"Cannot explain it: {why}." if why else "◍ Tracing it in both stages…  c cancels"
