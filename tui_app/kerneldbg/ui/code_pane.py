"""One side of a comparison: a tree or a text, with its changes and relatives marked."""

from collections.abc import Collection, Mapping
from typing import ClassVar

from rich.style import Style
from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.message import Message

from kerneldbg.ir.listing import Line, Listing
from kerneldbg.text import printable
from kerneldbg.trace.diff import Row, changed_spans
from kerneldbg.trace.values import Value
from kerneldbg.ui.comparison import LEFT, RIGHT, Comparison
from kerneldbg.ui.palette import plain
from kerneldbg.ui.row_view import RowView

# Lexing and word diffs stop here, so that one enormous line cannot stall the screen.
LONGEST_LINE = 2000
# A longer note follows its line, since a margin that wide would leave no room for the code.
WIDEST_MARGIN = 28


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
        self.caption = ""
        # The SSA value whose definition and uses are lit.
        self.value: Value | None = None
        self._value_lines: Collection[int] = ()
        # What each line computed for the failing input.
        self.recorded: Mapping[int, str] = {}
        self._note_width = 0

    @property
    def listing(self) -> Listing:
        return self.comparison.listings[self.side]

    @property
    def current(self) -> Row | None:
        return self.comparison.rows[self.cursor] if self.comparison.rows else None

    @property
    def line_number(self) -> int | None:
        return self.comparison.number(self.current, self.side) if self.current else None

    @property
    def values_here(self) -> list[Value]:
        number = self.line_number
        return [] if number is None else self.comparison.values[self.side][number]

    def show(self, comparison: Comparison, caption: str = "") -> None:
        self.comparison, self.lit, self.cursor, self.caption = comparison, (), 0, caption
        self.follow(None)
        self.record({})
        self.scroll_to(0, 0, animate=False, immediate=True)

    def record(self, recorded: Mapping[int, str]) -> None:
        self.recorded = recorded
        notes = (line.note for line in self.listing.lines if len(line.note) <= WIDEST_MARGIN)
        self._note_width = min(max(map(len, [*notes, *recorded.values(), ""])), WIDEST_MARGIN)
        self.fit()

    def follow(self, value: Value | None) -> None:
        self.value, self._value_lines = value, set(value.lines if value else ())
        parts = [self.caption]
        if value:
            uses = f"{len(value.uses)} use{'s' * (len(value.uses) != 1)}"
            line = value.definition
            source = "" if line is None else f"line {line + self.listing.first_line}, "
            parts.insert(0, f"{value.name}: {source}{uses}")
        self.border_subtitle = Content(printable(" ".join(" · ".join(filter(None, parts)).split())))
        self.refresh()

    def follow_cursor(self) -> None:
        """The value stays chosen as long as the cursor is on one of its lines."""
        if self.value not in self.values_here:
            self.follow(next(iter(self.values_here), None))

    def jump(self, number: int) -> None:
        if self.row_of([number]) is None and self.comparison.folded:
            self.comparison.folded.clear()
            self.comparison.rows = self.comparison.all_rows
            self.fit()
            self.post_message(self.Folded())
        if (row := self.row_of([number])) is not None:
            self.action_move(row - self.cursor)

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
        mark = "▌" if lit else " "
        if self.value and line_number in self._value_lines:
            mark = "◆" if line_number == self.value.definition else "◇"
        gutter = Text("›" if current else mark, self.tone("doubt"))
        if faulty or row.changed:
            gutter.append("!" if faulty else sign, self.tone("bad" if faulty else tone))
        gutter.pad_right(2 - len(gutter))
        if self.listing.language != "tree":
            first = self.listing.first_line
            gutter.append(
                f"{line_number + first:{len(str(len(self.listing.lines) + first))}} ",
                self.tone("dim"),
            )
        note, text = self.recorded.get(line_number, line.note), self._text(row, line, change)
        if len(note) > WIDEST_MARGIN:
            text += plain(f"  ◂ {note}", self.tone("doubt"))
            note = f"{note[: self._note_width - 1]}…" if self._note_width else ""
        if self._note_width:
            margin = f"{note:>{self._note_width}}{'┃' if note else ' '}"
            gutter.append(plain(margin, self.tone("doubt")))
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
        return gutter, text, self.wash(wash) if wash else Style()

    def _text(self, row: Row, line: Line, change: str) -> Text:
        comparison, language = self.comparison, self.listing.language
        source = comparison.text(line)
        text = self.highlighted(source[:LONGEST_LINE], language) + plain(source[LONGEST_LINE:])
        if row.changed and (other := comparison.line(row, RIGHT - self.side)):
            for span in changed_spans(
                source[:LONGEST_LINE], comparison.text(other)[:LONGEST_LINE], language
            ):
                text.stylize(self.wash(f"{change}-word"), *span)
        if self.value and comparison.number(row, self.side) in self._value_lines:
            text.highlight_regex(self.value.spelling, self.wash("value"))
        if self.query_text:
            text.highlight_words([self.query_text], self.wash("match"), case_sensitive=False)
        folded = row in comparison.folded
        if language == "tree":
            handle = "▸ " if folded else "▾ " if comparison.has_children(row, self.side) else "  "
            text = Text.assemble(" " * line.indent, (handle, self.tone("dim")), text[line.indent :])
        return text + Text(" …", self.tone("dim")) if folded else text
