"""The cells of the grid. The dtypes and the profiles stay put while the rest scrolls."""

import bisect
import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import ClassVar

from rich.cells import cell_len
from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType
from textual.geometry import Region, Size, Spacing
from textual.message import Message
from textual.strip import Strip

from kerneldbg.session.case_table import CaseTable
from kerneldbg.session.shown import MARKS, Trace
from kerneldbg.text import printable
from kerneldbg.ui.drawing.frame import Frame, Row
from kerneldbg.ui.drawing.palette import plain
from kerneldbg.ui.drawing.row_view import Scrolled
from kerneldbg.ui.panes.stage_list import WAITING

STATES = {**{name: MARKS[name] for name in ("fail", "unknown", "pass")}, "waiting": WAITING}
NARROWEST, ROOMY, LONGEST_LABEL, FAR = 3, 6, 16, 1_000_000


class GridView(Scrolled, can_focus=True):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up,k", "move(-1, 0)", show=False),
        Binding("down,j", "move(1, 0)", show=False),
        Binding("left,h", "move(0, -1)", show=False),
        Binding("right,l", "move(0, 1)", show=False),
        Binding("pageup", "move(-10, 0)", show=False),
        Binding("pagedown", "move(10, 0)", show=False),
        Binding("home", f"move(0, -{FAR})", show=False),
        Binding("end", f"move(0, {FAR})", show=False),
    ]

    class Chosen(Message):
        def __init__(self, opened: bool = False) -> None:
            super().__init__()
            self.opened = opened

    def __init__(self, chosen: Trace) -> None:
        super().__init__()
        self.table = CaseTable([], [], {})
        self.chosen: Trace | None = chosen
        self._states: Mapping[Trace, str] = {}
        # Where each column starts, and where the last one ends.
        self._edges = [0]

    def show(self, table: CaseTable, states: Mapping[Trace, str]) -> None:
        self._states = states
        if table != self.table:
            self.table = table
            if not table.place(self.chosen):
                self.chosen = next(iter(table.cells.values()), None)
            self.on_resize()
        self.refresh()

    def on_resize(self) -> None:
        rows, columns = self.table.rows, self.table.columns
        gutter = max((min(cell_len(printable(row)), LONGEST_LABEL) for row in rows), default=0) + 1
        share = (self.scrollable_content_region.width - gutter) // max(len(columns), 1)
        least = max(NARROWEST, min(share, ROOMY))
        labels = (min(len(each.label), LONGEST_LABEL) for each in columns)
        self._edges = [*itertools.accumulate((max(n + 1, least) for n in labels), initial=gutter)]
        self.virtual_size = Size(self._edges[-1], len(rows) + 1)
        self.call_after_refresh(self._reveal)

    def _reveal(self) -> None:
        if place := self.table.place(self.chosen):
            start, stop = self._edges[place[1] : place[1] + 2]
            self.scroll_to_region(
                Region(start, place[0] + 1, stop - start, 1),
                spacing=Spacing(1, 0, 0, self._edges[0]),
                animate=False,
                immediate=True,
                force=True,
            )

    def choose(self, trace: Trace, opened: bool = False) -> None:
        self.chosen = trace
        self._reveal()
        self.refresh()
        self.post_message(self.Chosen(opened))

    def action_move(self, down: int, across: int) -> None:
        if place := self.table.place(self.chosen):
            self.choose(self.table.cells[self.table.towards(place, down, across)])

    def on_click(self, event: events.Click) -> None:
        """A click chooses a case, and a click on the chosen case opens it."""
        offset = event.get_content_offset(self)
        if offset and offset.y and offset.x >= self._edges[0]:
            x, y = offset + self.scroll_offset
            if trace := self.table.cells.get((y - 1, bisect.bisect(self._edges, x) - 1)):
                self.choose(trace, opened=trace is self.chosen)

    def lines_in_sight(self, frame: Frame) -> Iterator[Strip]:
        pan = self.scroll_offset.x
        headings = (plain(each.label, self.tone("dim")) for each in self.table.columns)
        yield self.drawn(frame, self._row("", headings), pan)
        for row, thumb in self.in_sight(frame, pinned=1):
            traces = (self.table.cells.get((row, n)) for n in range(len(self.table.columns)))
            line = self._row(self.table.rows[row], map(self._cell, traces))
            yield self.drawn(frame, line, pan, thumb)

    def _row(self, name: str, cells: Iterable[Text]) -> Row:
        label, line = plain(name, self.tone("type")), Text(end="")
        label.truncate(self._edges[0] - 1, overflow="ellipsis")
        label.align("left", self._edges[0])
        for cell, (start, stop) in zip(cells, itertools.pairwise(self._edges), strict=True):
            cell.truncate(max(stop - start - 1, NARROWEST), overflow="ellipsis")
            cell.align("center", stop - start)
            line.append(cell)
        return Row(label, line)

    def _cell(self, trace: Trace | None) -> Text:
        if trace is None:
            return Text()
        state = self._states[trace]
        mark = Text.assemble((STATES[state], self.tone(state)))
        if trace is self.chosen:
            mark = Text.assemble("[", mark, "]")
        if trace is self.chosen or state == "fail":
            mark.align("center", NARROWEST)
            mark.stylize(self.wash("cursor" if trace is self.chosen else "removed-word"))
        return mark
