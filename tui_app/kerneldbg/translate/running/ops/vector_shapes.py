"""Vector ops that make lanes and move them about."""

from collections.abc import Sequence
from dataclasses import replace

from kerneldbg.ir import nodes
from kerneldbg.ir.nodes import Node, cast, index
from kerneldbg.ir.numbers import BOOL, INDEX
from kerneldbg.mlir.operation import Operation
from kerneldbg.ops.positions import every
from kerneldbg.translate.running.machine import Machine, Results, translates
from kerneldbg.translate.running.operands import listed, mixed
from kerneldbg.translate.running.ops.tensor import reshaped
from kerneldbg.translate.running.values import ONE, ZERO, Shaped, Value, scalar, shaped
from kerneldbg.translate.scalars import format_of
from kerneldbg.translate.windows import integers, numbers


def shape_of(op: Operation) -> tuple[int, ...]:
    format_of(op.result_types[0])  # It refuses a scalable vector.
    return op.result_types[0].static_shape


def _part(machine: Machine, op: Operation, vector: Shaped, dynamic: Sequence[Value]) -> Shaped:
    """What lies at the position of an extract or an insert."""
    if op.generic:
        position = mixed(integers(op, "static_position"), iter(dynamic))
    else:
        position = listed(machine, op.groups("[")[0])
    return vector.part(machine.require_inside(vector, position))


@translates("vector.broadcast", "vector.splat")
def _broadcast(machine: Machine, op: Operation, args: list[Value]) -> Results:
    source, shape = args[0], shape_of(op)
    if not isinstance(source, Shaped):
        return machine.splat(source, shape)
    own = (ZERO if n == ONE else s for n, s in zip(source.sizes, source.strides, strict=True))
    strides = (*[ZERO] * (len(shape) - source.rank), *own)
    return replace(source, sizes=tuple(map(index, shape)), strides=strides)


@translates("vector.step")
def _step(machine: Machine, op: Operation, _: list[Value]) -> Results:
    element = format_of(op.result_types[0])
    return machine.tabulate(element, shape_of(op), lambda at: cast(at[0], element))


@translates("vector.create_mask", "vector.constant_mask")
def _create_mask(machine: Machine, op: Operation, args: list[Value]) -> Results:
    ends = [*map(scalar, args)] or [*map(index, numbers(op, "mask_dim_sizes"))]

    def lane(at: list[Node]) -> Node:
        return every([nodes.op("lt", *pair) for pair in zip(at or [ZERO], ends, strict=True)])

    return machine.tabulate(BOOL, shape_of(op), lane)


@translates("vector.extract")
def _extract(machine: Machine, op: Operation, args: list[Value]) -> Results:
    part = _part(machine, op, shaped(args[0]), args[1:])
    return part if part.rank else part[()]


@translates("vector.insert")
def _insert(machine: Machine, op: Operation, args: list[Value]) -> Results:
    source, result = args[0], machine.clone(shaped(args[1]))
    part = _part(machine, op, result, args[2:])
    if isinstance(source, Shaped):
        machine.copy(source, part)
    else:
        machine.store(part[()], source)
    return result


@translates("vector.extractelement")
def _extractelement(machine: Machine, _: Operation, args: list[Value]) -> Results:
    source = shaped(args[0])
    return source[machine.require_inside(source, [cast(scalar(each), INDEX) for each in args[1:]])]


@translates("vector.insertelement")
def _insertelement(machine: Machine, _: Operation, args: list[Value]) -> Results:
    result = machine.clone(shaped(args[1]))
    at = machine.require_inside(result, [cast(scalar(each), INDEX) for each in args[2:]])
    machine.store(result[at], scalar(args[0]))
    return result


@translates("vector.extract_strided_slice")
def _extract_strided_slice(_: Machine, op: Operation, args: list[Value]) -> Results:
    source, offsets, steps = shaped(args[0]), integers(op, "offsets"), integers(op, "strides")
    rest = source.rank - len(offsets)
    return source.window(offsets + [0] * rest, shape_of(op), steps + [1] * rest)


@translates("vector.insert_strided_slice")
def _insert_strided_slice(machine: Machine, op: Operation, args: list[Value]) -> Results:
    source, result = shaped(args[0]), machine.clone(shaped(args[1]))
    outer = result.rank - source.rank
    part = result.window(
        integers(op, "offsets"), result.sizes, [1] * outer + integers(op, "strides")
    )
    machine.copy(source, part.axes(range(outer, result.rank)))
    return result


@translates("vector.to_elements")
def _to_elements(machine: Machine, op: Operation, args: list[Value]) -> Results:
    flat = reshaped(machine, shaped(args[0]), [len(op.results)])
    return [flat[[number]] for number in range(len(op.results))]


@translates("vector.shape_cast")
def _shape_cast(machine: Machine, op: Operation, args: list[Value]) -> Results:
    return reshaped(machine, shaped(args[0]), shape_of(op))


@translates("vector.bitcast")
def _bitcast(machine: Machine, op: Operation, args: list[Value]) -> Results:
    source = machine.clone(shaped(args[0]))
    return machine.reinterpreted(source, format_of(op.result_types[0]), shape_of(op))


@translates("vector.transpose")
def _transpose(_: Machine, op: Operation, args: list[Value]) -> Results:
    return shaped(args[0]).axes(numbers(op, "permutation"))


@translates("vector.shuffle")
def _shuffle(machine: Machine, op: Operation, args: list[Value]) -> Results:
    left, right = (each if each.rank else each.reshaped([1]) for each in map(shaped, args))
    (count, *row), picks = left.shape, numbers(op, "mask")
    both = machine.allocate(left.type, [count + right.shape[0], *row])
    machine.copy(left, both)
    machine.copy(right, both.window([count, *[0] * len(row)], right.sizes))
    # A pick of -1 is poison, for which any lane will do.
    table = machine.constant(INDEX, [max(pick, 0) for pick in picks], [len(picks)])
    return machine.tabulate(
        left.type, [len(picks), *row], lambda at: both[[machine.let(table[at[:1]]), *at[1:]]]
    )


def _alternate(vector: Shaped, first: int) -> Shaped:
    """Every other lane of the last axis."""
    *outer, last = vector.shape
    return vector.window([0] * len(outer) + [first], [*outer, last // 2], [1] * len(outer) + [2])


@translates("vector.interleave")
def _interleave(machine: Machine, op: Operation, args: list[Value]) -> Results:
    result = machine.allocate(args[0].type, shape_of(op))
    for first, each in enumerate(map(shaped, args)):
        machine.copy(each if each.rank else each.reshaped([1]), _alternate(result, first))
    return result


@translates("vector.deinterleave")
def _deinterleave(_: Machine, __: Operation, args: list[Value]) -> Results:
    return [_alternate(shaped(args[0]), first) for first in (0, 1)]
