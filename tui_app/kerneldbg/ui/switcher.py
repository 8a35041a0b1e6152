"""The list of open traces, from which the user picks another."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rich.text import Text

from kerneldbg.report.text import MARKS
from kerneldbg.trace.trace import Trace
from kerneldbg.ui.dialogs import Choice
from kerneldbg.ui.palette import plain

if TYPE_CHECKING:
    from kerneldbg.ui.workbench import Workbench


def choose_trace(bench: Workbench) -> None:
    def option(trace: Trace) -> Text:
        report = bench.session.report(trace)
        state = f"{MARKS[report.verdict]} {trace.name}  {report.headline}"
        return plain(state if bench.session.finished(trace) else f"◌ {trace.name}")

    traces = bench.traces
    choice = Choice("Traces", list(map(option, traces)), traces.index(bench.trace))
    bench.app.push_screen(choice, lambda n: None if n is None else bench.switch_to(traces[n]))
