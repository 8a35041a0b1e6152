"""The order that finds a wrong stage soonest: each function's ends, then halves."""

from collections.abc import Callable, Generator, Iterator, Sequence

from kerneldbg.check.result import Result
from kerneldbg.trace.stage import Stage
from kerneldbg.trace.trace import Trace

# What ran elsewhere says nothing of the stages before it, nor they of it.
_RUN_ELSEWHERE = ("recorded", "runtime")


class Halving:
    """It only names the forms to check. `known` gives the result of one that has been."""

    def __init__(
        self, trace: Trace, forms: Sequence[Stage], known: Callable[[Stage], Result | None]
    ) -> None:
        self._trace, self._known = trace, known
        self._stages = [*trace.stages]
        self._histories = _histories(trace, forms)
        # The forms that lie between a reference and a form that was compared with it.
        self.spanned: list[Stage] = []
        # The earliest wrong stage, once no function that is still to be searched starts before it.
        self.first_bad: Stage | None = None
        self._halves = 0
        self._order = self._search_all()

    @property
    def is_current(self) -> bool:
        return self._stages == self._trace.stages

    @property
    def checks_left(self) -> int:
        """If no further function is wrong."""
        return 2 * len(self._histories) + self._halves

    def next(self) -> Stage | None:
        """The same form again, until it has a result."""
        return next(self._order, None)

    def _search_all(self) -> Iterator[Stage]:
        position, wrong = self._trace.position, list[int]()
        while self._histories:
            wrong += map(position, (yield from self._search(self._histories[0])))
            del self._histories[0]
            starts = (position(each[0]) for each in self._histories)
            if wrong and min(wrong) <= next(starts, len(self._stages)):
                self.first_bad = self._stages[min(wrong)]

    def _search(self, history: list[Stage]) -> Generator[Stage, None, list[Stage]]:
        """Goes back from its end, a reference at a time. Gives the first wrong form of each."""
        wrong = []
        while history:
            result = yield from self._result(end := history.pop())
            if result.status in ("not_run", "reference"):
                continue
            between: list[Stage] = []
            while history and self._spans(end, history[-1]):
                between.insert(0, history.pop())
            self.spanned += between
            if result.fails:
                wrong.append((yield from self._halve(between, end)))
        return wrong

    def _spans(self, end: Stage, form: Stage) -> bool:
        self._trace.settle(form)
        reference = self._trace.reference(end)
        is_held_to_it = form is not reference and self._trace.reference(form) is reference
        return is_held_to_it and {form.level, end.level}.isdisjoint(_RUN_ELSEWHERE)

    def _halve(self, between: list[Stage], bad: Stage) -> Generator[Stage, None, Stage]:
        while between:
            self._halves, middle = len(between).bit_length(), len(between) // 2
            result = yield from self._result(between[middle])
            if result.fails:
                between, bad = between[:middle], between[middle]
            elif result.status == "not_run":
                del between[middle]
            else:
                between = between[middle + 1 :]
        self._halves = 0
        return bad

    def _result(self, form: Stage) -> Generator[Stage, None, Result]:
        while not (result := self._known(form)):
            yield form
        return result


def _histories(trace: Trace, forms: Sequence[Stage]) -> list[list[Stage]]:
    """The way to each form that no other goes on from. Those that start first come first."""
    before: dict[Stage, Stage | None] = dict.fromkeys(forms)
    for form in forms:
        earlier = trace.earlier(form)
        while earlier and earlier not in before:
            earlier = earlier.same_as or trace.earlier(earlier)
        before[form] = earlier
    continued = set(before.values())
    histories = [[each] for each in forms if each not in continued]
    for history in histories:
        while earlier := before[history[-1]]:
            history.append(earlier)
        history.reverse()
    return sorted(histories, key=lambda each: trace.position(each[0]))
