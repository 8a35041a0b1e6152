"""Lines up two listings. Names that a compiler numbers afresh do not count as changes."""

import bisect
import itertools
import math
import re
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import SequenceMatcher
from typing import Any

from kerneldbg.ir.listing import Listing
from kerneldbg.turns import giving_way

_TOKEN = re.compile(r"[%!#^]?[\w.]+|\S")
_RENUMBERED = {
    "tree": re.compile(r"\bS\d+\b"),
    "llvm": re.compile(r", !dbg !\d+|[%!#]\d+\b|^\d+:|; preds = .*"),
    "mlir": re.compile(r"(?<=%)(?:arg)?\d+\b|(?<=\^bb)\d+|(?<=#map)\d*|(?<=#loc)\d*|  // .*"),
}
# MLIR makes a name unique with a suffix, as in %cst_3.
_SUFFIXED = re.compile(r"(%[A-Za-z][\w-]*?)(?:_\d+)+\b")
_VALUE = re.compile(r"%[\w$.-]+")
# The matcher is quadratic too, so a larger block is first cut at lines that occur once in each.
MOST_MATCHINGS = 40_000
# Pairing changed lines by likeness is quadratic, so large blocks pair in order.
MOST_PAIRINGS = 2500
LEAST_LIKENESS = 0.4

Span = tuple[int, int]


@dataclass(frozen=True, slots=True)
class Pair:
    """A line number on each side, or None opposite a line that was added or removed."""

    left: int | None
    right: int | None
    changed: bool


@dataclass(frozen=True)
class Sectioned(Listing):
    """A dump of any number of functions, which knows the one that it is about."""

    functions: Mapping[Any, range] = field(default_factory=dict)
    subject: Hashable = None
    # The op that encloses them, if any does.
    scope: str = ""


def _key(text: str, language: str) -> str:
    if language == "mlir":
        text = _SUFFIXED.sub(r"\1", text)
    pattern = _RENUMBERED.get(language)
    return (pattern.sub("_", text) if pattern else text).strip()


def _keys(listing: Listing) -> list[str]:
    return [_key(line.text, listing.language) for line in giving_way(listing.lines)]


def align(left: Listing, right: Listing) -> list[Pair]:
    """Depth is ignored, so a subtree that gains a parent still lines up with itself."""
    if left.language != right.language:
        return _beside(range(len(left.lines)), range(len(right.lines)))
    before, after = _comparable(left, right)
    old, new = left.derived(_keys), right.derived(_keys)
    rows = list(_match(before, after, old, new))
    if left.language in ("mlir", "llvm"):
        rows = _with_rewiring(rows, left, right)
    return [
        *_beside(range(before.start), range(after.start)),
        *rows,
        *_beside(range(before.stop, len(old)), range(after.stop, len(new))),
    ]


def _beside(before: range, after: range) -> list[Pair]:
    return [Pair(*pair, False) for pair in itertools.zip_longest(before, after)]


def _comparable(left: Listing, right: Listing) -> tuple[range, range]:
    """A function printed alone is compared with that function, not with the module round it."""
    if isinstance(left, Sectioned) and isinstance(right, Sectioned):
        alike = left.scope == right.scope and (
            len(left.functions.keys() & right.functions.keys()) > 1
            or left.functions.keys() == right.functions.keys()
        )
        for subject in () if alike else (right.subject, left.subject):
            if subject in left.functions and subject in right.functions:
                return left.functions[subject], right.functions[subject]
    return range(len(left.lines)), range(len(right.lines))


def _match(before: range, after: range, old: Sequence[str], new: Sequence[str]) -> Iterator[Pair]:
    i, j = before.start, after.start
    for start, new_start in giving_way(_equal_lines(before, after, old, new)):
        if start > i or new_start > j:
            yield from _pair(range(i, start), range(j, new_start), old, new)
        yield Pair(start, new_start, False)
        i, j = start + 1, new_start + 1
    yield from _pair(range(i, before.stop), range(j, after.stop), old, new)


def _equal_lines(
    before: range, after: range, old: Sequence[str], new: Sequence[str]
) -> Iterator[tuple[int, int]]:
    if not (before and after):
        return
    ours, theirs = old[before.start : before.stop], new[after.start : after.stop]
    if ours == theirs:
        yield from zip(before, after, strict=True)
    elif len(before) * len(after) <= MOST_MATCHINGS:
        for i, j, size in SequenceMatcher(None, ours, theirs, False).get_matching_blocks():
            yield from zip(before[i : i + size], after[j : j + size], strict=True)
    elif anchors := _anchors(ours, theirs):
        i = j = 0
        for start, new_start in anchors:
            yield from _equal_lines(before[i:start], after[j:new_start], old, new)
            yield before[start], after[new_start]
            i, j = start + 1, new_start + 1
        yield from _equal_lines(before[i:], after[j:], old, new)
    else:
        yield from _windowed(before, after, old, new)


def _anchors(old: Sequence[str], new: Sequence[str]) -> list[tuple[int, int]]:
    """Patience diff: of the lines that occur once on each side, the most that keep their order."""
    counts, new_counts = Counter(old), Counter(new)
    places = {line: j for j, line in enumerate(new) if new_counts[line] == 1 == counts[line]}
    tops: list[int] = []
    below: dict[int, int | None] = {}
    origins = {places[line]: i for i, line in enumerate(old) if line in places}
    for j in origins:
        pile = bisect.bisect(tops, j)
        below[j] = tops[pile - 1] if pile else None
        tops[pile : pile + 1] = [j]
    chain, last = [], tops[-1] if tops else None
    while last is not None:
        chain.append((origins[last], last))
        last = below[last]
    return chain[::-1]


def _windowed(
    before: range, after: range, old: Sequence[str], new: Sequence[str]
) -> Iterator[tuple[int, int]]:
    """Unrolled code has no line of its own, so it is matched a window at a time."""
    size = math.isqrt(MOST_MATCHINGS) // 2
    while before and after:
        if old[before[0]] == new[after[0]]:
            found = [(before[0], after[0])]
        else:
            found = list(_equal_lines(before[:size], after[:size], old, new))[: size // 2]
        yield from found
        if found:
            before, after = (
                range(found[-1][0] + 1, before.stop),
                range(found[-1][1] + 1, after.stop),
            )
        elif len(before) > len(after):
            before = before[size:]
        else:
            after = after[size:]


def _with_rewiring(rows: list[Pair], left: Listing, right: Listing) -> list[Pair]:
    """Two lines that are alike but for numbers still differ if one uses another value."""
    partners: dict[str, str] = {}
    checked, old_values, new_values = [], left.derived(_all_values), right.derived(_all_values)
    for row in giving_way(rows):
        if row.left is not None and row.right is not None:
            old = left.lines[row.left].text
            if "func" in old or old.startswith("define"):
                partners.clear()
            (defined, used), (new_defined, new_used) = old_values[row.left], new_values[row.right]
            pairs = zip(used, new_used, strict=False)
            if not row.changed and any(partners.get(a, b) != b for a, b in pairs):
                row = Pair(row.left, row.right, True)
            partners.update(zip(defined, new_defined, strict=False))
        elif row.left is not None:
            for name in old_values[row.left][0]:
                partners.pop(name, None)
        checked.append(row)
    return checked


def _all_values(listing: Listing) -> list[tuple[list[str], list[str]]]:
    return [_values(line.text) for line in giving_way(listing.lines)]


def _values(line: str) -> tuple[list[str], list[str]]:
    """Those that it may define, and those that it surely uses."""
    code = line.partition(";")[0].strip()
    if code.endswith(("{", ":")) or code.startswith("^") or " phi " in code:
        return _VALUE.findall(code), []
    results, _, rest = code.partition(" = ") if code.startswith("%") else ("", "", code)
    return _VALUE.findall(results), _VALUE.findall(rest)


def _pair(before: range, after: range, old: Sequence[str], new: Sequence[str]) -> Iterator[Pair]:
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
            yield Pair(-i, -j, True)
            yield from _pair(range(1 - i, before.stop), range(1 - j, after.stop), old, new)
            return
    yield from (Pair(*pair, True) for pair in itertools.zip_longest(before, after))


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
    left, right = (replace(s, lines=[x for x in s.lines if not x.metadata]) for s in (left, right))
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
