"""Which nodes a graph's outputs need, in an order in which they can be read."""

from collections.abc import Container, Iterable, Iterator, Sequence

from onnx import GraphProto, NodeProto

from kerneldbg.errors import InputError


def ordered(
    nodes: Sequence[NodeProto], outputs: Iterable[str], outside: Container[str]
) -> list[NodeProto]:
    """The file's order, but that a node comes after those that it uses."""
    nodes, producers = list(nodes), dict[str, int]()
    for number, node in enumerate(nodes):
        for name in filter(None, node.output):
            if producers.setdefault(name, number) != number:
                raise InputError(f"two nodes give {name}")
    # The keys are ordered. The values are the nodes that each uses.
    done: dict[int, list[int]] = {}

    def sources(names: Iterable[str], user: str) -> list[int]:
        found = []
        for name in filter(None, names):
            if name in producers:
                found.append(producers[name])
            elif name not in outside:
                raise InputError(f"{user} {name}, which nothing defines")
        return found

    for first in range(len(nodes)):
        path = [] if first in done else [first]
        while path:
            node = nodes[path[-1]]
            used = sources(uses(node), f"{title(node)} uses")
            waiting = next((each for each in used if each not in done), None)
            if waiting is None:
                done[path.pop()] = used
            elif waiting in path:
                cycle = [title(nodes[each]) for each in (*path[path.index(waiting) :], waiting)]
                shown = cycle if len(cycle) < 8 else [*cycle[:4], "...", *cycle[-2:]]
                raise InputError(f"its nodes form a cycle: {' needs '.join(shown)}")
            else:
                path.append(waiting)
    needed = set(sources(outputs, "it returns"))
    for number in reversed(done):
        if number in needed:
            needed.update(done[number])
    return [nodes[number] for number in done if number in needed]


def title(node: NodeProto) -> str:
    op_type = f"{node.domain}.{node.op_type}" if node.domain else node.op_type
    return f"{op_type} ({node.name or next(filter(None, node.output), 'no output')})"


def uses(node: NodeProto) -> Iterator[str]:
    """Its inputs, and what its subgraphs use from outside them."""
    yield from node.input
    for attribute in node.attribute:
        if attribute.HasField("g"):
            yield from _captured(attribute.g)


def _captured(graph: GraphProto) -> list[str]:
    own = {each.name for each in graph.input} | {each.name for each in graph.initializer}
    own.update(each.values.name for each in graph.sparse_initializer)
    own.update(name for node in graph.node for name in node.output)
    used = [name for node in graph.node for name in uses(node)]
    return [name for name in (*used, *(each.name for each in graph.output)) if name not in own]
