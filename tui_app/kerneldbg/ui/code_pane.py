"""One side of a comparison: a tree or a text, with its changes and relatives marked."""

from collections.abc import Collection
from typing import ClassVar

from rich.style import Style
from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType
from textual.message import Message

from kerneldbg.ir.listing import Line, Listing
from kerneldbg.trace.diff import Row, changed_spans
from kerneldbg.ui.comparison import LEFT, RIGHT, Comparison
from kerneldbg.ui.palette import plain
from kerneldbg.ui.row_view import RowView

# Lexing and word diffs stop here, so that one enormous line cannot stall the screen.
LONGEST_LINE = 2000


class CodePane(RowView):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("space,enter", "fold", show=False)]

    class Folded(Message):
        pass

    def __init__(self, side: int, id: str) -> None:
        super().__init__(id=id)
        self.side = side
        self.comparison = Comparison.of(None, Listing("text"), False)
        # Line numbers, in this side's listing.
        self.lit: Collection[int] = ()
        self.faulty: Collection[int] = ()
        self.query_text = ""
        self.partner: CodePane | None = None
        self._note_width = 0

    @property
    def listing(self) -> Listing:
        return self.comparison.listings[self.side]

    @property
    def current(self) -> Row | None:
        return self.comparison.rows[self.cursor] if self.comparison.rows else None

    def show(self, comparison: Comparison) -> None:
        self.comparison, self.lit, self.cursor = comparison, (), 0
        self._note_width = max((len(line.note) for line in self.listing.lines), default=0)
        self.fit()
        self.scroll_to(0, 0, animate=False, immediate=True)

    def fit(self) -> None:
        self.resize_to(len(self.comparison.rows), self.comparison.width + self._note_width + 12)

    def row_of(self, numbers: Collection[int]) -> int | None:
        """The first row that shows one of these lines."""
        rows = enumerate(self.comparison.rows)
        return next(
            (n for n, row in rows if self.comparison.number(row, self.side) in numbers), None
        )

    def light(self, numbers: Collection[int], scroll: bool) -> None:
        self.lit = numbers
        if scroll and (row := self.row_of(numbers)) is not None:
            self.move_to(row)
        self.refresh()

    def watch_scroll_y(self, old_value: float, new_value: float) -> None:
        super().watch_scroll_y(old_value, new_value)
        if self.partner and self.comparison.aligned:
            self.partner.scroll_y = self.partner.scroll_target_y = new_value

    def watch_scroll_x(self, old_value: float, new_value: float) -> None:
        super().watch_scroll_x(old_value, new_value)
        if self.partner and self.comparison.aligned:
            self.partner.scroll_x = self.partner.scroll_target_x = new_value

    def action_fold(self) -> None:
        if self.current:
            self.comparison.toggle_fold(self.current, self.side)
            self.post_message(self.Folded())

    def on_click(self, event: events.Click) -> None:
        if event.chain == 2:
            self.action_fold()

    def row(self, number: int) -> tuple[Text, Text, Style]:
        comparison = self.comparison
        if number >= len(comparison.rows):
            return Text(), Text(), Style()
        row = comparison.rows[number]
        line, line_number = comparison.line(row, self.side), comparison.number(row, self.side)
        current = number == self.cursor and self.has_focus
        if line is None or line_number is None:
            return Text("›" if current else ""), Text(), self.wash("cursor") if current else Style()
        change, sign, tone = (
            ("removed", "-", "bad") if self.side == LEFT else ("added", "+", "good")
        )
        lit, faulty = line_number in self.lit, line_number in self.faulty
        gutter = Text("›" if current else "▌" if lit else " ", self.tone("doubt"))
        if faulty or row.changed:
            gutter.append("!" if faulty else sign, self.tone("bad" if faulty else tone))
        gutter.pad_right(2 - len(gutter))
        if self.listing.language != "tree":
            first = self.listing.first_line
            gutter.append(
                f"{line_number + first:{len(str(len(self.listing.lines) + first))}} ",
                self.tone("dim"),
            )
        if self._note_width:
            gutter.append(
                plain(
                    f"{line.note:>{self._note_width}}{'┃' if line.note else ' '}",
                    self.tone("doubt"),
                )
            )
        wash = (
            "cursor"
            if current
            else "removed"
            if faulty
            else "lit"
            if lit
            else change
            if row.changed
            else ""
        )
        return gutter, self._text(row, line, change), self.wash(wash) if wash else Style()

    def _text(self, row: Row, line: Line, change: str) -> Text:
        comparison, language = self.comparison, self.listing.language
        source = comparison.text(line)
        text = self.highlighted(source[:LONGEST_LINE], language) + plain(source[LONGEST_LINE:])
        if row.changed and (other := comparison.line(row, RIGHT - self.side)):
            for span in changed_spans(
                source[:LONGEST_LINE], comparison.text(other)[:LONGEST_LINE], language
            ):
                text.stylize(self.wash(f"{change}-word"), *span)
        if self.query_text:
            text.highlight_words([self.query_text], self.wash("match"), case_sensitive=False)
        folded = row in comparison.folded
        if language == "tree":
            handle = "▸ " if folded else "▾ " if comparison.has_children(row, self.side) else "  "
            text = Text.assemble(" " * line.indent, (handle, self.tone("dim")), text[line.indent :])
        return text + Text(" …", self.tone("dim")) if folded else text
