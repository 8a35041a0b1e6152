"""A session's heavy work, done in a fork of its process so that this one stays free.

The fork has the very traces that were read, whether from a pipe or through a user's own passes, so
nothing is read twice. It is never told of a change to them: another fork takes its place.
"""

import contextlib
import gc
import os
import signal
import sys
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import Pipe
from typing import Any, Concatenate, Generic, NoReturn, ParamSpec, Protocol, TypeVar, cast

from kerneldbg import limits
from kerneldbg.check.result import PENDING, SKIPPED
from kerneldbg.errors import CancelledError, KerneldbgError, KilledError
from kerneldbg.faults import DescribedError, describe
from kerneldbg.native.child import POLL_SECONDS, Child
from kerneldbg.session.channel import Channel
from kerneldbg.session.checks import HELD
from kerneldbg.session.forks import fork
from kerneldbg.session.news import Reporter
from kerneldbg.session.session import Session
from kerneldbg.trace.trace import Trace

P = ParamSpec("P")
T = TypeVar("T", covariant=True)
# How long a fork has to clear its temporary files away.
GRACE_SECONDS = 0.3
# Elsewhere the system's own libraries do not survive a fork, so the calling thread does the work.
CAN_FORK = sys.platform == "linux"
DIED = "the process that runs the checks died, perhaps for want of memory"


class Work(Generic[T]):
    """A call of `function(session, ...)`. Its arguments and its result must pickle."""

    def __init__(
        self, function: Callable[Concatenate[Session, P], T], *args: P.args, **options: P.kwargs
    ) -> None:
        self._function, self._args, self._options = function, args, options

    def __call__(self, session: Session) -> T:
        return self._function(session, *self._args, **self._options)


class Threads(Protocol):
    """A lock that another thread holds would never be released in a fork."""

    def alone(self, call: Callable[[], None], waits: bool) -> None:
        """Makes `call` on a thread that lasts, while all others rest, or raises OSError."""

    def resting(self) -> contextlib.AbstractContextManager[None]:
        """For a time in which the calling thread holds no lock."""


class Replica:
    """Serves one thread at a time, though any may `close` it.

    `session.cancel` stops its work, unless it is `urgent`. An urgent one stands back only half
    as far for the CPU, and does the work in this process rather than wait to fork.
    """

    def __init__(self, session: Session, threads: Threads, urgent: bool = False) -> None:
        self._session, self._threads, self._urgent = session, threads, urgent
        self._channel: Channel | None = None
        self._end: Callable[[], object] = lambda: None
        # All that the fork cannot learn for itself, as it was when that was made.
        self._made_of: object = None
        session.closing.callback(self.close)

    def call(
        self,
        traces: Sequence[Trace],
        work: Callable[..., T],
        hear: Callable[[Any], object] | None = None,
        keep: bool = False,
    ) -> T:
        """`work(session)`, whose results of checks become the session's.

        With `hear` it is `work(session, tell)`, and what it tells is heard as it goes on.
        `keep` is as for a channel.
        """
        self._await_index(traces)
        if CAN_FORK and self._made_of != self._state(traces):
            self.close()
            with contextlib.suppress(OSError):
                self._threads.alone(lambda: self._fork(traces), waits=not self._urgent)
        if not (channel := self._channel):
            return work(self._session, hear) if hear else work(self._session)
        try:
            channel.send((work, bool(hear), keep))
            while (message := self._receive(channel))[0] is None:
                assert hear
                hear(message[1])
        except BaseException as error:
            self.close()
            if isinstance(error, EOFError | ConnectionError):
                self._stop_if_cancelled()
                raise KilledError(DIED) from None
            raise
        news, outcome = message
        news.tell(self._session)
        if isinstance(outcome, _Raised):
            raise outcome.error
        return cast(T, outcome)

    def close(self) -> None:
        """The next call makes another fork."""
        self._channel = self._made_of = None
        self._end()

    def _await_index(self, traces: Sequence[Trace]) -> None:
        """A fork shares its place in an open file, so it must have nothing left to read."""
        self._stop_if_cancelled()
        while any(each.more() for each in traces):
            self._stop_if_cancelled()

    def _stop_if_cancelled(self) -> None:
        if self._session.checker.runner.cancel.is_set() and not self._urgent:
            raise CancelledError("cancelled")

    def _receive(self, channel: Channel) -> Any:
        self._stop_if_cancelled()
        with self._threads.resting():
            while not channel.connection.poll(POLL_SECONDS):
                self._stop_if_cancelled()
        return channel.receive()

    def _state(self, traces: Sequence[Trace]) -> object:
        session = self._session
        stages = {each: ([*each.stages], session.holds(each)) for each in traces}
        return session.settings.pipeline, stages

    def _fork(self, traces: Sequence[Trace]) -> None:
        self._stop_if_cancelled()
        common = [*_common(self._session, traces)]
        ours, theirs = (Channel(each, common) for each in Pipe())

        def live() -> None:
            ours.connection.close()
            _live(self._session, traces, theirs, Child.niceness // (1 + self._urgent))

        with theirs.connection:
            process = fork(live)
        self._channel, self._made_of = ours, self._state(traces)
        self._end = weakref.finalize(self, _end, process)


class _Raised:
    def __init__(self, error: Exception) -> None:
        is_for_user = isinstance(error, KerneldbgError | OSError)
        self.error = error if is_for_user else DescribedError(describe(error))


def _common(session: Session, traces: Sequence[Trace]) -> Iterator[object]:
    yield from (HELD, PENDING, SKIPPED, *traces)
    yield from (stage for trace in traces for stage in trace.graph)
    for result in session.results.values():
        yield from filter(None, (result, result.witness))


def _end(process: int) -> None:
    """Its pool is in its group, and each worker ends with the process that started it."""
    with contextlib.suppress(ProcessLookupError, ChildProcessError):
        os.kill(process, signal.SIGTERM)
        due, ended = time.monotonic() + GRACE_SECONDS, os.WEXITED | os.WNOHANG | os.WNOWAIT
        while not os.waitid(os.P_PID, process, ended) and time.monotonic() < due:
            time.sleep(0.002)
        os.kill(process, signal.SIGKILL)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process, signal.SIGKILL)
        os.waitpid(process, 0)


def _live(session: Session, traces: Sequence[Trace], channel: Channel, niceness: int) -> None:
    try:
        _leave_parent()
        os.nice(niceness)
        session.resume()
        session.is_replica = True
        reporter = Reporter(session, traces)
        while True:
            work, tells, keep = channel.receive()
            tell = [lambda message: channel.send((None, message))] if tells else []
            try:
                outcome = work(session, *tell)
            except Exception as error:
                outcome = _Raised(error)
            news = reporter.news()
            try:
                channel.send((news, outcome), keep)
            except Exception as error:
                channel.send((news, _Raised(error)))
    finally:
        with contextlib.suppress(BaseException):
            session.stop_sharing()
            session.checker.close()


def _leave_parent() -> None:
    """It gives up the terminal and the signals."""
    os.setpgid(0, 0)
    gc.set_threshold(limits.YOUNG_OBJECTS)
    gc.enable()
    nowhere = open(os.devnull, "r+")  # noqa: SIM115
    sys.stdout = sys.stderr = nowhere
    for descriptor in range(3):
        os.dup2(nowhere.fileno(), descriptor)
    signal.set_wakeup_fd(-1)
    for number in signal.valid_signals():
        if callable(signal.getsignal(number)):
            signal.signal(number, signal.SIG_DFL)
    # Leaving by an exception lets temporary files be cleared away.
    signal.signal(signal.SIGTERM, _exit_once)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())


def _exit_once(*_: object) -> NoReturn:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    sys.exit()
