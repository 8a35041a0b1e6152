"""Finds the first place where two trees part, by following the values that differ."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from kerneldbg.analyse.explain import sentences
from kerneldbg.analyse.explain.algebra import (
    FAMILIES,
    PRIME,
    SUM,
    Fingerprints,
    belongs,
    core,
    gap,
    is_close,
    layers,
    passes_on,
    unfuse,
)
from kerneldbg.analyse.explain.matching import Matching, Pair, match
from kerneldbg.analyse.explain.roundings import rounding
from kerneldbg.analyse.explain.sentences import Pattern, Titles
from kerneldbg.analyse.explain.tree import CONSTANT, CUT, INPUT, UNWRITTEN, Tree

# Each step down may look at a whole sum.
MOST_STEPS = 500
# How many later writes to a place are tried as the one that a read needed.
MOST_WRITES = 16


class Parting(NamedTuple):
    """`cause` is None where the trees do not show one."""

    before: Tree
    after: Tree
    cause: Pattern | None


def part(before: Tree, after: Tree, titles: Titles = sentences.UNNAMED) -> Parting | None:
    """None if their values are the same."""
    unfuse(before)
    unfuse(after)
    if not gap(before.value, after.value):
        return None
    search, pair = _Search(before, after, titles), (before, after)
    for _ in range(MOST_STEPS):
        if isinstance(found := search.step(*pair), Parting):
            return found
        pair = found
    return Parting(*pair, None)


def overflow(before: Tree, after: Tree, titles: Titles) -> Pattern | None:
    """The op that first makes the second tree's infinity or NaN, if the first tree makes none."""
    if not gap(before.value, after.value) or any(_blowups(before)):
        return None
    return next((sentences.overflow(each, titles) for each in _blowups(after)), None)


def _blowups(root: Tree) -> Iterator[Tree]:
    """A select may discard one, so what lies under a finite select does not count."""
    for node in root.walk(lambda each: each.op != "select" or not math.isfinite(each.value)):
        values = [each.value for each in node.operands]
        if values and not math.isfinite(node.value) and all(map(math.isfinite, values)):
            yield node


def _widest(pairs: Sequence[Pair], relative: bool) -> Pair | None:
    """The first of those that differ most, near enough."""
    gaps = [gap(a.value, b.value, relative) for a, b in pairs]
    least = max(gaps, default=0) / 2
    return next((pair for pair, own in zip(pairs, gaps, strict=True) if own >= least > 0), None)


class _Search:
    def __init__(self, before: Tree, after: Tree, titles: Titles) -> None:
        self._roots, self._titles, self._prints = (before, after), titles, Fingerprints()

    def step(self, before: Tree, after: Tree) -> Parting | Pair:
        """From two nodes whose values differ, to the cause or to two of their operands."""
        old, new, prints = core(before), core(after), self._prints
        if prints[old] == prints[new] or not gap(old.value, new.value):
            return self._rounding(before, after)
        if found := self._stale(before, after):
            return found
        if CUT in (old.op, new.op):
            return Parting(before, after, None)
        families = (f for f in FAMILIES if belongs(old, f) or belongs(new, f))
        matchings = [match(old, new, family, prints) for family in families]
        for each in sorted(matchings, key=lambda m: len([*m.changed, *m.missing, *m.extra])):
            if step := self._among(each, before, after):
                return step
        if old.op == new.op and len(old.operands) == len(new.operands) and not matchings:
            pairs = list(zip(old.operands, new.operands, strict=True))
            if old.op == "select":
                is_same_way = bool(old.operands[0].value) == bool(new.operands[0].value)
                pairs = [pairs[(1 if old.operands[0].value else 2) if is_same_way else 0]]
            if pair := _widest(pairs, True):
                return pair
        return Parting(before, after, self._unlike(before, after))

    def _among(self, found: Matching, before: Tree, after: Tree) -> Parting | Pair | None:
        """None if the members do not correspond, as when a product was multiplied out."""
        relative, unpaired = found.family is not SUM, [*found.missing, *found.extra]
        if not unpaired:
            pair = _widest([*found.changed, *found.same], relative)
            return pair or self._rounding(before, after)
        if (found.missing and found.extra) or any(core(each.node).op == CUT for each in unpaired):
            return None
        if not all(is_close(*pair) for pair in found.changed):
            return None
        # A counterpart that has the same value may be the very place where the member went.
        inside = {self._prints[e] for pair in found.changed for node in pair for e in node.walk()}
        if any(self._prints[each.node] in inside for each in unpaired):
            return None
        cause, first = sentences.unpaired(found, before, after, self._titles), unpaired[0].node
        return Parting(first, after, cause) if found.missing else Parting(before, first, cause)

    def _stale(self, before: Tree, after: Tree) -> Parting | None:
        """A read that would have given the other side's value, had it come after a later write."""
        prints = self._prints
        lacking = (prints[before] - prints[after]) % PRIME
        terms = dict.fromkeys(after.walk(lambda each: passes_on(each) or belongs(each, SUM)))
        for read in terms:
            write = read.overwritten
            for _ in range(MOST_WRITES):
                # A write that the sum does take in was not missed.
                if not write or write in terms:
                    break
                if (prints[write] - prints[read]) % PRIME in (lacking, PRIME - lacking):
                    return Parting(before, read, sentences.early(read, write, self._titles))
                write = write.overwritten
        return None

    def _rounding(self, before: Tree, after: Tree) -> Parting:
        if not (found := rounding(before, after, self._prints)):
            return Parting(before, after, None)
        old, new = (found.node, found.other) if found.is_gone else (found.other, found.node)
        return Parting(old, new, sentences.rounding(found, self._titles))

    def _unlike(self, before: Tree, after: Tree) -> Pattern | None:
        """For two nodes that have no pair of operands to follow."""
        old, new, titles, prints = core(before), core(after), self._titles, self._prints
        if new.op == UNWRITTEN:
            return sentences.unwritten(before, new, titles)
        if old.op == new.op == INPUT:
            return sentences.elsewhere([old], [new], titles)
        for own, other, root in ((after, before, self._roots[0]), (before, after, self._roots[1])):
            if _is_padding(own, other, root):
                return sentences.padding(before, after, own is after, titles)
        if CONSTANT in (old.op, new.op):
            return sentences.constant(before, after, titles)
        olds, news = ({prints[each] for each in node.operands} for node in (old, new))
        if (olds and olds == news) or prints[old] in news or prints[new] in olds:
            return sentences.function(old, new, titles)
        if any(each.op == CUT for node in (old, new) for each in node.walk()):
            return None
        reads = [
            {each.element: each for each in node.walk(prints.__getitem__) if each.op == INPUT}
            for node in (old, new)
        ]
        gone, come = ([a[each] for each in a if each not in b] for a, b in (reads, reads[::-1]))
        if gone or come:
            return sentences.elsewhere(gone, come, titles)
        return sentences.formula(old, new, titles)


def _is_padding(node: Tree, data: Tree, root: Tree) -> bool:
    """Whether it is the constant that lies round `data` in its buffer, as `root` shows."""
    if (own := core(node)).op != CONSTANT or own.element:
        return bool(own.element and own.element.padding)
    places = {each.element.tensor: each.element for each in layers(data) if each.element}
    return bool(core(data).element or not core(data).operands) and any(
        each.element
        and places.get(each.element.tensor, each.element) != each.element
        and (filler := core(each)).op == CONSTANT
        and (not filler.element or filler.element.padding)
        and filler.value == own.value
        for each in root.walk()
    )
