"""The flow dialect: a model's dispatches, from regions to calls, and the tensors between them."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import TypeVar

from kerneldbg.compilers.iree.dialects import held
from kerneldbg.compilers.iree.running.bindings import is_binding
from kerneldbg.compilers.iree.running.util import viewed
from kerneldbg.errors import NotRunnableError
from kerneldbg.ir.nodes import Node
from kerneldbg.mlir.operation import Operation, walk
from kerneldbg.mlir.tokens import Group, Piece, prefixed, split
from kerneldbg.mlir.types import Type, is_type, parse_type
from kerneldbg.translate.running.control import run_body
from kerneldbg.translate.running.machine import Machine, Results, translates
from kerneldbg.translate.running.operands import mixed
from kerneldbg.translate.running.ops.arith import literal
from kerneldbg.translate.running.values import Value, scalar, shaped
from kerneldbg.translate.scalars import format_of

T = TypeVar("T")
# A result of a dispatch: the position of the argument that it is tied to, or its type and sizes.
Outcome = int | tuple[Type, list[str]]


@translates("flow.dispatch.region")
def _region(machine: Machine, op: Operation, _: list[Value]) -> Results:
    return machine.region(op)


@translates("flow.dispatch.workgroups", "flow.dispatch")
def _dispatch(machine: Machine, op: Operation, _: list[Value]) -> Results:
    """Its body takes the arguments, and then a tensor for each result that is tied to none."""
    entry = op if op.regions else machine.scope.launched(op)
    if any(".workgroup." in each.name for each in walk([entry])):
        raise NotRunnableError("it divides its work among workgroups by itself")
    names, outcomes = _generic_signature(op) if op.generic else _signature(op)
    arguments, results = [*map(machine.value, names)], []
    for outcome in outcomes:
        if isinstance(outcome, int):
            arguments[outcome] = machine.clone(shaped(arguments[outcome]))
            results.append(arguments[outcome])
        else:
            sizes = mixed(outcome[0].shape, map(machine.value, outcome[1]))
            results.append(machine.unwritten(machine.allocate(format_of(outcome[0]), sizes)))
            arguments.append(results[-1])
    assert entry.body
    pairs = zip(arguments, entry.body.arguments.values(), strict=True)
    given = [_bound(machine, *pair) for pair in pairs]
    with machine.in_callee():
        run_body(machine, entry, given)
    return results


def _bound(machine: Machine, value: Value, declared: Type) -> Value:
    if not is_binding(declared):
        return value
    view, tensor = shaped(value), held(declared)
    if None not in tensor.shape and view.sizes != tuple(mixed(tensor.shape, iter(()))):
        # A reshape next to a dispatch is folded into its operands.
        view = viewed(machine, view, tensor, [])
    return replace(view, mutable=True)


def _signature(op: Operation) -> tuple[list[str], list[Outcome]]:
    """`[workload](%a, %b) : (types) -> (%a as type, type{%size})`"""
    names = prefixed(op.groups("(")[0].pieces)
    after = split(split(op.pieces, "->")[1], "=")[0]
    listed = after[0].pieces if isinstance(after[0], Group) else after
    return names, [_outcome(each, names) for each in split(listed)]


def _outcome(pieces: Sequence[Piece], names: list[str]) -> Outcome:
    if (first := str(pieces[0])) in names:
        return names.index(first)
    return parse_type(first), prefixed(pieces)


def _generic_signature(op: Operation) -> tuple[list[str], list[Outcome]]:
    _, names, _, sizes = _grouped(op, op.operands)
    tied, dynamic = op.attributes.get("tied_operands") or [-1] * len(op.results), iter(sizes)
    outcomes: list[Outcome] = []
    for position, declared in zip(tied, op.result_types, strict=True):
        own = [next(dynamic) for size in declared.shape if size is None]
        outcomes.append(position if position >= 0 else (declared, own))
    return names, outcomes


def _grouped(op: Operation, operands: Sequence[T]) -> list[list[T]]:
    rest = iter(operands)
    return [[*islice(rest, n)] for n in op.attributes["operandSegmentSizes"]]


def _result(op: Operation, args: list[Value]) -> tuple[Type, list[Value]]:
    """Its type, and its dynamic sizes, which are an op's last operands."""
    written = (parse_type(each) for each in op.pieces if isinstance(each, str) and is_type(each))
    declared = op.result_types[0] if op.generic else [*written][-1]
    return declared, args[len(args) - declared.shape.count(None) :]


def _sizes(op: Operation, args: list[Value]) -> list[Node]:
    declared, dynamic = _result(op, args)
    return mixed(declared.shape, iter(dynamic))


@translates("flow.tensor.constant", "flow.tensor.dynamic_constant")
def _constant(machine: Machine, op: Operation, _: list[Value]) -> Results:
    value = op.attributes["value"]
    return literal(machine, value, getattr(value, "type", op.result_types[0]))


@translates("flow.tensor.reshape", "flow.tensor.bitcast", "iree_tensor_ext.bitcast")
def _reshape(machine: Machine, op: Operation, args: list[Value]) -> Results:
    return viewed(machine, shaped(args[0]), *_result(op, args))


@translates("flow.tensor.splat")
def _splat(machine: Machine, op: Operation, args: list[Value]) -> Results:
    return machine.splat(scalar(args[0]), _sizes(op, args))


@translates("flow.tensor.empty", "flow.tensor.alloca")
def _empty(machine: Machine, op: Operation, args: list[Value]) -> Results:
    element = format_of(_result(op, args)[0])
    return machine.unwritten(machine.allocate(element, _sizes(op, args)))


@translates(
    "flow.tensor.clone",
    "flow.tensor.encode",
    "flow.tensor.transfer",
    "flow.tensor.barrier",
    "flow.tensor.tie_shape",
    "iree_tensor_ext.compute_barrier.start",
    "iree_tensor_ext.compute_barrier.end",
    "iree_tensor_ext.compute_barrier",
)
def _same(_: Machine, __: Operation, args: list[Value]) -> Results:
    return args[0]


@translates("flow.tensor.slice")
def _slice(_: Machine, op: Operation, args: list[Value]) -> Results:
    source = shaped(args[0])
    rest = _grouped(op, args)[2] + _grouped(op, args)[3] if op.generic else args[1:]
    numbers = [*map(scalar, rest)]
    return source.window(numbers[: source.rank], numbers[source.rank : 2 * source.rank])


@translates("flow.tensor.update")
def _update(machine: Machine, op: Operation, args: list[Value]) -> Results:
    if op.generic:
        target, _, starts, (update, *_), _ = _grouped(op, args)
        whole = target[0]
    else:
        update, whole, *starts = args
    result, part = machine.clone(shaped(whole)), shaped(update)
    machine.copy(part, result.window([*map(scalar, starts[: part.rank])], part.sizes))
    return result


def _indexes(op: Operation, rest: list[Value], count: int) -> list[Node]:
    """The dynamic sizes of the tensor come before them in generic form, and otherwise after."""
    return [*map(scalar, rest[len(rest) - count :] if op.generic else rest[:count])]


@translates("flow.tensor.load")
def _load(_: Machine, op: Operation, args: list[Value]) -> Results:
    source = shaped(args[0])
    return source[_indexes(op, args[1:], source.rank)]


@translates("flow.tensor.store")
def _store(machine: Machine, op: Operation, args: list[Value]) -> Results:
    result = machine.clone(shaped(args[1]))
    machine.store(result[_indexes(op, args[2:], result.rank)], scalar(args[0]))
    return result
