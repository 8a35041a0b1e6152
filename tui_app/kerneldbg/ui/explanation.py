"""One element explained: the cause, both trees with their values, and the terms lined up."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text
from textual.app import ComposeResult
from textual.containers import VerticalScroll

from kerneldbg.analyse.explain.explanation import Explanation, Side
from kerneldbg.errors import CancelledError, KerneldbgError
from kerneldbg.evaluate.evaluator import coordinates
from kerneldbg.report import explanation as wording
from kerneldbg.session import explaining
from kerneldbg.ui.comparison import with_short_paths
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

    def show(found: Explanation | KerneldbgError) -> None:
        if isinstance(found, Explanation):
            if bench.is_current:
                bench.app.push_screen(ExplanationScreen(found))
        elif not isinstance(found, CancelledError):
            bench.debugger.tell(f"Cannot explain it: {found}.")

    work = partial(explaining.explain, session, trace, stage, at, None, output, call)
    bench.in_background("explain", "Tracing the element in both stages", work, show)


class Why(Painted):
    """Draws the parts of an explanation."""

    def sentences(self, found: Explanation) -> list[Text]:
        mark, tone = ("=", "good") if found.equal else ("≠", "bad")
        return [
            Text.assemble((f"{mark} ", self.tone(tone)), plain(wording.headline(found), "bold")),
            *(Text.assemble(plain(each, self.tone("doubt"))) for each in wording.causes(found)),
        ]

    def trees(self, found: Explanation, brief: bool = False) -> list[Group]:
        """`brief` ones, unless they are small, show only the place where they part."""
        return [self._tree(found, side, brief) for side in (found.before, found.after)]

    def _tree(self, found: Explanation, side: Side, brief: bool) -> Group:
        rows = wording.tree_rows(found, side)
        is_cut = brief and side.tree and len(rows) > self.app.size.height // 5
        shown = _round_parting(side) if is_cut else range(len(rows))
        indent = len(rows[shown.start][1]) - len(rows[shown.start][1].lstrip())
        table = Table.grid(padding=(0, 1))
        table.add_column(width=1, style=self.tone("bad"))
        table.add_column(justify="right", no_wrap=True, style="bold")
        table.add_column(overflow="fold")
        for number in shown:
            (value, text), parts = rows[number], bool(side.tree) and side.tree[number].parts
            cells = Text(wording.PARTING * parts), Text(value)
            text = with_short_paths(text) if brief else text
            node = self.palette.highlighted(text[indent:], "tree")
            table.add_row(*cells, node, style=self.wash("lit") if parts else None)
        title = plain(f"Stage {side.title}", "bold")
        title = Text.assemble("" if brief else "\n", title, no_wrap=brief, overflow="ellipsis")
        return Group(title, table)


def _round_parting(side: Side) -> range:
    """The rows of the node at which it parts, or of its parent if that lies just above."""
    depths = [row.depth for row in side.tree]
    top = next((n for n, row in enumerate(side.tree) if row.parts), 0)
    top -= bool(top) and depths[top - 1] < depths[top]
    after = (n for n in range(top + 1, len(depths)) if depths[n] <= depths[top])
    return range(top, next(after, len(depths)))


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


def columns(rows: list[list[Text]] | list[list[Group]]) -> Table:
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
            yield _Whole(self._found)
