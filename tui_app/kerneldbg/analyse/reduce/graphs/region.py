"""The ops of two graphs that lie between the values they share and one that they disagree on."""

import hashlib
from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass, field

from kerneldbg.caches import cached_property
from kerneldbg.formats.cutting.literals import is_weight
from kerneldbg.ir.graph import Graph, GraphNode, Value
from kerneldbg.native.shared import Array
from kerneldbg.ops.folding import Known, fold
from kerneldbg.ops.sources import Constant


@dataclass(eq=False)
class Side:
    """One stage's graph. It can be cut only at `boundaries`."""

    graph: Graph
    boundaries: Collection[str]
    _known: Known = field(default_factory=dict)
    _digests: dict[str, Hashable] = field(default_factory=dict)

    @cached_property
    def variable(self) -> set[str]:
        """The values that depend on an input."""
        return self.graph.following(each.name for each in self.graph.inputs)

    @cached_property
    def weights(self) -> set[str]:
        return {
            node.results[0].name
            for node in self.graph.nodes
            if isinstance(held := node.operator, Constant) and is_weight(held.type, held.array)
        }

    @cached_property
    def weighted(self) -> set[str]:
        """The values that depend on a weight."""
        return self.graph.following(self.weights)

    def array(self, name: str) -> Array | None:
        """The stored bits of a value that depends on no input."""
        producers = self.graph.producers
        return fold(self.graph.values[name], lambda each: producers.get(each.name), self._known)

    def digest(self, name: str) -> Hashable:
        """Equal for two weights, or values made of weights alone, that have the same elements."""
        if name not in self.weighted or name not in self.boundaries:
            return None
        if name not in self._digests and (array := self.array(name)) is not None:
            contents = hashlib.sha256(array.tobytes()).digest()
            self._digests[name] = self.graph.values[name].tensor_type, contents
        return self._digests.get(name)

    def is_leaf(self, name: str) -> bool:
        return name not in self.graph.producers or not self.graph.producers[name].operands


@dataclass(frozen=True)
class Half:
    """One side's share of a region. `starts` are the values at which it begins, by their keys."""

    side: Side
    end: Value
    nodes: list[GraphNode]
    starts: dict[Hashable, list[str]]

    @property
    def values(self) -> list[Value]:
        started = (self.side.graph.values[n] for names in self.starts.values() for n in names)
        return [*started, *(each for node in self.nodes for each in node.results)]


@dataclass(frozen=True)
class Region:
    """A key stands for a value that both sides have.

    That of data is its name in the graph before, and that of a weight is its digest.
    """

    before: Half
    after: Half

    @property
    def halves(self) -> tuple[Half, Half]:
        return self.before, self.after

    @property
    def data(self) -> list[str]:
        keys = {*self.before.starts, *self.after.starts}
        return [name for name in self.before.side.graph.values if name in keys]

    @property
    def shared_weights(self) -> list[Hashable]:
        both = (key for key in self.before.starts if key in self.after.starts)
        return [key for key in both if not isinstance(key, str)]

    def own_weights(self, half: Half) -> list[str]:
        """Those that the other side does not have, or that the file cannot be cut at."""
        shared = {name for key in self.shared_weights for name in half.starts[key]}
        return [e.name for e in half.values if e.name in half.side.weights - shared]


def region_of(before: Side, after: Side, ends: tuple[str, str], same: Mapping[str, str]) -> Region:
    """`same` gives the value before for each right value after, and for each input.

    Both sides must start from the very same values. Were one to read a value and the other what
    that is made from, fresh inputs would make them differ with no fault at all.
    """
    later = {
        own: theirs
        for own, theirs in same.items()
        if own in after.variable and theirs in before.variable
        if own in after.boundaries and theirs in before.boundaries
        if after.graph.values[own].tensor_type == before.graph.values[theirs].tensor_type
    }
    earlier = {name: name for name in (*later.values(), *(e.name for e in before.graph.inputs))}
    order: dict[Hashable, int] = {name: n for n, name in enumerate(before.graph.values)}
    passed: set[Hashable] = set()
    while True:
        region = Region(
            _half(before, ends[0], earlier, passed), _half(after, ends[1], later, passed)
        )
        lone = [
            key
            for half, other in (region.halves, region.halves[::-1])
            for key, names in half.starts.items()
            if key not in other.starts and not all(map(half.side.is_leaf, names))
        ]
        if not lone:
            return region
        # The last may be made from the others, which both sides then turn out to read.
        passed.add(max(lone, key=lambda key: order.get(key, len(order))))


def _half(side: Side, end: str, keys: Mapping[str, str], passed: Collection[Hashable]) -> Half:
    needed, starts = {end}, dict[Hashable, list[str]]()

    def is_start(name: str) -> bool:
        key = keys.get(name) if name in side.variable else side.digest(name)
        if key is None or (key in passed and not side.is_leaf(name)):
            return False
        starts.setdefault(key, []).append(name)
        return True

    nodes = []
    for node in reversed(side.graph.nodes):
        if [each for each in node.results if each.name in needed and not is_start(each.name)]:
            nodes.append(node)
            needed.update(each.name for each in node.operands)
    for each in side.graph.inputs:
        if each.name in needed:
            is_start(each.name)
    return Half(side, side.graph.values[end], nodes[::-1], dict(reversed(starts.items())))
