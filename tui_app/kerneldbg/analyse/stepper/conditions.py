"""Conditions on loop variables: reading one, and finding the box in which it can hold."""

import ast
import itertools
import warnings
from collections.abc import Sequence

import numpy as np

from kerneldbg.errors import InputError
from kerneldbg.formats.kd.formulas import FormulaReader
from kerneldbg.ir.indexes import evaluate, is_static
from kerneldbg.ir.loops import Assign, For, Nest, statements, task_bounds
from kerneldbg.ir.nodes import Axis, Node, Op, Var, variables
from kerneldbg.ir.numbers import BOOL, INDEX

CHUNK = 1 << 20


def read_condition(text: str, nest: Nest) -> Node:
    names = [each.name for each in statements(nest.body) if isinstance(each, For)]
    targets = [each.target for each in statements(nest.body) if isinstance(each, Assign)]
    names += [each.name for each in targets if each.type == INDEX and each.lanes == 1]
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text.strip(), mode="eval").body
        condition = FormulaReader({}, tuple(Axis(name, 0, 1) for name in names)).typed(tree)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise InputError(f"{text!r} is neither a line number nor a condition") from None
    except InputError as error:
        raise InputError(f"{text!r}: {str(error).removeprefix('line 1: ')}") from None
    if condition.type != BOOL or not is_static(condition) or not variables(condition):
        raise InputError(f"{text!r}: expected a comparison of loop variables, such as k == 3")
    return condition


def element_for(condition: Node, nest: Nest, near: Sequence[int]) -> tuple[int, ...]:
    """`near`, moved along each axis on which a clause about that axis alone rules it out."""
    element = list(near)
    for number, axis in enumerate(nest.axes):
        names = _running_over(axis, nest)
        clauses = [each for each in _clauses(condition) if set() < variables(each) <= names]
        chunks = (np.arange(n, min(n + CHUNK, axis.extent)) for n in range(0, axis.extent, CHUNK))
        for places in itertools.chain([np.array([near[number]])], chunks):
            for clause in clauses:
                with np.errstate(all="ignore"):
                    places = places[evaluate(clause, dict.fromkeys(names, places))]
            if len(places):
                element[number] = int(places[0])
                break
    return tuple(element)


def _clauses(node: Node) -> list[Node]:
    if isinstance(node, Op) and node.name == "and":
        return [clause for arg in node.args for clause in _clauses(arg)]
    return [node]


def _running_over(axis: Axis, nest: Nest) -> set[str]:
    """The loops whose variables are positions on `axis`: its own, and those of its tiles."""
    names = {task_bounds(axis)[0].name}
    for loop in statements(nest.body):
        if isinstance(loop, For) and (
            loop.name == axis.name or (isinstance(loop.start, Var) and loop.start.name in names)
        ):
            names.add(loop.name)
    return names
