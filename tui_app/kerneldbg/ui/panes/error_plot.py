"""A plot of the error along all the values of a graph."""

from collections.abc import Sequence

from rich.text import Text
from textual import events
from textual.message import Message

from kerneldbg.session.error_points import Point, glyph, size
from kerneldbg.ui.drawing.framed import Line
from kerneldbg.ui.drawing.palette import plain

WIDEST_CELL = 4


class ErrorPlot(Line):
    class Picked(Message):
        def __init__(self, line: int) -> None:
            super().__init__()
            self.line = line

    def __init__(self) -> None:
        super().__init__()
        self.display = False
        self._points: Sequence[Point] = ()
        self._heading = self._caption = ""
        self._line: int | None = None
        # The worst point of each cell of the plot as drawn.
        self._cells: list[Point] = []

    def show(self, title: str, points: Sequence[Point], caption: str) -> None:
        self._heading, self._points, self._caption = title, points, caption
        self.refresh()

    def point_at(self, line: int | None) -> None:
        if line != self._line:
            self._line = line
            self.refresh()

    def line(self) -> Text:
        title, words = plain(f" {self._heading} ", "bold"), plain(f" {self._caption}")
        points, room = self._points, max(self.size.width - len(title) - words.cell_len - 3, 8)
        width = min(room, WIDEST_CELL * len(points))
        plot, self._cells = Text(), []
        for cell in range(width):
            start = cell * len(points) // width
            own = points[start : max((cell + 1) * len(points) // width, start + 1)]
            style = self.tone("bad" if any(e.report.makes for e in own) else "doubt")
            here = self.wash("value") if any(each.line == self._line for each in own) else None
            plot.append(glyph([each.report for each in own]), style + here)
            self._cells.append(max(own, key=lambda e: (e.report.makes, size(e.report))))
        framed = Text.assemble("▕", plot, "▏") if points else ""
        return Text.assemble(title, framed, words)

    def on_click(self, event: events.Click) -> None:
        if 0 <= (cell := event.x - len(f" {self._heading} ▕")) < len(self._cells):
            self.post_message(self.Picked(self._cells[cell].line))
