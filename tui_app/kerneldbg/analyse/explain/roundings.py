"""Finds the rounding that parts two trees which are the same in real arithmetic."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from kerneldbg.analyse.explain.algebra import (
    PRODUCT,
    SUM,
    Fingerprints,
    belongs,
    core,
    gap,
    is_close,
    passes_on,
)
from kerneldbg.analyse.explain.tree import Tree


class Rounding(NamedTuple):
    """`node` would be `unrounded` but for it. `other` is where the other tree lacks it."""

    node: Tree
    unrounded: float
    other: Tree
    is_gone: bool


def rounding(before: Tree, after: Tree, prints: Fingerprints) -> Rounding | None:
    """One that alone accounts for the difference, or else the narrower format that loses most."""
    pairs = [(before, after)]
    olds, news = ({prints[e]: e for e in _arguments(root)} for root in (before, after))
    inner = [(node, news[key]) for key, node in olds.items() if key in news]
    pairs += [pair for pair in inner if not is_close(*pair)][:1]
    found = (each for pair in pairs if (each := _sole(*pair, prints)))
    return next(found, None) or _narrowed(before, after, prints)


def _is_rational(node: Tree) -> bool:
    return passes_on(node) or belongs(node, SUM) or belongs(node, PRODUCT)


def _arguments(root: Tree) -> Iterator[Tree]:
    """Of the functions that `_shares` cannot see through."""
    return (each for node in root.walk() if not _is_rational(node) for each in node.operands)


def _sole(before: Tree, after: Tree, prints: Fingerprints) -> Rounding | None:
    for own, other in ((before, after), (after, before)):
        theirs = {prints[each]: each for each in other.walk()}
        difference = own.value - other.value
        for node, unrounded, share in _shares(own):
            twin = theirs.get(prints[node], core(other))
            is_shared = prints[node] in theirs and twin.value == node.value
            if abs(share - difference) < abs(difference) / 4 and not is_shared:
                return Rounding(node, unrounded, twin, own is before)
    return None


def _shares(root: Tree) -> Iterator[tuple[Tree, float, float]]:
    """Each op, its result before rounding, and how far that rounding moves the root."""
    slopes = defaultdict[Tree, float](float, {root: 1})
    for node in reversed([*root.walk(_is_rational)]):
        values = [each.value for each in node.operands]
        if not (_is_rational(node) and node.type.is_float and all(map(math.isfinite, values))):
            continue
        if passes_on(node) or belongs(node, SUM):
            local: list[float] = [*[1] * (len(values) - 1), SUM.get(node.op, 1)]
            unrounded = sum(slope * each for slope, each in zip(local, values, strict=True))
        elif node.op == "mul":
            unrounded = math.prod(values)
            local = [unrounded / each if each else 0 for each in values]
        elif values[1]:
            unrounded = values[0] / values[1]
            local = [1 / values[1], -unrounded / values[1]]
        else:
            continue
        for operand, slope in zip(node.operands, local, strict=True):
            slopes[operand] += slopes[node] * slope
        # A reduction rounds many times.
        if not node.axes:
            yield node, unrounded, slopes[node] * (node.value - unrounded)


def _narrowed(before: Tree, after: Tree, prints: Fingerprints) -> Rounding | None:
    old, new = _narrowest(before, prints), _narrowest(after, prints)
    found, most = None, 0.0
    for a, b in ((node, new[key]) for key, node in old.items() if key in new):
        narrow, wide = (a, b) if b.type.holds(a.type) else (b, a)
        is_lossy = narrow.type != wide.type and gap(narrow.type.round(wide.value), wide.value)
        if is_lossy and (loss := gap(a.value, b.value, True)) > most:
            found, most = Rounding(narrow, wide.value, wide, narrow is a), loss
    return found


def _narrowest(root: Tree, prints: Fingerprints) -> dict[int, Tree]:
    nodes: dict[int, Tree] = {}
    for node in root.walk():
        known = nodes.get(key := prints[node])
        if node.type.is_float and not (known and node.type.holds(known.type)):
            nodes[key] = node
    return nodes
