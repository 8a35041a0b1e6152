"""Values for the constants that XLA's dumps write as `{...}`, handed from each stage to the next.

A constant that keeps its name keeps its values. One with a new name was cloned or folded, so it
takes the values of whatever the stage before computed from constants and used in the same way.
"""

import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cache

import numpy as np

from kerneldbg import ops
from kerneldbg.formats.seeded import drawn
from kerneldbg.hlo.model import Computation, Instruction, Module
from kerneldbg.ir.graph import Graph, GraphNode, TensorType, Value
from kerneldbg.ir.nodes import Op
from kerneldbg.native.shared import Array
from kerneldbg.ops.folding import fold
from kerneldbg.ops.sources import admit_constant
from kerneldbg.translate.hlo import graph_of

FLAG = "--xla_dump_large_constants"
FINDING = (
    "The dump leaves out the elements of large constants, so they were taken from the source, or "
    f"seeded. A pass that wrote wrong elements is not seen; {FLAG} keeps them."
)
# How far downstream we look to tell two constants of one shape apart.
_DEPTHS = (1, 2, 3, 5, 8, 13, 21, 34, 55)
_RESHAPING = (ops.Reshape, ops.Broadcast)
_Key = tuple[str, TensorType]


class ElidedConstants:
    """For one module's stages, in order."""

    def __init__(self) -> None:
        self._before: Graph | None = None
        self._held: dict[_Key, Array] = {}
        # The graphs that have a new constant, whose values are a guess.
        self._guessed: list[Graph] = []

    @property
    def are_present(self) -> bool:
        return bool(self._guessed)

    def were_guessed(self, graph: Graph | None) -> bool:
        return any(each is graph for each in self._guessed)

    def follow(self, source: Graph | None) -> None:
        """The graph that the first module was made from."""
        self._before = source

    def graph_of(self, module: Module, computation: Computation | None = None) -> Graph:
        held: dict[_Key, Array] = {}

        def supply(instruction: Instruction, stated: TensorType) -> Array:
            if (key := (instruction.name, stated)) not in held:
                held[key] = self._held[key] if key in self._held else _seeded(*key)
            return held[key]

        graph = graph_of(module, computation, supply)
        new = [key for key in held if key not in self._held]
        if new and self._before:
            before, after = _Uses(self._before), _Uses(graph)
            kept = {each.tobytes() for key, each in held.items() if key not in new}
            for key in new:
                if value := after.holding(held[key]):
                    found = before.values_like(value, after, kept)
                    held[key] = held[key] if found is None else found
            graph = graph_of(module, computation, supply)
        self._guessed += [graph] * bool(new)
        self._before, self._held = graph, held
        return graph


def _seeded(name: str, stated: TensorType) -> Array:
    admit_constant(stated.type, stated.shape)
    return drawn(zlib.crc32(name.encode()), stated.type, stated.shape)


def _nodes(graph: Graph) -> Iterator[GraphNode]:
    for node in graph.nodes:
        yield node
        for region in node.regions:
            yield from _nodes(region)


class _Uses:
    """What a graph computes from constants alone, and what becomes of each value."""

    def __init__(self, graph: Graph) -> None:
        self._outputs = graph.outputs
        self._constant: dict[Value, GraphNode] = {}
        self._users: dict[Value, list[tuple[int, GraphNode]]] = defaultdict(list)
        for node in _nodes(graph):
            if all(each in self._constant for each in node.operands):
                self._constant |= dict.fromkeys(node.results, node)
            for position, each in enumerate(node.operands):
                self._users[each].append((position, node))
        self.fate = cache(self._fate)

    def holding(self, array: Array) -> Value | None:
        pairs = self._constant.items()
        return next((v for v, n in pairs if getattr(n.operator, "array", None) is array), None)

    def _fate(self, value: Value, depth: int) -> frozenset[object]:
        """What takes it, and so on. Passes move reshaping, and sink constants into loops."""
        found: set[object] = {n for n, each in enumerate(self._outputs) if each == value}
        for position, node in self._users[value] if depth else ():
            if isinstance(node.operator, _RESHAPING):
                found |= self.fate(node.results[0], depth)
            elif isinstance(node.operator, ops.While):
                found |= self.fate(node.operator.body.inputs[position], depth)
            else:
                kind = node.operator.name if node.regions else node.operator
                later = hash(tuple(self.fate(each, depth - 1) for each in node.results))
                found.add((kind, position, later))
        return frozenset(found)

    def values_like(self, wanted: Value, among: "_Uses", kept: set[bytes]) -> Array | None:
        """Those of our constant that is most like `wanted`. One that is `kept` is less likely."""
        arrays: Mapping[Value, Array] = {
            each: array
            for each in self._constant
            if (each.type, each.size) == (wanted.type, wanted.size)
            and (array := fold(each, self._constant.get)) is not None
        }
        likely = [*arrays]
        for depth in _DEPTHS:
            fate = among.fate(wanted, depth)
            likely = [each for each in likely if self.fate(each, depth) == fate] or likely
        if not likely:
            return None
        best = min(likely, key=lambda e: (e.shape != wanted.shape, arrays[e].tobytes() in kept))
        array = np.ascontiguousarray(arrays[best]).reshape(wanted.shape)
        # XLA turns a division by a constant into a product.
        if array.dtype.kind == "f" and self._divides(best) and not among._divides(wanted):
            with np.errstate(all="ignore"):
                return np.asarray(1 / array)
        return array

    def _divides(self, value: Value) -> bool:
        formulas = (getattr(n.operator, "formula", None) for at, n in self._users[value] if at == 1)
        return any(isinstance(each, Op) and each.name == "div" for each in formulas)
