"""Goes on into a wrong op that has regions: a loop, a branch, a reducer or a linalg body."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.random import Generator

from kerneldbg.analyse.culprit.computed import Computed
from kerneldbg.analyse.culprit.formulas import in_body
from kerneldbg.analyse.culprit.found import Site
from kerneldbg.analyse.culprit.newcomers import newcomer
from kerneldbg.analyse.culprit.search import Fault, first_fault, tolerances
from kerneldbg.analyse.culprit.walking import Pair, is_copy
from kerneldbg.evaluate.arrays import encode
from kerneldbg.ir.graph import Graph, GraphNode
from kerneldbg.ir.numbers import Format
from kerneldbg.native.shared import Array
from kerneldbg.ops.control import Case, While
from kerneldbg.ops.structured import Structured

# How many sets of scalars a reducer is tried on, drawn from so few elements that some are equal.
DRAWS, POOL = 256, 16
# How many trips of a loop are followed.
MOST_TRIPS = 512
# Two regions on their inputs, and for outputs of the second the position of the first's.
Entry = tuple[Pair, dict[int, int]]


def innermost(pair: Pair, fault: Fault) -> tuple[Site, Site | None] | None:
    """A value that is more exactly to blame than the graph's own, with its partner."""
    ours = pair.after.graph.producers.get(fault.name)
    theirs = pair.before.graph.producers.get(fault.partner.name)
    if name := newcomer(pair, fault):
        return pair.after.site(name), None
    if not (ours and theirs and type(ours.operator) is type(theirs.operator)):
        return None
    if isinstance(theirs.operator, Structured) and isinstance(ours.operator, Structured):
        return in_body(pair, theirs.operator, ours.operator)
    # What a loop adds up may be too little to see in any one trip, at the same tolerance.
    for tolerance in [each for each in tolerances(pair) if each <= pair.tolerance]:
        for inner, outputs in _entries(pair, fault, theirs, ours):
            inner.tolerance = tolerance
            if found := _fault_among(inner, outputs):
                site, partner = inner.after.site(found.name), inner.before.site(found.partner.name)
                return innermost(inner, found) or ((site, partner) if site.line else None)
    return None


def _fault_among(inner: Pair, outputs: dict[int, int]) -> Fault | None:
    for own, other in outputs.items():
        ours, theirs = inner.after.graph.outputs[own].name, inner.before.graph.outputs[other].name
        wrong = np.flatnonzero(inner.off(inner.after.array(ours), inner.before.array(theirs)))
        if len(wrong) and (found := first_fault(inner, ours, theirs, wrong)):
            return found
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
        for regions in zip(_regions(theirs), _regions(ours), strict=True):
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
    """Zeros, and scalars from those that the op is given, one for each call."""
    pools = (
        bits for each, bits in zip(node.operands, operands, strict=True) if each.type == element
    )
    pool = max(pools, key=np.size, default=np.zeros(0))
    pool = np.unique(pool) if pool.size > 2 else encode(np.arange(POOL), element)
    pool = pool[np.linspace(0, pool.size - 1, POOL, dtype=int)]
    return np.asarray(random.choice(np.append(pool, np.zeros(1, pool.dtype)), DRAWS))


def _entered(
    pair: Pair, old: Graph, new: Graph, before: Sequence[Array], after: Sequence[Array]
) -> Pair:
    runner = pair.after.runner
    return Pair(Computed(old, before, runner), Computed(new, after, runner))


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
