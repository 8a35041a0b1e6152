"""Cuts a module into its top-level items without parsing them, since a log has thousands."""

import re
from dataclasses import dataclass, field

from kerneldbg.caches import by_text
from kerneldbg.llvm.tokens import NAME, STRING, symbols, uncommented, unquoted

_OUTSIDE = re.compile(
    rf"(?P<sigil>[@%!$^])(?P<name>{NAME})(?P<defined>\s*=)?|{STRING}|(?P<brace>\{{)"
    r"|\b(?P<keyword>define|declare|attributes|module|source_filename|uselistorder(?:_bb)?"
    r"|target(?=\s+[td]))\b(?!:)"
)
_TO_BRACE = re.compile(rf'(?:[^"{{}}]++|{STRING})*+([{{}}])')
_KINDS = {"@": "global", "%": "type", "!": "metadata", "$": "comdat", "^": "summary"}


@dataclass(frozen=True)
class Entity:
    """`kind` is its first keyword, or one of `_KINDS`. `text` has no comments."""

    kind: str
    name: str
    text: str
    line: int = field(compare=False)


@by_text
def entities(text: str) -> tuple[Entity, ...]:
    """Anything before the first item is of the kind `stray`."""
    text = uncommented(text)
    starts = [(len(text) - len(text.lstrip()), "stray", "")]
    at = 0
    while token := _OUTSIDE.search(text, at):
        at = token.end()
        if token["brace"]:
            at = _past_braces(text, at)
        elif token["keyword"]:
            starts.append((token.start(), token["keyword"], ""))
        elif token["defined"]:
            starts.append((token.start(), _KINDS[token["sigil"]], unquoted(token["name"])))
    found, line, previous = [], 1, 0
    ends = [start for start, _, _ in starts[1:]] + [len(text)]
    for (start, kind, name), end in zip(starts, ends, strict=True):
        line += text.count("\n", previous, start)
        previous = start
        if own := text[start:end].rstrip():
            name = next(symbols(own), "") if kind in ("define", "declare") else name
            found.append(Entity(kind, name, own, line))
    return tuple(found)


def _past_braces(text: str, at: int) -> int:
    depth = 1
    while depth and (found := _TO_BRACE.match(text, at)):
        depth += 1 if found[1] == "{" else -1
        at = found.end()
    return len(text) if depth else at


def cut_body(function: Entity) -> tuple[str, str]:
    """A definition's heading, and the last thing in braces. That is empty if it is not closed."""
    text, at, start, depth = function.text, 0, 0, 0
    while found := _TO_BRACE.match(text, at):
        start = start if depth else found.start(1)
        depth += 1 if found[1] == "{" else -1
        at = found.end()
    return (text, "") if depth or not at else (text[:start], text[start:])
