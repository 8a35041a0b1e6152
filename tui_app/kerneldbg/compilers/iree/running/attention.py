"""Attention: softmax(scale * Q K) V, whole or as one step of a running sum over the keys."""

import contextlib
from collections.abc import Iterator, Sequence

from kerneldbg.compilers.iree.running.selection import parted
from kerneldbg.ir import nodes
from kerneldbg.ir.nodes import Const, Node, Read, Var, cast, select
from kerneldbg.ir.numbers import F32
from kerneldbg.mlir.affine import AffineMap
from kerneldbg.mlir.operation import Operation
from kerneldbg.translate.running.machine import Machine, Results, translates
from kerneldbg.translate.running.ops.linalg import extents, results_of
from kerneldbg.translate.running.values import ZERO, Shaped, Value, scalar

_LOWEST = Const(F32, F32.round(-3.4028234663852886e38))


class _Nest:
    """The op's loops, which are entered a few at a time."""

    def __init__(self, machine: Machine, maps: Sequence[AffineMap], operands: Sequence[Value]):
        self._machine, self._maps, self._operands = machine, maps, operands
        self._sizes = extents(maps, operands)
        self._point = [ZERO] * len(self._sizes)

    def loops_of(self, operand: int) -> set[int]:
        indexing = self._maps[operand]
        return {
            indexing.dimensions.index(each.name)
            for each in indexing.results
            if isinstance(each, Var)
        }

    def sizes(self, loops: set[int]) -> list[Node]:
        return [self._sizes[n] for n in sorted(loops)]

    @contextlib.contextmanager
    def over(self, loops: set[int]) -> Iterator[list[Node]]:
        with self._machine.loops(self.sizes(loops)) as at:
            for n, each in zip(sorted(loops), at, strict=True):
                self._point[n] = each
            yield at

    def element(self, operand: int) -> Read:
        view = self._operands[operand]
        assert isinstance(view, Shaped)
        return view[self._maps[operand](self._point)]

    def number(self, operand: int) -> Node:
        return cast(self.element(operand), F32)


QUERY, KEY, VALUE, SCALE, MASK = range(5)


@translates("iree_linalg_ext.attention", "iree_linalg_ext.online_attention")
def _attention(machine: Machine, op: Operation, args: list[Value]) -> Results:
    """The online form also updates each row's maximum and sum, and leaves the division undone."""
    inputs, outputs = parted(machine, op, args)
    nest, out = _Nest(machine, op.attributes["indexing_maps"], [*inputs, *outputs]), len(inputs)
    is_online = len(outputs) > 1
    columns = nest.loops_of(out) - nest.loops_of(QUERY) - nest.loops_of(KEY)
    keys = nest.loops_of(VALUE) - nest.loops_of(out)
    scores = machine.allocate(F32, nest.sizes(keys))
    most, total, result = (machine.variable(F32) for _ in range(3))
    with nest.over(nest.loops_of(out) - columns):
        before = machine.let(nest.number(out + 1) if is_online else _LOWEST)
        machine.store(most, before)
        with nest.over(keys) as at:
            machine.store(scores[at], _score(machine, op, nest, inputs))
            machine.store(most, nodes.op("max", most, scores[at]))
        decay = machine.let(nodes.op("exp", before - most))
        machine.store(total, nest.number(out + 2) * decay if is_online else Const(F32, 0))
        with nest.over(keys) as at:
            machine.store(scores[at], nodes.op("exp", scores[at] - most))
            machine.store(total, total + scores[at])
        with nest.over(columns):
            machine.store(result, nest.number(out) * decay if is_online else Const(F32, 0))
            with nest.over(keys) as at:
                machine.store(result, result + scores[at] * nest.number(VALUE))
            final = result if is_online else nodes.op("div", result, total)
            machine.store(nest.element(out), cast(final, outputs[0].type))
        for n, each in enumerate((most, total)[: len(outputs) - 1], 1):
            machine.store(nest.element(out + n), cast(each, outputs[n].type))
    return results_of(*outputs)


def _score(machine: Machine, op: Operation, nest: _Nest, inputs: Sequence[Value]) -> Node:
    machine.store(total := machine.variable(F32), Const(F32, 0))
    with nest.over(nest.loops_of(KEY) - nest.loops_of(VALUE) - nest.loops_of(len(inputs))):
        machine.store(total, total + nest.number(QUERY) * nest.number(KEY))
    score = total * cast(scalar(inputs[SCALE]), F32)
    score = scalar(machine.region(op, [score])[0]) if op.regions else score
    if len(inputs) <= MASK:
        return score
    if (mask := nest.element(MASK)).type.is_float:
        return score + cast(mask, F32)
    return select(nodes.op("ne", mask, 0), score, float("-inf"))
