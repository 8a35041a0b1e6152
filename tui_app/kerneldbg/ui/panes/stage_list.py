"""The stages of a trace, each with its verdict as it arrives."""

import bisect
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from rich.text import Text
from textual.strip import Strip

from kerneldbg.session.roster import Filters, Roster
from kerneldbg.session.shown import FAILING, MARKS, Report, Stage, Trace, standing
from kerneldbg.ui.drawing.frame import Frame, Row
from kerneldbg.ui.drawing.palette import plain
from kerneldbg.ui.drawing.row_view import RowView

WAITING, RUNNING = "◌", "◍"


class Entry(NamedTuple):
    branch: str
    mark: str
    status: str
    position: str
    name: str


class StageList(RowView):
    def __init__(self) -> None:
        super().__init__(id="stages")
        self.report: Report | None = None
        self.stages: list[Stage] = []
        # The stages, with the name of each pipeline above its own.
        self._rows: list[Stage | str] = []
        self.running: Stage | None = None
        self.folded: set[Stage] = set()
        self.hide_unchanged = self.hide_host = True
        self.only: str | None = None
        self.functions: dict[str, list[Stage]] = {}
        self._places: dict[Stage, int] = {}
        self._unchecked: frozenset[Stage] = frozenset()
        # A stage that is listed only while it is selected.
        self._guest: Stage | None = None
        # By row, until the next survey or change of rows.
        self._entries: dict[int, Entry | None] = {}

    def filters(self, selected: Stage) -> Filters:
        if self.only != selected.function:
            self.only = None
        return Filters(frozenset(self.folded), self.hide_unchanged, self.hide_host, self.only)

    def show(self, report: Report, roster: Roster, selected: Stage) -> None:
        self.report, self._guest, self._entries = report, None, {}
        self.stages, self.functions, self._places = roster.stages, roster.functions, roster.places
        self._unchecked, self._rows = roster.unchecked, _headed(self.stages)
        kinds = sorted(roster.hidden.items(), reverse=True)
        counts = ", ".join(f"{count:,} {kind}" for kind, count in kinds)
        if len(f"{counts} hidden") > self.size.width - 4 > 0:
            counts = f"{roster.hidden.total():,}"
        self.subtitle(f"{counts} hidden" if kinds else "")
        self.set_class(any(self.functions) or report.trace.is_module, "functions")
        self.choose(selected)

    def choose(self, stage: Stage) -> bool:
        """Moves the cursor to `stage`. False if the list has to be made again to have it."""
        if stage not in self._places:
            self.resize_to(len(self._rows))
            return False
        if left := self._guest:
            del self.stages[self._index(left)]
        index = self._index(stage)
        self._guest = None if self.stages[index : index + 1] == [stage] else stage
        if self._guest:
            self.stages.insert(index, stage)
        if left or self._guest:
            self._rows, self._entries = _headed(self.stages), {}
        self.entitle(f"@{_shortened(stage.function)}" if stage.function else "Stages")
        self.resize_to(len(self._rows))
        if (row := self._rows.index(stage, index)) != self.cursor:
            self.move_to(row)
        return True

    def beside(self, steps: int) -> Stage | None:
        """The stage that is so many steps from the cursor, if the list goes that far."""
        here = self._rows[self.cursor] if self._rows else None
        index = self._index(here) + steps if isinstance(here, Stage) else -1
        return self.stages[index] if 0 <= index < len(self.stages) else None

    def action_move(self, rows: int) -> None:
        """The cursor passes over a heading."""
        row = max(0, min(self.cursor + rows, len(self._rows) - 1))
        if self._rows and isinstance(self._rows[row], str):
            row += -1 if rows == -1 and row else 1
        super().action_move(row - self.cursor)

    def _index(self, stage: Stage) -> int:
        return bisect.bisect_left(self.stages, self._places[stage], key=self._places.__getitem__)

    def before(self, trace: Trace, stage: Stage) -> Stage | None:
        """Its parent, passing over those of our passes that are hidden for doing nothing."""
        parent = trace.parent(stage)
        while parent and parent.source and parent.unchanged and self.hide_unchanged:
            parent = trace.parent(parent)
        return parent

    def lines_in_sight(self, frame: Frame) -> Iterator[Strip]:
        for number, thumb in self.in_sight(frame):
            current = number == self.cursor
            if isinstance(heading := self._rows[number], str):
                yield self.kept((heading, thumb), partial(_drawn_heading, frame, heading, thumb))
                continue
            if current or number not in self._entries:
                self._entries[number] = self._entry(number)
            if entry := self._entries[number]:
                look = entry, current, thumb
                yield self.kept(look, partial(_drawn, frame, *look))

    def _entry(self, number: int) -> Entry | None:
        assert self.report
        stage, trace = self._rows[number], self.report.trace
        if isinstance(stage, str) or stage not in trace.graph:
            return None
        status = standing(self.report, stage, self._unchecked)
        mark = MARKS[status] if stage in self.report.results else WAITING
        return Entry(
            " " * bool(stage.group) + self._indent(stage) + self._branch(self._index(stage)),
            RUNNING if stage is self.running else mark,
            status,
            f"{trace.position(stage):{len(str(len(trace.stages) - 1)) + 1}} ",
            stage.name,
        )

    def _indent(self, stage: Stage) -> str:
        """A branch is set in where it forks, and its further steps stay in line."""
        assert self.report
        branches, depth, each = self.report.trace.branches, 0, stage.source or stage
        while parent := branches.get(each):
            depth += parent not in branches or list(branches.values()).count(parent) > 1
            each = parent
        return " " * depth + ("↳" if stage in branches else " " * bool(depth))

    def _branch(self, number: int) -> str:
        """A lowering hangs from its source, and a bracket spans the stages of each function."""
        stage, following = self.stages[number], self.stages[number + 1 : number + 2]
        if stage.source:
            return "├" if following and following[0].source else "└"
        if len(self.functions) == 1 or (self.report and stage in self.report.trace.branches):
            return ""
        first = not number or self.stages[number - 1].function != stage.function
        last = not following or following[0].function != stage.function
        return "│└┌╶"[2 * first + last]


def _headed(stages: list[Stage]) -> list[Stage | str]:
    rows: list[Stage | str] = []
    group = ""
    for stage in stages:
        above, group = group, (stage.source or stage).group
        rows += [group, stage] if group and group != above else [stage]
    return rows


def _drawn_heading(frame: Frame, heading: str, thumb: bool) -> Strip:
    text = plain(f" {heading}", frame.palette.tone("keyword"))
    text.truncate(frame.inside.width, overflow="ellipsis")
    return frame.draw(Row(text), 0, thumb)


def _drawn(frame: Frame, entry: Entry, current: bool, thumb: bool) -> Strip:
    tone = frame.palette.tone
    text = Text.assemble(
        "›" if current else " ",
        (entry.branch, tone("dim")),
        (entry.mark, tone(entry.status)),
        (entry.position, tone("dim")),
        plain(entry.name, tone(entry.status) if entry.status in FAILING else ""),
    )
    text.truncate(frame.inside.width, overflow="ellipsis")
    row = Row(text, background=frame.palette.wash("cursor")) if current else Row(text)
    return frame.draw(row, 0, thumb)


def _shortened(name: str, longest: int = 35) -> str:
    """Generated names differ at their ends."""
    return name if len(name) <= longest else f"…{name[1 - longest :]}"
