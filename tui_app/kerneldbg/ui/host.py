"""What the app lends to the bench: its threads, its messages, and how it was called."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from textual.app import App

from kerneldbg.errors import KerneldbgError
from kerneldbg.faults import describe
from kerneldbg.text import printable
from kerneldbg.ui.call import Call
from kerneldbg.ui.jobs import Jobs

if TYPE_CHECKING:
    from kerneldbg.session import Session
    from kerneldbg.session.shown import Stage
    from kerneldbg.session.watching import Watch


class Host(App[None]):
    def __init__(self, call: Call) -> None:
        super().__init__()
        self.call = call
        self.session: Session | None = None
        # The stage to select at first and the one to pin, if the call named them.
        self.opening: Sequence[Stage | None] = (None, None)
        self.watched: Watch | None = None
        # The first fault of ours that it survived.
        self.fault: Exception | None = None
        # One thread compiles and runs, and one makes what the user asked to see. The linked pane
        # and chores, such as indexing a log, have their own, so that no step waits for them.
        self.threads = [Jobs(self), Jobs(self), Jobs(self), Jobs(self, urgent=True)]
        self.checks, self.links, self.chores, self.views = self.threads
        self._last_input = 0.0

    @property
    def is_untouched(self) -> bool:
        """Until the user presses a key, the app may move to what they most need to see."""
        return not self._last_input and not any(self.opening)

    def complain(self, error: Exception | str) -> None:
        if not isinstance(error, str | KerneldbgError | OSError):
            self.fault = self.fault or error
        text = error if isinstance(error, str) else describe(error)
        self.notify(printable(text), severity="error", timeout=12, markup=False)

    def tell(self, text: str) -> None:
        self.notify(printable(text), markup=False)
