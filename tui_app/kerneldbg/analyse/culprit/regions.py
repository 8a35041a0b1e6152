"""Goes on into a wrong op that has regions: a loop, a branch, a reducer or a linalg body."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.random import Generator

from kerneldbg.analyse.culprit.computed import Computed
from kerneldbg.analyse.culprit.found import Site
from kerneldbg.analyse.culprit.search import Fault, first_fault
from kerneldbg.analyse.culprit.walking import Pair, is_copy
from kerneldbg.evaluate.arrays import encode
from kerneldbg.ir.callees import MOST_TRIPS
from kerneldbg.ir.graph import Graph, GraphNode
from kerneldbg.ir.numbers import Format
from kerneldbg.native.shared import Array
from kerneldbg.ops.control import Case, While

# How many sets of scalars a reducer is tried on, drawn from so few elements that some are equal.
DRAWS, POOL = 24, 6
# Two regions on their inputs, and for outputs of the second the position of the first's.
Entry = tuple[Pair, dict[int, int]]


def innermost(pair: Pair, fault: Fault) -> tuple[Site, Site] | None:
    """The first wrong value in its regions and the partner of that, if the two ops differ there."""
    ours = pair.after.graph.producers.get(fault.name)
    theirs = pair.before.graph.producers.get(fault.partner.name)
    if not (ours and theirs and type(ours.operator) is type(theirs.operator)):
        return None
    for inner, outputs in _entries(pair, fault, theirs, ours):
        for own, other in outputs.items():
            name, expected = inner.after.graph.outputs[own], inner.before.graph.outputs[other]
            actual = inner.after.array(name.name)
            wrong = np.flatnonzero(inner.off(actual, inner.before.array(expected.name)))
            if len(wrong) and (found := first_fault(inner, name.name, expected.name, wrong)):
                sites = inner.after.site(found.name), inner.before.site(found.partner.name)
                return innermost(inner, found) or (sites if sites[0].line else None)
    return None


def _entries(pair: Pair, fault: Fault, theirs: GraphNode, ours: GraphNode) -> Iterator[Entry]:
    old, new = theirs.operator, ours.operator
    if not (isinstance(new, Case) or _regions(ours)):
        return
    before = _operands(pair.before, theirs, pair.before.values)
    after = _operands(pair.after, ours, fault.walk.values)
    if isinstance(old, While) and isinstance(new, While):
        yield from _trips(pair, old, new, before, after)
    elif isinstance(old, Case) and isinstance(new, Case):
        if np.array_equal(before[0], after[0]):
            regions = _taken(old, before[0]), _taken(new, after[0])
            yield from _alike(_entered(pair, *regions, before[1:], after[1:]))
    else:
        random = np.random.default_rng(0)
        for _, regions in itertools.product(
            range(DRAWS), zip(_regions(theirs), _regions(ours), strict=True)
        ):
            formats = [[each.tensor_type for each in region.inputs] for region in regions]
            if formats[0] == formats[1]:
                bits = [_drawn(ours, after, each.type, random) for each in formats[0]]
                yield from _alike(_entered(pair, *regions, bits, bits))


def _regions(node: GraphNode) -> list[Graph]:
    return [each for each in vars(node.operator).values() if isinstance(each, Graph)]


def _operands(computed: Computed, node: GraphNode, values: dict[str, Array]) -> list[Array]:
    """One that the op never reads is no tensor, and may as well be zeros."""
    return [
        computed.stored(each.name, values)
        if each.name in computed.tensors
        else encode(np.zeros((1, *each.shape)), each.type)
        for each in node.operands
    ]


def _taken(case: Case, index: Array) -> Graph:
    return case.branches[index.item() if 0 <= index.item() < len(case.branches) else -1]


def _drawn(node: GraphNode, operands: Sequence[Array], element: Format, random: Generator) -> Array:
    """A scalar of those that the op is given."""
    pools = (
        bits for each, bits in zip(node.operands, operands, strict=True) if each.type == element
    )
    pool = max(pools, key=np.size, default=np.zeros(0))
    pool = pool.reshape(-1) if pool.size else encode(np.arange(POOL), element)
    return np.asarray(random.choice(pool[:: -(-pool.size // POOL)], 1))


def _entered(
    pair: Pair, old: Graph, new: Graph, before: Sequence[Array], after: Sequence[Array]
) -> Pair:
    runner = pair.after.runner
    inner = Pair(Computed(old, before, runner), Computed(new, after, runner))
    inner.tolerance = pair.tolerance
    return inner


def _alike(inner: Pair) -> Iterator[Entry]:
    old, new = ([e.tensor_type for e in side.graph.outputs] for side in (inner.before, inner.after))
    if old == new:
        yield inner, {number: number for number in range(len(new))}


def _trips(
    pair: Pair, old: While, new: While, before: list[Array], after: list[Array]
) -> Iterator[Entry]:
    """A pass may reorder what a loop carries, or drop some, so those pair by how they start."""
    carried: dict[int, int] = {}
    for own, other in itertools.product(*(range(len(each.body.outputs)) for each in (new, old))):
        is_free = own not in carried and other not in carried.values()
        if is_free and is_copy(after[own], before[other]):
            carried[own] = other
    for _ in range(MOST_TRIPS):
        test = _entered(pair, old.condition, new.condition, before, after)
        yield test, {0: 0}
        if not test.after.array(new.condition.outputs[0].name).item():
            return
        body = _entered(pair, old.body, new.body, before, after)
        yield body, carried
        for state, side in ((before, body.before), (after, body.after)):
            state[: len(side.graph.outputs)] = [side.stored(e.name) for e in side.graph.outputs]
        for own, other in carried.items():
            after[own] = before[other]
