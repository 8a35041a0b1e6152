"""Reads watched files again when they change, and puts the user back where they were."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from textual.screen import ModalScreen
from textual.widgets import Static

from kerneldbg.errors import KerneldbgError
from kerneldbg.session.watching import Bookmark, Watch, successors
from kerneldbg.trace.trace import Trace
from kerneldbg.ui import grid
from kerneldbg.ui.palette import plain

if TYPE_CHECKING:
    from kerneldbg.ui.workbench import Workbench

POLL_SECONDS = 0.4


class Reloader(Static):
    """It is seen only while the files cannot be read, as their error."""

    def __init__(self, bench: Workbench) -> None:
        super().__init__()
        self._bench = bench
        # What was read and is yet to be shown, and the watch that it came from.
        self._fresh: tuple[Watch, Sequence[Trace]] | None = None

    def on_mount(self) -> None:
        if self._bench.debugger.watched:
            self.set_interval(POLL_SECONDS, self.poll)

    def poll(self) -> None:
        bench, watch = self._bench, self._bench.debugger.watched
        assert watch

        def read() -> Sequence[Trace] | KerneldbgError | None:
            try:
                return watch.read(bench.session) if watch.changed() else None
            except KerneldbgError as error:
                return error

        def arrived(outcome: Sequence[Trace] | KerneldbgError | None) -> None:
            if isinstance(outcome, KerneldbgError):
                self._fail(outcome)
            elif outcome:
                self._fresh = watch, outcome
            if self._fresh and self._free:
                bench.at_rest(self._swap)

        bench.debugger.views.submit("watch", read, arrived)

    @property
    def _free(self) -> bool:
        """A dialog holds stages of the old trace, so the new one waits until it closes."""
        on_grid = grid.opens_on_grid(self._bench.traces)
        return self.app.screen is self._bench or (
            on_grid and not isinstance(self.app.screen, ModalScreen)
        )

    def _fail(self, error: KerneldbgError) -> None:
        self._fresh, self.display = None, True
        self.update(plain(f"{error}. This is the last trace that could be read."))

    def _swap(self) -> None:
        if self._fresh and self._free:
            (watch, traces), self._fresh = self._fresh, None
            try:
                if watch is self._bench.debugger.watched:
                    self._show(traces)
            except KerneldbgError as error:
                self._fail(error)
        self._bench.checking.resume()

    def _show(self, traces: Sequence[Trace]) -> None:
        bench, old = self._bench, self._bench.trace
        heirs = successors(bench.traces, traces)
        trace = heirs.get(old, traces[0])
        bench.branches.graft(heirs)
        for source in {each.source for each in old.stages if each.source}:
            if (heir := Bookmark.of(old, source).nearest(trace)).program:
                bench.session.lower(trace, heir)
        stage, pinned = (
            each and Bookmark.of(old, each).nearest(trace) for each in (bench.stage, bench.pinned)
        )
        for stale in (stage for each in bench.traces for stage in each.stages):
            bench.session.results.pop(stale, None)
        bench.traces, self.display = traces, False
        bench.switch_to(trace, stage, pinned, bench.panes.right.line_number)
        if self.app.screen is not bench:
            self.app.pop_screen()
            grid.show_grid(bench)
