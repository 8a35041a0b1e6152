"""What the checks in one process have learnt, as a copy of its session can take it over."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from kerneldbg.session.session import Session
from kerneldbg.trace.stage import Stage
from kerneldbg.trace.trace import Trace

# A trace's findings, its guesses and its doubt.
Notes = tuple[list[str], list[str], str]


@dataclass(frozen=True)
class News:
    # For each of the session's `tables`, what has changed. None stands for an entry that has gone.
    entries: list[dict[Stage, Any]]
    references: list[tuple[Trace, Stage, Stage]]
    notes: dict[Trace, Notes]

    def tell(self, session: Session) -> None:
        """Results come last, since another thread may look at any moment."""
        restarts, *_ = self.entries
        for stage, (trace, before) in restarts.items():
            trace.restart_if_folded(before, stage)
        for trace, stage, reference in self.references:
            trace.adopt(stage, reference)
        for trace, notes in self.notes.items():
            trace.findings, trace.guesses, trace.doubt = notes
        for table, changed in zip(session.tables, self.entries, strict=True):
            table.update({stage: each for stage, each in changed.items() if each is not None})
            for stage in (stage for stage, each in changed.items() if each is None):
                table.pop(stage, None)


class Reporter:
    def __init__(self, session: Session, traces: Sequence[Trace]) -> None:
        self._session, self._told = session, [dict(each) for each in session.tables]
        self._owners = {stage: trace for trace in traces for stage in trace.graph}
        self._noted = {trace: _notes(trace) for trace in traces}

    def news(self) -> News:
        """Since it was last asked."""
        tables = self._session.tables
        entries = [dict(_changes(*each)) for each in zip(self._told, tables, strict=True)]
        self._told = [dict(each) for each in tables]
        checked = {stage for each in entries for stage in each if self._session.known(stage)}
        references = [(t, s, t.reference(s)) for s in checked if (t := self._owners.get(s))]
        noted = {t: new for t, old in self._noted.items() if (new := _notes(t)) != old}
        self._noted |= noted
        return News(entries, references, noted)


def _changes(old: dict[Stage, Any], new: dict[Stage, Any]) -> Iterator[tuple[Stage, Any]]:
    yield from ((stage, each) for stage, each in new.items() if old.get(stage) is not each)
    yield from ((stage, None) for stage in old.keys() - new.keys())


def _notes(trace: Trace) -> Notes:
    return [*trace.findings], [*trace.guesses], trace.doubt
