"""A rough guess at how long a nest runs, good enough to size tasks, samples and time limits."""

import math
from collections.abc import Mapping

from kerneldbg.ir.indexes import evaluate, is_static
from kerneldbg.ir.loops import Block, For, Invoke, Nest, Run, Statement, While, task_bounds
from kerneldbg.ir.module import Launch
from kerneldbg.ir.nodes import Node, Op, Read, variables, walk
from kerneldbg.ir.numbers import BOOL, INDEX

OPERATION_SECONDS = 0.3e-9
# Fresh pages are slow, which is what counts for a huge intermediate.
STORE_SECONDS = 0.7e-9
UNKNOWN_TRIPS = 8


def seconds(nest: Nest, box: tuple[int, ...]) -> float:
    known: dict[str, int] = {}
    for axis, size in zip(nest.axes, box, strict=True):
        low, high = task_bounds(axis)
        known |= {low.name: 0, high.name: min(size, axis.stop)}
    return _operations(nest.body, known) * OPERATION_SECONDS + math.prod(box) * STORE_SECONDS


def driven_seconds(block: Block, launches: Mapping[str, Launch]) -> float:
    """Of the nests that a driver runs."""
    total = 0.0
    for statement in block:
        if isinstance(statement, Run):
            total += launches[statement.nest].seconds
        elif isinstance(statement, Invoke):
            total += statement.module.seconds
        elif not isinstance(statement, For):
            inner = (driven_seconds(each, launches) for each in statement.blocks)
            total += _trips(statement, {})[0] * max(inner, default=0)
    return total


def _operations(block: Block, known: dict[str, int]) -> float:
    """Takes each loop's first iteration as typical of all."""
    total = 0.0
    for statement in block:
        nodes = (node for value in statement.values for node in walk(value))
        total += sum(_weight(node) for node in nodes)
        trips, inner = _trips(statement, known)
        total += trips * max((_operations(each, inner) + 1 for each in statement.blocks), default=0)
    return total


def _weight(node: Node) -> float:
    """Independent vector operations overlap, where a scalar sum waits for each term."""
    if not isinstance(node, Op | Read) or node.type in (INDEX, BOOL):
        return 0
    return 0.4 if node.lanes > 1 else 1


def _trips(statement: Statement, known: dict[str, int]) -> tuple[int, dict[str, int]]:
    """How often its blocks run, and the variables that are known the first time."""
    if isinstance(statement, While):
        return statement.trips or UNKNOWN_TRIPS, known
    if not isinstance(statement, For):
        return 1, known
    if not all(is_static(end) and variables(end) <= known.keys() for end in statement.values):
        return UNKNOWN_TRIPS, known
    start, stop = (int(evaluate(end, known)) for end in statement.values)
    return len(range(start, stop, statement.step)), known | {statement.name: start}
