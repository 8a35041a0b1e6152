"""A pane that draws its own lines.

Textual takes longer to frame a line than we take to make it, and does so anew on every repaint.
A step leaves most lines looking as they did, so each is kept whole, and sent only if it changed.
"""

from collections.abc import Callable, Iterator
from functools import partial
from operator import is_not
from typing import Any, Self

from rich.text import Text
from textual.cache import LRUCache
from textual.geometry import Region, Size
from textual.screen import Screen
from textual.strip import Strip
from textual.widget import Widget

from kerneldbg.caches import cached_property
from kerneldbg.ui.drawing.frame import Frame, Label, Row
from kerneldbg.ui.drawing.palette import Painted

KEPT_LINES = 256


class Framed(Painted):
    ALLOW_SELECT = False
    # As it was last drawn.
    frame: Frame | None = None
    _title = _subtitle = Label("")
    _restyled = False
    # Its lines, unless they are out of date, and the lines that the screen has or is about to get.
    _strips: list[Strip] | None = None
    _sent: list[Strip] | None = None

    def lines_in_sight(self, frame: Frame) -> Iterator[Strip]:
        """From the top of the pane. There may be fewer than it has room for."""
        raise NotImplementedError

    def drawn(self, frame: Frame, row: Row, pan: int = 0, thumb: bool = False) -> Strip:
        return self.kept((row.look, pan, thumb), partial(frame.draw, row, pan, thumb))

    def entitle(self, title: str, tone: str = "") -> None:
        if (label := Label(title, tone, bold=True)) != self._title:
            self._title = label
            self.refresh()

    def subtitle(self, subtitle: str) -> None:
        if (label := Label(subtitle, "dim")) != self._subtitle:
            self._subtitle = label
            self.refresh()

    def refresh(self, *regions: Region, **options: Any) -> Self:
        self._strips = None
        if self._sent and not (regions or options or self._restyled):
            self.check_idle()
            return self
        self._sent = None
        return super().refresh(**options)

    def on_idle(self) -> None:
        if not (sent := self._sent) or sent is self._strips:
            return
        if not (self.frame and self.frame.outer == self.region.size):
            self.refresh(repaint=True)
            return
        self._sent = strips = self._current(self.frame)
        (x, y), width = self.frame.inside.offset, self.frame.outer.width
        changed = (n for n, pair in enumerate(zip(sent, strips, strict=True)) if is_not(*pair))
        if regions := [Region(-x, n - y, width, 1) for n in changed]:
            super().refresh(*regions)

    def notify_style_update(self) -> None:
        super().notify_style_update()
        self._restyled = True

    def render_line(self, y: int) -> Strip:
        """Textual draws only the bare border for us."""
        return Strip.blank(self.size.width, self.rich_style)

    def render_lines(self, crop: Region) -> list[Strip]:
        if self._restyled or not self.frame or self.frame.outer != self.region.size:
            self._lines.clear()
            self.frame, self._restyled = self._measure(), False
            self._strips = self._sent = None
        strips = self._current(self.frame)
        self._sent = self._sent or strips
        strips, whole = strips[crop.y : crop.bottom], crop.width == self.frame.outer.width
        return strips if whole else [strip.crop(crop.x, crop.right) for strip in strips]

    @cached_property
    def _lines(self) -> LRUCache[object, Strip]:
        return LRUCache(KEPT_LINES)

    def kept(self, look: object, draw: Callable[[], Strip]) -> Strip:
        if (strip := self._lines.get(look)) is None:
            strip = self._lines[look] = draw()
        return strip

    def _measure(self) -> Frame:
        outer = self.region.size
        inside = outer.region.shrink(self.styles.gutter)
        sides = self._bare(inside.y, outer)
        edges = (*sides.crop(0, inside.x),), (*sides.crop(inside.right),)
        filters, ground = (*self.get_line_filters(),), self.styles.background
        style, console = self.rich_style, self.app.console
        return Frame(
            outer, inside, outer.width, style, self.palette, *edges, filters, ground, console
        )

    def _bare(self, y: int, outer: Size) -> Strip:
        return self.kept(y, lambda: Painted.render_lines(self, Region(0, y, outer.width, 1))[0])

    def _current(self, frame: Frame) -> list[Strip]:
        def border(y: int) -> Strip:
            label = self._subtitle if y else self._title
            bare = self._bare(y, frame.outer)
            return self.kept((y, label), partial(frame.labelled, bare, label, at_end=y > 0))

        if self._strips is None:
            inside = frame.inside
            lines = [*self.lines_in_sight(frame)][: inside.height]
            lines += [self.drawn(frame, Row())] * (inside.height - len(lines))
            self._strips = [
                lines[y - inside.y] if y in inside.line_range else border(y)
                for y in range(frame.outer.height)
            ]
        return self._strips


class Line(Framed):
    """A pane of one line, with no border."""

    def line(self) -> Text:
        raise NotImplementedError

    def lines_in_sight(self, frame: Frame) -> Iterator[Strip]:
        (text := self.line()).truncate(frame.inside.width, overflow="ellipsis")
        yield self.drawn(frame, Row(text=text))


def paint_at_once(screen: Screen[Any]) -> None:
    """Textual would pass a dozen messages first, and at each another thread may take its turn."""
    if any(each._layout_required for each in screen.walk_children(Widget, with_self=True)):
        return
    for pane in (each for each in screen._compositor.visible_widgets if isinstance(each, Framed)):
        pane.on_idle()
        if pane._repaint_required:
            pane._repaint_required = False
            screen._dirty_widgets.add(pane)
    screen._on_timer_update()
