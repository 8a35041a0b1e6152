"""Reads watched files again when they change, and puts the user back where they were."""

from collections.abc import Sequence

from textual.screen import ModalScreen

from kerneldbg.errors import KerneldbgError
from kerneldbg.session import Session
from kerneldbg.session.shown import Trace
from kerneldbg.session.watching import Bookmark, Watch, successors
from kerneldbg.ui.actions import switcher
from kerneldbg.ui.bench import Bench, Follower

POLL_SECONDS = 0.4


class Reloader(Follower):
    def __init__(self, bench: Bench) -> None:
        super().__init__(bench)
        # What was read and is yet to be shown, and the watch that it came from.
        self._fresh: tuple[Watch, Sequence[Trace]] | None = None

    def start(self) -> None:
        if self._bench.app.watched:
            self._bench.screen.set_interval(POLL_SECONDS, self.poll)

    def poll(self) -> None:
        bench, watch = self._bench, self._bench.app.watched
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

        bench.app.views.submit("watch", read, arrived)

    @property
    def _free(self) -> bool:
        """A dialog holds stages of the old trace, so the new one waits until it closes."""
        on_grid = switcher.opens_on_grid(self._bench.traces)
        return self._bench.app.screen is self._bench.screen or (
            on_grid and not isinstance(self._bench.app.screen, ModalScreen)
        )

    def _fail(self, error: KerneldbgError) -> None:
        self._fresh = None
        self._bench.unreadable.show(error)

    def _swap(self) -> None:
        if self._fresh and self._free:
            (watch, traces), self._fresh = self._fresh, None
            try:
                if watch is self._bench.app.watched:
                    carry_over(self._bench, traces, self._bench.session)
            except KerneldbgError as error:
                self._fail(error)
        self._bench.checking.resume()


def carry_over(bench: Bench, traces: Sequence[Trace], session: Session) -> None:
    """Puts the user where they were, in what `session` has read anew. The bench must be at rest."""
    old, heirs = bench.trace, successors(bench.traces, traces)
    trace = heirs.get(old, traces[0])
    bench.branches.graft(heirs)
    if session is not bench.session:
        # They are the same files, so what the user let run may still run.
        for each in filter(bench.session.trusts, heirs):
            session.trust(heirs[each])
        bench.use(session)
    for source in {each.source for each in old.stages if each.source}:
        if (heir := Bookmark.of(old, source).nearest(trace)).program:
            session.lower(trace, heir)
    stage, pinned = (
        each and Bookmark.of(old, each).nearest(trace) for each in (bench.stage, bench.pinned)
    )
    for stale in (stage for each in bench.traces for stage in each.stages):
        session.results.pop(stale, None)
    bench.traces, bench.unreadable.display = traces, False
    bench.switch_to(trace, stage, pinned, bench.panes.right.line_number)
    if bench.app.screen is not bench.screen:
        bench.app.pop_screen()
        switcher.show_grid(bench)
