"""The checks that go on while a user reads, as work for a replica of the session."""

import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from kerneldbg.check.result import Evidence
from kerneldbg.session.session import Session
from kerneldbg.trace.stage import Stage
from kerneldbg.trace.trace import Trace

# Verdicts and progress are told at most this often, and telling takes at most this share of a run.
NEWS_SECONDS, TELLING_SHARE = 0.1, 0.1


class Progress(NamedTuple):
    """Counting takes time, so the process that runs the stage does it."""

    done: float = 0
    evidence: Evidence | None = None
    checked: int = 0
    wrong: int = 0

    @staticmethod
    def of(done: float, evidence: Evidence | None) -> "Progress":
        return Progress(done, evidence, *(evidence.counts if evidence else ()))


def check_some(session: Session, traces: Sequence[Trace]) -> bool:
    """Quick verdicts come several at a time. False if there are no more to come."""
    due = time.monotonic() + NEWS_SECONDS
    while (more := session.advance(traces)) and time.monotonic() < due:
        pass
    return more


def run(session: Session, tell: Callable[[Progress], object], trace: Trace, stage: Stage) -> None:
    due = 0.0

    def observe(done: float, evidence: Evidence | None) -> None:
        nonlocal due
        if (started := time.monotonic()) > due:
            tell(Progress.of(done, evidence))
            due = started + max(NEWS_SECONDS, (time.monotonic() - started) / TELLING_SHARE)

    session.check(trace, stage, run=True, observer=observe)
