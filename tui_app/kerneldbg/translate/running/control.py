"""A function's body, whose blocks become blocks of LLVM IR."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import islice

import networkx as nx

from kerneldbg.errors import NotRunnableError
from kerneldbg.ir.nodes import Const, Node, op
from kerneldbg.ir.numbers import BOOL
from kerneldbg.mlir.operation import Block, Operation, Region
from kerneldbg.translate.llvm_dialect.reader import switch_cases
from kerneldbg.translate.running.emitter import UNKNOWN_TRIPS
from kerneldbg.translate.running.machine import BRANCHES, Machine
from kerneldbg.translate.running.slots import Slots
from kerneldbg.translate.running.tiles import Tiles
from kerneldbg.translate.running.values import Value, scalar, static

Edge = tuple[str, list[Value]]


def run_body(machine: Machine, owner: Operation, args: Sequence[Value]) -> list[Value]:
    """Translates the first region of `owner` here, and gives what it returns."""
    region = owner.regions[0]
    if len(region) == 1:
        return machine.run(region[0], args)
    if machine.writes_code:
        return _Blocks(machine, region).run(args)
    blocks, block = {each.label: each for each in region}, region[0]
    # Only a loop takes more steps than there are blocks.
    for _ in region:
        values, branch = machine.run(block, args), block.operations[-1]
        if branch.name not in BRANCHES:
            return values
        edges = _guarded(branch, values, _edges(branch, values, blocks))
        label, args = next(edge for test, edge in edges if static(machine.let(test)))
        block = blocks[label]
    raise NotRunnableError("it loops")


class _Blocks:
    """A block's arguments wait in slots, and so do the results, so that no phi is needed."""

    def __init__(self, machine: Machine, region: Region) -> None:
        self._machine, self._builder = machine, machine.builder
        self._region = region
        self._blocks = {block.label: block for block in region}
        self._labels = {each: self._builder.label(each[1:] or "start") for each in self._blocks}
        self._end = self._builder.label("return")
        self._arguments: defaultdict[str, Slots] = defaultdict(lambda: Slots(machine))
        self._results = Slots(machine)

    def run(self, args: Sequence[Value]) -> list[Value]:
        machine, builder = self._machine, self._builder
        entry = self._region[0].label
        graph = _graph(self._region)
        looping = _in_loops(graph)
        trips = machine.trips
        machine.jump(self._labels[entry])
        # Each block comes after those that dominate it.
        for label in reversed(list(nx.dfs_postorder_nodes(graph, entry))):
            block = self._blocks[label]
            builder.enter(self._labels[label])
            machine.trips = trips * (UNKNOWN_TRIPS**3 if label in looping else 1)
            with builder.branch():
                given = args if label == entry else self._arguments[label].read()
                values = machine.run(block, given)
                if machine.tiles and block.operations[-1].name == "cf.cond_br":
                    values[0] = self._entering(machine.tiles, block, given, scalar(values[0]))
                self._leave(block.operations[-1], values)
        machine.trips = trips
        builder.enter(self._end)
        return self._results.read()

    def _entering(self, tiles: Tiles, test: Block, given: Sequence[Value], enters: Node) -> Node:
        """Whether a loop enters its body. From a tile that is not to run, it goes to the next."""
        machine, branch = self._machine, test.operations[-1]
        if isinstance(step := machine.values.get(tiles.steps.get(branch, "")), Node):
            with machine.when(enters), machine.when(tiles.chosen() ^ True):
                self._arguments[test.label].write([scalar(given[0]) + step])
                on = self._builder.label("on")
                machine.fork(Const(BOOL, True), self._labels[test.label], on)
                self._builder.enter(on)
        return enters & tiles.summing() if branch in tiles.sums else enters

    def _leave(self, terminator: Operation, values: list[Value]) -> None:
        self._machine.active.append(terminator)
        if terminator.name in BRANCHES:
            self._branch(terminator, values)
        elif terminator.name == "llvm.unreachable":
            self._builder.do("unreachable")
        else:
            self._results.write(values)
            self._machine.jump(self._end)
        self._machine.active.pop()

    def _branch(self, branch: Operation, values: list[Value]) -> None:
        machine, builder = self._machine, self._builder
        edges = _edges(branch, values, self._blocks)
        for condition, (target, given) in _guarded(branch, values, edges):
            taken, other = builder.label("edge"), builder.label("otherwise")
            machine.fork(condition, taken, other)
            builder.enter(taken)
            with builder.branch():
                self._arguments[target].write(given)
            machine.jump(self._labels[target])
            builder.enter(other)
        builder.do("unreachable")


def _in_loops(graph: "nx.DiGraph[str]") -> set[str]:
    cycles = (part for part in nx.strongly_connected_components(graph) if len(part) > 1)
    return set(nx.nodes_with_selfloops(graph)).union(*cycles)


def _graph(region: Region) -> "nx.DiGraph[str]":
    graph: nx.DiGraph[str] = nx.DiGraph()
    for block in region:
        graph.add_node(block.label)
        graph.add_edges_from((block.label, each) for each in block.operations[-1].successors)
    return graph


def _edges(branch: Operation, values: list[Value], blocks: Mapping[str, Block]) -> list[Edge]:
    # All but a plain branch have a condition before the values that they pass.
    passed = iter(values if branch.name.endswith(".br") else values[1:])
    return [(each, [*islice(passed, len(blocks[each].arguments))]) for each in branch.successors]


def _guarded(branch: Operation, values: list[Value], edges: list[Edge]) -> list[tuple[Node, Edge]]:
    """The first edge whose condition holds is taken."""
    always = Const(BOOL, True)
    if branch.name.endswith(".br"):
        return [(always, edges[0])]
    if branch.name.endswith(".cond_br"):
        return [(scalar(values[0]), edges[0]), (always, edges[1])]
    cases = switch_cases(branch)
    if len(cases) != len(edges) - 1:
        raise NotRunnableError("we cannot read its cases")
    tests = [op("eq", scalar(values[0]), case) for case in cases]
    return [*zip(tests, edges[1:], strict=True), (always, edges[0])]
