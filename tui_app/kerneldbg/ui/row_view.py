"""A scrolling list of rows with a cursor, which draws only the rows on screen."""

from functools import cached_property
from typing import ClassVar

from rich.style import Style
from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType
from textual.cache import LRUCache
from textual.geometry import Region, Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip

from kerneldbg.ui.palette import Painted

MARGIN = 2


class RowView(ScrollView, Painted, can_focus=True):
    COMPONENT_CLASSES = Painted.COMPONENT_CLASSES
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up,k", "move(-1)", show=False),
        Binding("down,j", "move(1)", show=False),
        Binding("pageup", "page(-1)", show=False),
        Binding("pagedown", "page(1)", show=False),
        Binding("home", "page(-1000000)", show=False),
        Binding("end", "page(1000000)", show=False),
        Binding("left", "pan(-8)", show=False),
        Binding("right", "pan(8)", show=False),
    ]

    class Moved(Message):
        """The user moved the cursor."""

        def __init__(self, view: "RowView") -> None:
            super().__init__()
            self.view = view

    ALLOW_MAXIMIZE = True
    cursor = 0
    # What every row of a frame shares.
    _base, _width = Style(), 0

    def row(self, number: int) -> tuple[Text, Text, Style]:
        """A gutter that stays put, the text that scrolls, and the background of both."""
        raise NotImplementedError

    def resize_to(self, rows: int, width: int = 0) -> None:
        # Assigning it would lay the whole screen out again, though no pane changes its place.
        self.set_reactive(RowView.virtual_size, Size(width, rows))
        if self.is_mounted:
            self._scroll_update(self.virtual_size)
        self.cursor = max(0, min(self.cursor, rows - 1))
        self.refresh()

    def reveal(self, row: int) -> None:
        top, height = self.scroll_offset.y, self.scrollable_content_region.height
        margin = min(MARGIN, (height - 1) // 2)
        if row < top - 1 or row > top + height:
            top = row - height // 3
        top = min(max(top, row + margin + 1 - height), row - margin) if height else 0
        self.scroll_to(y=max(top, 0), animate=False, immediate=True, force=True)

    def move_to(self, row: int) -> None:
        self.cursor = max(0, min(row, self.virtual_size.height - 1))
        self.reveal(self.cursor)
        self.refresh()

    def on_resize(self) -> None:
        self.call_after_refresh(lambda: self.reveal(self.cursor))

    def action_move(self, rows: int) -> None:
        self.move_to(self.cursor + rows)
        self.post_message(self.Moved(self))

    def action_page(self, pages: int) -> None:
        self.action_move(pages * max(self.size.height - 1, 1))

    def action_pan(self, columns: int) -> None:
        self.scroll_relative(x=columns, animate=False)

    def on_click(self, event: events.Click) -> None:
        if offset := event.get_content_offset(self):
            self.action_move(offset.y + self.scroll_offset.y - self.cursor)

    @cached_property
    def _drawn(self) -> LRUCache[object, Strip]:
        """A step leaves most rows looking as they did, and a strip remembers its own escapes."""
        return LRUCache(1024)

    def render_lines(self, crop: Region) -> list[Strip]:
        self._base, self._width = self.rich_style, self.scrollable_content_region.width
        return super().render_lines(crop)

    def render_line(self, y: int) -> Strip:
        (start, top), width = self.scroll_offset, self._width
        if y + top >= self.virtual_size.height:
            return Strip.blank(width, self._base)
        gutter, text, background = self.row(y + top)
        base = self._base + background
        look = (start, width, base, *((t.plain, t.style, *t.spans) for t in (gutter, text)))
        if (strip := self._drawn.get(look)) is None:
            fixed, moving = (self._strip(part, base) for part in (gutter, text))
            strip = Strip.join([fixed, moving.crop(start, start + width)])
            strip = self._drawn[look] = strip.adjust_cell_length(width, base).simplify()
        return strip

    def _strip(self, text: Text, base: Style) -> Strip:
        text.stylize_before(text.style)
        return Strip(text.render(self.app.console)).apply_style(base)
