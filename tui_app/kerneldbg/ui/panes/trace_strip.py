"""A long trace in one line: what is checked, what is not, what is wrong, and where the user is."""

import bisect
from itertools import groupby

from rich.text import Text
from textual import events
from textual.message import Message

from kerneldbg.session.roster import Roster, Standing
from kerneldbg.session.shown import Stage
from kerneldbg.ui.drawing.framed import Line

GLYPHS = {
    Standing.NOT_RUN: "–", Standing.REFERENCE: "━", Standing.MATCH: "━",
    Standing.WAITING: "·", Standing.UNCHECKED: "○", Standing.FAIL: "✗",
}  # fmt: skip
LEGEND = {
    Standing.MATCH: "match", Standing.WAITING: "waiting",
    Standing.UNCHECKED: "unchecked", Standing.FAIL: "wrong",
}  # fmt: skip
# The legend's room is fixed, lest the cells move as the counts change.
LEGEND_SHARE = 1 / 3


class TraceStrip(Line):
    class Picked(Message):
        def __init__(self, stage: Stage) -> None:
            super().__init__()
            self.stage = stage

    def __init__(self) -> None:
        super().__init__()
        self.display = False
        self._roster, self._place = Roster(), 0
        # The places that each cell stands for, the worst of them, and the legend.
        self._cells: list[range] = []
        self._worst: list[Standing] = []
        self._counts: dict[Standing, int] = {}

    def show(self, roster: Roster) -> None:
        self._roster, self.display = roster, roster.is_long
        self._counts = {each: roster.standings.count(each) for each in LEGEND}
        self.on_resize()

    def on_resize(self) -> None:
        standings, width = self._roster.standings, self.size.width
        count = min(max(width - round(width * LEGEND_SHARE) - len(" [] "), 1), len(standings))
        edges = [n * len(standings) // max(count, 1) for n in range(count + 1)]
        self._cells = [*map(range, edges, edges[1:])]
        self._worst = [max(standings[each.start : each.stop]) for each in self._cells]
        self.refresh()

    def point_at(self, place: int) -> None:
        before, self._place = self._here, place
        if self._here != before:
            self.refresh()

    @property
    def _here(self) -> int:
        return bisect.bisect(self._cells, self._place, key=lambda cell: cell.stop)

    def line(self) -> Text:
        line, here = Text(" "), self._here
        for (worst, is_here), cells in groupby((e, n == here) for n, e in enumerate(self._worst)):
            run = Text(GLYPHS[worst] * len([*cells]), self.tone(worst.name.lower()))
            line.append(Text.assemble("[", run, "]", style="bold") if is_here else run)
        legends = (Text.assemble(line, self._legend(words)) for words in (True, False))
        return next((each for each in legends if each.cell_len <= self.size.width), line)

    def _legend(self, with_words: bool) -> Text:
        legend = Text()
        for each, count in self._counts.items():
            if count:
                legend.append(f"  {GLYPHS[each]}", self.tone(each.name.lower()))
                legend.append(f" {count:,}" + f" {LEGEND[each]}" * with_words, self.tone("dim"))
        return legend

    def on_click(self, event: events.Click) -> None:
        """Goes to the first of the cell's worst stages, and to a listed one if it can."""
        cell = event.x - 1
        cell -= min(max(cell - self._here, 0), 2)
        if 0 <= cell < len(self._cells):
            roster, listed = self._roster, set(self._roster.listed)
            place = max(self._cells[cell], key=lambda n: (roster.standings[n], n in listed))
            self.post_message(self.Picked(roster.order[place]))
