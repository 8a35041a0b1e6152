"""Which functions of a module call which, and how large each is with its calls written out."""

from collections.abc import Iterable

import networkx as nx

from kerneldbg.mlir.operation import Operation, walk


class CallGraph:
    """Calls can double the size at each level, so it is counted before anything is written out."""

    def __init__(self, functions: Iterable[Operation]) -> None:
        self._functions = {each.symbol: each for each in functions}
        self._graph: nx.MultiDiGraph[str] = nx.MultiDiGraph()
        self._graph.add_nodes_from(self._functions)
        self.sizes: dict[str, int] = {}
        for name, function in self._functions.items():
            operations = list(walk([function]))
            self.sizes[name] = len(operations)
            called = (each.callee for each in operations if each.callee)
            self._graph.add_edges_from((name, each) for each in called if each in self._functions)
        for name in nx.dfs_postorder_nodes(self._graph):
            self.sizes[name] += sum(self.sizes[callee] for _, callee in self._graph.edges(name))

    def needed_by(self, name: str) -> list[Operation]:
        return [self._functions[each] for each in (name, *nx.descendants(self._graph, name))]
