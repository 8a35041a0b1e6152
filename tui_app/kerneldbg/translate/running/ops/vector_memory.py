"""Vector ops that read and write memory. A lane that is masked off touches none."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from kerneldbg.errors import NotRunnableError
from kerneldbg.ir import nodes
from kerneldbg.ir.nodes import Node, Read, Var, cast
from kerneldbg.ir.numbers import INDEX
from kerneldbg.mlir.operation import Operation
from kerneldbg.translate.running.machine import Machine, Results, translates
from kerneldbg.translate.running.ops.linalg import destination, results_of
from kerneldbg.translate.running.ops.vector_masks import take_mask, where
from kerneldbg.translate.running.ops.vector_shapes import shape_of
from kerneldbg.translate.running.values import ONE, ZERO, Shaped, Value, product, scalar, shaped
from kerneldbg.translate.scalars import format_of


def _moved(start: Sequence[Value], axes: Sequence[int | None], at: list[Node]) -> list[Node]:
    """`start`, moved along each of `axes` by the lane's index."""
    position = [*map(scalar, start)]
    for axis, step in zip(axes, at, strict=True):
        if axis is not None:
            position[axis] += step
    return position


def _last_axes(memory: Shaped, vector: Shaped) -> list[int | None]:
    if memory.type != vector.type or memory.rank < vector.rank:
        raise NotRunnableError("its memory does not hold the lanes one by one")
    return list(range(memory.rank - vector.rank, memory.rank))


@contextmanager
def _transfer(
    machine: Machine,
    op: Operation,
    memory: Shaped,
    vector: Shaped,
    start: list[Value],
    masks: list[Value],
) -> Iterator[tuple[Read, Read]]:
    """Each lane that takes part, and its place in memory."""
    if indexing := op.attributes.get("permutation_map"):
        names = indexing.dimensions
        axes = [names.index(r.name) if isinstance(r, Var) else None for r in indexing.results]
    else:
        axes = _last_axes(memory, vector)
    inside = op.attributes.get("in_bounds") or [False] * vector.rank
    if outer := take_mask(machine):
        masks = [*masks, outer]
    # A mask has the axes of the memory, in that order, and none that is broadcast.
    order = [axes.index(axis) for axis in range(memory.rank) if axis in axes]
    with machine.loops(vector.sizes) as at:
        position = _moved(start, axes, at)
        tests: list[Node] = [shaped(mask)[[at[n] for n in order] or [ZERO]] for mask in masks]
        for axis, promised in zip(axes, inside, strict=True):
            if axis is not None and not promised:
                # As in MLIR's own lowering, only the far end is padded.
                tests += [nodes.op("lt", position[axis], memory.sizes[axis])]
        with where(machine, tests):
            yield vector[at], memory[machine.require_inside(memory, position)]


@translates("vector.transfer_read")
def _transfer_read(machine: Machine, op: Operation, args: list[Value]) -> Results:
    memory = shaped(args[0])
    start, (padding, *masks) = args[1 : 1 + memory.rank], args[1 + memory.rank :]
    result = machine.tabulate(
        format_of(op.result_types[0]), shape_of(op), lambda _: scalar(padding)
    )
    with _transfer(machine, op, memory, result, start, masks) as (lane, place):
        machine.store(lane, place)
    return result


@translates("vector.transfer_write")
def _transfer_write(machine: Machine, op: Operation, args: list[Value]) -> Results:
    memory = destination(machine, args[1])
    start, masks = args[2 : 2 + memory.rank], args[2 + memory.rank :]
    with _transfer(machine, op, memory, shaped(args[0]), start, masks) as (lane, place):
        machine.store(place, lane)
    return results_of(memory)


def _block(memory: Value, start: Sequence[Value], vector: Shaped) -> Shaped:
    """The memory under a vector's lanes."""
    whole = shaped(memory)
    outer = whole.rank - len(_last_axes(whole, vector))
    sizes = [*[ONE] * outer, *vector.sizes]
    return whole.window([*map(scalar, start)], sizes).axes(range(outer, whole.rank))


@contextmanager
def _masked(machine: Machine, args: list[Value], vector: Shaped) -> Iterator[tuple[Read, Read]]:
    """Each lane that takes part, and its place in memory."""
    memory, *start, mask, _ = args
    whole = shaped(memory)
    with machine.loops(vector.sizes) as at, machine.when(shaped(mask)[at]):
        position = _moved(start, _last_axes(whole, vector), at)
        yield vector[at], whole[machine.require_inside(whole, position)]


def _require_within(machine: Machine, memory: Shaped, start: list[Node]) -> None:
    """MLIR's own lowering of a gather lets the last index run on into later rows."""
    if memory.is_dense and memory.rank == len(start):
        start = [replace(memory, offset=ZERO).position(start)]
        memory = memory.reshaped([product(memory.sizes)])
    machine.require_inside(memory, start)


@translates("vector.load")
def _load(machine: Machine, op: Operation, args: list[Value]) -> Results:
    result = machine.allocate(format_of(op.result_types[0]), shape_of(op))
    _require_within(machine, shaped(args[0]), [*map(scalar, args[1:])])
    machine.copy(_block(args[0], args[1:], result), result)
    return result


@translates("vector.store")
def _store(machine: Machine, _: Operation, args: list[Value]) -> Results:
    machine.require_inside(shaped(args[1]), [*map(scalar, args[2:])])
    machine.copy(vector := shaped(args[0]), _block(args[1], args[2:], vector))
    return None


@translates("vector.maskedload")
def _maskedload(machine: Machine, _: Operation, args: list[Value]) -> Results:
    with _masked(machine, args, result := machine.clone(shaped(args[-1]))) as (lane, place):
        machine.store(lane, place)
    return result


@translates("vector.maskedstore")
def _maskedstore(machine: Machine, _: Operation, args: list[Value]) -> Results:
    with _masked(machine, args, shaped(args[-1])) as (lane, place):
        machine.store(place, lane)
    return None


@contextmanager
def _packed(machine: Machine, args: list[Value], vector: Shaped) -> Iterator[tuple[Read, Read]]:
    """Each lane that takes part, and its place in memory, which is next to that of the last."""
    memory, *start, mask, _ = args
    block = _block(memory, start, vector)
    machine.store(count := machine.variable(INDEX), ZERO)
    with machine.loops(vector.sizes) as at, machine.when(shaped(mask)[at]):
        yield vector[at], block[[machine.let(count)]]
        machine.store(count, count + 1)


@translates("vector.expandload")
def _expandload(machine: Machine, _: Operation, args: list[Value]) -> Results:
    with _packed(machine, args, result := machine.clone(shaped(args[-1]))) as (lane, place):
        machine.store(lane, place)
    return result


@translates("vector.compressstore")
def _compressstore(machine: Machine, _: Operation, args: list[Value]) -> Results:
    with _packed(machine, args, shaped(args[-1])) as (lane, place):
        machine.store(place, lane)
    return None


@contextmanager
def _scattered(
    machine: Machine, memory: Shaped, args: list[Value]
) -> Iterator[tuple[list[Node], Read]]:
    """The index of each lane that takes part, and its place in memory."""
    *start, offsets, mask = args
    if not memory.is_dense:
        raise NotRunnableError("its memory is not known to be contiguous")
    masks = [shaped(each) for each in (mask, take_mask(machine)) if each]
    with machine.loops(masks[0].sizes) as at, where(machine, [each[at] for each in masks]):
        offset = machine.let(cast(shaped(offsets)[at], INDEX))
        flat = replace(memory, offset=ZERO).position([*map(scalar, start)]) + offset
        whole = memory.reshaped([product(memory.sizes)])
        yield at, whole[machine.require_inside(whole, [flat])]


@translates("vector.gather")
def _gather(machine: Machine, _: Operation, args: list[Value]) -> Results:
    memory, result = shaped(args[0]), machine.clone(shaped(args[-1]))
    memory = memory if memory.mutable or memory.is_dense else machine.clone(memory)
    with _scattered(machine, memory, args[1:-1]) as (at, place):
        machine.store(result[at], place)
    return result


@translates("vector.scatter")
def _scatter(machine: Machine, _: Operation, args: list[Value]) -> Results:
    memory = destination(machine, args[0])
    with _scattered(machine, memory, args[1:-1]) as (at, place):
        machine.store(place, shaped(args[-1])[at])
    return results_of(memory)
