"""A pane that puts its own lines together, border included.

Textual takes longer to frame a line than we take to make it, and does so anew on every repaint.
A step leaves most lines looking as they did, so each is kept whole, with its escapes.
"""

import bisect
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from textual.cache import LRUCache
from textual.geometry import Region, Size
from textual.strip import Strip

from kerneldbg.ui.palette import Painted, label

KEPT_LINES = 512
THUMB = "┃"


class Row(NamedTuple):
    """A gutter that stays put, the text that pans, and the background of both."""

    gutter: Text = Text()
    text: Text = Text()
    background: Style = Style()


@dataclass
class Frame:
    """All that holds until the pane's size or style changes."""

    outer: Size
    inside: Region
    style: Style
    left: list[Segment]
    right: list[Segment]
    lines: LRUCache[object, Strip] = field(default_factory=lambda: LRUCache(KEPT_LINES))


class Framed(Painted):
    ALLOW_SELECT = False
    _title = _subtitle = ""
    _frame: Frame | None = None
    _strips: list[Strip] | None = None

    def rows_in_sight(self, size: Size) -> Iterator[Row]:
        """From the top of the pane. There may be fewer than it has room for."""
        raise NotImplementedError

    def thumb(self, height: int) -> range:
        """The lines on which the right border shows how far the pane has scrolled."""
        return range(0)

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
        self._frame = None

    def render_line(self, y: int) -> Strip:
        """Textual draws only the border for us."""
        return Strip.blank(self.size.width, self.rich_style)

    def render_lines(self, crop: Region) -> list[Strip]:
        if not self._frame or self._frame.outer != self.region.size:
            self._frame, self._strips = self._measure(), None
        if self._strips is None:
            filters, background = self.get_line_filters(), self.styles.background
            self._strips = list(self._draw(self._frame))
            for each in filters:
                self._strips = [strip.apply_filter(each, background) for strip in self._strips]
        return [strip.crop(crop.x, crop.right) for strip in self._strips[crop.y : crop.bottom]]

    def _measure(self) -> Frame:
        outer = self.region.size
        inside = outer.region.shrink(self.styles.gutter)
        sides = self._bare_line(inside.y, outer)
        left, right = sides.crop(0, inside.x), sides.crop(inside.right)
        return Frame(outer, inside, self.rich_style, [*left], [*right])

    def _bare_line(self, y: int, outer: Size) -> Strip:
        return super().render_lines(Region(0, y, outer.width, 1))[0]

    def _draw(self, frame: Frame) -> Iterator[Strip]:
        inside, pan = frame.inside, self.scroll_offset.x
        rows, thumb = self.rows_in_sight(inside.size), self.thumb(inside.height)
        for y in range(frame.outer.height):
            row = next(rows, Row()) if y in inside.line_range else None
            if row is None:
                look: object = y, self._subtitle if y else self._title
            else:
                look = pan, y - inside.y in thumb, row.background, *map(_look, row[:2])
            if (strip := frame.lines.get(look)) is None:
                strip = frame.lines[look] = (
                    self._bare_line(y, frame.outer)
                    if row is None
                    else _framed(row, frame, pan, y - inside.y in thumb)
                )
            yield strip


def _look(text: Text) -> tuple[object, ...]:
    return text.plain, text.style, *text.spans


def _framed(row: Row, frame: Frame, pan: int, thumb: bool) -> Strip:
    base, width, right = frame.style + row.background, frame.inside.width, frame.right
    text = _segments(row.text, base, pan + width)
    if pan:
        text = [*Strip(text).crop(pan)]
    line = Segment.adjust_line_length([*_segments(row.gutter, base, width), *text], width, base)
    if thumb and right:
        right = [*right[:-1], Segment(THUMB, frame.style)]
    return Strip([*frame.left, *line, *right], frame.outer.width)


def _segments(text: Text, base: Style, cells: int) -> list[Segment]:
    """As `Text.render`, several times faster. What lies beyond `cells` may be left out."""
    plain = text.plain[:cells] if text.plain.isascii() else text.plain
    spans = [span for span in text.spans if span.start < len(plain)]
    cuts = sorted({0, len(plain), *(min(end, len(plain)) for span in spans for end in span[:2])})
    styles = [base + _style(text.style)] * (len(cuts) - 1)
    for start, end, style in spans:
        for piece in range(
            bisect.bisect_left(cuts, start), bisect.bisect_left(cuts, end, hi=len(styles))
        ):
            styles[piece] += _style(style)
    return [Segment(plain[a:b], style) for a, b, style in zip(cuts, cuts[1:], styles, strict=False)]


def _style(style: Style | str) -> Style:
    return Style.parse(style) if isinstance(style, str) else style
