"""Puts one line of a pane together, border included. Any thread may do so."""

import bisect
from dataclasses import dataclass, field
from typing import NamedTuple

from rich.console import Console
from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from textual.color import Color
from textual.filter import LineFilter
from textual.geometry import Region, Size
from textual.strip import Strip

from kerneldbg.ui.drawing.palette import Palette, plain

THUMB = "┃"
# The cells of border that a label leaves beside it.
CORNER = 2


class Row(NamedTuple):
    """A gutter that stays put, the text that pans, and the background of both."""

    gutter: Text = Text()
    text: Text = Text()
    background: Style = Style()

    @property
    def look(self) -> tuple[object, ...]:
        return self.background, *((t.plain, t.style, *t.spans) for t in (self.gutter, self.text))


class Label(NamedTuple):
    text: str
    tone: str = ""
    bold: bool = False


@dataclass(frozen=True)
class Frame:
    """A pane's size and style. Two that are equal draw a row alike, whatever their heights."""

    outer: Size = field(compare=False)
    inside: Region = field(compare=False)
    width: int
    style: Style
    palette: Palette
    left: tuple[Segment, ...]
    right: tuple[Segment, ...]
    # What the terminal's colours need, such as NO_COLOR.
    filters: tuple[LineFilter, ...]
    background: Color
    console: Console

    def draw(self, row: Row, pan: int, thumb: bool) -> Strip:
        """`thumb` marks the right border, to show how far the pane has scrolled."""
        base, width = self.style + row.background, self.inside.width
        text = _segments(row.text, base, pan + width)
        if pan:
            text = [*Strip(text).crop(pan)]
        line = Segment.adjust_line_length([*_segments(row.gutter, base, width), *text], width, base)
        if self.console.color_system == "256":
            line = [*map(self._legible, line)]
        line = [*self.left, *line, *self.right]
        if thumb and self.right:
            line[-1] = Segment(THUMB, self.style)
        return self._strip(line)

    def labelled(self, border: Strip, label: Label, at_end: bool) -> Strip:
        text, room = plain(" ".join(label.text.split())), self.width - 2 * (CORNER + 1)
        if not text or room < 1:
            return border
        text.truncate(room, overflow="ellipsis")
        tone = self.palette.tone(label.tone) if label.tone else None
        words = Segment(f" {text.plain} ", self.style + tone + Style(bold=label.bold))
        start = self.width - CORNER - words.cell_length if at_end else CORNER
        return self._strip([*border.crop(0, start), words, *border.crop(start + words.cell_length)])

    def _legible(self, segment: Segment) -> Segment:
        """Among 256 colours, a wash and dim text may round to the same grey."""
        text, style, _ = segment
        washed = style and style.bgcolor != self.style.bgcolor
        if style and washed and style.color == self.palette.tone("dim").color:
            return Segment(text, style + Style(color=self.style.color))
        return segment

    def _strip(self, line: list[Segment]) -> Strip:
        for each in self.filters:
            line = each.apply(line, self.background)
        return Strip(_joined(line), self.width)


def _joined(line: list[Segment]) -> list[Segment]:
    """Each segment costs the terminal some forty bytes, and spaces can be of any colour."""
    joined: list[Segment] = []
    for segment in line:
        text, style, _ = joined[-1] if joined else Segment("")
        if style and (own := segment.style):
            blank = segment.text.isspace() and not any(
                s.underline or s.reverse for s in (own, style)
            )
            if own == style or (blank and own.bgcolor == style.bgcolor):
                joined[-1] = Segment(text + segment.text, style)
                continue
        joined.append(segment)
    return joined


def _segments(text: Text, base: Style, cells: int) -> list[Segment]:
    """As `Text.render`, several times faster. What lies beyond `cells` may be left out."""
    seen = text.plain[:cells] if text.plain.isascii() else text.plain
    spans = [(a, min(b, len(seen)), style) for a, b, style in text.spans if a < len(seen)]
    cuts = sorted({0, len(seen), *(end for span in spans for end in span[:2])})
    styles = [base + _style(text.style)] * (len(cuts) - 1)
    for start, end, style in spans:
        for piece in range(bisect.bisect_left(cuts, start), bisect.bisect_left(cuts, end)):
            styles[piece] += _style(style)
    return [Segment(seen[a:b], style) for a, b, style in zip(cuts, cuts[1:], styles, strict=False)]


def _style(style: Style | str) -> Style:
    return Style.parse(style) if isinstance(style, str) else style
