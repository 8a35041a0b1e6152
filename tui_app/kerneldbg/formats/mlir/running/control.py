"""A function's body, whose blocks become blocks of LLVM IR."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import islice

import networkx as nx

from kerneldbg.errors import NotRunnableError
from kerneldbg.formats.mlir.llvm_dialect.reader import switch_cases
from kerneldbg.formats.mlir.operation import Operation, Region
from kerneldbg.formats.mlir.running.emitter import UNKNOWN_TRIPS
from kerneldbg.formats.mlir.running.machine import BRANCHES, Machine
from kerneldbg.formats.mlir.running.slots import Slots
from kerneldbg.formats.mlir.running.values import Value, scalar
from kerneldbg.ir.nodes import Const, Node, op
from kerneldbg.ir.numbers import BOOL


def run_body(machine: Machine, owner: Operation, args: Sequence[Value]) -> list[Value]:
    """Translates the first region of `owner` here, and gives what it returns."""
    region, builder = owner.regions[0], machine.builder
    if len(region) == 1:
        return machine.run(region[0], args)
    blocks, graph = {block.label: block for block in region}, _graph(region)
    labels = {label: builder.label(label[1:] or "start") for label in blocks}
    slots: defaultdict[str, Slots] = defaultdict(lambda: Slots(machine))
    results, end, trips = Slots(machine), builder.label("return"), machine.trips
    looping = {
        each for part in nx.strongly_connected_components(graph) if len(part) > 1 for each in part
    }
    looping |= set(nx.nodes_with_selfloops(graph))
    machine.jump(labels[region[0].label])
    # Each block comes after those that dominate it.
    for label in reversed(list(nx.dfs_postorder_nodes(graph, region[0].label))):
        block, last = blocks[label], blocks[label].operations[-1]
        builder.enter(labels[label])
        machine.trips = trips * (UNKNOWN_TRIPS**3 if label in looping else 1)
        with builder.branch():
            values = machine.run(block, args if block is region[0] else slots[label].read())
            machine.active.append(last)
            if last.name in BRANCHES:
                passed = iter(values[not last.name.endswith(".br") :])
                edges = [(s, [*islice(passed, len(blocks[s].arguments))]) for s in last.successors]
                for condition, (target, given) in _guarded(last, values, edges):
                    taken, other = builder.label("edge"), builder.label("otherwise")
                    machine.fork(condition, taken, other)
                    builder.enter(taken)
                    with builder.branch():
                        slots[target].write(given)
                    machine.jump(labels[target])
                    builder.enter(other)
                builder.do("unreachable")
            elif last.name == "llvm.unreachable":
                builder.do("unreachable")
            else:
                results.write(values)
                machine.jump(end)
            machine.active.pop()
    machine.trips = trips
    builder.enter(end)
    return results.read()


def _graph(region: Region) -> "nx.DiGraph[str]":
    graph: nx.DiGraph[str] = nx.DiGraph()
    for block in region:
        graph.add_node(block.label)
        graph.add_edges_from((block.label, each) for each in block.operations[-1].successors)
    return graph


Edge = tuple[str, list[Value]]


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
