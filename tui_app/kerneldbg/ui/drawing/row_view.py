"""A scrolling list of rows with a cursor, which draws only the rows on screen."""

from collections.abc import Iterator
from typing import ClassVar

from textual import events
from textual.binding import Binding, BindingType
from textual.geometry import Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip

from kerneldbg.ui.drawing.frame import Frame, Row
from kerneldbg.ui.drawing.framed import Framed

MARGIN = 2


def top_to_show(row: int, top: int, height: int) -> int:
    """Scrolls as little as it can for a row nearby, and puts a far one a third of the way down."""
    margin = min(MARGIN, (height - 1) // 2)
    if row < top - 1 or row > top + height:
        top = row - height // 3
    return max(min(max(top, row + margin + 1 - height), row - margin), 0) if height else 0


def thumb(top: int, rows: int, height: int) -> range:
    """The lines on which the right border shows how far a pane has scrolled."""
    if rows <= height:
        return range(0)
    length = max(height * height // rows, 1)
    start = round((height - length) * min(top / (rows - height), 1))
    return range(start, start + length)


class Scrolled(Framed, ScrollView):
    """Its right border is its scroll bar, since one that came and went would need a new layout."""

    def in_sight(self, frame: Frame, pinned: int = 0) -> Iterator[tuple[int, bool]]:
        """The number of each row below `pinned` lines of headings, and whether it has the thumb."""
        top = self.scroll_offset.y
        rows, height = self.virtual_size.height - pinned, frame.inside.height - pinned
        marked = thumb(top, rows, height)
        return ((number, number - top in marked) for number in range(top, rows)[:height])

    def scroll_at_once(self, row: int) -> None:
        self.scroll_y = self.scroll_target_y = row

    def watch_scroll_x(self, old_value: float, new_value: float) -> None:
        self.refresh()

    def watch_scroll_y(self, old_value: float, new_value: float) -> None:
        self.refresh()

    def on_mouse_down(self, event: events.MouseDown) -> None:
        if event.x == self.region.width - 1 and self.max_scroll_y:
            self.capture_mouse()
            self.on_mouse_move(event)

    def on_mouse_move(self, event: events.MouseEvent) -> None:
        if self.app.mouse_captured is self:
            share = (event.screen_y - self.content_region.y) / max(self.size.height - 1, 1)
            self.scroll_at_once(round(share * self.max_scroll_y))

    def on_mouse_up(self) -> None:
        self.release_mouse()


class RowView(Scrolled, can_focus=True):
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

    def row(self, number: int, width: int) -> Row:
        """`width` is the room that the pane has for it."""
        raise NotImplementedError

    def lines_in_sight(self, frame: Frame) -> Iterator[Strip]:
        pan = self.scroll_offset.x
        for number, marked in self.in_sight(frame):
            yield self.drawn(frame, self.row(number, frame.inside.width), pan, marked)

    def resize_to(self, rows: int, width: int = 0) -> None:
        # Assigning it would lay the whole screen out again, though no pane changes its place.
        self.set_reactive(RowView.virtual_size, Size(width, rows))
        self.scroll_x, self.scroll_y = self.scroll_x, self.scroll_y
        self.cursor = max(0, min(self.cursor, rows - 1))
        self.refresh()

    def reveal(self, row: int) -> None:
        self.scroll_at_once(top_to_show(row, self.scroll_offset.y, self.size.height))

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
