"""A structured op as a formula for each output: its accumulation becomes a reduction."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from kerneldbg.errors import NotRunnableError
from kerneldbg.ir.indexes import ranges_of
from kerneldbg.ir.nodes import (
    REDUCTIONS,
    Axis,
    Const,
    Node,
    Op,
    Reduce,
    Var,
    op,
    select,
    substitute,
    variables,
)
from kerneldbg.ir.numbers import BOOL, I32
from kerneldbg.translate.graph.builder import UNDEFINED, Builder, View
from kerneldbg.translate.structure import Structure

# From an element of each operand and the loops' values, to the outputs' new elements.
Body = Callable[[Sequence[Node], Sequence[Node]], Sequence[Node]]
_KINDS = {combiner: kind for kind, combiner in REDUCTIONS.items()}


def translate(
    builder: Builder, form: Structure, operands: Sequence[View], body: Body
) -> list[View]:
    extents = form.extents([each.shape for each in operands])
    loops = [Axis(name, 0, size) for name, size in zip(_loop_names(form), extents, strict=True)]
    builder.ranges = ranges_of(loops)
    point = [loop.var for loop in loops]
    elements = [view.at(at(point)) for view, at in zip(operands, form.maps, strict=True)]
    carried = [Var(view.type, f"#{n}") for n, view in enumerate(operands[form.inputs :])]
    updates = body([*elements[: form.inputs], *carried], point)
    initial = {var.name: each for var, each in zip(carried, elements[form.inputs :], strict=True)}
    results = []
    for number, (var, update) in enumerate(zip(carried, updates, strict=True), form.inputs):
        if update.type != var.type:
            raise TypeError(f"its body yields {update.type} for an output of {var.type}")
        axes = _output_axes(form.maps[number](point), operands[number].shape, loops)
        inner = tuple(loop for loop in loops if loop not in axes)
        if all(loop.extent == 1 for loop in inner):
            once = {loop.name: Const(loop.var.type, 0) for loop in inner}
            value = substitute(substitute(update, initial), once)
        else:
            value = _reduction(update, var, initial[var.name], inner)
        results.append(builder.define(axes, value))
    return results


def _loop_names(form: Structure) -> list[str]:
    plain = all((name[0].isalpha() and name[1:].isdigit()) or len(name) == 1 for name in form.loops)
    usable = plain and len(set(form.loops)) == len(form.loops) and "$" not in form.loops
    return list(form.loops) if usable else [f"d{number}" for number in range(len(form.loops))]


def _output_axes(position: Sequence[Node], shape: Sequence[int], loops: list[Axis]) -> list[Axis]:
    by_name, axes = {loop.name: loop for loop in loops}, []
    for number, (each, size) in enumerate(zip(position, shape, strict=True)):
        if isinstance(each, Var) and each.name in by_name:
            axes.append(by_name.pop(each.name))
        elif isinstance(each, Const) and (each.value, size) == (0, 1):
            axes.append(Axis(f"unit{number}", 0, 1))
        else:
            raise NotRunnableError("the map of an output must pick distinct loops")
    return axes


def _reduction(update: Node, carried: Var, initial: Node, axes: tuple[Axis, ...]) -> Node:
    combiner, term = _accumulation(update, carried)
    if combiner in ("or", "and"):
        votes = Reduce(I32, "max" if combiner == "or" else "min", axes, _count(term))
        return op(combiner, initial, op("gt", votes, 0))
    total = Reduce(term.type, _KINDS[combiner.removeprefix("f")], axes, term, origin=update.origin)
    if combiner in ("fmax", "fmin"):
        # These pass over a NaN, so only a NaN at the start and in every term gives one.
        is_number = op("eq", term, term)
        total = replace(total, body=select(is_number, term, total.identity))
        if not isinstance(initial, Const) or math.isnan(initial.value):
            some = op("gt", Reduce(I32, "max", axes, _count(is_number)), 0)
            return select(some, op(combiner, initial, total), initial)
    if initial == total.identity and initial.origin != UNDEFINED:
        return total
    return op(combiner, initial, total)


def _count(condition: Node) -> Node:
    return select(condition, Const(I32, 1), 0)


def _accumulation(update: Node, carried: Var) -> tuple[str, Node]:
    """The op and the term of `carried = op(carried, term)`."""
    known = ("or", "and") if carried.type == BOOL else (*_KINDS, "fmax", "fmin")
    match update:
        case Op(name="fma", args=(left, right, addend)):
            update = addend + left * right
        case Op(name="sub", args=(left, right)):
            update = left + op("neg", right)
    if isinstance(update, Op) and update.name in known:
        for own, term in (update.args, update.args[::-1]):
            if own == carried and not any(name[0] == "#" for name in variables(term)):
                return update.name, term
    raise NotRunnableError("its reduction is not a sum, a product, a maximum or a minimum")
