"""Pairs the terms of two sums, or the operands of two products or extremes, in any order."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from kerneldbg.analyse.explain.algebra import NEUTRAL, SUM, Family, Fingerprints, core, members
from kerneldbg.analyse.explain.tree import CONSTANT, Tree

# How many nodes of a term tell its likeness, and how many terms are tried for each of them.
FEATURES, CANDIDATES = 12, 4
Pair = tuple[Tree, Tree]


class Member(NamedTuple):
    """One side has it `own` times, and the other fewer times or with the other sign."""

    node: Tree
    own: int
    other: int

    @property
    def surplus(self) -> int:
        return self.own - self.other


@dataclass(frozen=True)
class Matching:
    """`changed` are alike but not the same. `missing` and `extra` have no counterpart."""

    family: Family
    same: Sequence[Pair]
    changed: Sequence[Pair]
    missing: Sequence[Member]
    extra: Sequence[Member]


def match(before: Tree, after: Tree, family: Family, prints: Fingerprints) -> Matching:
    """A neutral member, such as a term that padding makes zero, counts only as a counterpart."""
    neutral = NEUTRAL[next(iter(family))]

    def is_neutral(node: Tree) -> bool:
        is_fixed = core(node).op == CONSTANT or (family is SUM and not prints[node])
        return is_fixed and node.value == neutral

    def key(node: Tree) -> Hashable:
        # Whatever is multiplied by zero has the same fingerprint.
        return prints[node] or frozenset(prints[each] for each in core(node).operands)

    nodes: list[dict[Hashable, Tree]] = [{}, {}]
    counts: list[Counter[Hashable]] = [Counter(), Counter()]
    for side, root in enumerate((before, after)):
        for node, count in members(root, family).items():
            nodes[side][key(node)] = node
            counts[side][key(node)] += count
    if len(family) == 1:
        counts = [Counter(each.keys()) for each in counts]
    old, new = (
        [
            Member(nodes[side][each], own, counts[not side][each])
            for each, own in counts[side].items()
            if abs(own) > abs(counts[not side][each]) or (side and own == -counts[0][each] != 0)
        ]
        for side in (0, 1)
    )
    gone, come = ([each for each in side if not is_neutral(each.node)] for side in (old, new))
    changed = _paired(gone, come, prints, True)
    for wanting, others, step in ((gone, new, 1), (come, old, -1)):
        spare = [each for each in others if is_neutral(each.node)]
        pairs = _paired(wanting, spare, prints, False)
        changed += [(a, b) if step > 0 else (b, a) for a, b in pairs]
    same = [(node, nodes[1][each]) for each, node in nodes[0].items() if each in nodes[1]]
    return Matching(family, same, changed, gone, come)


def _features(node: Tree, prints: Fingerprints) -> set[Hashable]:
    near = [core(node)]
    for each in itertools.islice(near, FEATURES):
        near += map(core, each.operands[:FEATURES])
    return {prints[each] for each in near[1:FEATURES]} | {near[0].op}


def _paired(
    firsts: list[Member], seconds: list[Member], prints: Fingerprints, are_live: bool
) -> list[Pair]:
    """Takes the pairs out of both lists. A neutral second may serve several firsts."""
    features = [_features(each.node, prints) for each in seconds]
    having: defaultdict[Hashable, dict[int, None]] = defaultdict(dict)
    for number, own in enumerate(features):
        for feature in own:
            having[feature][number] = None

    def fits(first: Member, second: Member, shared: int) -> bool:
        if are_live:
            return first.surplus == second.surplus and second.own * second.other >= 0
        return shared > 1 or core(second.node).element is not None

    pairs, left, taken = [], [], set()
    for first in firsts:
        own = _features(first.node, prints)
        near = {n for each in own for n in itertools.islice(having[each], CANDIDATES)}
        # The last of each side must be counterparts, however unlike, and a leaf has no likeness.
        if len(firsts) == len(seconds) == 1 or not core(first.node).operands:
            near.update(n for n in range(len(seconds))[:FEATURES] if n not in taken)
        fitting = [n for n in sorted(near) if fits(first, seconds[n], len(own & features[n]))]
        if not fitting:
            left.append(first)
            continue
        best = max(fitting, key=lambda number: len(own & features[number]))
        pairs.append((first.node, seconds[best].node))
        taken.add(best)
        for feature in features[best] if are_live else ():
            del having[feature][best]
    firsts[:], seconds[:] = left, [each for n, each in enumerate(seconds) if n not in taken]
    return pairs
