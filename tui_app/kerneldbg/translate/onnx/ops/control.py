"""If, Loop and Scan. A loop stays a loop, unless its shapes change from one trip to the next."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from onnx import GraphProto

from kerneldbg.errors import OTHER_INPUTS, InvalidError, NotRunnableError
from kerneldbg.ir.graph import Value
from kerneldbg.ir.nodes import op
from kerneldbg.ir.numbers import BOOL, I64
from kerneldbg.ops import (
    Concatenate,
    DynamicSlice,
    DynamicUpdateSlice,
    GraphBuilder,
    Reshape,
    Reverse,
    Transpose,
)
from kerneldbg.ops.shape_rules import require, require_each, require_same
from kerneldbg.translate.graph.reader import Bundle
from kerneldbg.translate.onnx.node import Op, axes_within, reads

MOST_UNROLLED = 512


def _types(values: Sequence[Value]) -> list[object]:
    if any(isinstance(each, Bundle) for each in values):
        raise NotRunnableError("a sequence would depend on data")
    return [each.tensor_type for each in values]


@reads("If")
def _if(own: Op) -> list[Value]:
    condition = own.builder.reshape(own.operand(0), ())
    bodies = own.attribute("else_branch"), own.attribute("then_branch")
    if own.scope.constant_array(condition) is None:
        try:
            with own.scope.attempt():
                return _both(own, condition, bodies)
        except (NotRunnableError, InvalidError) as error:
            # A branch that does not fit these sizes may be one that is never taken at them.
            if own.folded(condition) is None:
                reason = f"{error}; --input can decide its condition"
                raise NotRunnableError(reason).suggesting(*OTHER_INPUTS) from None
    return own.scope.subgraph(bodies[bool(own.folded(condition))], [])


def _both(own: Op, condition: Value, bodies: Sequence[GraphProto]) -> list[Value]:
    regions = own.builder.region(), own.builder.region()
    made = [
        own.scope.within(each).subgraph(body, [])
        for body, each in zip(bodies, regions, strict=True)
    ]
    if _types(made[0]) != _types(made[1]):
        raise NotRunnableError("the shapes of its results depend on data")
    return own.builder.case(condition, list(map(GraphBuilder.finish, regions, made)))


@dataclass(frozen=True)
class _Loop:
    """`trip(builder, number, states)` gives whether to go on, the states and the outputs' rows."""

    own: Op
    most: Value
    starts: Value
    states: Sequence[Value]
    trip: Callable[[GraphBuilder, Value, Sequence[Value]], Sequence[Value]]

    def results(self) -> list[Value]:
        try:
            with self.own.scope.attempt():
                return self._rolled()
        except NotRunnableError:
            if self.own.folded(self.most) is None or self.own.folded(self.starts) is None:
                raise
        return self._unrolled()

    def _rolled(self) -> list[Value]:
        outer, kept = self.own.builder, len(self.states)
        carried = [outer.splat(I64, 0), self.starts, *self.states]
        before, body = _types(self.states), outer.region()
        number, _, *states = _inputs(body, carried)
        goes_on, *made = self.trip(body, number, states)
        if _types(made[:kept]) != before:
            raise NotRunnableError("its shapes change from one trip to the next")
        if rows := made[kept:]:
            count = self._count(body, goes_on)
            empty = [outer.splat(row.type, 0, (count, *row.shape)) for row in rows]
            if not count:
                return [*self.states, *empty]
            carried += empty
            for place, (row, whole) in enumerate(
                zip(rows, _inputs(body, empty), strict=True), kept
            ):
                part = body.add(Reshape((1, *row.shape)), row)
                rest = [body.splat(I64, 0)] * row.rank
                made[place] = body.add(DynamicUpdateSlice(), whole, part, number, *rest)
        following = body.elementwise(lambda n: n + 1, number)
        test = outer.region()
        verdict = test.elementwise(
            lambda n, wanted, most: wanted & op("lt", n, most),
            *_inputs(test, carried)[:2],
            self.most,
        )
        regions = test.finish([verdict]), body.finish([following, body.reshape(goes_on, ()), *made])
        return outer.loop(*regions, *carried)[2:]

    def _count(self, body: GraphBuilder, goes_on: Value) -> int:
        most, starts = self.own.folded(self.most), self.own.folded(self.starts)
        always = self.own.scope.within(body).constant_array(goes_on)
        if most is None or starts is None or not always:
            raise NotRunnableError("the length of its outputs depends on data")
        return max(int(most), 0) if starts else 0

    def _unrolled(self) -> list[Value]:
        own, states, goes_on = self.own, list(self.states), self.starts
        most, rows = own.folded(self.most), list[list[Value]]()
        while most is not None and len(rows) < most:
            if (known := own.folded(goes_on)) is None:
                raise NotRunnableError("the shapes of its outputs depend on data")
            if not known:
                break
            if len(rows) == MOST_UNROLLED:
                raise NotRunnableError(f"its shapes change, over more than {MOST_UNROLLED} trips")
            goes_on, *made = self.trip(own.builder, own.builder.splat(I64, len(rows)), states)
            states = made[: len(states)]
            rows.append([own.add(Reshape((1, *each.shape)), each) for each in made[len(states) :]])
        return [*states, *(own.add(Concatenate(0), *each) for each in zip(*rows, strict=True))]


def _inputs(region: GraphBuilder, like: Sequence[Value]) -> list[Value]:
    return [region.input(f"{each.name}_now", each.type, each.shape) for each in like]


@reads("Loop")
def _loop(own: Op) -> list[Value]:
    most, starts, body = own.optional(0), own.optional(1), own.attribute("body")
    states = [own.operand(number) for number in range(2, len(own.inputs))]
    require(len(body.output) > len(states), "its body must give a condition and each state")

    def trip(builder: GraphBuilder, number: Value, states: Sequence[Value]) -> list[Value]:
        # ONNX Runtime heeds the body's condition even where the node has none, and so do we.
        going = builder.splat(BOOL, True, starts.shape if starts else ())
        return own.scope.within(builder).subgraph(body, [number, going, *states])

    limit = own.builder.reshape(most or own.constant(I64.largest, I64), ())
    first = own.builder.reshape(starts or own.builder.splat(BOOL, True), ())
    return _Loop(own, limit, first, states, trip).results()


@reads("Scan")
def _scan(own: Op) -> list[Value]:
    if own.opset < 9:
        raise NotRunnableError("we cannot run it as it was before opset 9")
    body, kept = own.attribute("body"), len(own.inputs) - own.integer("num_scan_inputs")
    require(0 <= kept < len(own.inputs), "it needs an input to scan")
    scanned = _turned(own, own.operands[kept:], "input")
    require_same("inputs' lengths", (each.shape[0] for each in scanned))

    def trip(builder: GraphBuilder, number: Value, states: Sequence[Value]) -> list[Value]:
        rows = []
        for each in scanned:
            rest = [builder.splat(I64, 0)] * (each.rank - 1)
            row = builder.add(DynamicSlice((1, *each.shape[1:])), each, number, *rest)
            rows.append(builder.add(Reshape(each.shape[1:]), row))
        return [
            builder.splat(BOOL, True),
            *own.scope.within(builder).subgraph(body, [*states, *rows]),
        ]

    count, always = own.builder.splat(I64, scanned[0].shape[0]), own.builder.splat(BOOL, True)
    made = _Loop(own, count, always, own.operands[:kept], trip).results()
    return [*made[:kept], *_turned(own, made[kept:], "output")]


def _turned(own: Op, values: Sequence[Value], side: str) -> list[Value]:
    """To or from the form in which the trips run forwards along the first axis."""
    axes, backwards = (
        own.ints(f"scan_{side}_{e}", [0] * len(values)) for e in ("axes", "directions")
    )
    require_each(len(values), axes=axes, directions=backwards)
    turned = []
    for value, stated, is_backwards in zip(values, axes, backwards, strict=True):
        [axis] = axes_within([stated], value.rank)
        order = list(range(value.rank))
        old, new = (axis, 0) if side == "input" else (0, axis)
        order.insert(new, order.pop(old))
        value = own.add(Transpose(tuple(order)), value) if axis else value
        turned.append(own.add(Reverse((new,)), value) if is_backwards else value)
    return turned
