"""The list of open traces, from which the user picks another."""

from collections.abc import Sequence

from rich.text import Text

from kerneldbg.session.shown import MARKS, Report, Trace, worst_first
from kerneldbg.ui.bench import Bench
from kerneldbg.ui.drawing.palette import plain
from kerneldbg.ui.screens.dialogs import Choice
from kerneldbg.ui.screens.grid import Grid


def wrong_module(bench: Bench) -> Report | None:
    """Another module of the dump that fails, where this one does not."""
    if not bench.trace.is_module or bench.report.first_bad:
        return None
    reports = (bench.session.report(each) for each in bench.traces if each.is_module)
    return next((each for each in reports if each.first_bad), None)


def choose_trace(bench: Bench) -> None:
    def option(trace: Trace) -> Text:
        report = bench.session.report(trace)
        state = f"{MARKS[report.verdict]} {trace.name}  {report.headline}"
        return plain(state if bench.session.finished(trace) else f"◌ {trace.name}")

    traces = [each.trace for each in worst_first(map(bench.session.report, bench.traces))]
    choice = Choice("Traces", list(map(option, traces)), traces.index(bench.trace))
    bench.app.push_screen(choice, lambda n: None if n is None else bench.switch_to(traces[n]))


def opens_on_grid(traces: Sequence[Trace]) -> bool:
    """One case picked by name opens in the panes."""
    return any(trace.case and (len(traces) > 1 or trace.unread) for trace in traces)


def show_grid(bench: Bench) -> None:
    def chosen(trace: Trace | None) -> None:
        if not trace:
            choose_trace(bench)
            return
        bench.switch_to(trace)
        if stage := bench.report.first_bad:
            bench.select(stage)

    if any(trace.case for trace in bench.traces):
        grid = Grid(bench.session, bench.traces, bench.trace, bench.checking.paused, bench.updated)
        bench.app.push_screen(grid, chosen)
    else:
        bench.app.tell("Only a manifest has a grid. s switches between traces.")
