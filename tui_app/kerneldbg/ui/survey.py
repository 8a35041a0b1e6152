"""All that the screen says about a trace as a whole. It takes a look at every stage."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from kerneldbg.session import Session
from kerneldbg.session.heading import Heading, doubt, failure, is_held
from kerneldbg.session.roster import Filters, Roster
from kerneldbg.session.shown import Report, Result, Stage
from kerneldbg.ui.checking import Checking
from kerneldbg.ui.jobs import Jobs, let_paint

# Between surveys in the background: this long, or this many times as long as the last one took.
REST_SECONDS, REST_RATIO = 0.5, 20


@dataclass(frozen=True)
class Survey:
    report: Report
    roster: Roster
    heading: Heading
    findings: list[str]
    seconds: float


class _Unhurried(Report):
    """For another thread than the app's. A survey asks for results all the time, so waits often."""

    def __getitem__(self, stage: Stage) -> Result:
        let_paint()
        return super().__getitem__(stage)


class Surveyor:
    """`subject` says what to look at, and `show` is given what was seen."""

    def __init__(
        self,
        session: Session,
        checking: Checking,
        jobs: Jobs,
        subject: Callable[[], tuple[Report, Filters]],
        show: Callable[[Survey], None],
    ) -> None:
        self._session, self._checking, self._jobs = session, checking, jobs
        self._subject, self._show = subject, show
        self._wanted = self._busy = False
        # A survey is void once a later one has begun.
        self._begun = 0

    def now(self) -> None:
        self._begun += 1
        self._show(self._look(*self._subject()))

    def soon(self) -> None:
        """Off the app's thread, and only now and then however often it is asked for."""
        self._wanted = True
        if not self._busy:
            self._begin()

    def next(self) -> None:
        """Off the app's thread, but with no rest first."""
        self._begun += 1
        number = self._begun
        look = partial(self._look_aside, *self._subject())
        self._jobs.submit(
            "survey", look, lambda seen: self._show(seen) if number == self._begun else None
        )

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
                self._show(survey)

        self._jobs.submit("survey", partial(self._look_aside, *self._subject()), arrived)
        self._jobs.after("surveyed", lambda: self._jobs.later(rest, self._begin))

    def _look_aside(self, report: Report, filters: Filters) -> Survey:
        seen = self._look(_Unhurried(report.trace, report.results, report.own_results), filters)
        return replace(seen, report=report)

    def _look(self, report: Report, filters: Filters) -> Survey:
        checking, started = self._checking, time.thread_time()
        finished = self._session.finished(report.trace)
        heading = Heading.of(report, len(checking.traces) - 1, finished, checking.paused)
        settled = finished and not is_held(report)
        roster = Roster.of(report, filters, settled)
        findings = [*failure(report), *(doubt(report) if settled else ()), *report.findings]
        return Survey(report, roster, heading, findings, time.thread_time() - started)
