"""The arrays of values that depend on constants alone, such as the shapes that a model computes."""

from collections.abc import Callable

import numpy as np

from kerneldbg.evaluate.arrays import encode
from kerneldbg.evaluate.evaluator import Evaluator
from kerneldbg.evaluate.work import work
from kerneldbg.ir.graph import Graph, GraphNode, Value
from kerneldbg.native.shared import Array, storage_dtype
from kerneldbg.ops.expansion import expand
from kerneldbg.ops.sources import Constant, Splat

MOST_TERMS = 1 << 24
Producer = Callable[[Value], GraphNode | None]
# The stored bits of values by name, or None for those that depend on data.
Known = dict[str, Array | None]


def fold(value: Value, producer: Producer, known: Known | None = None) -> Array | None:
    """Its stored bits, or None if it needs an input, a call or much work. `known` remembers."""
    known = {} if known is None else known
    if value.name not in known:
        nodes = _needed(value, producer, known)
        known[value.name] = _evaluated(value, nodes) if nodes else None
    return known[value.name]


def _needed(value: Value, producer: Producer, known: Known) -> list[GraphNode]:
    """The nodes that give it, in order. There are none if it depends on data."""
    nodes, done, path = list[GraphNode](), set[Value](), [value]
    while path:
        last = path[-1]
        if (array := known.get(last.name)) is not None:
            node: GraphNode | None = GraphNode(Constant(last.type, array), (), (last,))
        else:
            node = None if last.name in known else producer(last)
        if not node:
            known.update((each.name, None) for each in path)
            return []
        if waiting := next((each for each in node.operands if each not in done), None):
            path.append(waiting)
        else:
            nodes.append(node)
            done.update(node.results)
            path.pop()
    return nodes


def _evaluated(value: Value, nodes: list[GraphNode]) -> Array | None:
    dtype = storage_dtype(value.type)
    match nodes[-1].operator:
        case Constant(array=array):
            return array.view(dtype)
        case Splat(value=number):
            code = np.array(value.type.encode(number.value), f"u{value.type.size}")
            return np.broadcast_to(code.view(dtype), value.shape)
    program = expand(Graph((), tuple(nodes), (value,)))
    if program.calls or work(program) > MOST_TERMS:
        return None
    return encode(Evaluator(program, {}).whole(program.outputs[0])[0], value.type)
