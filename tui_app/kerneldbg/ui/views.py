"""Lines stages up off the app's thread and, where it can, before the user steps to them."""

from collections.abc import Callable, MutableMapping, Sequence
from dataclasses import dataclass

from kerneldbg.caches import recent
from kerneldbg.trace.stage import Stage
from kerneldbg.turns import Urgency
from kerneldbg.ui.comparison import Comparison
from kerneldbg.ui.jobs import Jobs

KEPT_ROWS, LEAST_ROWS = 30_000, 1000


@dataclass(frozen=True)
class Wanted:
    left: Stage | None
    right: Stage
    tree: bool
    metadata: bool


@dataclass(frozen=True)
class View:
    """Two stages, lined up."""

    left: Stage | None
    right: Stage
    comparison: Comparison

    @staticmethod
    def of(wanted: Wanted) -> "View":
        left, right = wanted.left, wanted.right
        tree = wanted.tree and right.program is not None
        before = (left.tree if tree else left.listing) if left else None
        comparison = Comparison.of(before, right.tree if tree else right.listing, wanted.metadata)
        return View(left, right, comparison)


class Views:
    def __init__(self, jobs: Jobs, draw_ahead: Callable[[View], None]) -> None:
        self._jobs, self._draw_ahead = jobs, draw_ahead
        self._ready: MutableMapping[Wanted, View] = recent(
            lambda view: max(len(view.comparison.all_rows), LEAST_ROWS), KEPT_ROWS
        )
        self._awaited: tuple[Wanted, Callable[[View], None]] | None = None
        self._ahead: list[Wanted] = []
        self._making: Wanted | None = None

    def fetch(self, wanted: Wanted, show: Callable[[View], None]) -> bool:
        """True if it was ready. If not it is shown later, unless another is fetched first."""
        self._awaited, self._ahead = (wanted, show), []
        self._go_on()
        return self._awaited is None

    def prepare(self, likely: Sequence[Wanted]) -> None:
        """The likeliest come first. They are looked up last, so that they are kept longest."""
        self._ahead = [each for each in likely[::-1] if not self._ready.get(each)][::-1]
        self._go_on()

    def _go_on(self) -> None:
        if self._awaited and (view := self._ready.get(self._awaited[0])):
            (_, show), self._awaited = self._awaited, None
            show(view)
        if self._making or not (self._awaited or self._ahead):
            return
        wanted = self._making = self._awaited[0] if self._awaited else self._ahead.pop(0)

        def make() -> View | Exception:
            try:
                self._draw_ahead(view := View.of(wanted))
                return view
            except Exception as error:
                return error

        self._jobs.submit("view", make, self._made, Urgency.NOW if self._awaited else Urgency.AHEAD)

    def _made(self, outcome: View | Exception) -> None:
        """A stage that cannot be shown is news only to a user who asked for it."""
        assert self._making
        wanted, self._making = self._making, None
        if isinstance(outcome, View):
            self._ready[wanted] = outcome
        elif self._awaited and self._awaited[0] == wanted:
            self._awaited = None
            raise outcome
        self._go_on()
