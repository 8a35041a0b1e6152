"""The tensor and bufferization dialects. A slice is a view, and an insertion is a copy."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

from kerneldbg.ir.nodes import Const, Node, index
from kerneldbg.mlir.operation import Operation
from kerneldbg.translate import windows
from kerneldbg.translate.running.in_place import replaces_whole
from kerneldbg.translate.running.machine import Machine, Results, translates
from kerneldbg.translate.running.operands import mixed, resolved, window
from kerneldbg.translate.running.ops.linalg import destination, place, results_of
from kerneldbg.translate.running.values import (
    ZERO,
    Shaped,
    Value,
    product,
    scalar,
    shaped,
    static,
)
from kerneldbg.translate.scalars import format_of


def sliced(machine: Machine, op: Operation, whole: Value, shape: Sequence[int | None]) -> Shaped:
    """The part of `whole` that `op` names, without the unit axes that `shape` lacks."""
    return window(machine, op, shaped(whole)).reduced(shape)


def insert(machine: Machine, op: Operation, part: Value, whole: Value) -> None:
    source = shaped(part)
    shape = [static(size) if isinstance(size, Const) else None for size in source.sizes]
    machine.copy(source, sliced(machine, op, whole, shape))


def reshaped(machine: Machine, view: Shaped, sizes: Sequence[Node | int]) -> Shaped:
    return (view if view.is_dense else machine.clone(view)).reshaped(sizes)


def _sizes(op: Operation, dynamic: Sequence[Value]) -> list[Node]:
    return mixed(op.result_types[0].shape, iter(dynamic))


@translates("tensor.empty", "bufferization.alloc_tensor")
def _empty(machine: Machine, op: Operation, args: list[Value]) -> Results:
    if args and isinstance(args[0], Shaped):
        return args[0]
    # Memory that is never written is poisoned, so a pass that drops a fill shows at once.
    cell = machine.unwritten(machine.allocate(format_of(op.result_types[0]), ()))
    sizes = _sizes(op, args)
    return replace(cell, sizes=tuple(sizes), strides=(ZERO,) * len(sizes))


@translates("tensor.splat")
def _splat(machine: Machine, op: Operation, args: list[Value]) -> Results:
    return machine.splat(scalar(args[0]), _sizes(op, args[1:]))


@translates("tensor.from_elements", "vector.from_elements")
def _from_elements(machine: Machine, op: Operation, args: list[Value]) -> Results:
    flat = machine.allocate(format_of(op.result_types[0]), [len(args)])
    for number, each in enumerate(args):
        machine.store(flat[[number]], scalar(each))
    return flat.reshaped(_sizes(op, ()))


@translates("tensor.generate")
def _generate(machine: Machine, op: Operation, args: list[Value]) -> Results:
    element = format_of(op.result_types[0])
    return machine.tabulate(element, _sizes(op, args), lambda at: scalar(machine.region(op, at)[0]))


@translates("tensor.extract")
def _extract(machine: Machine, _: Operation, args: list[Value]) -> Results:
    source = shaped(args[0])
    return source[machine.require_inside(source, [*map(scalar, args[1:])])]


@translates("tensor.insert")
def _insert(machine: Machine, _: Operation, args: list[Value]) -> Results:
    result = machine.clone(shaped(args[1]))
    machine.store(result[machine.require_inside(result, [*map(scalar, args[2:])])], scalar(args[0]))
    return result


@translates("tensor.extract_slice")
def _extract_slice(machine: Machine, op: Operation, args: list[Value]) -> Results:
    return sliced(machine, op, args[0], op.result_types[0].shape)


def _changes_nothing(machine: Machine, op: Operation, args: list[Value]) -> bool:
    return args[0] == args[1] and replaces_whole(machine, op, shaped(args[1]))


@translates("tensor.insert_slice")
def _insert_slice(machine: Machine, op: Operation, args: list[Value]) -> Results:
    if _changes_nothing(machine, op, args):
        return args[1]
    insert(machine, op, args[0], result := machine.clone(shaped(args[1])))
    return result


@translates("tensor.parallel_insert_slice")
def _parallel_insert_slice(machine: Machine, op: Operation, args: list[Value]) -> Results:
    """The target is a shared output, which its `scf.forall` has copied."""
    if not _changes_nothing(machine, op, args):
        insert(machine, op, args[0], args[1])
    return None


@translates("tensor.pad")
def _pad(machine: Machine, op: Operation, args: list[Value]) -> Results:
    source = shaped(args[0])
    low, high = (resolved(machine, each) for each in windows.padding(op))
    sizes = [machine.let(a + b + c) for a, b, c in zip(low, source.sizes, high, strict=True)]
    declared = zip(op.result_types[0].shape, sizes, strict=True)
    sizes = [size if known is None else index(known) for known, size in declared]
    result = machine.tabulate(source.type, sizes, lambda at: scalar(machine.region(op, at)[0]))
    with machine.loops(sizes) as at:
        place(machine, source, low, at, result[at])
    return result


@translates("tensor.concat")
def _concat(machine: Machine, op: Operation, args: list[Value]) -> Results:
    parts = [*map(shaped, args)]
    axis = op.number("dim")
    starts = [*accumulate((part.sizes[axis] for part in parts), initial=ZERO)]
    sizes = [
        machine.let(starts[-1]) if n == axis else each for n, each in enumerate(parts[0].sizes)
    ]
    result = machine.allocate(parts[0].type, sizes)
    for part, start in zip(parts, starts, strict=False):
        corner = [start if n == axis else ZERO for n in range(part.rank)]
        machine.copy(part, result.window(corner, part.sizes))
    return result


@translates("tensor.collapse_shape")
def _collapse_shape(machine: Machine, op: Operation, args: list[Value]) -> Results:
    source = shaped(args[0])
    groups = op.listed("reassociation")
    sizes = [machine.let(product([source.sizes[axis] for axis in group])) for group in groups]
    return reshaped(machine, source, sizes)


@translates("tensor.expand_shape", "tensor.reshape")
def _expand_shape(machine: Machine, op: Operation, args: list[Value]) -> Results:
    sizes = resolved(machine, windows.output_shape(op)) or _sizes(op, args[1:])
    return reshaped(machine, shaped(args[0]), sizes)


@translates("bufferization.to_tensor", "bufferization.clone")
def snapshot(machine: Machine, _: Operation, args: list[Value]) -> Results:
    return machine.clone(shaped(args[0]))


@translates("bufferization.to_buffer", "bufferization.to_memref")
def _to_buffer(machine: Machine, _: Operation, args: list[Value]) -> Results:
    return replace(machine.clone(shaped(args[0])), mutable=True)


@translates("bufferization.materialize_in_destination")
def _materialize(machine: Machine, _: Operation, args: list[Value]) -> Results:
    machine.copy(shaped(args[0]), target := destination(machine, args[1]))
    return results_of(target)
