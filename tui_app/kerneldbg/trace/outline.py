"""The blocks of the functions in an LLVM listing, and the loops that they form."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import networkx as nx

from kerneldbg.ir.listing import Listing
from kerneldbg.trace.values import LLVM_LABEL, NAME

ENTRY = "(entry)"
FUNCTION = re.compile(r'define\b[^@]*@("[^"]*"|[-\w$.]+)')
_TARGET = re.compile(rf"\blabel ({NAME})")


@dataclass(frozen=True)
class Block:
    function: str
    name: str
    line: int
    successors: tuple[str, ...]
    # The headers of the loops that it lies in, outermost first.
    loops: tuple[str, ...]
    reachable: bool

    @property
    def role(self) -> str:
        if not self.reachable:
            return "unreachable"
        roles = []
        if self.name in self.loops:
            roles.append("loop header")
        if any(each in self.loops for each in self.successors):
            roles.append("latch")
        return ", ".join(roles)


def outline(listing: Listing) -> list[Block]:
    """In the order of the text."""
    graphs = _flow_graphs(listing) if listing.language == "llvm" else ()
    return [block for function, graph in graphs for block in _blocks(function, graph)]


def _flow_graphs(listing: Listing) -> Iterator[tuple[str, "nx.DiGraph[str]"]]:
    graph: nx.DiGraph[str] = nx.DiGraph()
    function = block = ""
    for number, line in enumerate(listing.lines):
        text = line.text.strip()
        if found := FUNCTION.match(text):
            function, block, graph = found[1], "", nx.DiGraph()
        elif not function or not text or text.startswith((";", "{")):
            continue
        elif text.startswith("}"):
            yield function, graph
            function = ""
        else:
            if (label := LLVM_LABEL.match(text)) or not block:
                block = label[1] if label else ENTRY
                graph.add_node(block, line=number)
            graph.add_edges_from((block, target[1:]) for target in _TARGET.findall(text))


def _blocks(function: str, graph: "nx.DiGraph[str]") -> Iterator[Block]:
    lines = {name: data["line"] for name, data in graph.nodes.items() if data}
    if not lines:
        return
    entry = next(iter(lines))
    live = graph.subgraph({entry, *nx.descendants(graph, entry)}).copy()
    loops = sorted(_natural_loops(live, entry).items(), key=lambda loop: -len(loop[1]))
    for name in sorted(lines, key=lines.__getitem__):
        within = tuple(header for header, body in loops if name in body)
        yield Block(function, name, lines[name], tuple(graph[name]), within, name in live)


def _natural_loops(graph: "nx.DiGraph[str]", entry: str) -> dict[str, set[str]]:
    """An edge to a dominator closes a loop: all that reaches it without passing the header."""
    dominator = nx.immediate_dominators(graph, entry)
    loops: dict[str, set[str]] = {}
    for latch, header in graph.edges:
        above = latch
        while above not in (header, entry):
            above = dominator[above]
        if above == header:
            body = loops.setdefault(header, {header})
            if latch != header:
                body |= {latch, *nx.ancestors(nx.restricted_view(graph, [header], []), latch)}
    return loops
