"""RNN, GRU and LSTM: for each direction, a loop with a turn for each step of the sequence."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from kerneldbg.errors import NotRunnableError
from kerneldbg.ir.graph import Value
from kerneldbg.ir.nodes import Node, cast, op, select
from kerneldbg.ir.numbers import F32, I64
from kerneldbg.ops import (
    Broadcast,
    Concatenate,
    DotGeneral,
    DynamicSlice,
    DynamicUpdateSlice,
    Reshape,
    Transpose,
)
from kerneldbg.ops.shape_rules import require, require_each, require_types
from kerneldbg.translate.onnx.node import Op, reads
from kerneldbg.translate.onnx.ops.movement import slice_along

# The parameters of each activation, in the order in which other ops list them.
ACTIVATIONS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("Relu", "Tanh", "Sigmoid", "Softsign", "Softplus", "HardSwish"), ()),
    **dict.fromkeys(("LeakyRelu", "ThresholdedRelu", "Elu"), ("alpha",)),
    **dict.fromkeys(("HardSigmoid", "Affine", "ScaledTanh"), ("alpha", "beta")),
    "Selu": ("alpha", "gamma"),
    "Clip": ("min", "max"),
}
_BACKWARDS = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}
Activation = Callable[[Op, Value], Value]


def activation_named(written: str) -> str:
    for name in ACTIVATIONS:
        if name.lower() == written.lower():
            return name
    raise NotRunnableError(f"we cannot run the activation `{written}`")


def activated(name: str, numbers: dict[str, float], own: Op, x: Value) -> Value:
    if name == "Clip":
        return own.call(name, x, *(own.builder.splat(x.type, numbers[n]) for n in ("min", "max")))
    if name not in ("Affine", "ScaledTanh"):
        return own.call(name, x, **numbers)
    require(len(numbers) == 2, f"{name} needs an alpha and a beta")
    alpha, beta = (own.builder.splat(x.type, numbers[each]) for each in ("alpha", "beta"))
    if name == "Affine":
        return own.builder.elementwise(lambda x, a, b: x * a + b, x, alpha, beta)
    return own.builder.elementwise(lambda x, a, b: op("tanh", x * b) * a, x, alpha, beta)


def part_of(own: Op, whole: Value, number: int) -> Value:
    """`whole[number]`."""
    return own.add(Reshape(whole.shape[1:]), slice_along(own.builder, whole, 0, number, 1))


@dataclass(frozen=True)
class _Cell:
    """One step. The first axis of a weight or a bias counts the gates."""

    own: Op
    # The input times its weights, with their bias.
    given: Value
    weights: Value
    bias: Value
    peepholes: Value | None
    activations: Sequence[Activation]

    def rnn(self, hidden: Value) -> list[Value]:
        return [self._gate(0, 0, self._recurrence(0, hidden))]

    def gru(self, hidden: Value) -> list[Value]:
        each = self.own.builder.elementwise
        update, reset = (self._gate(n, 0, self._recurrence(n, hidden)) for n in range(2))
        if self.own.integer("linear_before_reset", 0):
            past = each(Node.__mul__, reset, self._recurrence(2, hidden))
        else:
            past = self._recurrence(2, each(Node.__mul__, reset, hidden))
        new = self._gate(2, 1, past)
        return [each(lambda z, n, h: op("sub", 1, z) * n + z * h, update, new, hidden)]

    def lstm(self, hidden: Value, memory: Value) -> list[Value]:
        own, each = self.own, self.own.builder.elementwise

        def gate(number: int, seen: Value) -> Value:
            past = self._recurrence(number, hidden)
            if self.peepholes:
                weights = own.builder.broadcast_to(part_of(own, self.peepholes, number), seen.shape)
                past = each(lambda x, p, c: x + p * c, past, weights, seen)
            return self._gate(number, 0, past)

        enter, new = gate(0, memory), self._gate(3, 1, self._recurrence(3, hidden))
        is_coupled = own.integer("input_forget")
        keep = each(partial(op, "sub", 1), enter) if is_coupled else gate(2, memory)
        memory = each(lambda f, c, i, n: f * c + i * n, keep, memory, enter, new)
        return [each(Node.__mul__, gate(1, memory), self.activations[2](own, memory)), memory]

    def _recurrence(self, gate: int, hidden: Value) -> Value:
        own = self.own
        product = own.add(DotGeneral((1,), (1,)), hidden, part_of(own, self.weights, gate))
        return own.call("Add", product, part_of(own, self.bias, gate))

    def _gate(self, gate: int, activation: int, past: Value) -> Value:
        own = self.own
        total = own.builder.elementwise(Node.__add__, part_of(own, self.given, gate), past)
        if (limit := own.attribute("clip", None)) is not None:
            total = activated("Clip", {"min": -limit, "max": limit}, own, total)
        return self.activations[activation](own, total)


# Its step, its numbers of gates and of states, and its usual activations.
_KINDS: dict[str, tuple[Callable[..., list[Value]], int, int, tuple[str, ...]]] = {
    "RNN": (_Cell.rnn, 1, 1, ("Tanh",)),
    "GRU": (_Cell.gru, 3, 1, ("Sigmoid", "Tanh")),
    "LSTM": (_Cell.lstm, 4, 2, ("Sigmoid", "Tanh", "Tanh")),
}


@reads(*_KINDS)
def _recurrent(own: Op) -> list[Value]:
    builder, (_, gates, states, usual) = own.builder, _KINDS[own.op_type]
    element, is_batch_first = own.operand(0).type, own.integer("layout", 0)
    wide, direction = F32 if element.is_narrow else element, own.word("direction")
    require(direction in _BACKWARDS, f"`{direction}` is not a direction")
    count, size = len(_BACKWARDS[direction]), own.integer("hidden_size", own.operand(2).shape[-1])

    def operand(number: int, *shape: int) -> Value:
        """In that shape, or else with time or direction first. One that is left out is zero."""
        value = builder.convert(own.optional(number) or builder.splat(wide, 0, shape), wide)
        if shape:
            return own.add(Reshape(shape), value)
        return own.add(Transpose((1, 0, 2)), value) if is_batch_first else value

    source = operand(0)
    _, batch, features = source.shape
    weights, recurrence = (
        operand(1, count, gates, size, features),
        operand(2, count, gates, size, size),
    )
    biases = operand(3, count, 2, gates, size)
    starts = [
        operand(n) if own.optional(n) else operand(n, count, batch, size)
        for n in range(5, 5 + states)
    ]
    peepholes = operand(7, count, 3, size) if own.op_type == "LSTM" and own.optional(7) else None
    activations, runs = _activations(own, usual * count), []
    for number, is_backwards in enumerate(_BACKWARDS[direction]):
        mine, bias = partial(part_of, own, number=number), part_of(own, biases, number)
        given = own.add(DotGeneral((2,), (2,)), source, mine(weights))
        given = own.add(Transpose((0, 2, 1, 3)), own.call("Add", given, part_of(own, bias, 0)))
        cell = _Cell(
            own,
            given,
            mine(recurrence),
            part_of(own, bias, 1),
            peepholes and mine(peepholes),
            activations[number * len(usual) :],
        )
        runs.append(_run(cell, [mine(each) for each in starts], is_backwards))
    results = []
    for parts in zip(*runs, strict=True):
        *before, _, _ = parts[0].shape
        shape = (*before, 1, batch, size)
        whole = own.add(Concatenate(len(before)), *(own.add(Reshape(shape), p) for p in parts))
        if is_batch_first:
            whole = own.add(Transpose((2, 0, 1, 3) if before else (1, 0, 2)), whole)
        results.append(builder.convert(whole, element))
    return results


def _activations(own: Op, usual: Sequence[str]) -> list[Activation]:
    """Each takes the next alpha and the next beta, if it has one."""
    names = [activation_named(each) for each in own.attribute("activations", usual)][: len(usual)]
    require_each(len(usual), activations=names)
    left = {key: list(own.attribute(f"activation_{key}", ())) for key in ("alpha", "beta")}
    return [
        partial(
            activated, name, {key: left[key].pop(0) for key in ACTIVATIONS[name] if left.get(key)}
        )
        for name in names
    ]


def _run(cell: _Cell, starts: Sequence[Value], is_backwards: bool) -> list[Value]:
    """The hidden state after every step, and then the last states."""
    own, outer = cell.own, cell.own.builder
    steps, _, batch, size = cell.given.shape
    history = outer.splat(cell.given.type, 0, (steps, batch, size))
    carried = [outer.splat(I64, 0), history, *starts]
    condition, body = outer.region(), outer.region()
    turn, *_ = [condition.input("carried", each.type, each.shape) for each in carried]
    goes_on = condition.elementwise(lambda n: op("lt", n, steps), turn)

    turn, history, *states = [body.input("carried", each.type, each.shape) for each in carried]
    inner = replace(own, scope=own.scope.within(body))
    time = body.elementwise(partial(op, "sub", steps - 1), turn) if is_backwards else turn
    zero = body.splat(I64, 0)
    given = body.add(DynamicSlice((1, *cell.given.shape[1:])), cell.given, time, zero, zero, zero)
    new = _KINDS[own.op_type][0](replace(cell, own=inner, given=part_of(inner, given, 0)), *states)
    require_types("its states become", new, states)
    shown = new[0]
    if lengths := own.optional(4):
        # Past its length, a sequence keeps its states and shows zeros.
        spread = body.add(Broadcast((batch, size), (0,)), lengths)
        is_live = body.elementwise(lambda t, n: op("lt", t, cast(n, I64)), time, spread)
        shown = body.elementwise(lambda live, x: select(live, x, 0), is_live, shown)
        new = [body.elementwise(select, is_live, *pair) for pair in zip(new, states, strict=True)]
    if own.wants(0):
        shown = body.add(Reshape((1, batch, size)), shown)
        history = body.add(DynamicUpdateSlice(), history, shown, time, zero, zero)
    stepped = body.finish([body.elementwise(lambda n: n + 1, turn), history, *new])
    return outer.loop(condition.finish([goes_on]), stepped, *carried)[1:]
