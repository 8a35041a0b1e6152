"""The one scalar op in which the bodies of two linalg ops differ."""

from collections.abc import Iterator

from kerneldbg.analyse.culprit.computed import Computed
from kerneldbg.analyse.culprit.found import Site
from kerneldbg.analyse.culprit.walking import Pair
from kerneldbg.ir.nodes import Const, Node
from kerneldbg.ops.sources import Splat
from kerneldbg.ops.structured import Structured

# A node, and the line of the nearest node at or above it that has one.
Placed = tuple[Node, int]


def in_body(pair: Pair, old: Structured, new: Structured) -> tuple[Site, Site | None] | None:
    """If they differ in several places, some may be correct rewrites, so none is blamed."""
    if (old.loops, old.maps, len(old.body)) != (new.loops, new.maps, len(new.body)):
        return None
    seen: set[tuple[Node, Node]] = set()
    found = {
        (_site(pair.after, pair.before, ours), _site(pair.before, pair.after, theirs))
        for before, after in zip(old.body, new.body, strict=True)
        for theirs, ours in _differences((before, 0), (after, 0), seen)
    }
    if len({site for site, _ in found}) != 1:
        return None
    site, partner = found.pop()
    return (site, None if found else partner) if site else None


def _differences(
    theirs: Placed, ours: Placed, seen: set[tuple[Node, Node]]
) -> Iterator[tuple[Placed, Placed]]:
    (old, old_line), (new, new_line) = theirs, ours
    if old == new or (old, new) in seen:
        return
    seen.add((old, new))
    old_line, new_line = old.origin or old_line, new.origin or new_line
    is_same_op = (
        type(old) is type(new)
        and len(old.children) == len(new.children)
        and new.with_children(old.children) == old
    )
    if not is_same_op or set(old.children) == set(new.children):
        yield (old, old_line), (new, new_line)
    else:
        for before, after in zip(old.children, new.children, strict=True):
            yield from _differences((before, old_line), (after, new_line), seen)


def _site(side: Computed, other: Computed, placed: Placed) -> Site | None:
    node, line = placed
    if isinstance(node, Const) and not node.origin:
        # A constant from outside the body is written into the formula, and has lost its name.
        unchanged = _scalars(other, node)
        names = _scalars(side, node)
        if len(new := names if len(names) == 1 else names - unchanged) == 1:
            return side.site(new.pop())
    value, op, source = side.graph.scalar_ops.get(line, ("", "", ""))
    return Site(value, op, line, source) if value else None


def _scalars(side: Computed, number: Const) -> set[str]:
    nodes = side.graph.producers.items()
    return {name for name, node in nodes if node.operator == Splat(number)}
