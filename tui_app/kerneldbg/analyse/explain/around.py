"""The part of two graphs between a culprit and the right values that it is computed from."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from kerneldbg.ir.graph import Graph

# How many right values are looked behind, in search of ones that both graphs start from.
MOST_RETREATS = 8


def around(
    before: Graph, after: Graph, outputs: tuple[str, str], same: Mapping[str, str]
) -> tuple[Graph, Graph]:
    """`same` gives the name in `before` of each right value of `after`, inputs among them.

    The inputs of the two results are such values.
    """
    # The others are shown as the constants that they are.
    varying = after.following(each.name for each in after.inputs)
    pairs = {
        own: theirs
        for own, theirs in same.items()
        if own in varying and after.values[own].tensor_type == before.values[theirs].tensor_type
    }
    order, tried = {name: n for n, name in enumerate(before.values)}, []
    for _ in range(MOST_RETREATS):
        old, new = _from(before, outputs[0], {*pairs.values()}), _from(after, outputs[1], pairs)
        tried.append((old, new))
        odd = {each.name for each in old.inputs} ^ {same[each.name] for each in new.inputs}
        if not (computed := odd & before.producers.keys() & {*pairs.values()}):
            return old, new
        last = max(computed, key=order.__getitem__)
        pairs = {own: theirs for own, theirs in pairs.items() if theirs != last}
    return tried[0]


def _from(graph: Graph, output: str, stops: Collection[str]) -> Graph:
    live, nodes = {output}, []
    for node in reversed(graph.nodes):
        names = {each.name for each in node.results} & live
        if any(name == output or name not in stops for name in names):
            live = live - names | {each.name for each in node.operands}
            nodes.append(node)
    inputs = tuple(value for name, value in graph.values.items() if name in live)
    cut = replace(graph, inputs=inputs, nodes=tuple(reversed(nodes)), input_lines=())
    return cut.with_outputs([output])
