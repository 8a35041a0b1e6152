"""Running values that are updated at each point of some axes: a Reduce if it can be, or a loop."""

import math
from collections.abc import Callable, Sequence

from kerneldbg.ir import callees
from kerneldbg.ir.graph import TensorType, Value
from kerneldbg.ir.nodes import (
    Axis,
    Const,
    Node,
    Var,
    index,
    op,
    reads,
    substitute,
)
from kerneldbg.ir.numbers import I64
from kerneldbg.ir.program import Input, Program, axes_of
from kerneldbg.ops.expansion import Expansion
from kerneldbg.ops.extremes import Extreme
from kerneldbg.ops.totals import at_number, closed
from kerneldbg.ops.views import View, measure, position_of

Step = Callable[[Sequence[Node]], Sequence[Node]]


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
    finals = [closed(over, *each) for each in zip(initial, running, updates, strict=True)]
    if all(finals):
        return [View.over(axes, each) for each in finals if each]
    if extreme := Extreme.of(running, updates):
        return extreme.express(into, axes, over, initial)
    shape = tuple(axis.extent for axis in axes)
    names = [into.fresh(role) for role in roles] or [each.name for each in into.results]
    results = [Value(each.type, shape, name) for each, name in zip(initial, names, strict=True)]
    return _loop(into, axes, over, initial, running, updates, results)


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
        stepped = (substitute(at_number(each, over, turn), values) for each in updates)
        return [View.over((), turn + 1), *(View.over(axes, each) for each in stepped)]

    turns = math.prod(axis.extent for axis in over)
    condition = region(lambda inputs: [View.over((), op("lt", inputs[0].at(), turns))])
    starts = [View.over((), Const(I64, 0)), *(View.over(axes, each) for each in initial)]
    outputs = [into.temporary("turns", carried[0]), *results]
    return into.call(callees.While(condition, region(body)), [*starts, *invariants], outputs)[1:]
