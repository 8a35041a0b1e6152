"""One side of a comparison: a tree or a text, with its changes and relatives marked."""

from collections.abc import Collection, Mapping
from typing import ClassVar, NamedTuple

from rich.style import Style
from rich.text import Span, Text
from textual import events
from textual.binding import Binding, BindingType
from textual.message import Message

from kerneldbg.ir.listing import Listing
from kerneldbg.trace.diff import Pair
from kerneldbg.trace.values import Value
from kerneldbg.ui.comparison import LEFT, RIGHT, WIDEST_MARGIN, Comparison
from kerneldbg.ui.framed import Row
from kerneldbg.ui.palette import plain
from kerneldbg.ui.row_view import RowView


class Change(NamedTuple):
    wash: str
    sign: str
    tone: str


CHANGES = {LEFT: Change("removed", "-", "bad"), RIGHT: Change("added", "+", "good")}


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
    def current(self) -> Pair | None:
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
        self.scroll_x = self.scroll_target_x = 0
        self.scroll_at_once(0)

    def record(self, recorded: Mapping[int, str]) -> None:
        self.recorded = recorded
        widths = (self.comparison.margins[self.side], *map(len, recorded.values()))
        self._note_width = min(max(widths), WIDEST_MARGIN)
        self.fit()

    def follow(self, value: Value | None) -> None:
        if value is not self.value:
            self.value, self._value_lines = value, set(value.lines if value else ())
            self.refresh()
        parts = [self.caption]
        if value:
            uses = f"{len(value.uses)} use{'s' * (len(value.uses) != 1)}"
            line = value.definition
            source = "" if line is None else f"line {line + self.listing.first_line}, "
            parts.insert(0, f"{value.name}: {source}{uses}")
        self.subtitle(" · ".join(filter(None, parts)))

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
        if numbers or self.lit:
            self.lit = numbers
            self.refresh()
        if numbers and scroll and (row := self.row_of(numbers)) is not None:
            self.move_to(row)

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

    def row(self, number: int, width: int) -> Row:
        if number >= len(self.comparison.rows):
            return Row()
        pair, current = self.comparison.rows[number], number == self.cursor and self.has_focus
        if (line_number := self.comparison.number(pair, self.side)) is None:
            return Row(Text("›"), background=self.wash("cursor")) if current else Row()
        line = self.listing.lines[line_number]
        gutter, text = (
            self._gutter(pair, line_number, current),
            self._text(pair, line_number, width),
        )
        note = self.recorded.get(line_number, line.note)
        if len(note) > WIDEST_MARGIN:
            text.append(plain(f"  ◂ {note}", self.tone("doubt")))
            note = f"{note[: self._note_width - 1]}…" if self._note_width else ""
        if self._note_width:
            margin = f"{note:>{self._note_width}}{'┃' if note else ' '}"
            gutter.append(plain(margin, self.tone("doubt")))
        washes = (
            ("cursor", current),
            ("removed", line_number in self.faulty),
            ("lit", line_number in self.lit),
            (CHANGES[self.side].wash, pair.changed),
        )
        return Row(gutter, text, next((self.wash(name) for name, on in washes if on), Style.null()))

    def _gutter(self, pair: Pair, number: int, current: bool) -> Text:
        mark = "▌" if number in self.lit else " "
        if self.value and number in self._value_lines:
            mark = "◆" if number == self.value.definition else "◇"
        change, faulty = CHANGES[self.side], number in self.faulty
        sign = "!" if faulty else change.sign if pair.changed else " "
        label, listing = "", self.listing
        if listing.language != "tree":
            digits = len(str(len(listing.lines) + listing.first_line))
            label = f"{number + listing.first_line:{digits}} "
        spans = [
            Span(0, 1, self.tone("doubt")),
            Span(1, 2, self.tone("bad" if faulty else change.tone)),
        ]
        return Text(f"{'›' if current else mark}{sign}{label}", self.tone("dim"), spans=spans)

    def _text(self, pair: Pair, number: int, width: int) -> Text:
        comparison, line = self.comparison, self.listing.lines[number]
        source, changes = comparison.marked(pair, self.side)
        text = self.highlighted(source, self.listing.language, self.scroll_offset.x + width)
        wash = self.wash(f"{CHANGES[self.side].wash}-word")
        text.spans += [Span(*each, wash) for each in changes]
        if self.value and number in self._value_lines:
            text.highlight_regex(self.value.spelling, self.wash("value"))
        if self.query_text:
            text.highlight_words([self.query_text], self.wash("match"), case_sensitive=False)
        folded = pair in comparison.folded
        if self.listing.language == "tree":
            handle = "▸ " if folded else "▾ " if comparison.has_children(pair, self.side) else "  "
            text = Text.assemble(" " * line.indent, (handle, self.tone("dim")), text[line.indent :])
        return text.append(" …", self.tone("dim")) if folded else text
