"""Lines up two listings. Names that a compiler numbers afresh do not count as changes."""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher

from kerneldbg.ir.listing import Listing

_TOKEN = re.compile(r"[%!#^]?[\w.]+|\S")
_RENUMBERED = {
    "tree": re.compile(r"\bS\d+\b"),
    "llvm": re.compile(r", !dbg !\d+|[%!#]\d+\b|^\d+:|; preds = .*"),
}
# Pairing changed lines by likeness is quadratic, so large blocks pair in order.
MOST_PAIRINGS = 2500
LEAST_LIKENESS = 0.4

Span = tuple[int, int]


@dataclass(frozen=True, slots=True)
class Row:
    """A line number on each side, or None opposite a line that was added or removed."""

    left: int | None
    right: int | None
    changed: bool


def _key(text: str, language: str) -> str:
    pattern = _RENUMBERED.get(language)
    return (pattern.sub("_", text) if pattern else text).strip()


def align(left: Listing, right: Listing) -> list[Row]:
    """Depth is ignored, so a subtree that gains a parent still lines up with itself."""
    if left.language != right.language:
        pairs = itertools.zip_longest(range(len(left.lines)), range(len(right.lines)))
        return [Row(before, after, False) for before, after in pairs]
    old, new = ([_key(line.text, side.language) for line in side.lines] for side in (left, right))
    rows: list[Row] = []
    matcher = SequenceMatcher(None, old, new, autojunk=len(new) > 2000)
    for kind, start, stop, new_start, new_stop in matcher.get_opcodes():
        before, after = range(start, stop), range(new_start, new_stop)
        if kind == "equal":
            rows += [Row(*pair, False) for pair in zip(before, after, strict=True)]
        else:
            rows += _pair(before, after, old, new)
    return rows


def _pair(before: range, after: range, old: Sequence[str], new: Sequence[str]) -> Iterator[Row]:
    """Sets the most alike two lines side by side, then does the same above and below them."""
    if 1 < len(before) * len(after) <= MOST_PAIRINGS:
        words = {j: set(_TOKEN.findall(new[j])) for j in after}
        likeness, i, j = max(
            (len(own & words[j]) / (len(own | words[j]) or 1), -i, -j)
            for i in before
            for own in [set(_TOKEN.findall(old[i]))]
            for j in after
        )
        if likeness >= LEAST_LIKENESS:
            yield from _pair(range(before.start, -i), range(after.start, -j), old, new)
            yield Row(-i, -j, True)
            yield from _pair(range(1 - i, before.stop), range(1 - j, after.stop), old, new)
            return
    yield from (Row(*pair, True) for pair in itertools.zip_longest(before, after))


def changed_spans(text: str, other: str, language: str) -> list[Span]:
    """The parts of a changed line that its counterpart lacks."""
    tokens = list(_TOKEN.finditer(text))
    own = [_key(token[0], language) for token in tokens]
    theirs = [_key(token, language) for token in _TOKEN.findall(other)]
    return [
        (tokens[start].start(), tokens[stop - 1].end())
        for kind, start, stop, _, _ in SequenceMatcher(None, own, theirs).get_opcodes()
        if kind != "equal" and stop > start
    ]


def unified(left: Listing, right: Listing, context: int = 3) -> list[str]:
    """The change as text. Across a change of language, all of both."""
    if left.language != right.language:
        return [f"- {line.text}" for line in left.lines] + [
            f"+ {line.text}" for line in right.lines
        ]
    left, right = (
        Listing(s.language, [x for x in s.lines if not x.metadata]) for s in (left, right)
    )
    rows = align(left, right)
    near = {
        n + d for n, row in enumerate(rows) if row.changed for d in range(-context, context + 1)
    }
    lines: list[str] = []
    for (shown, changed), group in itertools.groupby(
        enumerate(rows), lambda item: (item[0] in near, item[1].changed)
    ):
        block = [row for _, row in group]
        if not shown:
            lines += ["  ..."] * bool(near)
            continue
        if changed:
            lines += [f"- {left.lines[row.left].text}" for row in block if row.left is not None]
        sign = "+" if changed else " "
        lines += [f"{sign} {right.lines[row.right].text}" for row in block if row.right is not None]
    return lines
