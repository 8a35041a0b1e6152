"""The list of open traces, from which the user picks another."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rich.text import Text

from kerneldbg.check.verdict import Report, worst_first
from kerneldbg.report.text import MARKS
from kerneldbg.trace.trace import Trace
from kerneldbg.ui.dialogs import Choice
from kerneldbg.ui.palette import plain

if TYPE_CHECKING:
    from kerneldbg.ui.workbench import Workbench


def wrong_module(bench: Workbench) -> Report | None:
    """Another module of the dump that fails, where this one does not."""
    if not bench.trace.is_module or bench.report.first_bad:
        return None
    reports = (bench.session.report(each) for each in bench.traces if each.is_module)
    return next((each for each in reports if each.first_bad), None)


def choose_trace(bench: Workbench) -> None:
    def option(trace: Trace) -> Text:
        report = bench.session.report(trace)
        state = f"{MARKS[report.verdict]} {trace.name}  {report.headline}"
        return plain(state if bench.session.finished(trace) else f"◌ {trace.name}")

    traces = [each.trace for each in worst_first(map(bench.session.report, bench.traces))]
    choice = Choice("Traces", list(map(option, traces)), traces.index(bench.trace))
    bench.app.push_screen(choice, lambda n: None if n is None else bench.switch_to(traces[n]))
