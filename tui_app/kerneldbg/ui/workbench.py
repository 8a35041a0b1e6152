"""The main screen: it lays out the panes, and routes their messages and the keys to actions."""

from collections.abc import Sequence
from pkgutil import resolve_name

from textual import events
from textual.app import ComposeResult
from textual.containers import Container, Horizontal
from textual.screen import Screen

from kerneldbg.session import Session
from kerneldbg.session.shown import Trace
from kerneldbg.ui import keys
from kerneldbg.ui.actions import explaining, switcher
from kerneldbg.ui.actions.crossing import Crossings
from kerneldbg.ui.actions.culprit import Inquiries
from kerneldbg.ui.actions.following import Trail
from kerneldbg.ui.actions.hinting import Hinting
from kerneldbg.ui.actions.measuring import Measuring
from kerneldbg.ui.actions.recorded_values import RecordedValues
from kerneldbg.ui.actions.reloading import Reloader
from kerneldbg.ui.bench import Bench
from kerneldbg.ui.checking import Progressed
from kerneldbg.ui.drawing.framed import paint_at_once
from kerneldbg.ui.drawing.row_view import RowView
from kerneldbg.ui.host import Host
from kerneldbg.ui.panes.code_pane import CodePane
from kerneldbg.ui.panes.error_plot import ErrorPlot
from kerneldbg.ui.panes.trace_strip import TraceStrip
from kerneldbg.ui.screens.dialogs import help_page

NARROW, SHORT, TINY = 120, 32, 18
FOLLOWERS = RecordedValues, Inquiries, Measuring, Reloader, Crossings, Trail, Hinting
# The table of keys is read before the first frame, so it can only name its functions.
FUNCTIONS = {
    each.function: resolve_name(f"kerneldbg.ui.actions.{each.function}")
    for each in keys.ACTIONS
    if each.function
}


class Workbench(Screen[None]):
    BINDINGS = keys.bindings()
    AUTO_FOCUS = "#right"

    def __init__(self, app: Host, session: Session, traces: Sequence[Trace]) -> None:
        super().__init__()
        self.bench, self.ready = Bench(app, self, session, traces), False
        self.bench.followers = [each(self.bench) for each in FOLLOWERS]

    def compose(self) -> ComposeResult:
        bench = self.bench
        yield from (bench.banner, bench.strip, bench.unreadable)
        with Horizontal(id="upper"):
            yield bench.stage_list
            yield Container(bench.panes.left, bench.panes.right, id="pair")
        yield from (bench.trail, bench.plot)
        yield Horizontal(bench.panes.linked, bench.rows, bench.output, bench.why, id="lower")
        yield from (bench.findings, bench.activity)
        yield bench.hints

    def on_mount(self) -> None:
        self.open(self.bench.traces)
        self.bench.follower(Reloader).start()
        self.ready = True

    def open(self, traces: Sequence[Trace]) -> None:
        self.bench.open(traces)
        if switcher.opens_on_grid(traces):
            switcher.show_grid(self.bench)

    def on_resize(self, event: events.Resize) -> None:
        self.set_class(event.size.height < TINY, "tiny")
        self.set_class(event.size.width < NARROW, "narrow")
        self.set_class(event.size.height < SHORT, "short")

    def on_progressed(self, message: Progressed) -> None:
        if message.stage is self.bench.stage is self.bench.checking.running:
            self.bench.output.show_progress(message.progress)

    def on_row_view_moved(self, message: RowView.Moved) -> None:
        bench = self.bench
        if isinstance(message.view, CodePane):
            bench.drifts = False
            bench.panes.link(message.view)
            bench.plot.point_at(bench.panes.right.line_number)
        elif message.view is bench.stage_list:
            bench.select(bench.stage_list.beside(0) or bench.stage)

    def on_code_pane_folded(self) -> None:
        self.bench.panes.refit()

    def on_error_plot_picked(self, message: ErrorPlot.Picked) -> None:
        self.bench.panes.right.jump(message.line)

    def on_trace_strip_picked(self, message: TraceStrip.Picked) -> None:
        if message.stage in self.bench.trace.graph:
            self.bench.select(message.stage)

    def on_output_pane_picked(self) -> None:
        explaining.explain(self.bench, chosen=True)

    def action_do(self, name: str, arguments: Sequence[object]) -> None:
        FUNCTIONS[name](self.bench, *arguments)
        paint_at_once(self)

    def action_help(self) -> None:
        self.app.push_screen(help_page())
