"""Which of a trace's stages are listed, in what order, and under which folds."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Literal

from kerneldbg.check.verdict import Report
from kerneldbg.session.checks import HELD
from kerneldbg.trace.stage import Stage
from kerneldbg.trace.trace import Trace

# A trace of more stages than this is listed by phase, and its folds begin closed.
SHORT_TRACE = 24
# The stages that changed the code, those that may have changed a value, or all.
Showing = Literal["code", "values", "all"]
_UNCOMPARED = "reference", "not_run"


class Standing(IntEnum):
    """Several stages stand as the greatest of them does, so a wrong one is never outweighed."""

    # It has nothing to check, or a comparison of other stages spans it.
    NOT_RUN = 0
    REFERENCE = 1
    MATCH = 2
    WAITING = 3
    UNCHECKED = 4
    FAIL = 5


@dataclass(frozen=True)
class Filters:
    # The stages whose lowerings are folded away.
    folded: frozenset[Stage] = frozenset()
    showing: Showing = "code"
    hide_host: bool = True
    # The one function that is listed, if the user chose one.
    only: str | None = None


@dataclass(frozen=True)
class Fold:
    """A phase, or a function or a pipeline. It holds the stages at `places`, hidden or not."""

    # It outlasts the roster, so that a fold stays open while the log grows.
    key: tuple[Hashable, ...]
    title: str
    places: range
    standing: Standing
    listed: int
    folds: Sequence[Fold]


@dataclass(frozen=True)
class Roster:
    """A new failure or a gap is never hidden."""

    # Every stage, by phase and then by function, and how each stands.
    order: list[Stage] = field(default_factory=list)
    standings: list[Standing] = field(default_factory=list)
    places: dict[Stage, int] = field(default_factory=dict)
    # The places of those that the filters leave.
    listed: list[int] = field(default_factory=list)
    folds: list[Fold] = field(default_factory=list)
    functions: dict[str, list[Stage]] = field(default_factory=dict)
    # How many are hidden, by the reason.
    hidden: Counter[str] = field(default_factory=Counter)
    unchecked: frozenset[Stage] = frozenset()
    first_bad: Stage | None = None
    is_long: bool = False

    @staticmethod
    def of(report: Report, filters: Filters, settled: bool = False) -> Roster:
        """Until the verdict is `settled`, a later comparison may yet span any step."""
        roster = Roster(
            unchecked=frozenset(report.unchecked if settled else ()),
            first_bad=report.first_bad,
            is_long=len(report.trace.given) > SHORT_TRACE,
        )
        headings = roster._arrange(report.trace, filters.folded)
        # A log with nothing but host code has nothing for it to be in the way of.
        chosen = roster.functions.get(filters.only, []) if filters.only else roster.order
        hide_host = filters.hide_host and not all(stage.host for stage in chosen)
        for place, stage in enumerate(roster.order):
            roster.places[stage] = place
            roster.standings.append(roster._standing(report, stage, settled))
            if filters.only not in (None, headings[place][2]):
                continue
            is_news = report[stage].fails and not _repeats_failure(report, stage)
            if is_news and filters.showing == "values":
                is_news = not keeps_values(report, stage)
            why = "host" if hide_host and stage.host else _dullness(report, stage, filters.showing)
            if why and not (is_news or stage in roster.unchecked):
                roster.hidden[why] += 1
            else:
                roster.listed.append(place)
        roster.folds.extend(roster._folds(headings, range(len(headings)), set(roster.listed), ()))
        return roster

    def _arrange(self, trace: Trace, folded: frozenset[Stage]) -> list[tuple[str, str, str]]:
        """Fills `order`, and gives each stage's phase, inner heading and function."""
        lowerings: dict[Stage, list[Stage]] = {}
        forks: dict[Stage, list[Stage]] = {}
        given = []
        for stage in list(trace.stages):
            if parent := trace.branches.get(stage):
                forks.setdefault(parent, []).append(stage)
            elif not stage.source:
                given.append(stage)
                self.functions.setdefault(stage.function, []).append(stage)
            elif stage.source not in folded:
                lowerings.setdefault(stage.source, []).append(stage)

        def under(stage: Stage) -> list[Stage]:
            branches = (each for fork in forks.get(stage, ()) for each in under(fork))
            return [stage, *lowerings.get(stage, ()), *branches]

        phases = {each: trace.phase(each) for each in given} if self.is_long else {}
        names = dict.fromkeys(form.function for each in given for form in (each, *each.parts))
        ranks = {name: rank for rank, name in enumerate(names)}
        headings = []
        for stage in sorted(given, key=lambda each: (phases.get(each, ()), ranks[each.function])):
            own = under(stage)
            self.order.extend(own)
            title = f"@{stage.function}" if stage.function else stage.group
            headings += [(phases[stage].name if phases else "", title, stage.function)] * len(own)
        return headings

    def _standing(self, report: Report, stage: Stage, settled: bool) -> Standing:
        result = report[stage]
        if result.fails:
            return Standing.FAIL
        if stage in self.unchecked:
            return Standing.UNCHECKED
        if result.status != "not_run":
            return Standing[result.status.upper()]
        is_open = not settled or result is HELD or stage not in report.results
        return Standing.WAITING if is_open and not stage.host else Standing.NOT_RUN

    def _folds(
        self,
        headings: Sequence[Sequence[str]],
        places: range,
        listed: set[int],
        outer: tuple[Hashable, ...],
        depth: int = 0,
    ) -> Iterator[Fold]:
        """A heading that would stand alone is left out. Stages with none are in no fold."""
        if depth > 1:
            return
        runs = [(k, [*g]) for k, g in itertools.groupby(places, lambda n: headings[n][depth])]
        if len(runs) == 1:
            yield from self._folds(headings, places, listed, outer, depth + 1)
            return
        seen = Counter[str]()
        for title, run in runs:
            own = range(run[0], run[-1] + 1)
            key = *outer, (title, seen[title])
            seen[title] += 1
            standing = max(self.standings[own.start : own.stop])
            inner = [*self._folds(headings, own, listed, key, depth + 1)]
            fold = Fold(key, title, own, standing, len(listed.intersection(own)), inner)
            yield from [fold] if title else inner


def _repeats_failure(report: Report, stage: Stage) -> bool:
    before = stage.same_as or report.trace.parent(stage)
    return stage.unchanged and before is not None and report[before].fails


def _dullness(report: Report, stage: Stage, showing: Showing) -> str:
    """Why the filter hides it, if it does."""
    if stage.unchanged and showing != "all":
        return "unchanged"
    return "same values" if showing == "values" and keeps_values(report, stage) else ""


def keeps_values(report: Report, stage: Stage) -> bool:
    """Whether all that its pass changed was run, and gave what the form before it gave."""
    called = report.trace.includes(stage)
    # A callee that could not be compared on its own has run as a part of its caller.
    parts = (e for e in stage.parts if e not in called or report.own(e).status not in _UNCOMPARED)
    return all(_gives_the_same(report, form) for form in (stage, *parts))


def _gives_the_same(report: Report, form: Stage) -> bool:
    trace, own = report.trace, report.own(form)
    earlier = form.same_as if form.same_as and form.function else trace.earlier(form)
    while earlier and report.own(earlier).status == "not_run":
        earlier = trace.earlier(earlier)
    if not earlier or own.status == "not_run":
        return False
    before = report.own(earlier)
    if earlier is form.same_as:
        return True
    if own.fails or before.fails:
        return own.repeats(before) and own.mismatches == before.mismatches
    if own.status == "reference":
        return False
    if own.examples and own.effects.keys().isdisjoint(before.effects):
        # Both may stray from the reference, but they met no inputs in common.
        return False
    return not (own.effects_since(before) or before.effects_since(own))
