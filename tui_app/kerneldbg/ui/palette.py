"""The styles that panes draw with. `app.tcss` ties each to the theme."""

import functools
import itertools
from typing import ClassVar

from rich.style import Style
from rich.text import Span, Text
from textual.content import Content
from textual.widget import Widget

from kerneldbg.text import printable
from kerneldbg.ui.lexers import LONGEST_LINE, tokens

TONES = {
    "pass": "good", "match": "good", "reference": "name", "unknown": "doubt", "not_run": "dim",
    "waiting": "dim",
    **dict.fromkeys(("fail", "differs", "invalid", "crashed"), "bad"),
}  # fmt: skip
_STYLES = (
    "dim", "good", "bad", "doubt", "name", "type", "keyword", "number",
    "cursor", "lit", "added", "removed", "added-word", "removed-word", "match", "value",
)  # fmt: skip


def plain(text: str, style: Style | str = "") -> Text:
    """Text from a file, which is neither markup nor terminal escapes."""
    return Text(printable(text), style, end="")


def label(text: str) -> Content:
    """For a border, which has one line."""
    return Content(printable(" ".join(text.split())))


class Painted(Widget):
    COMPONENT_CLASSES: ClassVar[set[str]] = {f"kd--{name}" for name in _STYLES}

    @functools.cached_property
    def _palette(self) -> dict[str, tuple[Style, Style]]:
        """Each name's tone and wash. Asking Textual for every token would set a frame's pace."""
        styles = {name: self.get_component_rich_style(f"kd--{name}") for name in _STYLES}
        return {
            name: (
                Style(color=s.color),
                Style(bgcolor=s.bgcolor, bold=s.bold, underline=s.underline),
            )
            for name, s in styles.items()
        }

    def notify_style_update(self) -> None:
        super().notify_style_update()
        vars(self).pop("_palette", None)

    def tone(self, name: str) -> Style:
        """A colour for text, by its own name or that of a status."""
        return self._palette[TONES.get(name, name)][0]

    def wash(self, name: str) -> Style:
        """A background."""
        return self._palette[name][1]

    def highlighted(self, line: str, language: str, columns: int = LONGEST_LINE) -> Text:
        """What lies beyond `columns` is left plain."""
        line, palette = printable(line), self._palette
        seen = itertools.takewhile(lambda token: token[0] < columns, tokens(line, language))
        return Text(line, end="", spans=[Span(a, b, palette[name][0]) for a, b, name in seen])
