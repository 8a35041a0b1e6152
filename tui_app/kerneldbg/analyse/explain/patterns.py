"""Names what the differing terms have in common."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from kerneldbg.analyse.explain.lineup import Lineup, Pair, shift
from kerneldbg.analyse.explain.sentences import Pattern
from kerneldbg.analyse.explain.tree import Element
from kerneldbg.check.result import WRONG, Evidence
from kerneldbg.evaluate.positions import coordinates
from kerneldbg.phrases import counted

Move = tuple[Element, Element]


def of_terms(lineup: Lineup, before: str, after: str) -> Iterator[Pattern]:
    """`before` and `after` are what to call the two stages."""
    for (_, _, was_padding, is_padding), moves in _moves(lineup.changed).items():
        old, new = (_span(side) for side in zip(*moves, strict=True))
        name = "padding" if was_padding != is_padding else "read from elsewhere"
        yield Pattern(name, f"{before} reads {old} where {after} reads {new}")
    yield from _regularities([m for each in _moves(lineup.changed).values() for m in each])
    kept = [(old, new) for old, new in lineup.changed if old.elements == new.elements != ()]
    scaled = counted(len(kept), "term")
    if len(ratios := {new.weight / old.weight for old, new in kept if old.weight}) == 1:
        if (ratio := ratios.pop()) != 1:
            yield Pattern("constant factor", f"{after} scales {scaled} by {ratio:.9g}")
    elif ratios:
        yield Pattern("different factors", f"{after} weighs {scaled} differently")
    for terms, kind, verb in (
        (lineup.missing, "dropped", "lacks"),
        (lineup.extra, "extra", "adds"),
    ):
        if len(terms) == 1:
            yield Pattern(f"one {kind} term", f"{after} {verb} {terms[0]}")
        elif terms:
            count = counted(len(terms), "term")
            yield Pattern(f"{kind} terms", f"{after} {verb} {count}, from {terms[0]}")


def _moves(pairs: Sequence[Pair]) -> dict[tuple[str, str, bool, bool], list[Move]]:
    """The reads that changed, grouped by the tensors and by which side is padding."""
    groups = defaultdict(list)
    for first, second in pairs:
        before, after = Counter(first.elements), Counter(second.elements)
        for old, new in zip((before - after).elements(), (after - before).elements(), strict=False):
            if not (old.padding and new.padding):
                groups[old.tensor, new.tensor, old.padding, new.padding].append((old, new))
    return groups


def _span(elements: Sequence[Element]) -> str:
    """The box that holds them."""
    axes = zip(*(each.at for each in elements), strict=True)
    box = ", ".join(f"{min(a)}..{max(a)}" if min(a) < max(a) else str(a[0]) for a in axes)
    tensor = elements[0].tensor
    return f"{tensor}'s padding at [{box}]" if elements[0].padding else f"{tensor}[{box}]"


def _regularities(moves: Sequence[Move]) -> Iterator[Pattern]:
    for tensor in dict.fromkeys(old.tensor for old, _ in moves):
        own = [move for move in moves if move[0].tensor == tensor]
        shifts = {shift(*move) for move in own}
        if None in shifts:
            continue
        old, new = np.array([[a.at, b.at] for a, b in own]).transpose(1, 2, 0)
        swaps = [
            (a, b)
            for a, b in itertools.combinations(range(len(old)), 2)
            if np.array_equal(old[[{a: b, b: a}.get(n, n) for n in range(len(old))]], new)
        ]
        if swaps:
            yield Pattern(
                "swapped axes", "axes {} and {} of {} trade places".format(*swaps[0], tensor)
            )
        elif len(shifts) == 1 and any(a.padding == b.padding for a, b in own):
            steps = [f"{by:+} on axis {axis}" for axis, by in enumerate(shifts.pop() or ()) if by]
            yield Pattern("constant shift", f"these reads of {tensor} move by {', '.join(steps)}")


def of_positions(evidence: Evidence) -> Iterator[Pattern]:
    """Whether the elements seen to be wrong keep to the borders, while some inside are right."""
    if evidence.everywhere is None:
        wrong = coordinates(evidence.positions[evidence.wrong], evidence.shape)[1:]
        seen = coordinates(evidence.positions, evidence.shape)[1:]
    else:
        marks, axes = evidence.everywhere == WRONG, range(len(evidence.shape))
        wrong = [np.flatnonzero(marks.any(tuple(b for b in axes if b != a))) for a in axes]
        seen = [np.arange(extent) for extent in evidence.shape]
    for name, extent, bad, tried in zip(evidence.axes, evidence.shape, wrong, seen, strict=True):
        depth = int(np.minimum(bad, extent - 1 - bad).max(initial=-1)) + 1
        if 0 < 4 * depth <= extent and (np.minimum(tried, extent - 1 - tried) >= depth).any():
            where = f"within {depth} of an end of {name}:{extent}"
            yield Pattern("borders only", f"every element seen to be wrong is {where}")
