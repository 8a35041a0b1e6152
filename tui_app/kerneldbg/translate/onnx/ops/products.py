"""The matrix products and Einsum."""

from collections import Counter
from collections.abc import Sequence
from itertools import zip_longest
from string import ascii_letters

from kerneldbg.errors import NotRunnableError
from kerneldbg.ir.graph import Value
from kerneldbg.ir.nodes import Node, op, select
from kerneldbg.ir.numbers import F32
from kerneldbg.ops import Broadcast, DotGeneral
from kerneldbg.ops.shape_rules import Ints, other_axes, picked, require, require_each
from kerneldbg.translate.onnx.node import Op, reads
from kerneldbg.translate.onnx.ops.arrays import alike, positions, reduced, widened

# A letter, or the place of an axis of the ellipsis, counted from its end.
Labels = list[str]


def _dot(own: Op, left: Value, right: Value, *axes: Ints) -> Value:
    """The sum is not taken in a narrow float."""
    first, second, *batches = axes
    left_batch, right_batch = batches or ((), ())
    wide = F32 if left.type.is_narrow else None
    return own.add(DotGeneral(first, second, left_batch, right_batch, wide), left, right)


@reads("MatMul")
def _matmul(own: Op) -> Value:
    left, right = alike(own.operand(0), own.operand(1))
    require(left.rank and right.rank, "it cannot multiply a scalar")
    batch: Ints = ()
    if left.rank > 1 and right.rank > 2:
        stacks = zip_longest(left.shape[-3::-1], right.shape[-3::-1], fillvalue=1)
        shape = [ours if theirs == 1 else theirs for ours, theirs in stacks][::-1]
        left, right = (own.builder.broadcast_to(v, (*shape, *v.shape[-2:])) for v in (left, right))
        batch = tuple(range(len(shape)))
    product = _dot(own, left, right, (left.rank - 1,), (max(right.rank - 2, 0),), batch, batch)
    return own.builder.convert(product, left.type)


@reads("Gemm")
def _gemm(own: Op) -> Value:
    left, right, addend = own.operand(0), own.operand(1), own.optional(2)
    alike(left, right, addend or left)
    fits = right.rank == 2 and (left.rank == 2 or (left.rank and own.opset >= 29))
    require(fits, f"it takes matrices, not {left} and {right}")
    ours = max(left.rank - (2 if own.integer("transA") else 1), 0)
    inner = (ours,), (1 if own.integer("transB") else 0,)
    product, alpha, beta = _dot(own, left, right, *inner), own.number("alpha"), own.number("beta")

    def scaled(x: Node, factor: float) -> Node:
        if not (x.type.is_float or factor.is_integer()):
            raise NotRunnableError(f"we cannot scale integers by {factor}")
        return x if factor == 1 else x * factor

    # As in BLAS, with a beta of 0 not even a NaN is added.
    if addend and beta:
        addend = own.builder.broadcast_to(widened(own, addend), product.shape)
        product = own.builder.map(lambda x, c: scaled(x, alpha) + scaled(c, beta), product, addend)
    elif alpha != 1:
        product = own.builder.map(lambda x: scaled(x, alpha), product)
    return own.builder.convert(product, left.type)


def _labels(term: str, rank: int | None, spanned: int = 0) -> Labels:
    """The ellipsis has the rest of `rank`, or else `spanned` axes."""
    before, dots, after = term.partition("...")
    require(set(before + after) <= set(ascii_letters), f"`{term}` is not a term of an equation")
    spanned = spanned if rank is None else rank - len(before + after)
    labels = [*before, *(str(n) for n in range(spanned if dots else 0, 0, -1)), *after]
    require(rank in (None, len(labels)), f"`{term}` does not fit a rank of {rank}")
    return labels


def _equation(text: str, operands: Sequence[Value]) -> tuple[list[Labels], Labels]:
    left, arrow, right = text.replace(" ", "").partition("->")
    require_each(len(operands), terms=left.split(","))
    terms = [_labels(t, each.rank) for t, each in zip(left.split(","), operands, strict=True)]
    counts = Counter(label for term in terms for label in term)
    implicit = "..." + "".join(sorted(k for k, n in counts.items() if n == 1 and k.isalpha()))
    result = _labels(right if arrow else implicit, None, sum(map(str.isdigit, counts)))
    fits = len(set(result)) == len(result) and set(result) <= counts.keys()
    require(fits, f"`{right}` must have distinct letters that its operands have")
    return terms, result


def _factor(own: Op, value: Value, term: Labels, needed: set[str]) -> tuple[Value, Labels]:
    """With its diagonals taken, and without the axes that have size 1 or are not `needed`."""
    kept = []
    for axis, label in enumerate(term):
        if (first := term.index(label)) != axis:
            require(value.shape[first] == value.shape[axis], f"`{label}` has two sizes")
            places = (positions(own, value.shape, each) for each in (first, axis))
            value = own.builder.map(lambda x, i, j: select(op("eq", i, j), x, 0), value, *places)
        elif label in needed and value.shape[axis] != 1:
            kept.append(axis)
    if summed := [axis for axis in other_axes(value.rank, kept) if value.shape[axis] != 1]:
        value = reduced(own, "add", value, summed)
    return own.builder.reshape(value, picked(value.shape, kept)), [term[axis] for axis in kept]


@reads("Einsum")
def _einsum(own: Op) -> Value:
    """From left to right, a product at a time."""
    operands = [widened(own, each) for each in alike(*own.operands)]
    terms, result = _equation(own.word("equation"), operands)
    # An axis of size 1 broadcasts, so it is as good as absent.
    used = [
        {label for label, size in zip(term, each.shape, strict=True) if size != 1}
        for term, each in zip(terms, operands, strict=True)
    ]
    (total, ours), *rest = (
        _factor(own, each, terms[n], set(result).union(*used[:n], *used[n + 1 :]))
        for n, each in enumerate(operands)
    )
    for number, (factor, theirs) in enumerate(rest, 2):
        needed, shared = set(result).union(*used[number:]), [k for k in ours if k in theirs]
        inner, batch = ([k for k in shared if (k in needed) == stays] for stays in (False, True))
        axes = (tuple(map(side.index, part)) for part in (inner, batch) for side in (ours, theirs))
        total = _dot(own, total, factor, *axes)
        ours = [*batch, *(label for label in (*ours, *theirs) if label not in shared)]
    shape = tuple(total.shape[ours.index(label)] if label in ours else 1 for label in result)
    arranged = own.add(Broadcast(shape, tuple(map(result.index, ours))), total)
    return own.builder.convert(arranged, own.operand(0).type)
