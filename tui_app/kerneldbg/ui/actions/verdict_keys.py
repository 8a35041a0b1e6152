"""The keys that get a verdict, and that go to it."""

from kerneldbg.session.heading import explained, failure
from kerneldbg.session.shown import Stage, summary
from kerneldbg.ui.actions.culprit import Inquiries
from kerneldbg.ui.bench import Bench
from kerneldbg.ui.panes.summary import bullets
from kerneldbg.ui.screens.dialogs import Page


def lower(bench: Bench) -> None:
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

    bench.app.views.submit("lower", lambda: bench.session.lower(trace, stage), lowered)


def run(bench: Bench) -> None:
    """On a narrow screen, whatever has taken the output's place gives it back."""
    bench.screen.remove_class("linking")
    if bench.screen.has_class("why"):
        bench.follower(Inquiries).hide()
    if bench.screen.has_class("narrow"):
        bench.screen.remove_class("rows")
    bench.checking.run(bench.trace, bench.stage)
    bench.update()


def cancel(bench: Bench) -> None:
    bench.checking.cancel()
    bench.follower(Inquiries).stop_seeking()
    if not bench.activity.is_doing("reduce"):
        bench.app.tell("Cancelled. Checks go on after the next run.")
    bench.update()


def findings(bench: Bench) -> None:
    report, trace = bench.report, bench.trace
    result = explained(report, bench.stage) or report[bench.stage]
    own = f"Stage {trace.title(bench.stage)}: {result.status}. {summary(result)}"
    others = [] if bench.stage is report.first_bad else failure(report)
    bench.app.push_screen(
        Page(f"{trace.name}: {report.headline}", bullets([own, *others, *report.findings]))
    )
