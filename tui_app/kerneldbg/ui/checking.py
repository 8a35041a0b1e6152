"""Keeps the checker busy in the background, and puts the user's own runs first."""

import time
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from textual.message import Message
from textual.message_pump import MessagePump

from kerneldbg.errors import CancelledError, KerneldbgError
from kerneldbg.session import Session
from kerneldbg.session.shown import Evidence, Stage, Trace
from kerneldbg.turns import Urgency
from kerneldbg.ui.jobs import Jobs

T = TypeVar("T")
# Verdicts and progress reach the screen at most this often.
NEWS_SECONDS = 0.1


class Progress(NamedTuple):
    """Counting takes time, so the thread that runs the stage does it."""

    done: float = 0
    evidence: Evidence | None = None
    checked: int = 0
    wrong: int = 0

    @staticmethod
    def of(done: float, evidence: Evidence | None) -> "Progress":
        return Progress(done, evidence, *(evidence.counts if evidence else ()))


class Progressed(Message):
    def __init__(self, stage: Stage, progress: Progress) -> None:
        super().__init__()
        self.stage, self.progress = stage, progress


class Checking:
    """`changed` is told whether more is soon to follow."""

    def __init__(
        self, session: Session, jobs: Jobs, screen: MessagePump, changed: Callable[[bool], None]
    ) -> None:
        self._session, self._jobs, self._screen, self._changed = session, jobs, screen, changed
        # In the order in which they are checked.
        self.traces: Sequence[Trace] = ()
        self.paused = False
        # The stage that the user asked to run, until it has.
        self.running: Stage | None = None
        self._cancellations = 0

    def resume(self) -> None:
        self.paused = False
        self._jobs.submit("check", self._check_some, self._checked)

    def _check_some(self) -> bool:
        """Quick verdicts come several at a time, lest redrawing set the pace."""
        self._session.resume()
        due = time.monotonic() + NEWS_SECONDS
        while more := not self.paused and self._session.advance(self.traces):
            if self.running or time.monotonic() > due:
                break
        return more

    def _checked(self, more: bool) -> None:
        if more and not self.paused:
            self.resume()
        self._changed(more)

    def index(self, jobs: Jobs) -> None:
        """Reads on through the logs, a batch at a time. Checks wait, but for a run."""

        def indexed(_: object) -> None:
            if not self.paused:
                self.resume()
            self._changed(True)
            self.index(jobs)

        if trace := next((each for each in self.traces if not each.complete), None):
            urgency = Urgency.BACKGROUND if self.running else Urgency.INDEXING
            jobs.submit("index", trace.more, indexed, urgency)

    def run(self, trace: Trace, stage: Stage) -> None:
        shown = 0.0

        def observe(done: float, evidence: Evidence | None) -> None:
            nonlocal shown
            if time.monotonic() - shown > NEWS_SECONDS:
                shown = time.monotonic()
                self._screen.post_message(Progressed(stage, Progress.of(done, evidence)))

        def work() -> None:
            self._session.resume()
            try:
                if self.running is stage:
                    self._session.check(trace, stage, run=True, observer=observe)
            finally:
                self.running = None if self.running is stage else self.running

        def ran(_: None) -> None:
            if not self.paused:
                self.resume()
            self._changed(False)

        self.running, self.paused = stage, False
        self._jobs.drop("check")
        self._jobs.submit("run", work, ran)

    def ask(
        self, key: str, work: Callable[[], T], done: Callable[[T | KerneldbgError], object]
    ) -> None:
        """For work that runs code, which only this thread does. `done` hears of a failure too."""
        asked = self._cancellations

        def attempt() -> T | KerneldbgError:
            self._session.resume()
            try:
                return work() if asked == self._cancellations else CancelledError()
            except KerneldbgError as error:
                return error

        self._jobs.submit(key, attempt, done)

    def cancel(self) -> None:
        self._cancellations += 1
        self.running, self.paused = None, True
        self._jobs.drop("run")
        self._session.cancel()
