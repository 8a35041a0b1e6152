"""Running values that are updated at each point of some axes: a Reduce if it can be, or a loop."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from kerneldbg.ir import callees
from kerneldbg.ir.graph import TensorType, Value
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
    reads,
    select,
    substitute,
    variables,
)
from kerneldbg.ir.numbers import BOOL, I32, I64
from kerneldbg.ir.program import Input, Program, axes_of
from kerneldbg.ops.expansion import Expansion
from kerneldbg.ops.positions import clamped, every, where
from kerneldbg.ops.views import UNDEFINED, View, measure, position_of

Step = Callable[[Sequence[Node]], Sequence[Node]]
_KINDS = {combiner: kind for kind, combiner in REDUCTIONS.items()}
_ON_BOOLS = {"or": "or", "max": "or", "and": "and", "min": "and", "mul": "and"}


def accumulate(
    into: Expansion,
    axes: Sequence[Axis],
    over: Sequence[Axis],
    initial: Sequence[Node],
    step: Step,
    roles: Sequence[str] = (),
) -> list[View]:
    """For each point of `over` in turn, `running = step(running)`.

    These are the results of the node in hand, unless they have `roles` on the way to those.
    """
    running = [Var(each.type, f"@{number}") for number, each in enumerate(initial)]
    once = {axis.name: index(0) for axis in over if axis.extent == 1}
    over = [axis for axis in over if axis.extent != 1]
    if any(axis.extent == 0 for axis in over):
        return [View.over(axes, each) for each in initial]
    updates = step(running if over else initial)
    for each in updates:
        measure(each)
    updates = [substitute(each, once) for each in updates] if once else updates
    if not over:
        return [View.over(axes, each) for each in updates]
    closed = [_closed(over, *each) for each in zip(initial, running, updates, strict=True)]
    if all(closed):
        return [View.over(axes, each) for each in closed if each]
    shape = tuple(axis.extent for axis in axes)
    names = [into.fresh(role) for role in roles] or [each.name for each in into.results]
    results = [Value(each.type, shape, name) for each, name in zip(initial, names, strict=True)]
    return _extreme(into, axes, over, initial, running, updates, results) or _loop(
        into, axes, over, initial, running, updates, results
    )


def total(combiner: str, over: Sequence[Axis], term: Node) -> Node:
    """Of `term` at each point of `over`, by an op that a Reduce has, or by `or` or `and`."""
    if any(axis.extent == 0 for axis in over):
        return _identity(combiner, term)
    if not over:
        return term
    if term.type == BOOL:
        votes = select(term, Const(I32, 1), 0)
        return op("gt", total("max" if combiner == "or" else "min", over, votes), 0)
    return Reduce(term.type, _KINDS[combiner], tuple(over), term)


def _identity(combiner: str, term: Node) -> Const:
    if term.type == BOOL:
        return Const(BOOL, combiner == "and")
    return Reduce(term.type, _KINDS[combiner], (), term).identity


def _is_free(*nodes: Node) -> bool:
    """Whether they are the same whatever the running values are."""
    return not any(name[0] == "@" for name in variables(*nodes))


def _closed(over: Sequence[Axis], initial: Node, running: Var, update: Node) -> Node | None:
    """The last value of `running`, if reductions can give it."""
    tests = []
    match update:
        case Op(name="select", args=(test, chosen, kept)) if kept == running and _is_free(test):
            tests, update = [test], chosen
    if update == running:
        return initial
    if _is_free(update):
        return _last(over, initial, tests, update)
    if not (found := _combination(update, running)):
        return None
    combiner, term = found
    plain = combiner.removeprefix("f")
    identity = _identity(plain, term)
    if combiner != plain:
        # These pass over a NaN, so only a NaN at the start and in every term gives one.
        tests = [*tests, op("eq", term, term)]
    whole = total(plain, over, where(tests, term, identity))
    whole = replace(whole, origin=update.origin)
    if initial == identity and initial.origin != UNDEFINED:
        return whole
    result = op(combiner, initial, whole)
    # The identity changes a NaN that is passed over, and adding it changes -0.
    is_known = isinstance(initial, Const) and not math.isnan(initial.value)
    if tests and term.type.is_float and combiner in ("add", "fmax", "fmin") and not is_known:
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
            if own == running and _is_free(term):
                return known[update.name], term
    return None


def _number(over: Sequence[Axis]) -> Node:
    return cast(flatten(position_of(over), [axis.extent for axis in over]), I64)


def _at_number(node: Node, over: Sequence[Axis], number: Node) -> Node:
    """`node` at that point of `over`, in row-major order."""
    shape = tuple(axis.extent for axis in over)
    point = unflatten(clamped(number, 0, math.prod(shape) - 1), shape)
    return substitute(node, {axis.name: at for axis, at in zip(over, point, strict=True)})


def _last(over: Sequence[Axis], initial: Node, tests: Sequence[Node], term: Node) -> Node:
    """Each term that passes the tests overwrites the one before."""
    if not tests:
        return substitute(term, {axis.name: index(axis.extent - 1) for axis in over})
    writer = total("max", over, where(tests, _number(over), Const(I64, -1)))
    return select(op("ge", writer, 0), _at_number(term, over, writer), initial)


def _extreme(
    into: Expansion,
    axes: Sequence[Axis],
    over: Sequence[Axis],
    initial: Sequence[Node],
    running: Sequence[Var],
    updates: Sequence[Node],
    results: Sequence[Value],
) -> list[View] | None:
    """An argmax or an argmin, in which the first NaN wins and a tie goes to the least index."""
    match updates:
        case [Op(name="select", args=(_, _, value)), Op(name="select", args=(_, _, label))]:
            pass
        case _:
            return None
    best, place = running
    if not _is_free(value, label) or BOOL in (value.type, label.type) or label.type.is_float:
        return None
    for beats, combiner in (("gt", "max"), ("lt", "min")):
        for stays in (op(beats, best, value) | op("ne", best, best), op(beats, best, value)):
            wins = stays | (op("eq", best, value) & op("lt", place, label))
            if [*updates] == [select(stays, best, value), select(wins, place, label)] and (
                stays.children[0] != best or not value.type.is_float
            ):
                extreme = op(combiner, initial[0], total(combiner, over, value))
                peak = into.stored(View.over(axes, extreme), into.fresh("peak")).at(
                    position_of(axes)
                )
                return _attaining(into, axes, over, initial, (value, label), peak)
    return None


def _attaining(
    into: Expansion,
    axes: Sequence[Axis],
    over: Sequence[Axis],
    initial: Sequence[Node],
    terms: tuple[Node, Node],
    peak: Node,
) -> list[View]:
    """The peak, and the least label among the values that equal it or else the first NaN's."""
    (value, label), (start, start_label) = terms, initial
    none = _identity("min", label)
    least = total("min", over, select(op("eq", value, peak), label, none))
    place = op("min", select(op("eq", start, peak), start_label, none), least)
    if not value.type.is_float:
        return [View.over(axes, peak), View.over(axes, place)]

    def where_first(name: str, combiner: str, test: Node) -> Node:
        number = select(test, _number(over), _identity(combiner, _number(over)))
        found = View.over(axes, total(combiner, over, number))
        return into.stored(found, into.fresh(name)).at(position_of(axes))

    nan_label = _at_number(label, over, where_first("nan", "min", op("ne", value, value)))
    nan_label = select(op("ne", start, start), start_label, nan_label)
    # Of two zeros the later stays, whatever its sign.
    last = where_first("last", "max", op("eq", value, peak))
    exact = select(op("ge", last, 0), _at_number(value, over, last), peak)
    return [View.over(axes, exact), View.over(axes, select(op("ne", peak, peak), nan_label, place))]


def _loop(
    into: Expansion,
    axes: Sequence[Axis],
    over: Sequence[Axis],
    initial: Sequence[Node],
    running: Sequence[Var],
    updates: Sequence[Node],
    results: Sequence[Value],
) -> list[View]:
    """A While with a turn for each point of `over`, whose body updates all positions at once."""
    carried = [into.temporary("turn", TensorType(I64, ()))]
    carried += [into.temporary("running", each) for each in results]
    read = dict.fromkeys(each.tensor for update in updates for each in reads(update))
    invariants = [View.of(into.tensors[name]) for name in read]

    def region(outputs: Callable[[list[View]], list[View]]) -> Program:
        inner = Expansion(into.names, into.line)
        formals: list[Value | View] = [*carried, *invariants]
        inputs = [inner.add(Input(each.name, each.type, axes_of(each.shape))) for each in formals]
        return inner.finish([inner.stored(each, into.fresh("next")) for each in outputs(inputs)])

    def body(inputs: list[View]) -> list[View]:
        turn, at = inputs[0].at(), position_of(axes)
        values = {var.name: view.at(at) for var, view in zip(running, inputs[1:], strict=False)}
        stepped = (substitute(_at_number(each, over, turn), values) for each in updates)
        return [View.over((), turn + 1), *(View.over(axes, each) for each in stepped)]

    turns = math.prod(axis.extent for axis in over)
    condition = region(lambda inputs: [View.over((), op("lt", inputs[0].at(), turns))])
    starts = [View.over((), Const(I64, 0)), *(View.over(axes, each) for each in initial)]
    outputs = [into.temporary("turns", carried[0]), *results]
    return into.call(callees.While(condition, region(body)), [*starts, *invariants], outputs)[1:]
