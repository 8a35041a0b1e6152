"""Where each case of a manifest goes: a row for each dtype and a column for each profile."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from kerneldbg.trace.trace import Trace

NO_PROFILE = "–"


class Column(NamedTuple):
    profile: int | None
    # Cases that share a dtype and a profile spill into further columns, so that each has a cell.
    repeat: int

    @property
    def order(self) -> tuple[bool, int, int]:
        return self.profile is None, self.profile or 0, self.repeat

    @property
    def label(self) -> str:
        return NO_PROFILE if self.profile is None else str(self.profile)


@dataclass(frozen=True)
class CaseTable:
    rows: list[str]
    columns: list[Column]
    cells: dict[tuple[int, int], Trace]

    @staticmethod
    def of(traces: Sequence[Trace], shown: Collection[Trace]) -> "CaseTable":
        """Rows and columns with none of `shown` in them are left out."""
        seen: Counter[tuple[str, int | None]] = Counter()
        places = {}
        for trace in traces:
            if case := trace.case:
                profile = case.profile
                if trace in shown:
                    places[trace] = case.dtype, Column(profile, seen[case.dtype, profile])
                seen[case.dtype, profile] += 1
        rows = list(dict.fromkeys(row for row, _ in places.values()))
        columns = sorted({column for _, column in places.values()}, key=lambda each: each.order)
        numbers = {column: number for number, column in enumerate(columns)}
        cells = {(rows.index(row), numbers[column]): t for t, (row, column) in places.items()}
        return CaseTable(rows, columns, dict(sorted(cells.items())))

    def place(self, trace: Trace | None) -> tuple[int, int] | None:
        return next((place for place, each in self.cells.items() if each is trace), None)

    def towards(self, start: tuple[int, int], down: int, across: int) -> tuple[int, int]:
        """The case nearest to so many cells from `start`, passing over empty ones."""
        row, column = start
        if across:
            ahead = [(r, c) for r, c in self.cells if r == row and (c - column) * across > 0]
        else:
            ahead = [(r, c) for r, c in self.cells if (r - row) * down > 0]
        return min(
            ahead,
            key=lambda each: (abs(each[0] - row - down), abs(each[1] - column - across)),
            default=start,
        )
