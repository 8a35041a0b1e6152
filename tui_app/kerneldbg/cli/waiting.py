"""What `check` says while it works: how far it is, and the first wrong stage once it is certain."""

from __future__ import annotations

import contextlib
import sys
import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from kerneldbg.cli.terminal import say
from kerneldbg.errors import InputError

if TYPE_CHECKING:
    from kerneldbg.session import Session
    from kerneldbg.session.pace import Pace
    from kerneldbg.trace.stage import Stage
    from kerneldbg.trace.trace import Trace

# A short check needs no estimate and no early news, and a pipe hears only this often.
TERMINAL_SECONDS, PIPE_SECONDS = 2.0, 30.0
TICK_SECONDS = 0.5


class Waiting:
    """`update` rewrites a terminal's last line. A thread keeps it going through a long stage."""

    def __init__(self, session: Session, pace: Pace, update: Callable[[str], None]) -> None:
        self._session, self._pace, self._update = session, pace, update
        self._is_terminal = bool(sys.stderr and sys.stderr.isatty())
        self._started = self._said = time.monotonic()
        self._in_hand: tuple[Trace, Stage] | None = None
        self._blamed: set[Trace] = set()
        self._count, self._counted = "", self._started
        self._speaking, self._closed = threading.Lock(), threading.Event()
        self._ticker = threading.Thread(target=self._tick, daemon=True)

    def announce(self, trace: Trace, stage: Stage) -> None:
        with self._speaking:
            self._in_hand = trace, stage
            self._speak()
        # No sooner, since a process with threads cannot fork the pool.
        if not self._ticker.ident:
            self._ticker.start()

    def hush(self) -> None:
        """Until the next check begins, so that a report can be printed."""
        with self._speaking:
            self._in_hand = None
            self._update("")

    def close(self) -> None:
        self._closed.set()
        if self._ticker.ident:
            self._ticker.join()

    def _tick(self) -> None:
        with contextlib.suppress(InputError, OSError):
            while not self._closed.wait(TICK_SECONDS):
                with self._speaking:
                    self._speak()

    def _speak(self) -> None:
        if not self._in_hand:
            return
        now, (trace, stage) = time.monotonic(), self._in_hand
        text = f"checking {trace.name}: {trace.title(stage)}"
        if now - self._started < (TERMINAL_SECONDS if self._is_terminal else PIPE_SECONDS):
            self._update(text)
            return
        is_due = not self._is_terminal and now - self._said >= PIPE_SECONDS
        if is_due or now - self._counted >= TICK_SECONDS:
            self._blame(trace)
            if is_due or self._is_terminal:
                self._count = _count(*self._pace.at(now))
            self._counted = now
        self._update(self._count + text)
        if is_due:
            self._said = now
            say(f"kerneldbg: {self._count}{text}", err=True)

    def _blame(self, trace: Trace) -> None:
        if trace not in self._blamed and (bad := self._session.certain_first_bad(trace)):
            self._blamed.add(trace)
            self._update("")
            say(f"kerneldbg: {trace.name}: first wrong stage: {trace.title(bad)}", err=True)


def _count(done: int, total: int, seconds: float | None) -> str:
    left = "" if seconds is None else f", about {_roughly(seconds)} left"
    return f"{done:,} of {total:,} checks{left}; "


def _roughly(seconds: float) -> str:
    if seconds >= 100:
        return f"{seconds / 60:.0f} min"
    return f"{max(seconds, 1):.0f} s" if seconds < 20 else f"{round(seconds / 5) * 5} s"
