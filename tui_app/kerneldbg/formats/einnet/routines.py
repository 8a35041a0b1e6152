"""What a library routine computes, going by its `args`, and whether its `expr` says the same."""

import itertools
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from kerneldbg.errors import InputError
from kerneldbg.ir.bounds import padding_reached
from kerneldbg.ir.indexes import linear, ranges_of, simplify
from kerneldbg.ir.nodes import Axis, Node, Op, Read, Reduce, index, reads, substitute
from kerneldbg.ir.notation import spell
from kerneldbg.ir.program import Compute, Routine, Tensor, axes_of
from kerneldbg.rewrite.base import summed_axes, term_of

# The summed axes, and the indexes of each of the two operands.
Formula = tuple[list[Axis], Sequence[Node], Sequence[Node]]


def _matmul(at: Sequence[Node], _right: Tensor, args: Sequence[int]) -> Formula:
    *batch, row, column = at
    _, _, _, depth, transpose_left, transpose_right = args
    inner = Axis("k", 0, depth)
    left = [inner.var, row] if transpose_left else [row, inner.var]
    right = [column, inner.var] if transpose_right else [inner.var, column]
    return [inner], [*batch, *left], [*batch, *right]


def _conv(at: Sequence[Node], weights: Tensor, args: Sequence[int]) -> Formula:
    image, feature, row, column = at
    pad_h, pad_w, stride_h, stride_w, dilation_h, dilation_w = args
    c, r, s = (Axis(name, 0, n) for name, n in zip(("c", "r", "s"), weights.shape[1:], strict=True))
    rows = stride_h * row + dilation_h * r.var - pad_h
    columns = stride_w * column + dilation_w * s.var - pad_w
    return [c, r, s], [image, c.var, rows, columns], [feature, c.var, r.var, s.var]


def _g2bmm(at: Sequence[Node], _right: Tensor, args: Sequence[int]) -> Formula:
    batch, row, offset = at
    _, _, half, depth, dilation = args
    inner = Axis("k", 0, depth)
    return [inner], [batch, row, inner.var], [batch, row + dilation * (offset - half), inner.var]


def _gbmm(at: Sequence[Node], _right: Tensor, args: Sequence[int]) -> Formula:
    batch, row, column = at
    _, _, half, _, dilation = args
    offset = Axis("w", 0, 2 * half + 1)
    return [offset], [batch, row, offset.var], [batch, row + dilation * (offset.var - half), column]


_FORMULAS: dict[str, Callable[[Sequence[Node], Tensor, Sequence[int]], Formula]] = {
    "Matmul": _matmul, "Conv": _conv, "G2bmm": _g2bmm, "Gbmm": _gbmm,
}  # fmt: skip


def definition(routine: Routine, result: Tensor, operands: list[Tensor]) -> Compute:
    """Libraries read zeros outside an operand, so each read is padded as far as it reaches."""
    try:
        left, right = operands
        summed, *indexes = _FORMULAS[routine.kind](
            [a.var for a in result.axes], right, routine.args
        )
        ranges = ranges_of([*result.axes, *summed])
        factors = []
        for operand, raw in zip((left, right), indexes, strict=True):
            at = tuple(simplify(each, ranges) for each in raw)
            padding = padding_reached(at, axes_of(operand.shape), ranges)
            factors.append(Read(result.type, operand.name, at, padding))
    except ValueError:
        shapes = " and ".join(str(list(each.shape)) for each in operands) or "none"
        raise InputError(
            f"a {routine.kind} with args {list(routine.args)} cannot make {list(result.shape)} "
            f"from its inputs: {shapes}"
        ) from None
    body = Reduce(result.type, "sum", tuple(summed), factors[0] * factors[1])
    return Compute(result.name, result.type, result.axes, body, routine)


def disagreement(written: Compute, called: Compute) -> str | None:
    """None if the two are one formula, up to the names and the order of the summed axes."""
    assert isinstance(called.body, Reduce)
    assert called.routine
    renaming: dict[str, Node] = {
        c.name: w.var for c, w in zip(called.axes, written.axes, strict=True)
    }
    own, term = summed_axes(written), term_of(written)
    ranges = ranges_of([*written.axes, *own])
    mine, theirs = ([axis for axis in axes if axis.extent != 1] for axes in (own, called.body.axes))
    renaming |= {axis.name: index(0) for axis in called.body.axes if axis.extent == 1}

    def factors(product: Node) -> Counter[Any]:
        return Counter(
            (read.tensor, *((frozenset(f.strides.items()), f.constant) for f in forms))
            for read in reads(product)
            for forms in [[linear(each, ranges) for each in read.indexes]]
        )

    is_product = (
        isinstance(term, Op) and term.name == "mul" and all(isinstance(a, Read) for a in term.args)
    )
    library = substitute(called.body.body, renaming)
    for order in itertools.permutations(mine) if len(mine) == len(theirs) else ():
        if [axis.extent for axis in order] == [axis.extent for axis in theirs]:
            summed = {
                their.name: my.var - my.start if my.start else my.var
                for their, my in zip(theirs, order, strict=True)
            }
            library = substitute(called.body.body, renaming | summed)
            if is_product and factors(library) == factors(term):
                return None
    call = f"{called.routine.kind}{called.routine.args}"
    return (
        f"The args and the expr of {written.name} disagree: {call} sums {_plain(library)}, "
        f"but the expr sums {_plain(term)}. The expr is what was checked."
    )


def _plain(term: Node) -> str:
    return spell(
        term.with_children(
            tuple(replace(a, padding=()) if isinstance(a, Read) else a for a in term.children)
        )
    )
