"""The stages of a trace, each with its verdict as it arrives."""

from rich.style import Style
from rich.text import Text

from kerneldbg.check.report import MARKS
from kerneldbg.check.verdict import Report
from kerneldbg.trace.stage import Stage
from kerneldbg.trace.trace import Trace
from kerneldbg.ui.palette import plain
from kerneldbg.ui.row_view import RowView

WAITING, RUNNING = "◌", "◍"


class StageList(RowView):
    BORDER_TITLE = "Stages"

    def __init__(self) -> None:
        super().__init__(id="stages")
        self.report: Report | None = None
        self.stages: list[Stage] = []
        self.running: Stage | None = None
        self.folded: set[Stage] = set()
        self.hide_unchanged = True

    def show(self, report: Report, selected: Stage) -> None:
        """A stage that fails, or is selected, is never hidden for being unchanged."""
        self.report, trace = report, report.trace
        lowerings: dict[Stage, list[Stage]] = {stage: [] for stage in trace.given}
        for stage in trace.stages:
            if stage.source in lowerings and stage.source not in self.folded:
                lowerings[stage.source].append(stage)
        listed = [stage for source, lowered in lowerings.items() for stage in (source, *lowered)]
        self.stages = [
            stage
            for stage in listed
            if not (self.hide_unchanged and stage.unchanged)
            or stage is selected
            or report[stage].fails
        ]
        hidden = len(listed) - len(self.stages)
        self.border_subtitle = f"{hidden} unchanged hidden" if hidden else ""
        self.resize_to(len(self.stages))
        if selected in self.stages and self.stages.index(selected) != self.cursor:
            self.move_to(self.stages.index(selected))

    def before(self, trace: Trace, stage: Stage) -> Stage | None:
        """Its parent, passing over those of our passes that are hidden for doing nothing."""
        parent = trace.parent(stage)
        while parent and parent.source and parent.unchanged and self.hide_unchanged:
            parent = trace.parent(parent)
        return parent

    def row(self, number: int) -> tuple[Text, Text, Style]:
        assert self.report
        stage, trace = self.stages[number], self.report.trace
        status = self.report[stage].status
        mark = MARKS[status] if stage in self.report.results else WAITING
        last = not (self.stages[number + 1 :][:1] and self.stages[number + 1].source)
        branch = "" if not stage.source else "└" if last else "├"
        text = Text.assemble(
            (branch, self.tone("dim")),
            (RUNNING if stage is self.running else mark, self.tone(status)),
            (f"{trace.position(stage):{len(str(len(trace.stages))) + 1}} ", self.tone("dim")),
            plain(stage.name, self.tone(status) if self.report[stage].fails else ""),
        )
        current = number == self.cursor
        return Text("›" if current else " "), text, self.wash("cursor") if current else Style()
