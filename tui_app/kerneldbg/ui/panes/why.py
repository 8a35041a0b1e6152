"""Draws the parts of an explanation: the cause, and both trees with their values."""

from __future__ import annotations

from rich.console import Group
from rich.table import Table
from rich.text import Text

from kerneldbg.session import wording
from kerneldbg.session.comparison import with_short_paths
from kerneldbg.session.shown import Explanation, Side
from kerneldbg.ui.drawing.palette import Painted, plain


class Why(Painted):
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
        rows = wording.tree_rows(found, side, brief and self.screen.has_class("narrow"))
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


def columns(rows: list[list[Text]] | list[list[Group]]) -> Table:
    table = Table.grid(padding=(0, 2), expand=True)
    for _ in range(2):
        table.add_column(ratio=1, overflow="fold")
    for row in rows:
        table.add_row(*row)
    return table
