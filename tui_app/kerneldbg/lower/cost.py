"""A rough guess at how long a nest runs, good enough to size tasks, samples and time limits."""

from kerneldbg.ir.indexes import evaluate, is_static
from kerneldbg.ir.loops import Block, For, Nest, While, task_bounds
from kerneldbg.ir.nodes import Op, Read, variables, walk
from kerneldbg.ir.numbers import INDEX

OPERATION_SECONDS = 0.3e-9
UNKNOWN_TRIPS = 8


def seconds(nest: Nest) -> float:
    known = {}
    for axis in nest.axes:
        low, high = task_bounds(axis)
        known |= {low.name: 0, high.name: axis.stop}
    return _operations(nest.body, known) * OPERATION_SECONDS


def _operations(block: Block, known: dict[str, int]) -> float:
    """Takes each loop's first iteration as typical of all."""
    total = 0.0
    for statement in block:
        nodes = (node for value in statement.values for node in walk(value))
        total += sum(isinstance(node, Op | Read) and node.type != INDEX for node in nodes)
        trips, inner = UNKNOWN_TRIPS if isinstance(statement, For | While) else 1, known
        if isinstance(statement, For) and all(map(is_static, statement.values)):
            if variables(*statement.values) <= known.keys():
                start, stop = (int(evaluate(value, known)) for value in statement.values)
                trips, inner = (
                    max(0, -((start - stop) // statement.step)),
                    known | {statement.name: start},
                )
        total += trips * sum(_operations(each, inner) + bool(each) for each in statement.blocks)
    return total
