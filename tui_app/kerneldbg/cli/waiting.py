"""What `check` says while it works: how far it is, and the first wrong stage once it is certain."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from kerneldbg.cli.terminal import say

if TYPE_CHECKING:
    from kerneldbg.session import Session
    from kerneldbg.trace.stage import Stage
    from kerneldbg.trace.trace import Trace

# A short check needs no estimate and no early news, and a pipe hears only this often.
TERMINAL_SECONDS, PIPE_SECONDS = 2.0, 30.0
# Fewer checks than this say too little about the pace.
FEWEST_TIMED = 3


class Waiting:
    """`update` rewrites a terminal's last line."""

    def __init__(self, session: Session, update: Callable[[str], None]) -> None:
        self._session, self._update = session, update
        self._is_terminal = bool(sys.stderr and sys.stderr.isatty())
        self._started = self._said = time.monotonic()
        # For each trace, when its first check began, and how many have begun.
        self._paces: dict[Trace, tuple[float, int]] = {}
        self._blamed: set[Trace] = set()

    def announce(self, trace: Trace, stage: Stage) -> None:
        now = time.monotonic()
        since, done = self._paces.get(trace, (now, 0))
        self._paces[trace] = since, done + (not (stage.same_as or stage.host))
        text = f"checking {trace.name}: {trace.title(stage)}"
        if now - self._started < (TERMINAL_SECONDS if self._is_terminal else PIPE_SECONDS):
            self._update(text)
            return
        if trace not in self._blamed and (bad := self._session.certain_first_bad(trace)):
            self._blamed.add(trace)
            self._update("")
            say(f"kerneldbg: {trace.name}: first wrong stage: {trace.title(bad)}", err=True)
        if stage.same_as or not (self._is_terminal or now - self._said >= PIPE_SECONDS):
            return
        left = max(self._session.checks_left(trace), 1)
        pace = f", {_roughly((now - since) / done * left)} left" if done >= FEWEST_TIMED else ""
        text = f"{done:,} of {done + left:,} checks{pace}; {text}"
        self._update(text)
        if not self._is_terminal:
            self._said = now
            say(f"kerneldbg: {text}", err=True)


def _roughly(seconds: float) -> str:
    return f"about {max(seconds, 1):.0f} s" if seconds < 100 else f"about {seconds / 60:.0f} min"
