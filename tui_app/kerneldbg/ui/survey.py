"""All that the screen says about a trace as a whole. It takes a look at every stage."""

from __future__ import annotations

import time
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from kerneldbg.check.verdict import Report
from kerneldbg.ui.roster import Filters, Roster
from kerneldbg.ui.summary import Heading, failure, is_held

if TYPE_CHECKING:
    from kerneldbg.ui.workbench import Workbench

# Between surveys in the background: this long, or this many times as long as the last one took.
REST_SECONDS, REST_RATIO = 0.5, 10


@dataclass(frozen=True)
class Survey:
    report: Report
    roster: Roster
    heading: Heading
    findings: list[str]
    seconds: float


class Surveyor:
    def __init__(self, bench: Workbench) -> None:
        self._bench, self._jobs = bench, bench.debugger.chores
        self._wanted = self._busy = False
        # A survey is void once a later one has begun.
        self._begun = 0

    def now(self) -> None:
        self._begun += 1
        self._bench.show_survey(self._look(self._bench.report, self._filters()))

    def soon(self) -> None:
        """Off the app's thread, and only now and then however often it is asked for."""
        self._wanted = True
        if not self._busy:
            self._begin()

    def cancel(self) -> None:
        self._wanted = False

    def _begin(self) -> None:
        self._busy, self._wanted = self._wanted, False
        if not self._busy:
            return
        self._begun += 1
        number, rest = self._begun, REST_SECONDS

        def arrived(survey: Survey) -> None:
            nonlocal rest
            rest = max(rest, REST_RATIO * survey.seconds)
            if number == self._begun:
                self._bench.show_survey(survey)

        self._jobs.submit(
            "survey", partial(self._look, self._bench.report, self._filters()), arrived
        )
        self._jobs.after("surveyed", lambda: self._jobs.later(rest, self._begin))

    def _filters(self) -> Filters:
        return self._bench.stage_list.filters(self._bench.stage)

    def _look(self, report: Report, filters: Filters) -> Survey:
        bench, started = self._bench, time.thread_time()
        finished = bench.session.finished(report.trace)
        heading = Heading.of(report, len(bench.traces) - 1, finished, bench.checking.paused)
        roster = Roster.of(report, filters, settled=finished and not is_held(report))
        findings = [*failure(report), *report.findings]
        return Survey(report, roster, heading, findings, time.thread_time() - started)
