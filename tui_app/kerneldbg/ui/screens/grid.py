"""The screen that a manifest opens on: every case, with its verdict as it arrives."""

from collections import Counter
from collections.abc import Sequence
from pathlib import PurePath

from rich.console import Group
from rich.text import Text
from textual.app import ComposeResult
from textual.containers import VerticalScroll
from textual.screen import Screen
from textual.signal import Signal
from textual.widgets import Static

from kerneldbg.session import Session
from kerneldbg.session.case_table import CaseTable
from kerneldbg.session.heading import Heading
from kerneldbg.session.shown import MARKS, Trace, summary
from kerneldbg.ui import keys
from kerneldbg.ui.drawing.palette import label, plain
from kerneldbg.ui.panes.grid_view import STATES, GridView
from kerneldbg.ui.panes.key_hints import KeyHints
from kerneldbg.ui.panes.summary import Banner, bullets
from kerneldbg.ui.screens import dialogs

FILTERS = ("all", *STATES)


class Grid(Screen[Trace | None]):
    """It dismisses with the case to open, or with none for the list of traces."""

    BINDINGS = keys.bindings(keys.GRID)
    AUTO_FOCUS = "GridView"

    def __init__(
        self,
        session: Session,
        traces: Sequence[Trace],
        current: Trace,
        paused: bool,
        updated: Signal[bool],
    ) -> None:
        super().__init__()
        self._session, self._traces, self._current = session, traces, current
        self._paused, self._updated = paused, updated
        self._states = {trace: "waiting" for trace in traces if trace.case}
        self._malformed = list(dict.fromkeys(line for each in traces for line in each.unread))
        self._filter = FILTERS[0]
        self._shown: set[Trace] | None = None
        self._described: object = None
        self.banner, self.view, self._about = Banner(), GridView(current), Static()
        self._case = VerticalScroll(self._about, id="case")

    def compose(self) -> ComposeResult:
        yield self.banner
        yield self.view
        yield self._case
        if self._malformed:
            with VerticalScroll(id="malformed") as box:
                box.border_title = f"! Malformed lines: {len(self._malformed)}"
                yield Static(bullets(self._malformed))
        yield KeyHints(keys.GRID)

    def on_mount(self) -> None:
        self._updated.subscribe(self, self._hear)
        self.update()

    def _hear(self, paused: bool) -> None:
        self._paused = paused
        self.update()

    def update(self) -> None:
        for trace, state in self._states.items():
            # A verdict stands once it is in, but for the trace that the user may have run again.
            if state == "waiting" or trace is self._current:
                finished = self._session.finished(trace)
                self._states[trace] = self._session.report(trace).verdict if finished else "waiting"
        shown = {trace for trace, state in self._states.items() if self._filter in ("all", state)}
        table = CaseTable.of(list(self._states), shown) if shown != self._shown else self.view.table
        self._shown = shown
        self.view.show(table, self._states)
        self.view.entitle("Cases: dtype ↓ profile →")
        self.view.subtitle(f"showing {self._filter}: {len(shown)} of {len(self._states)}")
        self._count()
        self._describe()

    def _count(self) -> None:
        counts = Counter(self._states.values())
        present = [state for state in STATES if counts[state]]
        parts = [f"{STATES[state]} {counts[state]} {state}" for state in present]
        if self._malformed:
            parts.append(f"! {len(self._malformed)} malformed")
        if self._paused and "waiting" in present:
            parts.append("stopped")
        name = ", ".join(dict.fromkeys(PurePath(trace.path).name for trace in self._states))
        if others := len(self._traces) - len(self._states):
            name += f"  (+{others} more: s)"
        self.banner.show(Heading(name, "  ".join(parts), "fail" if self._malformed else present[0]))

    def _describe(self) -> None:
        trace = self.view.chosen
        described = trace and (trace, [self._session.results.get(each) for each in trace.stages])
        if trace and described == self._described:
            return
        self._described = described
        self._case.border_title = label(trace.name if trace else "")
        if not (trace and trace.case):
            self._about.update(f"No case has the status “{self._filter}”. f changes the filter.")
            return
        report, state = self._session.report(trace), self._states[trace]
        headline = "waiting for its turn" if state == "waiting" else report.headline
        lines = [
            plain(trace.case.description, "bold"),
            plain(f"{STATES[state]} {headline}", self.view.tone(state)),
        ]
        for stage in trace.given:
            if result := report.results.get(stage):
                mark = MARKS[result.status], self.view.tone(result.status)
                text = f" {trace.title(stage)}: {summary(result) or result.status}"
                lines.append(Text.assemble("  ", mark, plain(text)))
        self._about.update(Group(Text("\n").join(lines), bullets(report.findings)))

    def on_grid_view_chosen(self, message: GridView.Chosen) -> None:
        self._describe()
        if message.opened:
            self.action_open()

    def action_open(self) -> None:
        if (trace := self.view.chosen) and self.is_active:
            self.dismiss(trace)

    def action_filter(self) -> None:
        """Passes over the statuses that no case has."""
        later = FILTERS[FILTERS.index(self._filter) + 1 :]
        self._filter = next((each for each in later if each in self._states.values()), FILTERS[0])
        self.update()

    def action_next_bad(self) -> None:
        table = self.view.table
        here = table.place(self.view.chosen) or (0, 0)
        bad = [place for place, trace in table.cells.items() if self._states[trace] == "fail"]
        if bad:
            self.view.choose(table.cells[next((each for each in bad if each > here), bad[0])])
        else:
            self.notify("No case shown has failed.")

    def action_switch(self) -> None:
        self.dismiss(None)

    def action_help(self) -> None:
        self.app.push_screen(dialogs.help_page())
