"""Lines stages up off the app's thread and, where it can, before the user steps to them."""

from collections.abc import Callable, Iterator, MutableMapping, Sequence
from dataclasses import dataclass
from itertools import takewhile

from kerneldbg.caches import recent
from kerneldbg.session import Session
from kerneldbg.session.comparison import Comparison
from kerneldbg.session.lining_up import Wanted, lined_up
from kerneldbg.session.remote import Replica
from kerneldbg.session.shown import Stage, Trace
from kerneldbg.ui.jobs import Jobs, between_frames

# A row takes a few kilobytes. Views stop being made ahead before they would push each other out.
KEPT_ROWS, AHEAD_ROWS, LEAST_ROWS = 16_000, 9000, 800


@dataclass(frozen=True)
class View:
    """Two stages, lined up."""

    left: Stage | None
    right: Stage
    comparison: Comparison


def _size(view: View) -> int:
    return max(len(view.comparison.all_rows), LEAST_ROWS)


class Views:
    """`draw_ahead` draws a row at each step."""

    def __init__(
        self, session: Session, jobs: Jobs, draw_ahead: Callable[[View], Iterator[None]]
    ) -> None:
        self.traces: Sequence[Trace] = ()
        self._replica = Replica(session, jobs, urgent=True)
        self._jobs, self._draw_ahead = jobs, draw_ahead
        self._ready: MutableMapping[Wanted, View] = recent(_size, KEPT_ROWS)
        self._awaited: tuple[Wanted, Callable[[View], None]] | None = None
        self._likely: Sequence[Wanted] = ()
        self._making: Wanted | None = None

    def fetch(self, wanted: Wanted, show: Callable[[View], None]) -> bool:
        """True if it was ready. If not it is shown later, unless another is fetched first."""
        self._awaited, self._likely = (wanted, show), ()
        self._go_on()
        return self._awaited is None

    def prepare(self, likely: Sequence[Wanted]) -> None:
        """The likeliest come first."""
        self._likely = likely
        self._go_on()

    def _next_ahead(self) -> Wanted | None:
        rows = 0
        for wanted in self._likely:
            if not (view := self._ready.get(wanted)):
                return wanted
            if (rows := rows + _size(view)) > AHEAD_ROWS:
                break
        return None

    def _go_on(self) -> None:
        if self._awaited and (view := self._ready.get(self._awaited[0])):
            (_, show), self._awaited = self._awaited, None
            show(view)
        if self._making:
            return
        if not (wanted := self._awaited[0] if self._awaited else self._next_ahead()):
            return
        self._making = wanted

        def make() -> View | Exception:
            try:
                view = View(wanted.left, wanted.right, lined_up(wanted, self._replica, self.traces))
                # One that the user awaits is drawn by its frame.
                between_frames(takewhile(lambda _: not self._awaited, self._draw_ahead(view)))
                return view
            except Exception as error:
                return error

        self._jobs.submit("view", make, self._made)

    def _made(self, outcome: View | Exception) -> None:
        """A stage that cannot be shown is news only to a user who asked for it."""
        assert self._making
        wanted, self._making = self._making, None
        if isinstance(outcome, View):
            self._ready[wanted] = outcome
            if _size(outcome) > KEPT_ROWS - AHEAD_ROWS:
                self._likely = ()
        elif self._awaited and self._awaited[0] == wanted:
            self._awaited = None
            raise outcome
        else:
            self._likely = ()
        self._go_on()
