"""The styles that panes draw with. `app.tcss` ties each to the theme."""

import functools
from typing import ClassVar

from pygments.token import Token
from rich.style import Style
from rich.text import Span, Text
from textual.widget import Widget

from kerneldbg.text import printable
from kerneldbg.ui.lexers import lexer

TONES = {
    "pass": "good", "match": "good", "reference": "name", "unknown": "doubt", "not_run": "dim",
    "waiting": "dim",
    **dict.fromkeys(("fail", "differs", "invalid", "crashed"), "bad"),
}  # fmt: skip
_TOKENS = {
    Token.Comment: "dim", Token.Punctuation: "dim", Token.Keyword.Type: "type",
    Token.Keyword: "keyword", Token.Number: "number", Token.String: "good",
    Token.Name.Class: "name", Token.Name.Variable.Global: "name", Token.Name.Label: "doubt",
    Token.Name.Function: "type", Token.Name.Attribute: "dim",
}  # fmt: skip
_STYLES = (
    "dim", "good", "bad", "doubt", "name", "type", "keyword", "number",
    "cursor", "lit", "added", "removed", "added-word", "removed-word", "match", "value",
)  # fmt: skip


def plain(text: str, style: Style | str = "") -> Text:
    """Text from a file, which is neither markup nor terminal escapes."""
    return Text(printable(text), style, end="")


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

    def highlighted(self, line: str, language: str) -> Text:
        text = plain(line)
        text.spans = [Span(*span, self.tone(name)) for span, name in _tokens(text.plain, language)]
        return text


@functools.lru_cache(4096)
def _tokens(line: str, language: str) -> list[tuple[tuple[int, int], str]]:
    """Neighbouring stages share most of their lines."""
    found = []
    for start, token, value in lexer(language).get_tokens_unprocessed(f"{line}\n"):
        kind: object = token
        while kind and kind not in _TOKENS:
            kind = getattr(kind, "parent", None)
        if (name := _TOKENS.get(kind)) and start < len(line):  # type: ignore[call-overload]
            found.append(((start, min(start + len(value), len(line))), name))
    return found
