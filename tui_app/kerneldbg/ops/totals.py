"""The last of a running value as a formula of Reduce nodes, where there is one.

The name of a running value's variable starts with `@`.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

from kerneldbg.ir.indexes import flatten, unflatten
from kerneldbg.ir.nodes import (
    REDUCTIONS,
    Axis,
    Const,
    Node,
    Op,
    Reduce,
    Var,
    cast,
    index,
    op,
    select,
    substitute,
    variables,
)
from kerneldbg.ir.numbers import BOOL, I32, I64
from kerneldbg.ops.positions import clamped, every, where
from kerneldbg.ops.views import UNDEFINED, position_of

_KINDS = {combiner: kind for kind, combiner in REDUCTIONS.items()}
_ON_BOOLS = {"or": "or", "max": "or", "and": "and", "min": "and", "mul": "and"}


def total(combiner: str, over: Sequence[Axis], term: Node) -> Node:
    """Of `term` at each point of `over`, by an op that a Reduce has, or by `or` or `and`."""
    if any(axis.extent == 0 for axis in over):
        return identity(combiner, term)
    if not over:
        return term
    if term.type == BOOL:
        votes = select(term, Const(I32, 1), 0)
        return op("gt", total("max" if combiner == "or" else "min", over, votes), 0)
    return Reduce(term.type, _KINDS[combiner], tuple(over), term)


def identity(combiner: str, term: Node) -> Const:
    if term.type == BOOL:
        return Const(BOOL, combiner == "and")
    return Reduce(term.type, _KINDS[combiner], (), term).identity


def is_free(*nodes: Node) -> bool:
    """Whether they are the same whatever the running values are."""
    return not any(name[0] == "@" for name in variables(*nodes))


def closed(over: Sequence[Axis], initial: Node, running: Var, update: Node) -> Node | None:
    """The last value of `running`, if reductions can give it."""
    tests = []
    match update:
        case Op(name="select", args=(test, chosen, kept)) if kept == running and is_free(test):
            tests, update = [test], chosen
    if update == running:
        return initial
    if is_free(update):
        return _last(over, initial, tests, update)
    if not (found := _combination(update, running)):
        return None
    combiner, term = found
    plain = combiner.removeprefix("f")
    neutral = identity(plain, term)
    if combiner != plain:
        # These pass over a NaN, so only a NaN at the start and in every term gives one.
        tests = [*tests, op("eq", term, term)]
    whole = total(plain, over, where(tests, term, neutral))
    whole = replace(whole, origin=update.origin)
    if initial == neutral and initial.origin != UNDEFINED:
        return whole
    result = op(combiner, initial, whole)
    # The identity changes a NaN that is passed over, and adding it changes -0.
    is_safe = (
        isinstance(initial, Const) and initial.text != "-0.0" and not math.isnan(initial.value)
    )
    if tests and term.type.is_float and combiner in ("add", "fmax", "fmin") and not is_safe:
        return select(total("or", over, every(tests)), result, initial)
    return result


def _combination(update: Node, running: Var) -> tuple[str, Node] | None:
    """The op and the term of `running = op(running, term)`."""
    known = _ON_BOOLS if running.type == BOOL else {n: n for n in (*_KINDS, "fmax", "fmin")}
    match update:
        case Op(name="fma", args=(left, right, addend)):
            update = addend + left * right
        case Op(name="sub", args=(left, right)):
            update = left + op("neg", right)
    if isinstance(update, Op) and update.name in known:
        for own, term in (update.args, update.args[::-1]):
            if own == running and is_free(term):
                return known[update.name], term
    return None


def number(over: Sequence[Axis]) -> Node:
    return cast(flatten(position_of(over), [axis.extent for axis in over]), I64)


def at_number(node: Node, over: Sequence[Axis], number: Node) -> Node:
    """`node` at that point of `over`, in row-major order."""
    shape = tuple(axis.extent for axis in over)
    point = unflatten(clamped(number, 0, math.prod(shape) - 1), shape)
    return substitute(node, {axis.name: at for axis, at in zip(over, point, strict=True)})


def _last(over: Sequence[Axis], initial: Node, tests: Sequence[Node], term: Node) -> Node:
    """Each term that passes the tests overwrites the one before."""
    if not tests:
        return substitute(term, {axis.name: index(axis.extent - 1) for axis in over})
    writer = total("max", over, where(tests, number(over), Const(I64, -1)))
    return select(op("ge", writer, 0), at_number(term, over, writer), initial)
