"""Where the check of a trace stands, in the words of the app's heading."""

from dataclasses import replace
from typing import NamedTuple

from kerneldbg.check.result import Result
from kerneldbg.check.verdict import Report
from kerneldbg.report.text import MARKS
from kerneldbg.session.checks import HELD
from kerneldbg.trace.stage import Stage


def is_held(report: Report) -> bool:
    return any(report[each] is HELD for each in report.trace.stages)


def failure(report: Report) -> list[str]:
    """The first wrong stage, as a finding."""
    if not (bad := report.first_bad):
        return []
    status, reason = report[bad].status, report[bad].reason.rstrip(".")
    verb = "is invalid" if status == "invalid" else status
    return [f"Stage {report.trace.title(bad)}{report.place(bad)} {verb}: {reason}."]


def doubt(report: Report) -> list[str]:
    """Why the verdict is unknown, as a finding. The remedy leads, as there may be little room."""
    if report.verdict != "unknown":
        return []
    options = ", ".join(dict.fromkeys(f"--{each.option}" for each in report.suggestions))
    return [f"Unknown{f' (G offers {options})' * bool(options)}: {report.doubt.rstrip('.')}."]


def explained(report: Report, stage: Stage) -> Result | None:
    """Its result so far. A reference that is not its function's first form says why it is one."""
    result, trace = report.results.get(stage), report.trace
    if not result or result.status != "reference" or result.reason:
        return result
    if first := stage.same_as:
        return replace(result, reason=f"its code is still that of stage {trace.title(first)}")
    afresh = "it cannot be compared with the stage before, so later ones are compared with it"
    return replace(result, reason=afresh) if trace.earlier(stage) else result


class Heading(NamedTuple):
    name: str = ""
    state: str = ""
    tone: str = "dim"
    # The verdict, or what keeps it from being one yet.
    moment: str = "checking"

    @staticmethod
    def of(report: Report, others: int, finished: bool, paused: bool) -> "Heading":
        trace, name = report.trace, report.trace.name
        if others:
            name += f"  (+{others} more: {'g' if trace.case else 's'})"
        if not trace.complete:
            name += f"  indexing: {len(trace.stages):,} stages so far…"
        failed = report.first_bad is not None
        if not failed and is_held(report):
            if trace.is_module and report[trace.last].status == "match":
                return Heading(
                    name, "the optimised HLO matches; r runs the kernels", "unknown", "held"
                )
            return Heading(name, "not run yet: r runs this file's code", "unknown", "held")
        if finished or failed:
            verdict = report.verdict
            return Heading(name, f"{MARKS[verdict]} {report.headline}", verdict, verdict)
        done = sum(stage in report.results for stage in trace.stages)
        doing = "stopped" if paused else "checking"
        return Heading(name, f"{doing}: {done} of {len(trace.stages)} stages", moment=doing)
