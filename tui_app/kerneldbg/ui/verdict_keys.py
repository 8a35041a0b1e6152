"""The keys that get a verdict, and that go to it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from kerneldbg.report.text import summary
from kerneldbg.trace.stage import Stage
from kerneldbg.ui.dialogs import Page
from kerneldbg.ui.summary import bullets, failure

if TYPE_CHECKING:
    from kerneldbg.ui.workbench import Workbench


def first_bad(bench: Workbench) -> None:
    bench.inquiries.seek()


def lower(bench: Workbench) -> None:
    trace, stage = bench.trace, bench.stage
    if source := stage.source:
        bench.stage_list.folded.add(source)
        bench.select(source)
        bench.update()
        return

    def lowered(stages: list[Stage]) -> None:
        if bench.stage is stage:
            bench.select(next((each for each in stages if not each.unchanged), stages[0]))
        bench.checking.resume()

    bench.debugger.views.submit("lower", lambda: bench.session.lower(trace, stage), lowered)


def run(bench: Workbench) -> None:
    """On a narrow screen, whatever has taken the output's place gives it back."""
    bench.remove_class("linking")
    if bench.has_class("why"):
        bench.inquiries.hide()
    if bench.has_class("narrow"):
        bench.remove_class("rows")
    bench.checking.run(bench.trace, bench.stage)
    bench.update()


def cancel(bench: Workbench) -> None:
    bench.checking.cancel()
    bench.inquiries.stop_seeking()
    if not bench.activity.is_doing("reduce"):
        bench.debugger.tell("Cancelled. Checks go on after the next run.")
    bench.update()


def findings(bench: Workbench) -> None:
    report, trace = bench.report, bench.trace
    result = report[bench.stage]
    own = f"Stage {trace.title(bench.stage)}: {result.status}. {summary(result)}"
    others = [] if bench.stage is report.first_bad else failure(report)
    bench.app.push_screen(
        Page(f"{trace.name}: {report.headline}", bullets([own, *others, *report.findings]))
    )
