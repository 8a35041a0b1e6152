"""Folds the long attributes and constants of a line, but never so as to hide a change."""

import bisect
import re
from functools import lru_cache

from kerneldbg.trace.diff import Span

# One of this length folds to its first characters. A change in it shows with some on either side.
LONG, HEAD, CONTEXT = 80, 24, 12
_BRACKETED = ("mlir", "hlo", "llvm")
_LITERAL = r'"[^"\n]*+"|(?<=dense)<[^>]*+>'
_LITERALS, _TOKENS = re.compile(_LITERAL), re.compile(rf"{_LITERAL}|->|>=|[<>\[\]{{}}%]")
_OPENERS = {">": "<", "]": "[", "}": "{"}
_TYPE = re.compile(r"(?:tensor|memref|vector|![\w.]+)$")


@lru_cache(256)
def long_parts(text: str, language: str) -> list[Span]:
    """The outermost that hold no value and are no type. One line may run to megabytes."""
    found: list[Span] = []
    opened: list[int] = []
    last_value = -1
    if len(text) < LONG:
        return found
    for token in (_TOKENS if language in _BRACKETED else _LITERALS).finditer(text):
        start, stop = token.span()
        if token[0] == "%":
            last_value = start
        elif token[0] in _OPENERS.values():
            opened.append(start)
        elif opened and text[opened[-1]] == _OPENERS.get(token[0]):
            start = opened.pop()
            if last_value > start or _TYPE.search(text[max(start - HEAD * 2, 0) : start]):
                continue
        if stop - start >= LONG:
            while found and found[-1][0] > start:
                found.pop()
            found.append((start, stop))
    return found


def abridged(text: str, language: str, other: str = "", query: str = "") -> str:
    """`other` is the line that it changed from or to. A part that has `query` stays open."""
    theirs = [other[a:b] for a, b in long_parts(other, language)]
    pieces, at = [], 0
    for start, stop in long_parts(text, language):
        part = text[start:stop]
        twin = next((each for each in theirs if each[:HEAD] == part[:HEAD]), part)
        if twin in theirs:
            theirs.remove(twin)
        if not (query and query.casefold() in part.casefold()):
            pieces += [text[at:start], part[:HEAD], _difference(part, twin), "…", part[-1]]
            at = stop
    return "".join([*pieces, text[at:]])


def _difference(part: str, twin: str) -> str:
    if part == twin:
        return ""
    first, last = _shared(part, twin), len(part) - _shared(part[::-1], twin[::-1])
    start = max(first - CONTEXT, HEAD)
    stop = min(max(first, last) + CONTEXT, first + LONG, len(part) - 1)
    return "…" * (start > HEAD) + part[start:stop]


def _shared(text: str, other: str) -> int:
    """The length of their common start. Halving spares a loop over a constant's megabytes."""
    lengths = range(1, min(len(text), len(other)) + 1)
    return bisect.bisect(lengths, False, key=lambda length: text[:length] != other[:length])
