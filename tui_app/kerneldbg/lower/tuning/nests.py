"""Reading the structure of loop nests: their shape, their strides and their masks."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from kerneldbg.ir.indexes import Linear, row_major
from kerneldbg.ir.loops import (
    Assign,
    Block,
    For,
    Kernel,
    Nest,
    Statement,
    Store,
    map_statements,
    statements,
)
from kerneldbg.ir.nodes import Const, Node, Op, Read, reads, transform, variables


@dataclass(frozen=True)
class Perfect:
    """A nest as `generate-loops` writes one with at most one reduction:

    for box...: (acc = init; for reduction...: acc = acc + term); C[...] = f(acc)
    """

    box: tuple[For, ...]
    store: Store
    init: Assign | None = None
    reduction: tuple[For, ...] = ()
    update: Assign | None = None

    @staticmethod
    def of(nest: Nest) -> Perfect | None:
        box, inner = peel(nest.body)
        if len(box) != len(nest.axes) or not all(loop.spans_box and loop.step == 1 for loop in box):
            return None
        match inner:
            case (Store() as store,):
                return Perfect(box, store)
            case (Assign() as init, For() as loop, Store() as store):
                match peel((loop,)):
                    case reduction, (Assign(value=Op(args=(total, _))) as update,) if (
                        total == init.target
                    ):
                        return Perfect(box, store, init, reduction, update)
        return None

    @property
    def term(self) -> Node:
        """What the innermost loop evaluates."""
        return self.update.value.children[1] if self.update else self.store.value

    @property
    def body(self) -> Block:
        if not (self.init and self.update):
            return wrap(self.box, self.store)
        return wrap(self.box, self.init, *wrap(self.reduction, self.update), self.store)


def peel(block: Block) -> tuple[tuple[For, ...], Block]:
    """The loops that hold nothing but each other, and what the innermost holds."""
    loops = []
    while len(block) == 1 and isinstance(block[0], For):
        loops.append(block[0])
        block = block[0].body
    return tuple(loops), block


def wrap(loops: Sequence[For], *body: Statement) -> Block:
    for loop in reversed(loops):
        body = (replace(loop, body=body),)
    return body


def loops_in(block: Block) -> list[For]:
    return [each for each in statements(block) if isinstance(each, For)]


def with_role(loops: Iterable[For], role: str) -> For | None:
    return next((loop for loop in loops if loop.role == role), None)


def span(loop: For) -> int | None:
    """The most by which its variable can exceed its start, plus one, where that is a constant."""
    stop = loop.stop
    ends = stop.args if isinstance(stop, Op) and stop.name == "min" else (stop,)
    forms = [Linear.of(end - loop.start) for end in ends]
    return min((form.constant for form in forms if not form.strides), default=None)


def extent(loop: For, nest: Nest) -> int:
    if loop.spans_box:
        return next(axis.extent for axis in nest.axes if axis.name == loop.name)
    return span(loop) or 0


def iterations_before(loop: For, from_zero: bool = False) -> Node:
    """How many came before this one, in this run of the loop or in all that start `from_zero`."""
    offset = loop.var if from_zero else Linear.of(loop.var - loop.start).node()
    return offset // loop.step if loop.step > 1 else offset


def stride(access: Read, name: str, kernel: Kernel) -> int | None:
    """How many elements apart it lies at consecutive values of a variable, if always the same."""
    total = 0
    for atom, step in row_major(access.indexes, kernel[access.tensor].shape).strides.items():
        if name in variables(atom):
            if atom.children:
                return None
            total += step
    return total


def source_of(operand: Node, kernel: Kernel) -> Read:
    """The read of its values, which outnumber any scales."""
    return max(reads(operand), key=lambda read: math.prod(kernel[read.tensor].shape))


def tests(condition: Node | None) -> list[Node]:
    """The parts of a conjunction."""
    if isinstance(condition, Op) and condition.name == "and":
        return [test for arg in condition.args for test in tests(arg)]
    if condition is None or (isinstance(condition, Const) and condition.value):
        return []
    return [condition]


def conjunction(parts: Iterable[Node]) -> Node | None:
    unique = list(dict.fromkeys(parts))
    return functools.reduce(operator.and_, unique) if unique else None


def masked(access: Read, extra: Iterable[Node]) -> Read:
    return replace(access, mask=conjunction([*tests(access.mask), *extra]))


def map_accesses(block: Block, change: Callable[[Read], Read]) -> Block:
    """Changes every read, and the target of every store."""

    def rule(node: Node) -> Node:
        return change(node) if isinstance(node, Read) else node

    def visit(statement: Statement) -> list[Statement]:
        values = tuple(transform(value, rule) for value in statement.values)
        statement = statement.rebuilt(values, statement.blocks)
        if isinstance(statement, Store):
            statement = replace(statement, target=change(statement.target))
        return [statement]

    return map_statements(block, visit)
