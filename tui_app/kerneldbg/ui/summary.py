"""The verdict across the top of the screen, and the findings along its foot."""

from rich.table import Table
from rich.text import Text

from kerneldbg.check.report import MARKS
from kerneldbg.check.verdict import Report
from kerneldbg.ui.palette import Painted, plain

ROOM_FOR_OUR_NAME = 70


class Banner(Painted):
    _name_text = _state = _verdict = ""

    def show(self, report: Report, others: int, finished: bool, paused: bool) -> None:
        trace = report.trace
        name = trace.name + (f"  (+{others} more: {'g' if trace.case else 's'})" if others else "")
        if not trace.complete:
            name += f"  indexing: {len(trace.stages):,} stages so far…"
        if (finished and trace.complete) or report.first_bad:
            verdict, state = str(report.verdict), f"{MARKS[report.verdict]} {report.headline}"
        else:
            done = sum(stage in report.results for stage in trace.stages)
            verdict, state = (
                "dim",
                f"{'stopped' if paused else 'checking'}: {done} of {len(trace.stages)} stages",
            )
        self.say(name, state, verdict)

    def say(self, name: str, state: str, verdict: str) -> None:
        if (name, state, verdict) != (self._name_text, self._state, self._verdict):
            self._name_text, self._state, self._verdict = name, state, verdict
            self.refresh()

    def render(self) -> Text:
        left = Text.assemble(
            (" kerneldbg  " if self.size.width >= ROOM_FOR_OUR_NAME else " ", self.tone("keyword")),
            plain(self._name_text),
            style="bold",
        )
        right = plain(f"  {self._state} ", self.tone(self._verdict or "dim"))
        right.stylize("bold")
        left.truncate(
            max(self.size.width - right.cell_len, min(left.cell_len, self.size.width // 3)),
            overflow="ellipsis",
            pad=True,
        )
        line = Text.assemble(left, right)
        line.truncate(self.size.width, overflow="ellipsis")
        return line


def bullets(sentences: list[str]) -> Table:
    table = Table.grid(padding=(0, 1))
    table.add_column(width=1)
    table.add_column(overflow="fold")
    for sentence in sentences:
        table.add_row(Text("•", "dim"), plain(sentence))
    return table
