"""The main screen: which stage is selected, and what each pane shows of it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from textual import events
from textual.app import ComposeResult
from textual.containers import Container, Horizontal
from textual.screen import Screen
from textual.signal import Signal

from kerneldbg.check.verdict import Report
from kerneldbg.errors import KerneldbgError
from kerneldbg.session import Session
from kerneldbg.session.branches import Branches
from kerneldbg.trace.stage import Stage
from kerneldbg.trace.trace import Trace
from kerneldbg.ui import (
    branching,
    command_line,
    dialogs,
    explanation,
    grid,
    inspector,
    keys,
    navigation,
    passes,
    reducing,
    rule_list,
    searching,
    stepper,
    switcher,
    toggles,
    verdict_keys,
)
from kerneldbg.ui.activity import Activity
from kerneldbg.ui.checking import Checking, Progress, Progressed
from kerneldbg.ui.code_pane import CodePane
from kerneldbg.ui.code_panes import CodePanes
from kerneldbg.ui.culprit import Inquiries
from kerneldbg.ui.culprit_pane import CulpritPane
from kerneldbg.ui.error_plot import ErrorPlot
from kerneldbg.ui.key_hints import KeyHints
from kerneldbg.ui.linking import Linking
from kerneldbg.ui.output_pane import OutputPane
from kerneldbg.ui.recorded_values import RecordedValues
from kerneldbg.ui.reloading import Reloader
from kerneldbg.ui.row_view import RowView
from kerneldbg.ui.rows_pane import RowsPane
from kerneldbg.ui.stage_list import StageList
from kerneldbg.ui.summary import Banner, Findings
from kerneldbg.ui.survey import Survey, Surveyor
from kerneldbg.ui.views import View, Views, Wanted

if TYPE_CHECKING:
    from kerneldbg.ui.app import Debugger

T = TypeVar("T")
NARROW, SHORT, TINY = 120, 32, 18
# The steps to prepare for, in the direction of the last one.
LIKELY_STEPS = (1, 2, -1, 3, 4, 5, 6, 7)


class Workbench(Screen[None]):
    BINDINGS = keys.bindings()
    AUTO_FOCUS = "#right"
    action_first_bad, action_findings = verdict_keys.first_bad, verdict_keys.findings
    action_lower, action_passes = verdict_keys.lower, passes.choose_pass
    action_run, action_cancel = verdict_keys.run, verdict_keys.cancel
    action_explain, action_inspect = explanation.explain, inspector.inspect
    action_grid, action_switch = grid.show_grid, switcher.choose_trace
    action_stepper, action_copy = stepper.open_stepper, command_line.copy
    action_search, action_search_again = searching.ask, searching.again
    action_value, action_use = navigation.choose_value, navigation.go_to_use
    action_definition, action_outline = navigation.go_to_definition, navigation.show_outline
    action_function, action_reduce = navigation.choose_function, reducing.reduce
    action_rules, action_edit, action_undo = rule_list.choose_rule, branching.edit, branching.undo
    action_branches, action_save = branching.choose_branch, branching.save
    action_unchanged, action_host, action_rows = toggles.unchanged, toggles.host, toggles.rows
    action_tree, action_pin, action_metadata = toggles.tree, toggles.pin, toggles.metadata
    action_linked, action_zoom = toggles.linked, toggles.zoom

    def __init__(self, debugger: Debugger, session: Session, traces: Sequence[Trace]) -> None:
        super().__init__()
        self.debugger, self.session = debugger, session
        self.ready = False
        self.updated = Signal[None](self, "updated")

        self.traces, self.trace = traces, traces[0]
        self.stage = self.trace.stages[0]
        self.pinned: Stage | None = None
        self.as_tree, self.metadata = True, False
        self.branches = Branches()
        self._direction = 1

        self.banner, self.findings, self.reloader = Banner(), Findings(), Reloader(self)
        self.stage_list, self.panes = StageList(), CodePanes()
        self.output, self.rows = OutputPane(debugger.chores), RowsPane(debugger.views)
        self.why, self.plot, self.activity = CulpritPane(), ErrorPlot(self), Activity()

        self.checking = Checking(session, debugger.checks, self, self._hear)
        self.linking, self.inquiries = Linking(self), Inquiries(self)
        self._views = Views(debugger.views, self.panes.draw_ahead)
        self._surveyor = Surveyor(self)
        self._recorded = RecordedValues(self)

    def compose(self) -> ComposeResult:
        yield from (self.banner, self.reloader)
        with Horizontal(id="upper"):
            yield self.stage_list
            yield Container(self.panes.left, self.panes.right, id="pair")
        yield self.plot
        yield Horizontal(self.panes.linked, self.rows, self.output, self.why, id="lower")
        yield from (self.findings, self.activity)
        yield KeyHints(keys.ACTIONS)

    def on_mount(self) -> None:
        self.open(self.traces)
        self.ready = True

    def on_resize(self, event: events.Resize) -> None:
        self.set_class(event.size.height < TINY, "tiny")
        self.set_class(event.size.width < NARROW, "narrow")
        self.set_class(event.size.height < SHORT, "short")

    @property
    def report(self) -> Report:
        return self.session.report(self.trace)

    def open(self, traces: Sequence[Trace]) -> None:
        self.traces, self.branches, self.reloader.display = traces, Branches(), False
        self.inquiries.forget()
        self.plot.forget()
        stage, pinned = self.debugger.opening
        self.switch_to(traces[0], stage, pinned)
        if grid.opens_on_grid(traces):
            grid.show_grid(self)

    def switch_to(
        self,
        trace: Trace,
        stage: Stage | None = None,
        pinned: Stage | None = None,
        line: int | None = None,
    ) -> None:
        self.trace, self.pinned, self.stage_list.only = trace, pinned, None
        self.checking.traces = [trace, *(each for each in self.traces if each is not trace)]
        self.select(stage or trace.selected or trace.given[min(1, len(trace.given) - 1)], line)
        self.checking.resume()
        self.checking.index(self.debugger.chores)

    def select(self, stage: Stage, line: int | None = None) -> None:
        self.stage = stage
        self.stage_list.folded.discard(stage.source)

        def show(view: View) -> None:
            self.panes.show(view, keeps_link=self.linking.is_current)
            if line is not None:
                self.panes.go_to(self.panes.right.unfolded(line) or 0)
            self._show_stage()
            self.debugger.views.after_paint(self._look_ahead)

        if not self.stage_list.choose(stage):
            self.update()
        if not self._views.fetch(self._wanted(stage), show):
            self._show_stage()

    def _wanted(self, stage: Stage) -> Wanted:
        left = self.pinned or self.stage_list.before(self.trace, stage)
        culprit = None if self.pinned else self.inquiries.culprit(stage)
        if culprit and culprit.before in self.trace.graph:
            left = culprit.before
        return Wanted(left, stage, self.as_tree, self.metadata)

    def _look_ahead(self) -> None:
        beside = (self.stage_list.beside(self._direction * step) for step in LIKELY_STEPS)
        likely = filter(None, beside)
        self._views.prepare([self._wanted(each) for each in likely if each in self.trace.graph])
        self.linking.refresh()

    def at_rest(self, change: Callable[[], None]) -> None:
        """Any thread may hold a stage that is about to go, so all come to rest first."""
        self.checking.cancel()
        self._surveyor.cancel()
        key, then = str(id(change)), change
        for thread in reversed(self.debugger.threads):
            then = partial(thread.after, key, then)
        then()

    def in_background(
        self,
        key: str,
        doing: str,
        work: Callable[[], T],
        done: Callable[[T | KerneldbgError], object],
    ) -> None:
        """The screen says what it is `doing` meanwhile, and how to cancel it."""
        self.activity.begin(key, doing)
        self.checking.ask(key, work, done)
        # This comes even after a fault of ours.
        self.debugger.checks.after(f"after {key}", partial(self.activity.end, key))

    def _hear(self, more: bool) -> None:
        """The selected stage's result shows at once. That of the others can wait if more follow."""
        if self.debugger.is_untouched and (wrong := switcher.wrong_module(self)):
            self.switch_to(wrong.trace, wrong.first_bad)
        self.inquiries.go_on()
        if more:
            self._show_stage()
            self._surveyor.soon()
        else:
            self.update()

    def update(self) -> None:
        """Brings every pane up to date with the results so far."""
        self._surveyor.now()

    def show_survey(self, survey: Survey) -> None:
        self.stage_list.running = self.checking.running
        self.stage_list.show(survey.report, survey.roster, self.stage)
        self.banner.show(survey.heading)
        self.findings.show(survey.findings)
        self._show_stage()
        self.updated.publish(None)

    def _show_stage(self) -> None:
        """All that a step changes. None of it looks at the other stages."""
        report = self.report
        self.panes.label(report, self.pinned is not None)
        if self.checking.running is not self.stage:
            waiting = (
                "Cancelled. r runs this stage." if self.checking.paused else "Waiting for its turn…"
            )
            self.output.show(report.results.get(self.stage), waiting)
        elif self.output.progress is None:
            self.output.show_progress(Progress())
        self.rows.show(report)
        self._recorded.show()
        self.inquiries.show()
        self.plot.show()

    def on_progressed(self, message: Progressed) -> None:
        if message.stage is self.stage is self.checking.running:
            self.output.show_progress(message.progress)

    def on_row_view_moved(self, message: RowView.Moved) -> None:
        if isinstance(message.view, CodePane):
            self.panes.link(message.view)
            self.plot.refresh()
        elif message.view is self.stage_list:
            self.select(self.stage_list.beside(0) or self.stage)

    def on_code_pane_folded(self) -> None:
        self.panes.refit()

    def action_step(self, direction: int) -> None:
        if direction > 0 and not self.stage_list.beside(direction):
            # The list may be behind the log.
            self.update()
        self._direction = direction
        self.select(self.stage_list.beside(direction) or self.stage)

    def action_change(self, direction: int) -> None:
        if not self.panes.step_change(direction):
            self.debugger.tell("No further change.")

    def action_map_axis(self, which: int) -> None:
        self.output.next_axis(which)

    def action_help(self) -> None:
        self.app.push_screen(dialogs.help_page())
