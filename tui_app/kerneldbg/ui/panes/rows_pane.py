"""A case row by row: input, sorted values, indices, and what a wrong digest recorded."""

from typing import ClassVar

from rich.style import Style
from rich.text import Text
from textual.binding import Binding, BindingType

from kerneldbg.session.case_rows import CaseRows, Series
from kerneldbg.session.shown import Case, Report, Reproduction, number
from kerneldbg.ui.drawing.frame import Row
from kerneldbg.ui.drawing.palette import plain
from kerneldbg.ui.drawing.row_view import RowView
from kerneldbg.ui.jobs import Jobs

NARROWEST = 6


class RowsPane(RowView):
    """Rows may be very long, so the pane pans by elements and spells only those in sight."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("w", "next_wrong", show=False)]

    def __init__(self, jobs: Jobs) -> None:
        super().__init__(id="rows")
        self.rows: CaseRows | None = None
        self._jobs, self._first = jobs, 0
        self.case: Case | None = None
        self._comparison: Reproduction | None = None

    def show(self, report: Report) -> None:
        case = report.trace.case
        stages = report.trace.given if case else ()
        comparison = next(filter(None, (report[each].comparison for each in stages)), None)
        if case is self.case and comparison is self._comparison:
            return
        self.case, self._comparison, self.rows = case, comparison, None
        self.entitle("Rows")
        self.subtitle("")
        self.resize_to(0)
        if case:
            self._jobs.submit("rows", lambda: CaseRows.of(case, comparison), self._arrived)

    def _arrived(self, rows: CaseRows) -> None:
        self.rows, self._first = rows, 0
        heading = f"Rows: {rows.count:,} of length {rows.length:,}, by the reference"
        if self._comparison:
            heading = f"Rows: {len(rows.wrong_rows):,} of {rows.count:,} differ"
            heading += f"; recorded = {self._comparison.fault}"
        self.entitle(heading)
        self.subtitle("d hides, ← → pan" + ", w next wrong row" * bool(len(rows.wrong_rows)))
        self.resize_to(rows.count * self._block)
        self.move_to(0)
        self.call_after_refresh(self.action_next_wrong, -1)

    @property
    def _block(self) -> int:
        """How many lines a row takes."""
        return len(self.rows.series) + 1 if self.rows else 1

    def action_next_wrong(self, after: int | None = None) -> None:
        if self.rows and len(wrong := self.rows.wrong_rows):
            after = self.cursor // self._block if after is None else after
            row = int(wrong[wrong.searchsorted(after, "right") % len(wrong)])
            self._first = max(self.rows.first_wrong(row) - 2, 0)
            self.move_to(row * self._block)

    def reveal(self, row: int) -> None:
        """Keeps as much of the cursor's row together as there is room for."""
        self.scroll_at_once(max(row - row % self._block, row - max(self.size.height, 1) + 1))

    def action_pan(self, columns: int) -> None:
        if self.rows:
            self._first = max(0, min(self._first + columns // 2, self.rows.length - 1))
            self.refresh()

    def row(self, number: int, width: int) -> Row:
        rows = self.rows
        assert rows
        row, line = divmod(number, self._block)
        columns = range(self._first, rows.length)[: width // NARROWEST]
        spelled = [[str(each) for each in columns]]
        spelled += [_spell(series, row, columns) for series in rows.series]
        room = max([NARROWEST, *(len(cell) + 2 for cells in spelled for cell in cells)])
        series = rows.series[line - 1] if line else None
        text = Text(style="" if series else self.tone("dim"))
        for column, cell in zip(columns, spelled[line], strict=True):
            if series and series.wrong is not None and series.wrong[row, column]:
                text.append(f"✗{cell}".rjust(room), self.tone("bad"))
            else:
                text.append(cell.rjust(room))
        labels = [rows.name(rows.count - 1), *(f" {each.label}" for each in rows.series)]
        label = labels[line] if line else rows.name(row)
        mark = "›" if number == self.cursor else " "
        gutter = plain(mark + label.ljust(max(map(len, labels))), "" if line else self.tone("name"))
        text.truncate(width - gutter.cell_len, overflow="ellipsis")
        return Row(gutter, text, self.wash("cursor") if number == self.cursor else Style())


def _spell(series: Series, row: int, columns: range) -> list[str]:
    values = series.values[row, columns.start : columns.stop].tolist()
    return [number(value, series.type) for value in values]
