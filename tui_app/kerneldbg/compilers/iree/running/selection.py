"""IREE's ops that pick the best elements along an axis, as the loops to which it lowers them."""

from collections.abc import Sequence

from kerneldbg.compilers.iree.running.linalg_ext import along
from kerneldbg.errors import NotRunnableError
from kerneldbg.ir import nodes
from kerneldbg.ir.nodes import Node, cast, select
from kerneldbg.mlir.operation import Operation
from kerneldbg.mlir.tokens import prefixed
from kerneldbg.translate.running.machine import Machine, Results, translates
from kerneldbg.translate.running.ops.linalg import destination, results_of
from kerneldbg.translate.running.values import ZERO, Shaped, Value, scalar, shaped


def parted(machine: Machine, op: Operation, args: list[Value]) -> tuple[list[Value], list[Shaped]]:
    """Its inputs, and what it writes to."""
    if not (outs := op.clause("outs")):
        raise NotRunnableError("we read it only in its custom form")
    first = next(n for n, each in enumerate(op.pieces) if each is outs)
    start, count = len(prefixed(op.pieces[:first])), len(prefixed(outs.pieces))
    outputs = [destination(machine, each) for each in args[start : start + count]]
    return [*args[:start], *args[start + count :]], outputs


def _rows(op: Operation, views: Sequence[Value]) -> list[Shaped]:
    return [along(shaped(each), op.number("dimension")) for each in views]


def _body(machine: Machine, op: Operation, *elements: Node) -> Node:
    return scalar(machine.region(op, elements)[0])


@translates("iree_linalg_ext.topk")
def _topk(machine: Machine, op: Operation, args: list[Value]) -> Results:
    """Each element is sifted through the best so far. Of equals, the lower index comes first."""
    inputs, outputs = parted(machine, op, args)
    (source, *given), (values, indexes) = _rows(op, inputs), _rows(op, outputs)
    value, position = machine.variable(values.type), machine.variable(indexes.type)
    with machine.loops(source.sizes) as at:
        machine.store(value, source[at])
        machine.store(position, given[0][at] if given else cast(at[-1], indexes.type))
        with machine.loop(0, values.sizes[-1]) as k:
            best, where = values[[*at[:-1], k]], indexes[[*at[:-1], k]]
            new, old, new_at, old_at = map(machine.let, (value, best, position, where))
            wins, loses = _body(machine, op, new, old), _body(machine, op, old, new)
            precedes = wins | ((wins ^ loses ^ True) & nodes.op("lt", new_at, old_at))
            machine.store(best, select(wins, new, old))
            machine.store(value, select(wins, old, new))
            machine.store(where, select(precedes, new_at, old_at))
            machine.store(position, select(precedes, old_at, new_at))
    return results_of(*outputs)


@translates("iree_linalg_ext.arg_compare")
def _arg_compare(machine: Machine, op: Operation, args: list[Value]) -> Results:
    """It may be given the indexes, or a number to count them from."""
    inputs, (best, where) = parted(machine, op, args)
    source, *given = _rows(op, [each for each in inputs if isinstance(each, Shaped)])
    base = next((each for each in inputs if not isinstance(each, Shaped)), ZERO)
    with (
        machine.loops(source.sizes) as at,
        machine.when(_body(machine, op, source[at], best[at[:-1]])),
    ):
        machine.store(best[at[:-1]], source[at])
        machine.store(where[at[:-1]], given[0][at] if given else cast(at[-1] + base, where.type))
    return results_of(best, where)
