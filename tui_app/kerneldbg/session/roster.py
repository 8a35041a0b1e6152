"""Which of a trace's stages are listed, and in what order."""

from collections import Counter
from dataclasses import dataclass, field

from kerneldbg.check.verdict import Report
from kerneldbg.trace.stage import Stage
from kerneldbg.turns import giving_way


@dataclass(frozen=True)
class Filters:
    # The stages whose lowerings are folded away.
    folded: frozenset[Stage]
    hide_unchanged: bool
    hide_host: bool
    # The one function that is listed, if the user chose one.
    only: str | None


@dataclass(frozen=True)
class Roster:
    """A log's stages are grouped by function. A new failure or a gap is never hidden."""

    stages: list[Stage] = field(default_factory=list)
    functions: dict[str, list[Stage]] = field(default_factory=dict)
    # The place of each stage, hidden or not.
    places: dict[Stage, int] = field(default_factory=dict)
    # How many are hidden, by the reason.
    hidden: Counter[str] = field(default_factory=Counter)
    unchecked: frozenset[Stage] = frozenset()

    @staticmethod
    def of(report: Report, filters: Filters, settled: bool = False) -> "Roster":
        """Until the verdict is `settled`, a later comparison may yet span any step."""
        roster = Roster(unchecked=frozenset(report.unchecked if settled else ()))
        lowerings: dict[Stage, list[Stage]] = {}
        forks: dict[Stage, list[Stage]] = {}
        for stage in giving_way(list(report.trace.stages)):
            if parent := report.trace.branches.get(stage):
                forks.setdefault(parent, []).append(stage)
            elif not stage.source:
                roster.functions.setdefault(stage.function, []).append(stage)
            elif stage.source not in filters.folded:
                lowerings.setdefault(stage.source, []).append(stage)

        def under(stage: Stage) -> list[Stage]:
            branches = (each for fork in forks.get(stage, ()) for each in under(fork))
            return [stage, *lowerings.get(stage, ()), *branches]

        groups = [each for name, each in roster.functions.items() if filters.only in (None, name)]
        listed = [s for group in groups for each in giving_way(group) for s in under(each)]
        # A log with nothing but host code has nothing for it to be in the way of.
        hide_host = filters.hide_host and not all(stage.host for stage in listed)
        for place, stage in enumerate(giving_way(listed)):
            roster.places[stage] = place
            host, unchanged = hide_host and stage.host, filters.hide_unchanged and stage.unchanged
            is_news = report[stage].fails and not _repeats_failure(report, stage)
            if (host or unchanged) and not (is_news or stage in roster.unchecked):
                roster.hidden["host" if host else "unchanged"] += 1
            else:
                roster.stages.append(stage)
        return roster


def _repeats_failure(report: Report, stage: Stage) -> bool:
    before = stage.same_as or report.trace.parent(stage)
    return stage.unchanged and before is not None and report[before].fails
