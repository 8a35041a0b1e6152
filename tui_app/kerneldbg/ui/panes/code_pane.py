"""One side of a comparison: a tree or a text, with its changes and relatives marked."""

from collections.abc import Collection, Iterator, Mapping
from typing import ClassVar

from textual import events
from textual.binding import Binding, BindingType
from textual.message import Message
from textual.strip import Strip

from kerneldbg.session.comparison import WIDEST_MARGIN, Comparison
from kerneldbg.session.shown import Listing, Pair, Value
from kerneldbg.ui.drawing.code_rows import CodeRows, Selection
from kerneldbg.ui.drawing.frame import Frame
from kerneldbg.ui.drawing.row_view import RowView, top_to_show


class CodePane(RowView):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("space", "fold", show=False),
        Binding("enter", "fold(True)", show=False),
    ]

    class Folded(Message):
        pass

    def __init__(self, side: int, id: str) -> None:
        super().__init__(id=id)
        self.side = side
        self.comparison = Comparison.of(None, Listing("text"), False)
        # Line numbers, in this side's listing.
        self.lit: Collection[int] = ()
        self.faulty: Collection[int] = ()
        self.blamed: int | None = None
        # It scrolls without its partner, until the cursor next moves.
        self.apart = False
        self.query_text = ""
        self.partner: CodePane | None = None
        self.caption = ""
        # The SSA value whose definition and uses are lit.
        self.value: Value | None = None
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
        return self.comparison.values_at(self.cursor, self.side)

    def show(self, comparison: Comparison, caption: str = "") -> None:
        self.comparison, self.lit, self.cursor, self.caption = comparison, (), 0, caption
        self.blamed, self.apart = None, False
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
            self.value = value
            self.refresh()
        parts = [self.caption]
        if value:
            uses = f"{len(value.uses)} use{'s' * (len(value.uses) != 1)}"
            line = value.definition
            source = "" if line is None else f"line {line + self.listing.first_line}, "
            parts.insert(0, f"{value.name}: {source}{uses}")
        if self.has_focus and self._has_long_parts and self.current not in self.comparison.in_full:
            parts.insert(bool(value), "space unfolds …")
        self.subtitle(" · ".join(filter(None, parts)))

    def follow_cursor(self) -> None:
        """The value stays chosen as long as the cursor is on one of its lines."""
        here = self.values_here
        self.follow(self.value if self.value in here else next(iter(here), None))

    def unfolded(self, number: int) -> int | None:
        """The row of a line, which is unfolded if need be."""
        if self.row_of([number]) is None and self.comparison.folded:
            self.comparison.reveal(number, self.side)
            self.fit()
            self.post_message(self.Folded())
        return self.row_of([number])

    def jump(self, number: int) -> None:
        if (row := self.unfolded(number)) is not None:
            self.action_move(row - self.cursor)

    def pan_to(self, number: int) -> None:
        """Passes over the indent of a line that is nested too deeply to be read."""
        if (indent := self.listing.lines[number].indent) > self.size.width // 6:
            self.scroll_x = self.scroll_target_x = indent - 2

    def fit(self) -> None:
        self.resize_to(len(self.comparison.rows), self.comparison.width + self._note_width + 12)

    def row_of(self, numbers: Collection[int]) -> int | None:
        return self.comparison.row_of(numbers, self.side)

    def light(self, numbers: Collection[int], scroll: bool) -> None:
        if numbers != self.lit and (numbers or self.lit):
            self.lit = numbers
            self.refresh()
        if numbers and scroll and (row := self.row_of(numbers)) is not None:
            self.move_to(row)

    def watch_scroll_y(self, old_value: float, new_value: float) -> None:
        super().watch_scroll_y(old_value, new_value)
        if self.partner and self.comparison.aligned and not self.apart:
            self.partner.scroll_y = self.partner.scroll_target_y = new_value

    def watch_scroll_x(self, old_value: float, new_value: float) -> None:
        super().watch_scroll_x(old_value, new_value)
        if self.partner and self.comparison.aligned and not self.apart:
            self.partner.scroll_x = self.partner.scroll_target_x = new_value

    def action_fold(self, block_first: bool = False) -> None:
        """A line may have both long attributes and a block under it."""
        if not (row := self.current):
            return
        is_block = block_first and self.comparison.has_children(row, self.side)
        if self._has_long_parts and not (is_block or row in self.comparison.folded):
            self.comparison.toggle_long_parts(row)
        else:
            self.comparison.toggle_fold(row, self.side)
        self.follow(self.value)
        self.post_message(self.Folded())

    @property
    def _has_long_parts(self) -> bool:
        return bool(self.current and self.comparison.has_long_parts(self.current, self.side))

    def on_click(self, event: events.Click) -> None:
        if event.chain == 2:
            self.action_fold()

    def lines_in_sight(self, frame: Frame) -> Iterator[Strip]:
        (pan, top), cursor = self.scroll_offset, self.cursor if self.has_focus else None
        rows = CodeRows(self.comparison, self.side, frame, self._note_width, self.query_text, pan)
        marks = self.lit, self.faulty, self.value, self.recorded, self.blamed
        return rows.strips(top, Selection(cursor, *marks))

    def draw_ahead(
        self, comparison: Comparison, row: int, lit: Collection[int], value: Value | None = None
    ) -> Iterator[None]:
        """Draws what it would show on opening at `row`, and any thread may have it do so.

        If the pane changes meanwhile, the work is merely wasted.
        """
        if frame := self.frame:
            height, margin = frame.inside.height, comparison.margins[self.side]
            top = max(min(top_to_show(row, 0, height), len(comparison.rows) - height), 0)
            selection = Selection(row if self.has_focus else None, lit, value=value)
            rows = CodeRows(comparison, self.side, frame, margin, self.query_text)
            for strip in rows.strips(top, selection):
                strip.render(frame.console)
                yield
