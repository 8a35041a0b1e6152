"""The app: opens traces and shows errors. The first frame comes before the engine is imported."""

from __future__ import annotations

import asyncio
import gc
import os
import signal
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

from textual import events
from textual.app import ComposeResult, SystemCommand
from textual.binding import Binding, BindingType
from textual.screen import Screen
from textual.widgets import Static

from kerneldbg.errors import KerneldbgError
from kerneldbg.faults import SIGNALLED
from kerneldbg.ui.call import Call
from kerneldbg.ui.host import Host
from kerneldbg.ui.jobs import Finished, is_painted
from kerneldbg.ui.keys import ACTIONS

if TYPE_CHECKING:
    from kerneldbg.session import Session
    from kerneldbg.session.shown import Trace
    from kerneldbg.ui.workbench import Workbench

Start = Callable[[], "tuple[Session, Sequence[Trace]]"]
Read = Callable[["Session"], "Sequence[Trace]"]
NICENESS = 10
GC_THRESHOLDS = 1000, 4, 150


class Debugger(Host):
    TITLE = "kerneldbg"
    CSS_PATH = "app.tcss"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("ctrl+c", "quit", show=False, priority=True),
        Binding("q", "quit", show=False),
        Binding("escape", "clear_messages", show=False),
    ]

    def __init__(self, start: Start, call: Call | None = None) -> None:
        super().__init__(call or Call())
        self._start = start
        # Someone who only opens a file has not asked for its code to run.
        self.wary = True
        # The signals that end it in good order. They are for the owner of the process to give.
        self.signals: Sequence[int] = ()
        self.workbench: Workbench | None = None
        # Why the app could not start or go on, if it could not.
        self.failure: Exception | None = None

    def compose(self) -> ComposeResult:
        yield Static("kerneldbg\n\nopening…", id="splash")

    def on_mount(self) -> None:
        if self.theme == "textual-dark":
            # Shades that are rounded to sixteen colours hide the text on them.
            few_colours = self.console.color_system == "standard" and not self.is_headless
            self.theme = "ansi-dark" if few_colours else "tokyo-night"
        self.views.after_paint(lambda: self.views.submit("open", self._start, self._started))
        for number in self.signals:
            if signal.getsignal(number) != signal.SIG_IGN:
                asyncio.get_running_loop().add_signal_handler(number, self._signalled, number)

    def _signalled(self, number: int) -> None:
        """Textual waits until its last words are written, so they need somewhere to go."""
        if sys.__stderr__ and not (self.is_headless or os.isatty(0)):
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.__stderr__.fileno())
        self.exit(return_code=SIGNALLED + number)

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.Key | events.MouseDown) and not event.is_forwarded:
            self._last_input = time.monotonic()
            self._clear_the_way()
        await super().on_event(event)

    def _clear_the_way(self) -> None:
        """The garbage collector and the drawing ahead stand still from a key until its frame."""
        if not self.is_headless and gc.isenabled():
            gc.disable()
            is_painted.clear()
            self.views.after_paint(gc.enable)
            self.views.after_paint(is_painted.set)

    def post_display_hook(self) -> None:
        self.views.painted()

    async def run_action(self, *action: Any, **options: Any) -> bool:
        """A key that fails costs the user nothing but that key."""
        try:
            return await super().run_action(*action, **options)
        except Exception as error:
            self.complain(error)
            return True

    def _fatal_error(self) -> None:
        """Textual would print a traceback here. Our caller tells of `failure` instead."""
        self.failure = self.failure or self._exception
        self.panic()

    def on_unmount(self) -> None:
        for each in self.threads:
            each.stop()
        if self.session:
            self.session.cancel()
            self.session.close()

    @property
    def busy(self) -> bool:
        starting = self.workbench is not None and not self.workbench.ready
        return starting or any(each.undelivered for each in self.threads)

    def on_finished(self, message: Finished) -> None:
        try:
            message.deliver()
        except Exception as error:
            if self.session is None:
                self.failure = error
                self.exit()
            else:
                self.complain(error)

    def action_clear_messages(self) -> None:
        self.clear_notifications()
        if self.workbench:
            self.workbench.bench.activity.conclude("")

    def _started(self, opened: tuple[Session, Sequence[Trace]]) -> None:
        self.session, traces = opened
        if not self.is_headless:
            self.session.lower_priority(NICENESS)
            # A full collection stops every thread, so it is to be rare, and to skip our imports.
            gc.freeze()
            gc.set_threshold(*GC_THRESHOLDS)
        self.session.wary = self.wary
        if traces:
            self._show(traces)
        else:
            self.action_pick()

    def _show(self, traces: Sequence[Trace]) -> None:
        from kerneldbg.ui.workbench import Workbench

        assert self.session
        if self.workbench:
            while self.screen is not self.workbench:
                self.pop_screen()
            self.workbench.open(traces)
        else:
            self.workbench = Workbench(self, self.session, traces)
            self.push_screen(self.workbench)

    def action_pick(self) -> None:
        from kerneldbg.ui.screens.picker import Picker

        self._unless_unsaved("Open another file", lambda: self.push_screen(Picker(), self._picked))

    async def action_quit(self) -> None:
        self._unless_unsaved("Quit", self.exit)

    def _unless_unsaved(self, deed: str, do: Callable[[], object]) -> None:
        if not (count := self.workbench.bench.branches.unsaved if self.workbench else 0):
            do()
            return
        from kerneldbg.ui.screens.dialogs import confirm

        question = f"{count} {'branches are' if count > 1 else 'branch is'} not saved"
        if getattr(self.screen, "heading", "") == question:
            self.pop_screen()
        confirm(self, question, f"{deed} without saving", do)

    def action_optimise(self) -> None:
        from kerneldbg.session.optimisers import levels_of, model_of

        assert self.workbench
        path = model_of(self.workbench.bench.trace)

        def start() -> None:
            self.tell("ONNX Runtime is optimising the model…")
            self._open(path, lambda s: [levels_of(path, s.options, s.settings)], "onnxruntime")

        self._unless_unsaved("Open its levels", start)

    def _picked(self, path: str | None) -> None:
        if path is not None:
            self._open(path, lambda session: session.open([path], lazily=not self.watched))
        elif not self.workbench:
            self.exit()

    def _open(self, path: str, read: Read, *flags: str) -> None:
        """`flags` are those with which a command would read it so."""
        session = self.session
        assert session

        def attempt() -> Sequence[Trace] | KerneldbgError:
            try:
                return read(session)
            except KerneldbgError as error:
                return error

        # Making stages takes long enough to hold up the views of the trace that is still shown.
        thread = self.chores if flags else self.views
        thread.submit("open", attempt, partial(self._opened, path, read, flags))

    def _opened(
        self, path: str, read: Read, flags: Sequence[str], traces: Sequence[Trace] | KerneldbgError
    ) -> None:
        if not isinstance(traces, KerneldbgError):
            if self.watched:
                from kerneldbg.session.watching import Watch

                self.watched = Watch([path], read)
            self.call, self.opening = self.call.of_another(path, flags), (None, None)
            self._show(traces)
            return
        self.complain(traces)
        if not self.workbench:
            self.action_pick()

    def get_system_commands(self, screen: Screen[object]) -> Iterable[SystemCommand]:
        for each in ACTIONS if screen is self.workbench else ():
            yield SystemCommand(
                each.help,
                f"Key: {each.keys}".replace("[", r"\["),
                partial(self.run_action, each.bound, screen),
            )
        yield SystemCommand("Theme", "Choose a light or a dark theme", self.action_change_theme)
