"""Where error enters a graph: beside each of its values, and as a plot along them all."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from rich.text import Text
from textual import events

from kerneldbg.analyse.culprit.found import ValueErrors, ValueReport
from kerneldbg.errors import CancelledError, KerneldbgError
from kerneldbg.ir.listing import Listing
from kerneldbg.trace.stage import Stage
from kerneldbg.ui.comparison import with_short_paths
from kerneldbg.ui.palette import Painted, plain

if TYPE_CHECKING:
    from kerneldbg.ui.workbench import Workbench

# A bar grows with each power of ten, from an error of 1e-7 to one of 1.
BARS, LEAST_POWER = "▁▂▃▄▅▆▇█", -7
EXACT, UNPAIRED, NOT_FINITE = "·", " ", "!"
WIDEST_CELL, LONGEST_NAME = 4, 24


class Point(NamedTuple):
    line: int
    name: str
    report: ValueReport


def glyph(reports: Sequence[ValueReport]) -> str:
    """The worst of them."""
    if any(each.makes for each in reports):
        return NOT_FINITE
    if not (worst := max((_error(e) for e in reports if e.error is not None), default=None)):
        return UNPAIRED if worst is None else EXACT
    return BARS[max(round(math.log10(min(worst, 1))) - LEAST_POWER, 0)]


def _error(report: ValueReport) -> float:
    return math.inf if math.isnan(error := report.error or 0) else error


def _figure(error: float) -> str:
    return f"{error:.0e}".replace("e-0", "e-").replace("e+0", "e") if error else "0"


def note(report: ValueReport) -> str:
    if report.makes:
        return f"{report.makes[:3]} {NOT_FINITE}"
    return "" if report.error is None else f"{_figure(_error(report))} {glyph([report])}"


def caption(points: Sequence[Point]) -> str:
    """Names the first NaN or infinity, or else the value that most outgrows all before it."""
    if first := next((each for each in points if each.report.makes), None):
        return f"first {first.report.makes} at {_tail(first.name)}"
    worst, steepest, words = 0.0, 0.0, "no value differs"
    for each in points:
        error = _error(each.report)
        if error > worst and (rise := error / max(worst, 10.0 ** (LEAST_POWER - 1))) > steepest:
            steepest, words = rise, f"{_figure(worst)} → {_figure(error)} at {_tail(each.name)}"
        worst = max(worst, error)
    return words if any(each.report.error is not None for each in points) else "no value pairs"


def _tail(name: str) -> str:
    name = with_short_paths(name)
    return name if len(name) <= LONGEST_NAME else f"…{name[1 - LONGEST_NAME :]}"


def _points(errors: ValueErrors, listing: Listing) -> list[Point]:
    """In the order of the graph. A step within one of the file's ops lends that op its NaN."""
    lines = {name: site.line for name, site in errors.sites.items()}
    rows = listing.definitions or {name: n - listing.first_line for name, n in lines.items()}
    last = {lines[name]: name for name in lines if name in rows}
    points: dict[int, Point] = {}
    for name, report in errors.values.items():
        shown = name if name in rows else last.get(lines.get(name, -1)) if report.makes else None
        if shown and not ((held := points.get(rows[shown])) and held.report.makes):
            points[rows[shown]] = Point(rows[shown], errors.sites[shown].value, report)
    return list(points.values())


class ErrorPlot(Painted):
    def __init__(self, bench: Workbench) -> None:
        super().__init__()
        self._bench, self.display = bench, False
        self._known: dict[Stage, ValueErrors | KerneldbgError] = {}
        self._asked: Stage | None = None
        self._points: list[Point] = []
        self._notes: dict[int, str] = {}
        self._title = self._caption = ""
        # What the points were made from, and the first point of each cell of the plot as drawn.
        self._made_of: tuple[object, object] = None, None
        self._cells: list[Point] = []

    def forget(self) -> None:
        self._known.clear()

    def show(self) -> None:
        bench, view = self._bench, self._bench.panes.view
        if not view:
            return
        stage, pane = view.right, bench.panes.right
        culprit = bench.inquiries.culprit(stage)
        subject = culprit.stage if culprit and culprit.name else stage if stage.graph else None
        if subject not in bench.trace.graph:
            # After a switch of traces, the panes show the old one until the new view is ready.
            subject = None
        found = self._known.get(subject) if subject else None
        if subject and not found:
            self._ask(subject)
        if found is not self._made_of[0] or pane.listing is not self._made_of[1]:
            self._made_of = found, pane.listing
            self._learn(found, pane.listing)
        if self._notes and not pane.recorded:
            pane.record(self._notes)
        is_compared = stage in bench.trace.graph and bench.trace.parent(stage) is not None
        self.display = bool(subject and (is_compared or self._notes))

    def _learn(self, found: ValueErrors | KerneldbgError | None, listing: Listing) -> None:
        self._points, self._title, self._caption = [], "error", str(found or "not measured yet")
        if isinstance(found, ValueErrors):
            self._points = _points(found, listing)
            self._caption = caption(self._points)
            before = found.before and self._bench.trace.title(found.before).split()[0]
            self._title = f"error against {before}" if before else "values"
        self._notes = {e.line: text for e in self._points if (text := note(e.report))}
        self.refresh()

    def _ask(self, stage: Stage) -> None:
        """Verdicts come first, unless this is the stage that failed."""
        bench = self._bench
        result = bench.report[bench.stage]
        if stage is self._asked or bench.checking.paused or result.status == "not_run":
            return
        if not (result.fails or bench.session.finished(bench.trace)):
            return

        def measured(outcome: ValueErrors | KerneldbgError) -> None:
            self._asked = None if self._asked is stage else self._asked
            if not isinstance(outcome, CancelledError):
                self._known[stage] = outcome
                self.show()

        self._asked = stage
        bench.checking.ask("errors", partial(bench.session.errors, bench.trace, stage), measured)

    def render(self) -> Text:
        title, words = plain(f" {self._title} ", "bold"), plain(f" {self._caption}")
        points, room = self._points, max(self.size.width - len(title) - words.cell_len - 3, 8)
        width = min(room, WIDEST_CELL * len(points))
        line, plot, self._cells = self._bench.panes.right.line_number, Text(), []
        for cell in range(width):
            start = cell * len(points) // width
            own = points[start : max((cell + 1) * len(points) // width, start + 1)]
            style = self.tone("bad" if any(e.report.makes for e in own) else "doubt")
            here = self.wash("value") if any(each.line == line for each in own) else None
            plot.append(glyph([each.report for each in own]), style + here)
            self._cells.append(max(own, key=lambda e: (e.report.makes, _error(e.report))))
        framed = Text.assemble("▕", plot, "▏") if points else ""
        return Text.assemble(title, framed, words, no_wrap=True, overflow="ellipsis")

    def on_click(self, event: events.Click) -> None:
        if 0 <= (cell := event.x - len(f" {self._title} ▕")) < len(self._cells):
            self._bench.panes.right.jump(self._cells[cell].line)
