"""Structured ops as loop nests, and the packing of tiles, on tensors and on buffers."""

import contextlib
import math
from collections.abc import Iterator, Sequence

from kerneldbg.errors import InvalidError
from kerneldbg.ir import nodes
from kerneldbg.ir.nodes import Const, Node, Read, Var
from kerneldbg.mlir.affine import AffineMap
from kerneldbg.mlir.operation import Operation
from kerneldbg.ops.positions import Size, every, placed, tiled, untiled
from kerneldbg.translate import windows
from kerneldbg.translate.running.machine import Machine, Results, translates
from kerneldbg.translate.running.values import ZERO, Shaped, Value, scalar, shaped
from kerneldbg.translate.structure import STRUCTURED, Structure, structure
from kerneldbg.translate.windows import has_padding_value

LANES = 8


def destination(machine: Machine, value: Value) -> Shaped:
    """What an op writes to: a buffer itself, or a copy of a tensor."""
    view = shaped(value)
    return view if view.mutable else machine.clone(view)


def results_of(*written: Shaped) -> list[Value]:
    return [each for each in written if not each.mutable]


def extents(maps: Sequence[AffineMap], operands: Sequence[Value]) -> list[Node]:
    """Each loop takes its size from the first operand that it indexes."""
    found: dict[int, Node] = {}
    for indexing, operand in zip(maps, operands, strict=True):
        sizes = operand.sizes if isinstance(operand, Shaped) else ()
        for result, size in zip(indexing.results, sizes, strict=True):
            if isinstance(result, Var):
                found.setdefault(indexing.dimensions.index(result.name), size)
    return [found[loop] for loop in range(len(maps[0].dimensions))]


@contextlib.contextmanager
def _points(
    machine: Machine, op: Operation, form: Structure, operands: Sequence[Value]
) -> Iterator[list[Node]]:
    """Where results are tiles, their terms come together, and one that is left out is a NaN."""
    sizes, summed = extents(form.maps, operands), form.reductions
    outputs = [*zip(map(shaped, operands[form.inputs :]), form.maps[form.inputs :], strict=True)]
    is_plain = all(
        output.type.is_float and all(isinstance(each, Var | Const) for each in at.results)
        for output, at in outputs
    )
    if not (machine.tiles and op in machine.tiles.steps and is_plain):
        with machine.loops(sizes) as plain:
            yield plain
        return
    kept = [n for n in range(len(sizes)) if n not in summed]
    # Neighbours go together, since they read the same lines of the cache.
    lanes = LANES if kept and machine.let(sizes[kept[-1]] % LANES) == ZERO else 1
    counts = [*(sizes[n] for n in kept[:-1]), *(sizes[n] // lanes for n in kept[-1:])]
    with machine.loops(counts) as outer:

        def point(terms: Sequence[Node], lane: Node) -> list[Node]:
            places = [*outer[:-1], *(machine.let(each * lanes + lane) for each in outer[-1:])]
            found = dict(zip([*kept, *summed], [*places, *terms], strict=True))
            return [found[n] for n in range(len(sizes))]

        chosen = machine.tiles.chosen()
        with machine.when(chosen ^ True), machine.loop(0, lanes) as lane:
            for output, at in outputs:
                place = at(point([ZERO] * len(summed), lane))
                machine.store(output[place], Const(output.type, math.nan))
        inner = [*(sizes[n] for n in summed), nodes.index(lanes)]
        with machine.when(chosen & machine.tiles.summing()), machine.loops(inner) as (*terms, lane):
            yield point(terms, lane)


@translates(*STRUCTURED)
def _structured(machine: Machine, op: Operation, args: list[Value]) -> Results:
    form = structure(op, [each.rank if isinstance(each, Shaped) else 0 for each in args])
    outputs = [destination(machine, each) for each in args[form.inputs :]]
    operands = [*args[: form.inputs], *outputs]
    outer = machine.indexes
    with _points(machine, op, form, operands) as point:
        machine.indexes = point
        elements = [
            machine.let(each[at(point)]) if isinstance(each, Shaped) else each
            for each, at in zip(operands, form.maps, strict=True)
        ]
        updates: Sequence[Value]
        if form.body:
            updates = [form.body(*elements)]
        else:
            updates = machine.region(op, elements[: len(op.regions[0][0].arguments)])
        for output, at, update in zip(outputs, form.maps[form.inputs :], updates, strict=True):
            if update.type != output.type:
                raise InvalidError(f"its body yields {update.type} for an output of {output.type}")
            machine.store(output[at(point)], scalar(update))
    machine.indexes = outer
    return results_of(*outputs)


@translates("linalg.index")
def _index(machine: Machine, op: Operation, _: list[Value]) -> Results:
    return machine.indexes[int(op.attributes.get("dim", op.pieces[0]))]


@translates("linalg.softmax")
def _softmax(machine: Machine, op: Operation, args: list[Value]) -> Results:
    """As MLIR decomposes it: exp(x - max), over the sum of those."""
    source, target = shaped(args[0]), destination(machine, args[1])
    axis = op.number("dimension")
    order = [*(n for n in range(source.rank) if n != axis), axis]
    rows, results = source.axes(order), target.axes(order)
    most, total = machine.variable(source.type), machine.variable(source.type)
    with machine.loops(rows.sizes[:-1]) as at:
        machine.store(most, Const(source.type, -math.inf))
        machine.store(total, Const(source.type, 0))
        with machine.loop(0, rows.sizes[-1]) as n:
            machine.store(most, nodes.op("fmax", most, rows[[*at, n]]))
        with machine.loop(0, rows.sizes[-1]) as n:
            machine.store(results[[*at, n]], nodes.op("exp", rows[[*at, n]] - most))
            machine.store(total, total + results[[*at, n]])
        with machine.loop(0, rows.sizes[-1]) as n:
            machine.store(results[[*at, n]], nodes.op("div", results[[*at, n]], total))
    return results_of(target)


def _tiling(op: Operation, plain: Shaped, packed: Shaped) -> tuple[list[int], dict[int, Node]]:
    """The plain axis under each outer axis, and the tile of each tiled one, in packed order."""
    order, axes = windows.tiling(op, plain.rank)
    return list(order), dict(zip(axes, packed.sizes[plain.rank :], strict=True))


def place(
    machine: Machine, source: Shaped, low: Sequence[Size], at: Sequence[Node], target: Read
) -> None:
    """Stores the element at `at` of `source` padded by `low`, unless that is padding."""
    position, tests = placed(at, low, source.sizes)
    with machine.when(every(tests)):
        machine.store(target, source[position])


@translates("linalg.pack", "tensor.pack")
def _pack(machine: Machine, op: Operation, args: list[Value]) -> Results:
    source, given = (each for each in args if isinstance(each, Shaped))
    target = destination(machine, given)
    order, tiles = _tiling(op, source, given)
    with machine.loops(target.sizes) as at:
        if has_padding_value(op):
            machine.store(target[at], next(each for each in args if isinstance(each, Node)))
        place(machine, source, [0] * source.rank, untiled(at, order, tiles), target[at])
    return results_of(target)


@translates("linalg.unpack", "tensor.unpack")
def _unpack(machine: Machine, op: Operation, args: list[Value]) -> Results:
    source, given = (each for each in args if isinstance(each, Shaped))
    order, tiles = _tiling(op, given, source)
    target = destination(machine, given)
    return results_of(machine.fill(target, lambda at: source[tiled(at, order, tiles)]))
