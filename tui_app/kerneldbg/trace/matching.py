"""Finds the lines that two texts share, in time that grows about as their length does."""

import bisect
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from difflib import SequenceMatcher

# difflib is quadratic, so a larger block is first cut at lines that occur once in each text.
MOST_MATCHINGS = 40_000


def equal_lines(
    before: range, after: range, old: Sequence[str], new: Sequence[str]
) -> Iterator[tuple[int, int]]:
    """Pairs of numbers, rising on both sides, of lines that `old` and `new` have in common."""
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
            yield from equal_lines(before[i:start], after[j:new_start], old, new)
            yield before[start], after[new_start]
            i, j = start + 1, new_start + 1
        yield from equal_lines(before[i:], after[j:], old, new)
    else:
        yield from _windowed(before, after, old, new)


def _anchors(old: Sequence[str], new: Sequence[str]) -> list[tuple[int, int]]:
    """Patience diff: of the lines that occur once on each side, the most that keep their order."""
    counts, new_counts = Counter(old), Counter(new)
    places = {line: j for j, line in enumerate(new) if new_counts[line] == 1 == counts[line]}
    return in_order((i, places[line]) for i, line in enumerate(old) if line in places)


def in_order(pairs: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    """The most of these pairs that rise on both sides."""
    tops: list[int] = []
    below: dict[int, int | None] = {}
    origins = {j: i for i, j in sorted(dict(pairs).items())}
    origins = dict(sorted(origins.items(), key=lambda pair: pair[1]))
    for j in origins:
        pile = bisect.bisect(tops, j)
        below[j] = tops[pile - 1] if pile else None
        tops[pile : pile + 1] = [j]
    chain = []
    last = tops[-1] if tops else None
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
            found = list(equal_lines(before[:size], after[:size], old, new))[: size // 2]
        yield from found
        if found:
            i, j = found[-1]
            before, after = range(i + 1, before.stop), range(j + 1, after.stop)
        elif len(before) > len(after):
            before = before[size:]
        else:
            after = after[size:]
