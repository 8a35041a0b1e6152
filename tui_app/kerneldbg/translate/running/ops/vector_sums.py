"""Vector ops that multiply and accumulate. Terms are taken in order."""

import functools
from collections.abc import Callable, Sequence

from kerneldbg.errors import NotRunnableError
from kerneldbg.ir import nodes
from kerneldbg.ir.nodes import Const, Node, select
from kerneldbg.ir.numbers import BOOL
from kerneldbg.mlir.attributes import keyword
from kerneldbg.mlir.operation import Operation
from kerneldbg.ops.functions import Formula
from kerneldbg.translate import scalars
from kerneldbg.translate.formulas import convert
from kerneldbg.translate.running.machine import Machine, Results, translates
from kerneldbg.translate.running.ops.atomics import identity
from kerneldbg.translate.running.ops.linalg import extents
from kerneldbg.translate.running.ops.vector_masks import take_mask, where
from kerneldbg.translate.running.values import Shaped, Value, shaped
from kerneldbg.translate.scalars import by_type
from kerneldbg.translate.windows import numbers

_COMBINERS: dict[str, Formula] = {
    **{name: by_type(f"arith.{name}f", f"arith.{name}i") for name in ("add", "mul")},
    **{name: functools.partial(scalars.formula, f"arith.{name}i") for name in ("and", "or", "xor")},
    **{
        end + kind: functools.partial(scalars.formula, f"arith.{end}{kind}")
        for end in ("min", "max")
        for kind in ("si", "ui", "imumf", "numf")
    },
}


def _combiner(op: Operation) -> Formula:
    written = op.pieces[0] if "reduction" in op.name else "add"
    return _COMBINERS[keyword(op.attributes.get("kind", written))]


def _accumulate(
    machine: Machine,
    op: Operation,
    initial: Value,
    sizes: Sequence[Node],
    term: Callable[[list[Node]], tuple[Sequence[Node], Sequence[Node]]],
    combine: Formula | None = None,
) -> Value:
    """`term` gives the lane to add to, and what to combine it with, at each point of the loops."""
    mask = take_mask(machine)
    combine = combine or _combiner(op)
    total = machine.clone(initial) if isinstance(initial, Shaped) else machine.splat(initial, ())
    with machine.loops(sizes) as point, where(machine, [mask[point]] if mask else []):
        at, values = term(point)
        machine.store(total[at], combine(machine.let(total[at]), *map(machine.let, values)))
    return total if isinstance(initial, Shaped) else total[()]


@translates("vector.fma")
def _fma(machine: Machine, _: Operation, args: list[Value]) -> Results:
    views = [*map(shaped, args)]
    return machine.tabulate(
        views[0].type, views[0].sizes, lambda at: nodes.op("fma", *(each[at] for each in views))
    )


@translates("vector.contract")
def _contract(machine: Machine, op: Operation, args: list[Value]) -> Results:
    left, right, initial = args
    maps = op.attributes["indexing_maps"]

    def term(point: list[Node]) -> tuple[Sequence[Node], Sequence[Node]]:
        pairs = zip((left, right), maps, strict=False)
        factors = (convert(shaped(each)[at(point)], initial.type) for each, at in pairs)
        return maps[2](point), [_COMBINERS["mul"](*factors)]

    return _accumulate(machine, op, initial, extents(maps, args), term)


@translates("vector.outerproduct")
def _outerproduct(machine: Machine, op: Operation, args: list[Value]) -> Results:
    left, right = shaped(args[0]), args[1]
    row = right if isinstance(right, Shaped) else machine.splat(right, ())
    sizes = left.sizes + row.sizes

    def factors(at: list[Node]) -> list[Node]:
        return [left[at[:1]], row[at[1:]]]

    def combine(total: Node, *pair: Node) -> Node:
        if total.type.is_float and _combiner(op) is _COMBINERS["add"]:
            return scalars.formula("math.fma", *pair, total)
        return _combiner(op)(total, _COMBINERS["mul"](*pair))

    if not args[2:]:
        return machine.tabulate(left.type, sizes, lambda at: _COMBINERS["mul"](*factors(at)))
    return _accumulate(machine, op, args[2], sizes, lambda at: (at, factors(at)), combine)


@translates("vector.multi_reduction")
def _multi_reduction(machine: Machine, op: Operation, args: list[Value]) -> Results:
    source = shaped(args[0])
    dropped = numbers(op, "reduction_dims")

    def term(at: list[Node]) -> tuple[Sequence[Node], Sequence[Node]]:
        return [each for axis, each in enumerate(at) if axis not in dropped], [source[at]]

    return _accumulate(machine, op, args[1], source.sizes, term)


@translates("vector.reduction")
def _reduction(machine: Machine, op: Operation, args: list[Value]) -> Results:
    source = shaped(args[0])
    if args[1:]:
        return _accumulate(machine, op, args[1], source.sizes, lambda at: ((), [source[at]]))
    # With nothing to start from, the first lane that takes part starts the total.
    mask = take_mask(machine)
    total, started = machine.variable(source.type), machine.variable(BOOL)
    kind = keyword(op.attributes.get("kind", op.pieces[0]))
    # Releases differ on the extreme of no floats at all.
    if mask and kind.endswith("f"):
        raise NotRunnableError("it is masked, and has no value to start from")
    machine.store(total, identity(f"arith.{kind}", source.type))
    machine.store(started, Const(BOOL, False))
    with machine.loops(source.sizes) as at, where(machine, [mask[at]] if mask else []):
        lane = machine.let(source[at])
        machine.store(total, select(started, _combiner(op)(machine.let(total), lane), lane))
        machine.store(started, Const(BOOL, True))
    return total
