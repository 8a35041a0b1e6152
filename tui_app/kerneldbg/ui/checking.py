"""Keeps a replica of the session busy with checks, and puts the user's own runs first."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

from textual.message import Message
from textual.message_pump import MessagePump

from kerneldbg.errors import CancelledError, KerneldbgError, KilledError
from kerneldbg.session import Session, background
from kerneldbg.session.background import Progress
from kerneldbg.session.remote import Replica, Work
from kerneldbg.session.shown import Stage, Trace
from kerneldbg.ui.jobs import Jobs

T = TypeVar("T")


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
        self._replica = Replica(session, jobs)

    def resume(self) -> None:
        """The checks begin once the logs have been indexed."""
        self.paused = False
        if all(each.complete for each in self.traces):
            self._jobs.submit("check", partial(self._check_some, self.traces), self._checked)

    def _check_some(self, traces: Sequence[Trace]) -> bool:
        self._session.resume()
        if self.paused:
            return False
        try:
            more = self._replica.call(traces, Work(background.check_some, traces), keep=True)
        except KilledError as error:
            self.paused = True
            self._jobs.report(KilledError(f"{error}; r starts it again"))
            return False
        return more or self._session.lower_in_turn(traces)

    def _checked(self, more: bool) -> None:
        if more and not self.paused:
            self.resume()
        self._changed(more)

    def index(self, jobs: Jobs) -> None:
        """Reads on through the logs, a batch at a time."""

        def indexed(_: object) -> None:
            if not self.paused:
                self.resume()
            self._changed(True)
            self.index(jobs)

        if trace := next((each for each in self.traces if not each.complete), None):
            jobs.submit("index", trace.more, indexed)

    def run(self, trace: Trace, stage: Stage) -> None:
        traces = self.traces

        def hear(progress: Progress) -> None:
            self._screen.post_message(Progressed(stage, progress))

        def work() -> None:
            self._session.resume()
            try:
                if self.running is stage:
                    self._session.trust(trace)
                    run = partial(background.run, trace=trace, stage=stage)
                    self._replica.call(traces, run, hear)
            except KilledError as error:
                self._jobs.report(error)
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
        self, key: str, work: Callable[[Session], T], done: Callable[[T | KerneldbgError], object]
    ) -> None:
        """`work` is done in another process, so it is a `Work`. `done` hears of a failure too."""
        asked, traces = self._cancellations, self.traces

        def attempt() -> T | KerneldbgError:
            self._session.resume()
            try:
                if asked != self._cancellations:
                    return CancelledError()
                return self._replica.call(traces, work)
            except KerneldbgError as error:
                return error

        self._jobs.submit(key, attempt, done)

    def cancel(self) -> None:
        self._cancellations += 1
        self.running, self.paused = None, True
        self._jobs.drop("run")
        self._session.cancel()
        # Between two calls its pool is still at work.
        self._jobs.submit("cancel", self._replica.close, lambda _: None)
