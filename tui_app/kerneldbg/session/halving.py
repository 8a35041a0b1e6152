"""The order that finds a wrong stage soonest: each function's ends, then halves."""

from collections.abc import Callable, Generator, Iterator, Mapping, Sequence

from kerneldbg.check.boxes import SEEMS_WRONG
from kerneldbg.check.result import Result
from kerneldbg.trace.stage import Stage
from kerneldbg.trace.trace import Trace

# What ran elsewhere says nothing of the stages before it, nor they of it.
_RUN_ELSEWHERE = ("recorded", "runtime")
# A glance would not see a fault that takes other inputs than these.
_ORDINARY = ("exact", "realistic")


Known = Callable[[Stage], Result | None]
Glimpses = Mapping[Stage, Result]


class Search:
    """Of one history. It only names the forms to check: `known` gives their results.

    While it `glances`, a form may get one of the `glimpses` instead.
    """

    def __init__(
        self, trace: Trace, history: Sequence[Stage], known: Known, glimpses: Glimpses
    ) -> None:
        self._trace, self._history, self._known = trace, [*history], known
        self._glimpses, self.glances = glimpses, False
        self.start = trace.position(history[0])
        # The forms that lie between a reference and a form that was compared with it.
        self.spanned: list[Stage] = []
        # For each reference, the first form that is wrong.
        self.wrong: list[Stage] = []
        # As many forms as it expects still to check.
        self._ends, self._ahead = {history[0], history[-1]}, list[Stage]()
        self._order = self._search()

    @property
    def left(self) -> list[Stage]:
        return [*self._ends, *self._ahead]

    def next(self) -> Stage | None:
        """The same form again, until it has a result."""
        return next(self._order, None)

    def _search(self) -> Iterator[Stage]:
        """Goes back from the end, a reference at a time."""
        history = self._history
        while history:
            result = yield from self._result(end := history.pop())
            if result.status in ("not_run", "reference"):
                continue
            between: list[Stage] = []
            while history and self._spans(end, history[-1]):
                between.insert(0, history.pop())
            self.spanned += between
            if result.fails:
                self.wrong.append((yield from self._first_wrong(between, end, result)))

    def _spans(self, end: Stage, form: Stage) -> bool:
        self._trace.settle(form)
        reference = self._trace.reference(end)
        is_held_to_it = form is not reference and self._trace.reference(form) is reference
        return is_held_to_it and {form.level, end.level}.isdisjoint(_RUN_ELSEWHERE)

    def _first_wrong(
        self, between: list[Stage], end: Stage, failure: Result
    ) -> Generator[Stage, None, Stage]:
        """Glances find the likely place. Only checks in full, which start there, decide it."""
        seen: list[Stage] = []
        if failure.witness and failure.witness.inputs.kind in _ORDINARY:
            self.glances = True
            guess = yield from self._halve([*between], end, seen)
            self.glances = False
            leading = between if guess is end else between[: between.index(guess) + 1]
            seen = [each for each in reversed(leading) if each in seen]
        return (yield from self._halve(between, end, seen))

    def _halve(
        self, between: list[Stage], bad: Stage, seen: list[Stage]
    ) -> Generator[Stage, None, Stage]:
        """It tries those that were `seen` first, and adds the forms that it tries."""
        while between:
            self._ahead = between[: len(between).bit_length()]
            middle = next((between.index(e) for e in seen if e in between), len(between) // 2)
            seen.append(between[middle])
            result = yield from self._result(between[middle])
            if result.fails:
                between, bad = between[:middle], between[middle]
            elif result.status == "not_run":
                del between[middle]
            else:
                between = between[middle + 1 :]
        self._ahead = []
        return bad

    def _result(self, form: Stage) -> Generator[Stage, None, Result]:
        while True:
            if self.glances and (glimpse := self._glimpses.get(form)):
                return Result("differs" if glimpse == SEEMS_WRONG else "match")
            if result := self._known(form):
                return result
            yield form


class Halving:
    """Searches the histories of a trace, those that start first before the others."""

    def __init__(
        self, trace: Trace, forms: Sequence[Stage], known: Known, glimpses: Glimpses
    ) -> None:
        self._trace, self._stages = trace, [*trace.stages]
        self._searches = [Search(trace, each, known, glimpses) for each in histories(trace, forms)]
        self._spanned: list[Stage] = []
        self._wrong: list[int] = []
        # The earliest wrong stage, once no function that is still to be searched starts before it.
        self.first_bad: Stage | None = None

    @property
    def is_current(self) -> bool:
        return self._stages == self._trace.stages

    @property
    def left(self) -> list[Stage]:
        """If no further function is wrong."""
        return [form for each in [*self._searches] for form in each.left]

    @property
    def glances(self) -> bool:
        """Whether a glance will do for the form that it has named."""
        return self._searches[0].glances

    def next(self) -> Stage | None:
        while self._searches:
            if form := self._searches[0].next():
                return form
            done = self._searches.pop(0)
            self._spanned += done.spanned
            self._wrong += map(self._trace.position, done.wrong)
            start = self._searches[0].start if self._searches else len(self._stages)
            if self._wrong and min(self._wrong) <= start:
                self.first_bad = self._stages[min(self._wrong)]
        return None

    def skipped(self) -> list[Stage]:
        """The forms that were found to be spanned since it was last asked."""
        spanned, self._spanned = self._spanned, []
        return spanned


def with_code(trace: Trace) -> list[Stage]:
    return [each for each in trace.forms() if each.level != "asm" and not each.host]


def histories(trace: Trace, forms: Sequence[Stage]) -> list[list[Stage]]:
    """The way to each form that no other goes on from. Those that start first come first."""
    before: dict[Stage, Stage | None] = dict.fromkeys(forms)
    for form in forms:
        earlier = trace.earlier(form)
        while earlier and earlier not in before:
            earlier = earlier.same_as or trace.earlier(earlier)
        before[form] = earlier
    continued = set(before.values())
    ways = [[each] for each in forms if each not in continued]
    for history in ways:
        while earlier := before[history[-1]]:
            history.append(earlier)
        history.reverse()
    return sorted(ways, key=lambda each: trace.position(each[0]))
