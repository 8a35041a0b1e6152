"""Work that must not hold up a key press."""

import asyncio
import contextlib
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from dataclasses import dataclass
from typing import Any

from textual.message import Message
from textual.message_pump import MessagePump

from kerneldbg import limits
from kerneldbg.errors import CancelledError

# How long a busy thread keeps the interpreter from one that waits. The app's thread gives it up at
# every system call, so a key press would pay Python's default of 5 ms many times over.
SWITCH_SECONDS = 0.0002
# The longest that a frame should be in coming, and the time that it takes to be written.
FRAME_SECONDS, WRITING_SECONDS = 0.05, 0.004

# The threads that are in the middle of a job.
_working: set["Jobs"] = set()
_rested = threading.Condition()
# It is clear from a key until its frame.
is_painted = threading.Event()
is_painted.set()


def let_paint() -> None:
    """Waits for a frame that is due. It is not for the app's thread, which would draw that."""
    if not is_painted.is_set():
        is_painted.wait(FRAME_SECONDS)


def between_frames(steps: Iterator[None]) -> None:
    """Takes each of the steps, but none while a frame is due."""
    for _ in steps:
        let_paint()


@dataclass
class Job:
    work: Callable[[], Any]
    done: Callable[[Any], object]
    key: str


class Finished(Message):
    """Its receiver calls `deliver`, so that results and errors arrive on the app's own thread."""

    def __init__(self, jobs: "Jobs", job: Job, result: Any, error: Exception | None) -> None:
        super().__init__()
        self._jobs, self._job, self._result, self._error = jobs, job, result, error

    def deliver(self) -> None:
        try:
            if self._error is None:
                self._job.done(self._result)
            elif not isinstance(self._error, CancelledError):
                raise self._error
        finally:
            self._jobs.undelivered -= 1


class Jobs:
    """One thread and its queue. A job replaces a waiting one with its key, so requests coalesce.

    The thread is a daemon, unlike Textual's workers: quitting never waits for it. Unless it is
    `urgent`, it does not begin, resume or hand back a job while a frame is due.
    """

    def __init__(self, receiver: MessagePump, urgent: bool = False) -> None:
        self._receiver, self._patience = receiver, 0 if urgent else FRAME_SECONDS
        self._waiting: deque[Job | None] = deque()
        self._changed = threading.Condition()
        self._unpainted: list[Callable[[], object]] = []
        self.undelivered = 0
        self._stopped = False
        sys.setswitchinterval(SWITCH_SECONDS)
        threading.stack_size(limits.STACK_BYTES)
        threading.Thread(target=self._serve, daemon=True).start()

    def submit(self, key: str, work: Callable[[], Any], done: Callable[[Any], object]) -> None:
        with self._changed:
            self.drop(key)
            self._waiting.append(Job(work, done, key))
            self.undelivered += 1
            self._changed.notify()

    def after_paint(self, then: Callable[[], object]) -> None:
        """For work that would compete with the next frame. It goes ahead even if none comes.

        Textual's `call_after_refresh` is lost if the screen on top closes first.
        """
        self._unpainted.append(then)
        self.later(FRAME_SECONDS, self.painted)

    def painted(self) -> None:
        while self._unpainted:
            self.later(WRITING_SECONDS, self._unpainted.pop(0))

    def after(self, key: str, then: Callable[[], object]) -> None:
        """Calls `then` once the jobs so far are done."""
        self.submit(key, lambda: None, lambda _: then())

    def later(self, seconds: float, then: Callable[[], object]) -> None:
        self.undelivered += 1
        due = Finished(self, Job(lambda: None, lambda _: then(), ""), None, None)
        asyncio.get_running_loop().call_later(seconds, self._receiver.post_message, due)

    def drop(self, key: str) -> None:
        with self._changed:
            kept = deque(job for job in self._waiting if not job or job.key != key)
            self.undelivered -= len(self._waiting) - len(kept)
            self._waiting = kept

    def report(self, error: Exception) -> None:
        """For a job that goes on although it has met an error."""
        self._post(lambda _: None, error)

    def _post(self, done: Callable[[None], object], error: Exception | None = None) -> None:
        with self._changed:
            self.undelivered += 1
        self._receiver.post_message(Finished(self, Job(lambda: None, done, ""), None, error))

    def alone(self, call: Callable[[], None], waits: bool) -> None:
        """For a job of this thread: the app's thread makes `call` while no other has a job in hand.

        No lock is held then, and nothing is half changed, so the process can fork.
        """
        made = Future[None]()

        def make(_: None) -> None:
            try:
                call()
                made.set_result(None)
            except Exception as error:
                made.set_exception(error)

        with self.resting(), _rested:
            while _working and not self._stopped:
                if not waits:
                    raise BlockingIOError
                _rested.wait(FRAME_SECONDS)
            self._post(make)
            while not wait([made], FRAME_SECONDS).done:
                if self._stopped:
                    raise CancelledError
        made.result()

    def resting(self) -> contextlib.AbstractContextManager[None]:
        return self._being(at_work=False)

    @contextlib.contextmanager
    def _being(self, at_work: bool) -> Iterator[None]:
        self._mark(at_work)
        try:
            yield
        finally:
            self._mark(not at_work)

    def _mark(self, at_work: bool) -> None:
        is_painted.wait(self._patience * at_work)
        with _rested:
            (_working.add if at_work else _working.discard)(self)
            _rested.notify_all()

    def stop(self) -> None:
        with self._changed:
            self._stopped = True
            self._waiting.appendleft(None)
            self._changed.notify()

    def _serve(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting)
                job = self._waiting.popleft()
            if job is None:
                return
            try:
                with self._being(at_work=True):
                    result = job.work()
                is_painted.wait(self._patience)
                self._receiver.post_message(Finished(self, job, result, None))
            except Exception as error:
                self._receiver.post_message(Finished(self, job, None, error))
