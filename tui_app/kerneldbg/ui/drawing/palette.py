"""The styles that panes draw with. `app.tcss` ties each to the theme."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

from rich.style import Style
from rich.text import Span, Text
from textual.content import Content
from textual.widget import Widget

from kerneldbg.caches import cached_property
from kerneldbg.text import one_line, printable
from kerneldbg.ui.drawing.lexers import LONGEST_LINE, tokens

LEXED_STEP = 64
TONES = {
    "pass": "good", "match": "good", "reference": "name", "unknown": "doubt", "not_run": "dim",
    "waiting": "dim", "unchecked": "doubt",
    **dict.fromkeys(("fail", "differs", "invalid", "crashed"), "bad"),
}  # fmt: skip
_STYLES = (
    "dim", "good", "bad", "doubt", "name", "type", "keyword", "number",
    "cursor", "lit", "added", "removed", "added-word", "removed-word", "match", "value",
)  # fmt: skip


def plain(text: str, style: Style | str = "") -> Text:
    """Text from a file, which is neither markup nor terminal escapes, nor a line break."""
    return Text(one_line(text), style, end="")


def label(text: str) -> Content:
    """For a border, which has one line."""
    return Content(printable(" ".join(text.split())))


@dataclass(frozen=True)
class Palette:
    tones: Mapping[str, Style]
    washes: Mapping[str, Style]

    def tone(self, name: str) -> Style:
        """A colour for text, by its own name or that of a status."""
        return self.tones[TONES.get(name, name)]

    def wash(self, name: str) -> Style:
        """A background."""
        return self.washes[name]

    def highlighted(self, line: str, language: str, columns: int = LONGEST_LINE) -> Text:
        """What lies beyond `columns` is left plain."""
        line = printable(line)
        # Well past the edge, since a token that is cut short may be taken for another kind.
        lexed = line[: min((columns // LEXED_STEP + 2) * LEXED_STEP, LONGEST_LINE)]
        seen = itertools.takewhile(lambda token: token[0] < columns, tokens(lexed, language))
        return Text(line, end="", spans=[Span(a, b, self.tones[name]) for a, b, name in seen])


class Painted(Widget):
    COMPONENT_CLASSES: ClassVar[set[str]] = {f"kd--{name}" for name in _STYLES}

    @cached_property
    def palette(self) -> Palette:
        """Asking Textual for the style of every token would set a frame's pace."""
        styles = {name: self.get_component_rich_style(f"kd--{name}") for name in _STYLES}.items()
        return Palette(
            {name: Style(color=style.color, dim=style.dim) for name, style in styles},
            {name: style.without_color + Style(bgcolor=style.bgcolor) for name, style in styles},
        )

    def notify_style_update(self) -> None:
        super().notify_style_update()
        vars(self).pop("palette", None)

    def tone(self, name: str) -> Style:
        return self.palette.tone(name)

    def wash(self, name: str) -> Style:
        return self.palette.wash(name)
