"""The styles that panes draw with. `app.tcss` ties each to the theme."""

from typing import ClassVar

from pygments.token import Token
from rich.style import Style
from rich.text import Text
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

    def tone(self, name: str) -> Style:
        """A colour for text, by its own name or that of a status."""
        return Style(color=self.get_component_rich_style(f"kd--{TONES.get(name, name)}").color)

    def wash(self, name: str) -> Style:
        """A background."""
        style = self.get_component_rich_style(f"kd--{name}")
        return Style(bgcolor=style.bgcolor, bold=style.bold, underline=style.underline)

    def highlighted(self, line: str, language: str) -> Text:
        text = plain(line)
        for start, token, value in lexer(language).get_tokens_unprocessed(f"{text.plain}\n"):
            kind: object = token
            while kind and kind not in _TOKENS:
                kind = getattr(kind, "parent", None)
            if name := _TOKENS.get(kind):  # type: ignore[call-overload]
                text.stylize(self.tone(name), start, start + len(value))
        return text
