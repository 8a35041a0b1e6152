"""How one side of a comparison looks. It needs no widget, so that it can be drawn ahead of time."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from rich.style import Style
from rich.text import Span, Text
from textual.strip import Strip

from kerneldbg.caches import cached_property
from kerneldbg.session.comparison import LEFT, RIGHT, WIDEST_MARGIN, Comparison, changed_words
from kerneldbg.session.shown import Line, Pair, Value
from kerneldbg.session.squeezing import cuts
from kerneldbg.ui.drawing.frame import Frame, Row
from kerneldbg.ui.drawing.lexers import LONGEST_LINE
from kerneldbg.ui.drawing.palette import plain
from kerneldbg.ui.drawing.row_view import thumb

KEPT_LINES = 400


class Change(NamedTuple):
    wash: str
    sign: str
    tone: str


CHANGES = {LEFT: Change("removed", "-", "bad"), RIGHT: Change("added", "+", "good")}
BLAME = {LEFT: ("✓", "good"), RIGHT: ("✗", "bad")}


class Marks(NamedTuple):
    """What the user and the check have put on a row."""

    cursor: bool = False
    lit: bool = False
    faulty: bool = False
    folded: bool = False
    # The chosen value, if the row defines or uses it.
    value: Value | None = None
    # What the line computed, which takes the place of its note.
    recorded: str | None = None
    # It is the culprit's line, or that of the value which the culprit stands for.
    blamed: bool = False


@dataclass(frozen=True)
class Selection:
    """`cursor` is a row. The others go by line numbers in the listing."""

    cursor: int | None = None
    lit: Collection[int] = ()
    faulty: Collection[int] = ()
    value: Value | None = None
    recorded: Mapping[int, str] = field(default_factory=dict)
    blamed: int | None = None


@dataclass(frozen=True)
class CodeRows:
    comparison: Comparison
    side: int
    frame: Frame
    margin: int
    query: str
    pan: int = 0

    def strips(self, top: int, selection: Selection) -> Iterator[Strip]:
        comparison, height, value = self.comparison, self.frame.inside.height, selection.value
        marked = thumb(top, len(comparison.rows), height)
        value_lines = set(value.lines if value else ())
        for y, pair in enumerate(comparison.rows[top : top + height]):
            number = comparison.number(pair, self.side)
            marks = Marks(
                top + y == selection.cursor,
                number in selection.lit,
                number in selection.faulty,
                bool(comparison.folded) and pair in comparison.folded,
                value if number in value_lines else None,
                None if number is None else selection.recorded.get(number),
                number is not None and number == selection.blamed,
            )
            yield self._strip(pair, marks, y in marked)

    def _strip(self, pair: Pair, marks: Marks, thumb: bool) -> Strip:
        look, kept = (pair.left, pair.right, marks, thumb), self._kept
        if (strip := kept.get(look)) is None:
            if len(kept) > KEPT_LINES:
                kept.clear()
            strip = kept[look] = self.frame.draw(self._row(pair, marks), self.pan, thumb)
        return strip

    @cached_property
    def _kept(self) -> dict[object, Strip]:
        """They live with the comparison, for as long as its rows are drawn in the same way."""
        way, drawn = (self.frame, self.margin, self.query, self.pan), self.comparison.drawn
        if self.side not in drawn or drawn[self.side][0] != way:
            drawn[self.side] = way, {}
        return drawn[self.side][1]

    def _row(self, pair: Pair, marks: Marks) -> Row:
        palette = self.frame.palette
        if (number := self.comparison.number(pair, self.side)) is None:
            return Row(Text("›"), background=palette.wash("cursor")) if marks.cursor else Row()
        gutter = self._gutter(pair, number, marks)
        room = self.frame.inside.width - len(gutter) - self.margin - bool(self.margin)
        text = self._text(pair, number, marks, room)
        own = self.comparison.listings[self.side].lines[number].note
        note = own if marks.recorded is None else marks.recorded
        if len(note) > WIDEST_MARGIN:
            text.append(self._searched(plain(f"  ◂ {note}", palette.tone("doubt"))))
            note = f"{note[: self.margin - 1]}…" if self.margin else ""
        if self.margin:
            margin = f"{note:>{self.margin}}{'┃' if note else ' '}"
            gutter.append(self._searched(plain(margin, palette.tone("doubt"))))
        washes = (
            ("lit", marks.blamed),
            ("cursor", marks.cursor),
            ("removed", marks.faulty),
            ("lit", marks.lit),
            (CHANGES[self.side].wash, pair.changed),
        )
        return Row(gutter, text, next((palette.wash(name) for name, on in washes if on), Style()))

    def _searched(self, text: Text) -> Text:
        if self.query:
            wash = self.frame.palette.wash("match")
            text.highlight_words([self.query], wash, case_sensitive=False)
        return text

    def _gutter(self, pair: Pair, number: int, marks: Marks) -> Text:
        tone, change = self.frame.palette.tone, CHANGES[self.side]
        mark = "▌" if marks.lit else " "
        if marks.value:
            mark = "◆" if number == marks.value.definition else "◇"
        sign = "!" if marks.faulty else change.sign if pair.changed else " "
        shade = "bad" if marks.faulty else change.tone
        if marks.blamed:
            sign, shade = BLAME[self.side]
        gutter = Text.assemble(("›" if marks.cursor else mark, tone("doubt")), (sign, tone(shade)))
        if (listing := self.comparison.listings[self.side]).language != "tree":
            digits = len(str(len(listing.lines) + listing.first_line))
            gutter.append(f"{number + listing.first_line:{digits}} ", tone("dim"))
        return gutter

    def _text(self, pair: Pair, number: int, marks: Marks, room: int) -> Text:
        comparison, palette = self.comparison, self.frame.palette
        listing = comparison.listings[self.side]
        line, language = listing.lines[number], listing.language
        source = comparison.row_text(pair, self.side, self.query)
        changes = []
        if pair.changed and (other := comparison.row_text(pair, RIGHT - self.side, self.query)):
            both = source[:LONGEST_LINE], other[:LONGEST_LINE]
            changes = changed_words(*both, language)
        # One who pans into a line wants it as it is.
        room += self.pan - 2 * (language == "tree")
        left_out = [] if self.pan > line.indent else cuts(source, changes, room)
        columns = self.pan + self.frame.inside.width + sum(b - a for a, b in left_out)
        text = palette.highlighted(source, language, columns)
        wash = palette.wash(f"{CHANGES[self.side].wash}-word")
        text.spans += [Span(*each, wash) for each in changes]
        if marks.value:
            shown = replace(marks.value, name=comparison.text(Line(marks.value.name)))
            text.highlight_regex(shown.spelling, palette.wash("value"))
        text = self._searched(text)
        for start, stop in reversed(left_out):
            text = Text.assemble(text[:start], ("…", palette.tone("dim")), text[stop:])
        if language == "tree":
            parent = comparison.has_children(pair, self.side)
            handle = "▸ " if marks.folded else "▾ " if parent else "  ", palette.tone("dim")
            text = Text.assemble(" " * line.indent, handle, text[line.indent :])
        return text.append(" …", palette.tone("dim")) if marks.folded else text
