"""A pane that draws its own lines.

Textual takes longer to frame a line than we take to make it, and does so anew on every repaint.
A step leaves most lines looking as they did, so each is kept whole, with its escapes.
"""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any, Self

from textual.cache import LRUCache
from textual.geometry import Region, Size
from textual.strip import Strip

from kerneldbg.ui.frame import Frame, Row
from kerneldbg.ui.palette import Painted, label

KEPT_LINES = 256


class Framed(Painted):
    ALLOW_SELECT = False
    # As it was last drawn.
    frame: Frame | None = None
    _title = _subtitle = ""
    _restyled = False
    _strips: list[Strip] | None = None

    def lines_in_sight(self, frame: Frame) -> Iterator[Strip]:
        """From the top of the pane. There may be fewer than it has room for."""
        raise NotImplementedError

    def drawn(self, frame: Frame, row: Row, pan: int = 0, thumb: bool = False) -> Strip:
        return self._kept((row.look, pan, thumb), partial(frame.draw, row, pan, thumb))

    def entitle(self, title: str) -> None:
        if title != self._title:
            self._title, self.border_title = title, label(title)

    def subtitle(self, subtitle: str) -> None:
        if subtitle != self._subtitle:
            self._subtitle, self.border_subtitle = subtitle, label(subtitle)

    def refresh(self, *regions: Region, **options: Any) -> Self:
        self._strips = None
        return super().refresh(*regions, **options)

    def notify_style_update(self) -> None:
        super().notify_style_update()
        self._restyled = True

    def render_line(self, y: int) -> Strip:
        """Textual draws only the border for us."""
        return Strip.blank(self.size.width, self.rich_style)

    def render_lines(self, crop: Region) -> list[Strip]:
        if self._restyled or not self.frame or self.frame.outer != self.region.size:
            self._lines.clear()
            self.frame, self._strips, self._restyled = self._measure(), None, False
        if self._strips is None:
            self._strips = self._draw(self.frame)
        strips = self._strips[crop.y : crop.bottom]
        whole = crop.width == self.frame.outer.width
        return strips if whole else [strip.crop(crop.x, crop.right) for strip in strips]

    @cached_property
    def _lines(self) -> LRUCache[object, Strip]:
        return LRUCache(KEPT_LINES)

    def _kept(self, look: object, draw: Callable[[], Strip]) -> Strip:
        if (strip := self._lines.get(look)) is None:
            strip = self._lines[look] = draw()
        return strip

    def _measure(self) -> Frame:
        outer = self.region.size
        inside = outer.region.shrink(self.styles.gutter)
        sides = self._border(inside.y, outer)
        edges = (*sides.crop(0, inside.x),), (*sides.crop(inside.right),)
        filters, ground = (*self.get_line_filters(),), self.styles.background
        return Frame(outer, inside, self.rich_style, self.palette, *edges, filters, ground)

    def _border(self, y: int, outer: Size) -> Strip:
        return super().render_lines(Region(0, y, outer.width, 1))[0]

    def _draw(self, frame: Frame) -> list[Strip]:
        def border(rows: range, label: str) -> list[Strip]:
            return [self._kept((y, label), partial(self._border, y, frame.outer)) for y in rows]

        inside = frame.inside
        lines = [*self.lines_in_sight(frame)][: inside.height]
        return [
            *border(range(inside.y), self._title),
            *lines,
            *[self.drawn(frame, Row())] * (inside.height - len(lines)),
            *border(range(inside.bottom, frame.outer.height), self._subtitle),
        ]
