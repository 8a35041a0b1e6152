"""A failure as text that stands alone in a bug report."""

import shlex
import textwrap
from collections.abc import Sequence

from kerneldbg.check.verdict import Report
from kerneldbg.errors import CancelledError, KerneldbgError, OwnPassError
from kerneldbg.phrases import shortened
from kerneldbg.report import explanation as wording
from kerneldbg.report.culprit import culprit_lines
from kerneldbg.report.text import summary
from kerneldbg.session.explaining import explain
from kerneldbg.session.line_values import line_values
from kerneldbg.session.session import Session
from kerneldbg.text import one_line
from kerneldbg.trace.diff import unified
from kerneldbg.trace.stage import Stage
from kerneldbg.trace.trace import Trace

LONGEST_DIFF, WIDEST_LINE = 60, 240


def failure_report(
    session: Session, trace: Trace, stage: Stage, command: Sequence[str] = ()
) -> str:
    """The step, its diff, the witness, the culprit, the explanation, and how to repeat it."""
    report, parent = session.report(trace), trace.parent(stage)
    result, culprit = report[stage], report.culprit(stage)
    recorded = line_values(session, trace, culprit)
    first = session.culprit(trace, stage)
    step = f"{trace.title(parent)} → " if parent else ""
    note = f" ({' '.join(stage.note.split())})" if stage.note else ""
    sections = {
        "Step": [f"{trace.name}: {step}{trace.title(stage)}{note}"],
        "Diff": _diff(parent, stage) if parent and parent.level == stage.level else [],
        "Witness" if result.witness else result.status.capitalize(): [summary(result)],
        "Culprit": [*culprit_lines(trace, first)] if first else [],
        "Explanation": _explanation(session, trace, stage) if result.witness else [],
        "Values": recorded.as_lines(culprit.listing),
        "To repeat": [shlex.join(command)] if command else [],
    }
    blocks = (
        f"{title}:\n" + textwrap.indent("\n".join(map(one_line, lines)), "  ")
        for title, lines in sections.items()
        if lines
    )
    return "\n\n".join(blocks)


def raise_own_fault(report: Report) -> None:
    """Raises if a trace fails only because a pass of ours did, in lowering one of its stages."""
    if (bad := report.first_bad) and bad.source:
        try:
            bad.build()
        except OwnPassError:
            raise
        except KerneldbgError:
            pass


def _diff(parent: Stage, stage: Stage) -> list[str]:
    lines = unified(parent.listing, stage.listing)
    shown = [shortened(line, WIDEST_LINE) for line in lines[:LONGEST_DIFF]]
    if hidden := len(lines) - len(shown):
        shown.append(f"... {hidden:,} more lines, which `show --diff` prints")
    return shown


def _explanation(session: Session, trace: Trace, stage: Stage) -> list[str]:
    try:
        return list(wording.as_lines(explain(session, trace, stage)))
    except CancelledError:
        raise
    except KerneldbgError as error:
        return [f"There is none: {error}."]
