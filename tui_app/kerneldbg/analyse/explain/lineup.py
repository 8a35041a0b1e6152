"""Lines up the terms of two stages: the same, read from elsewhere, missing and extra."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial

from kerneldbg.analyse.explain.terms import Term
from kerneldbg.analyse.explain.tree import Element

Pair = tuple[Term, Term]


@dataclass(frozen=True)
class Lineup:
    same: int
    changed: Sequence[Pair] = ()
    missing: Sequence[Term] = ()
    extra: Sequence[Term] = ()

    @property
    def rows(self) -> list[tuple[Term | None, Term | None]]:
        """Every difference, as the term before and the term after."""
        return [*self.changed, *((t, None) for t in self.missing), *((None, t) for t in self.extra)]


def line_up(before: Sequence[Term], after: Sequence[Term]) -> Lineup | None:
    """None unless every difference is one of terms.

    What passes through a function is no term of the element. One stage may well read it more often
    than the other, or weigh it otherwise, so only a read that moved is a difference there.
    """
    found = side_by_side(before, after)
    if any(term.within for term in (*before, *after)) and not all(
        old and new and old[1:] == new[1:] for old, new in found.rows
    ):
        return None
    return found


def side_by_side(before: Sequence[Term], after: Sequence[Term]) -> Lineup:
    """A term that padding makes zero counts only as the counterpart of one that is not."""
    old, new = Counter(before), Counter(after)
    gone, come = list((old - new).elements()), list((new - old).elements())
    if all(term.vanishes for term in gone + come):
        return Lineup(len(before) - len(gone))
    if slid := _slid(before, after):
        return Lineup(0, slid)
    same = len(before) - len(gone)
    changed: list[Pair] = []
    slots = range(max(len(term.elements) for term in gone + come))
    keys: list[Callable[[Term], Sequence[Hashable]]] = [
        lambda term: [term.elements],
        *(partial(_all_but, slot) for slot in slots),
        lambda term: [_all_but(slot, term)[0] for slot in range(len(term.elements))],
    ]
    # The likeness that accounts for most terms goes first.
    while pairs := max((_paired(gone, come, key) for key in keys), key=len):
        changed += pairs
        gone = list((Counter(gone) - Counter(first for first, _ in pairs)).elements())
        come = list((Counter(come) - Counter(second for _, second in pairs)).elements())
    missing, extra = ([term for term in side if not term.vanishes] for side in (gone, come))
    return Lineup(same, changed, missing, extra)


def _all_but(slot: int, term: Term) -> Sequence[Hashable]:
    rest = term.elements[:slot] + term.elements[slot + 1 :]
    return [(rest, term.weight, term.within)] if slot < len(term.elements) else []


def _paired(
    gone: list[Term], come: list[Term], keys: Callable[[Term], Sequence[Hashable]]
) -> list[Pair]:
    waiting: defaultdict[Hashable, deque[int]] = defaultdict(deque)
    for number in sorted(range(len(come)), key=lambda each: come[each].vanishes):
        for key in keys(come[number]):
            waiting[key].append(number)
    pairs, taken = [], set[int]()
    for term in sorted(gone, key=lambda each: each.vanishes):
        for queue in (waiting[key] for key in keys(term)):
            while queue and queue[0] in taken:
                queue.popleft()
            if queue and not (term.vanishes and come[queue[0]].vanishes):
                taken.add(queue[0])
                pairs.append((term, come[queue[0]]))
                break
    return pairs


def _slid(before: Sequence[Term], after: Sequence[Term]) -> list[Pair]:
    """A window that slid still overlaps itself, so cancelling equal terms would hide the shift."""
    if len(before) != len(after):
        return []
    pairs = list(zip(sorted(before), sorted(after), strict=True))
    moves = set()
    for old, new in pairs:
        if old[1:] != new[1:] or len(old.elements) != len(new.elements):
            return []
        moves.add(tuple(map(shift, old.elements, new.elements)))
    if len(moves) > 1 or None in moves.pop():
        return []
    return sorted(pairs, key=lambda pair: pair[0].vanishes and pair[1].vanishes)


def shift(old: Element, new: Element) -> tuple[int, ...] | None:
    if old.tensor != new.tensor or len(old.at) != len(new.at):
        return None
    return tuple(b - a for a, b in zip(old.at, new.at, strict=True))
