"""The stages of a trace, each with its verdict as it arrives."""

import bisect

from rich.text import Text

from kerneldbg.check.report import MARKS
from kerneldbg.check.verdict import Report
from kerneldbg.trace.stage import Stage
from kerneldbg.trace.trace import Trace
from kerneldbg.ui.framed import Row
from kerneldbg.ui.palette import plain
from kerneldbg.ui.row_view import RowView

WAITING, RUNNING = "◌", "◍"


class StageList(RowView):
    """A log's stages are grouped by function. Only `show` looks at all of them."""

    def __init__(self) -> None:
        super().__init__(id="stages")
        self.report: Report | None = None
        self.stages: list[Stage] = []
        self.running: Stage | None = None
        self.folded: set[Stage] = set()
        self.hide_unchanged = self.hide_host = True
        # The one function that is listed, if the user chose one.
        self.only: str | None = None
        self.functions: dict[str, list[Stage]] = {}
        # The place of each stage, hidden or not.
        self._places: dict[Stage, int] = {}
        # A stage that is listed only while it is selected.
        self._guest: Stage | None = None

    def show(self, report: Report, selected: Stage) -> None:
        """A stage that fails, or is selected, is never hidden for being unchanged or host code."""
        self.report, self.functions = report, {}
        if self.only != selected.function:
            self.only = None
        lowerings: dict[Stage, list[Stage]] = {}
        forks: dict[Stage, list[Stage]] = {}
        for stage in list(report.trace.stages):
            if parent := report.trace.branches.get(stage):
                forks.setdefault(parent, []).append(stage)
            elif not stage.source:
                self.functions.setdefault(stage.function, []).append(stage)
            elif stage.source not in self.folded:
                lowerings.setdefault(stage.source, []).append(stage)

        def under(stage: Stage) -> list[Stage]:
            branches = (each for fork in forks.get(stage, ()) for each in under(fork))
            return [stage, *lowerings.get(stage, ()), *branches]

        groups = [each for name, each in self.functions.items() if self.only in (None, name)]
        listed = [s for group in groups for each in group for s in under(each)]
        self._places = {stage: place for place, stage in enumerate(listed)}
        # A log with nothing but host code has nothing for it to be in the way of.
        hide_host = self.hide_host and not all(stage.host for stage in listed)
        hidden = {"unchanged": 0, "host": 0}
        self.stages, self._guest = [], None
        for stage in listed:
            host, unchanged = hide_host and stage.host, self.hide_unchanged and stage.unchanged
            if (host or unchanged) and not report[stage].fails:
                hidden["host" if host else "unchanged"] += 1
            else:
                self.stages.append(stage)
        counts = ", ".join(f"{count:,} {kind}" for kind, count in hidden.items() if count)
        if len(f"{counts} hidden") > self.size.width - 4 > 0:
            counts = f"{sum(hidden.values()):,}"
        self.subtitle(f"{counts} hidden" if any(hidden.values()) else "")
        self.set_class(any(self.functions), "functions")
        self.choose(selected)

    def choose(self, stage: Stage) -> bool:
        """Moves the cursor to `stage`. False if the list has to be made again to have it."""
        if stage not in self._places:
            self.resize_to(len(self.stages))
            return False
        if self._guest:
            del self.stages[self._row(self._guest)]
        row = self._row(stage)
        self._guest = None if self.stages[row : row + 1] == [stage] else stage
        if self._guest:
            self.stages.insert(row, stage)
        self.entitle(f"@{_shortened(stage.function)}" if stage.function else "Stages")
        self.resize_to(len(self.stages))
        if row != self.cursor:
            self.move_to(row)
        return True

    def _row(self, stage: Stage) -> int:
        return bisect.bisect_left(self.stages, self._places[stage], key=self._places.__getitem__)

    def before(self, trace: Trace, stage: Stage) -> Stage | None:
        """Its parent, passing over those of our passes that are hidden for doing nothing."""
        parent = trace.parent(stage)
        while parent and parent.source and parent.unchanged and self.hide_unchanged:
            parent = trace.parent(parent)
        return parent

    def row(self, number: int, width: int) -> Row:
        assert self.report
        stage, trace = self.stages[number], self.report.trace
        if stage not in trace.graph:
            return Row()
        status = self.report[stage].status
        mark = MARKS[status] if stage in self.report.results else WAITING
        digits = len(str(len(trace.stages) - 1))
        text = Text.assemble(
            (self._indent(stage) + self._branch(number), self.tone("dim")),
            (RUNNING if stage is self.running else mark, self.tone(status)),
            (f"{trace.position(stage):{digits + 1}} ", self.tone("dim")),
            plain(stage.name, self.tone(status) if self.report[stage].fails else ""),
        )
        text.truncate(width - 1, overflow="ellipsis")
        current = number == self.cursor
        return Row(Text("›"), text, self.wash("cursor")) if current else Row(Text(" "), text)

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


def _shortened(name: str, longest: int = 35) -> str:
    """Generated names differ at their ends."""
    return name if len(name) <= longest else f"…{name[1 - longest :]}"
