"""One element explained: the cause, both trees with their values, and the terms lined up."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text
from textual.app import ComposeResult
from textual.containers import VerticalScroll

from kerneldbg.analyse.explain.explanation import Explanation, Side
from kerneldbg.errors import KerneldbgError
from kerneldbg.evaluate.evaluator import coordinates
from kerneldbg.report import explanation as wording
from kerneldbg.session import explaining
from kerneldbg.ui.dialogs import Dialog
from kerneldbg.ui.palette import Painted, plain

if TYPE_CHECKING:
    from kerneldbg.ui.workbench import Workbench

SHOWN_TERMS = 100
# Below this width the two trees lie one above the other.
BESIDE = 110


def explain(bench: Workbench, chosen: bool = False) -> None:
    """Explains the witness or, if `chosen`, the element under the output pane's cursor."""
    session, trace, stage = bench.session, bench.trace, bench.stage
    evidence, position = bench.output.evidence, bench.output.chosen_position()
    at, output, call = None, None, None
    if chosen and evidence and position is not None:
        call, *at = map(int, coordinates(position, evidence.shape))
        output = evidence.output

    def work() -> Explanation | str:
        session.resume()
        try:
            return explaining.explain(session, trace, stage, at, None, output, call)
        except KerneldbgError as error:
            return f"Cannot explain it: {error}."

    def show(found: Explanation | str) -> None:
        if isinstance(found, str):
            bench.debugger.tell(found)
        elif bench.is_current:
            bench.app.push_screen(ExplanationScreen(found))

    # It may draw inputs and run code, which only the checking thread does.
    bench.debugger.checks.submit("explain", work, show)


class Why(Painted):
    def __init__(self, found: Explanation) -> None:
        super().__init__()
        self._found = found

    def render(self) -> RenderableType:
        found = self._found
        mark, tone = ("=", "good") if found.equal else ("≠", "bad")
        parts: list[RenderableType] = [
            Text.assemble((f"{mark} ", self.tone(tone)), plain(wording.headline(found), "bold")),
            *(Text.assemble(plain(each, self.tone("doubt"))) for each in wording.causes(found)),
        ]
        trees = [self._tree(side) for side in (found.before, found.after)]
        parts += [_columns([trees])] if self.app.size.width >= BESIDE else trees
        if found.lineup:
            rows = wording.term_rows(found, SHOWN_TERMS)
            terms = [[self.palette.highlighted(term, "kd") for term in row] for row in rows]
            parts += [Text(f"\n{wording.tally(found)}", "bold"), _columns(terms)]
        return Group(*parts)

    def _tree(self, side: Side) -> Group:
        table = Table.grid(padding=(0, 2))
        table.add_column(justify="right", no_wrap=True)
        table.add_column(overflow="fold")
        for value, text in wording.tree_rows(self._found, side):
            table.add_row(Text(value, "bold"), self.palette.highlighted(text, "tree"))
        return Group(Text.assemble("\n", plain(f"Stage {side.title}", "bold")), table)


def _columns(rows: list[list[Text]] | list[list[Group]]) -> Table:
    table = Table.grid(padding=(0, 2), expand=True)
    for _ in range(2):
        table.add_column(ratio=1, overflow="fold")
    for row in rows:
        table.add_row(*row)
    return table


class ExplanationScreen(Dialog[None]):
    def __init__(self, found: Explanation) -> None:
        super().__init__(f"Why {found.place}", "arrows scroll, esc closes")
        self._found = found

    def compose(self) -> ComposeResult:
        with self.frame(), VerticalScroll():
            yield Why(self._found)
