"""The verdict across the top of the screen, and the findings along its foot."""

from rich.table import Table
from rich.text import Text
from textual.containers import VerticalScroll
from textual.widgets import Static

from kerneldbg.errors import KerneldbgError
from kerneldbg.session.heading import Heading
from kerneldbg.ui.drawing.framed import Line
from kerneldbg.ui.drawing.palette import plain

ROOM_FOR_OUR_NAME = 70
# A log of a model has hundreds, which the findings page shows.
MOST_FINDINGS = 12
# The most that `app.tcss` lets the pane grow to, so more lines need no new layout.
MOST_LINES = 9


class Banner(Line):
    heading = Heading()

    def show(self, heading: Heading) -> None:
        if heading != self.heading:
            self.heading = heading
            self.refresh()

    def line(self) -> Text:
        left = Text.assemble(
            (" kerneldbg  " if self.size.width >= ROOM_FOR_OUR_NAME else " ", self.tone("keyword")),
            plain(self.heading.name),
            style="bold",
        )
        right = plain(f"  {self.heading.state} ", self.tone(self.heading.tone))
        right.stylize("bold")
        left.truncate(
            max(self.size.width - right.cell_len, min(left.cell_len, self.size.width // 3)),
            overflow="ellipsis",
            pad=True,
        )
        return Text.assemble(left, right)


class Unreadable(Static):
    """It is seen only while watched files cannot be read, as their error."""

    def show(self, error: KerneldbgError) -> None:
        self.display = True
        self.update(plain(f"{error}. This is the last trace that could be read."))


class Findings(VerticalScroll, can_focus=False):
    BORDER_TITLE = "Findings (f)"

    def __init__(self) -> None:
        self._text, self._shown = Static(), list[str]()
        super().__init__(self._text, id="findings")
        self.display = False

    def show(self, findings: list[str]) -> None:
        """There may be room for two lines, so what is wrong comes before what is right."""
        first = sorted(findings, key=lambda each: each.startswith("Verified"))[:MOST_FINDINGS]
        if first != self._shown:
            # Counts change with each verdict, and a new layout would repaint the whole screen.
            resized = self._height(first) != self._height(self._shown)
            self._shown, self.display = first, bool(first)
            self._text.update(bullets(first), layout=resized)

    def _height(self, findings: list[str]) -> int:
        width = max(self._text.size.width - len("• "), 1)
        return min(sum(len(plain(e).wrap(self.app.console, width)) for e in findings), MOST_LINES)


def bullets(sentences: list[str]) -> Table:
    table = Table.grid(padding=(0, 1))
    table.add_column(width=1)
    table.add_column(overflow="fold")
    for sentence in sentences:
        table.add_row(Text("•", "dim"), plain(sentence))
    return table
