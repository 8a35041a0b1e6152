"""What the actions share: the selected stage, the panes, and the ways to change them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

from textual.screen import Screen
from textual.signal import Signal

from kerneldbg.errors import KerneldbgError
from kerneldbg.session import Session
from kerneldbg.session.background import Progress
from kerneldbg.session.branches import Branches
from kerneldbg.session.heading import explained
from kerneldbg.session.lining_up import Wanted
from kerneldbg.session.shown import Report, Stage, Trace
from kerneldbg.ui.checking import Checking
from kerneldbg.ui.host import Host
from kerneldbg.ui.keys import ACTIONS
from kerneldbg.ui.linking import Linking
from kerneldbg.ui.panes.activity import Activity
from kerneldbg.ui.panes.code_panes import CodePanes
from kerneldbg.ui.panes.culprit_pane import CulpritPane, Inquiry
from kerneldbg.ui.panes.error_plot import ErrorPlot
from kerneldbg.ui.panes.key_hints import KeyHints
from kerneldbg.ui.panes.output_pane import OutputPane
from kerneldbg.ui.panes.rows_pane import RowsPane
from kerneldbg.ui.panes.stage_list import StageList
from kerneldbg.ui.panes.summary import Banner, Findings, Unreadable
from kerneldbg.ui.panes.trace_strip import TraceStrip
from kerneldbg.ui.panes.trail_line import TrailLine
from kerneldbg.ui.survey import Survey, Surveyor
from kerneldbg.ui.views import View, Views

T = TypeVar("T")
F = TypeVar("F", bound="Follower")
# The steps to prepare for, in the direction of the last one.
LIKELY_STEPS = (1, 2, -1, 3, 4, 5, 6, 7)


class Follower:
    """An action that outlasts its key: it keeps state, and hears of what happens on the bench."""

    def __init__(self, bench: Bench) -> None:
        self._bench = bench

    def forget(self) -> None:
        """Other files are being opened."""

    def go_on(self) -> None:
        """Verdicts have arrived."""

    def show(self) -> None:
        """The selected stage is being shown, or shown again."""


class Bench:
    def __init__(
        self, app: Host, screen: Screen[None], session: Session, traces: Sequence[Trace]
    ) -> None:
        self.app, self.screen = app, screen
        # Published with each survey. It carries whether the checks are paused.
        self.updated = Signal[bool](screen, "updated")
        self.followers: list[Follower] = []

        self.traces, self.trace = traces, traces[0]
        self.stage = self.trace.stages[0]
        self.pinned: Stage | None = None
        self.as_tree, self.metadata = True, False
        self.branches = Branches()
        # What is known of the culprit of each wrong stage.
        self.inquiries: dict[Stage, Inquiry] = {}
        self._direction = 1
        # Until the user goes anywhere, a long trace may move to its first wrong stage.
        self.drifts = False

        self.banner, self.findings, self.unreadable = Banner(), Findings(), Unreadable()
        self.stage_list, self.panes = StageList(), CodePanes()
        self.strip, self.trail = TraceStrip(), TrailLine()
        self.output, self.rows = OutputPane(app.chores), RowsPane(app.views)
        self.why, self.plot, self.activity = CulpritPane(), ErrorPlot(), Activity()
        self.hints = KeyHints(ACTIONS)

        self._serve(session)

    def _serve(self, session: Session) -> None:
        app, screen, self.session = self.app, self.screen, session
        self.checking = Checking(session, app.checks, screen, self._hear)
        self.linking = Linking(session, self.panes, app.links)
        self._views = Views(session, app.views, self.panes.draw_ahead)
        self._surveyor = Surveyor(
            session,
            self.checking,
            app.chores,
            lambda: (self.report, self.stage_list.filters(self.stage)),
            self._show_survey,
        )

    def use(self, session: Session) -> None:
        """In place of its own, which it closes. It must be at rest, and then be given traces."""
        session.wary, self.checking.traces = self.session.wary, ()
        self.session.close()
        self.app.session = session
        self._serve(session)
        self._forget()

    def _forget(self) -> None:
        self.inquiries.clear()
        for each in self.followers:
            each.forget()

    def follower(self, kind: type[F]) -> F:
        return next(each for each in self.followers if isinstance(each, kind))

    @property
    def report(self) -> Report:
        return self.session.report(self.trace)

    def open(self, traces: Sequence[Trace]) -> None:
        self.traces, self.branches, self.unreadable.display = traces, Branches(), False
        self._forget()
        stage, pinned = self.app.opening
        self.switch_to(traces[0], stage, pinned)

    def switch_to(
        self,
        trace: Trace,
        stage: Stage | None = None,
        pinned: Stage | None = None,
        line: int | None = None,
    ) -> None:
        self.trace, self.pinned, self.stage_list.only = trace, pinned, None
        self._views.traces = self.traces
        self.checking.traces = [trace, *(each for each in self.traces if each is not trace)]
        steps = (each for each in trace.given[1:] if not each.unchanged)
        self.select(stage or trace.selected or next(steps, trace.given[:2][-1]), line)
        self.drifts = not (stage or trace.selected)
        self.checking.resume()
        self.checking.index(self.app.chores)

    def select(self, stage: Stage, line: int | None = None) -> None:
        self.stage, self.drifts = stage, False
        self.stage_list.folded.discard(stage.source)

        def show(view: View) -> None:
            self.panes.show(view, keeps_link=self.linking.is_current(self._wanted(stage)))
            if line is not None:
                self.panes.go_to(self.panes.right.unfolded(line) or 0)
            self._show_stage()
            self.app.views.after_paint(self._look_ahead)

        if not self.stage_list.choose(stage):
            self.update()
        self.strip.point_at(self.stage_list.place)
        if not self._views.fetch(self._wanted(stage), show):
            self.panes.right.subtitle(f"lining up stage {self.trace.title(stage)}…")
            self._show_stage()

    def _wanted(self, stage: Stage) -> Wanted:
        left = self.pinned or self.stage_list.before(self.trace, stage)
        inquiry = None if self.pinned else self.inquiries.get(stage)
        if inquiry and inquiry.culprit.before in self.trace.graph:
            left = inquiry.culprit.before
        return Wanted(left, stage, self.as_tree, self.metadata)

    def _look_ahead(self) -> None:
        beside = (self.stage_list.beside(self._direction * step) for step in LIKELY_STEPS)
        likely = filter(None, beside)
        self._views.prepare([self._wanted(each) for each in likely if each in self.trace.graph])
        self.relink()

    def relink(self) -> None:
        self.linking.refresh(self.trace, self._wanted(self.stage))

    def at_rest(self, change: Callable[[], None]) -> None:
        """Any thread may hold a stage that is about to go, so all come to rest first."""
        self.checking.cancel()
        self._surveyor.cancel()
        key, then = str(id(change)), change
        for thread in reversed(self.app.threads):
            then = partial(thread.after, key, then)
        then()

    def in_background(
        self,
        key: str,
        doing: str,
        work: Callable[[Session], T],
        done: Callable[[T | KerneldbgError], object],
    ) -> None:
        """The screen says what it is `doing` meanwhile, and how to cancel it."""
        self.activity.begin(key, doing)
        self.checking.ask(key, work, done)
        # This comes even after a fault of ours.
        self.app.checks.after(f"after {key}", partial(self.activity.end, key))

    def _hear(self, more: bool) -> None:
        """The selected stage's result shows at once. That of the others can wait if more follow."""
        for each in self.followers:
            each.go_on()
        if more:
            self._show_stage()
            self._surveyor.soon()
        else:
            self.relist()

    def update(self) -> None:
        """Brings every pane up to date with the results so far."""
        self._surveyor.now()

    def relist(self) -> None:
        """As `update`, but a long list is made while the user goes on."""
        if self.stage_list.roster.is_long:
            self._surveyor.next()
        else:
            self.update()

    def _show_survey(self, survey: Survey) -> None:
        self.stage_list.running = self.checking.running
        self.stage_list.show(survey.report, survey.roster, self.stage)
        self.strip.show(survey.roster)
        self.strip.point_at(self.stage_list.place)
        wrong = survey.roster.first_bad if self.drifts and survey.roster.is_long else None
        if wrong and wrong is not self.stage and not self.stage_list.has_focus:
            self.select(wrong)
            self.drifts = True
        self.banner.show(survey.heading)
        self.findings.show(survey.findings)
        self._show_stage()
        self.updated.publish(self.checking.paused)

    def _show_stage(self) -> None:
        """All that a step changes. None of it looks at the other stages."""
        report = self.report
        self.panes.label(report, self.pinned is not None)
        if self.checking.running is not self.stage:
            waiting = (
                "Cancelled. r runs this stage." if self.checking.paused else "Waiting for its turn…"
            )
            self.output.show(explained(report, self.stage), waiting)
        elif self.output.progress is None:
            self.output.show_progress(Progress())
        if self.trace.case is not self.rows.case:
            self.screen.set_class(self.trace.case is not None, "rows")
        self.rows.show(report)
        for each in self.followers:
            each.show()

    def step(self, direction: int) -> None:
        if direction > 0 and not self.stage_list.beside(direction) and self.stage_list.is_behind:
            self.update()
        self._direction = direction
        self.select(self.stage_list.beside(direction) or self.stage)
