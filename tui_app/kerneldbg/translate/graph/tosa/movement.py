"""Constants, and the ops that only move elements."""

import math

from kerneldbg import ops
from kerneldbg.errors import NotRunnableError
from kerneldbg.ir.graph import Value
from kerneldbg.ir.nodes import Node, op
from kerneldbg.ir.numbers import I32, INDEX
from kerneldbg.mlir.constants import Dense, Elided
from kerneldbg.ops.positions import within
from kerneldbg.ops.shape_rules import require, require_each, require_integers
from kerneldbg.translate.graph.tosa.reading import TosaOp, always, reads

# Values are [N, K, C], and the indexes [N, W] pick along K.
_ROWS = ops.Indexing((2,), (1,), (1,), 2, operand_batch=(0,), index_batch=(0,))


@reads("const", "const_shape")
def _const(tosa: TosaOp) -> Value:
    tosa.take(0)
    written = tosa.get("value" if "value" in tosa.operation.attributes else "values")
    if not isinstance(written, Dense | Elided):
        raise NotRunnableError("its elements are not written in it")
    if isinstance(written, Dense) and str(written.type.element) == "i48":
        written = written.widened(48)
    return tosa.graph.constant(
        INDEX if tosa.name == "const_shape" else tosa.element, written.array()
    )


@reads("identity")
def _identity(tosa: TosaOp) -> Value:
    return tosa.take(1)[0]


@reads("reshape")
def _reshape(tosa: TosaOp) -> Value:
    source, [shape] = tosa.take_sized("new_shape")
    known = math.prod(size for size in shape if size != -1)
    require(shape.count(-1) < 2 and min(shape, default=0) >= -1, f"{list(shape)} is no shape")
    sizes = tuple(source.size // max(known, 1) if size == -1 else size for size in shape)
    return tosa.graph.add(ops.Reshape(sizes), source)


@reads("transpose")
def _transpose(tosa: TosaOp) -> Value:
    source, [permutation] = tosa.take_sized("perms")
    return tosa.graph.add(ops.Transpose(permutation), source)


@reads("reverse")
def _reverse(tosa: TosaOp) -> Value:
    return tosa.graph.add(ops.Reverse((tosa.get("axis"),)), *tosa.take(1))


@reads("concat")
def _concat(tosa: TosaOp) -> Value:
    return tosa.graph.add(ops.Concatenate(tosa.get("axis")), *tosa.operands)


@reads("tile")
def _tile(tosa: TosaOp) -> Value:
    source, [multiples] = tosa.take_sized("multiples")
    return tosa.graph.add(ops.Tile(multiples), source)


@reads("slice")
def _slice(tosa: TosaOp) -> Value:
    """A size of -1 takes the rest."""
    source, [starts, sizes] = tosa.take_sized("start", "size")
    require_each(source.rank, starts=starts, sizes=sizes)
    axes = zip(source.shape, starts, sizes, strict=True)
    sizes = tuple(whole - start if size == -1 else size for whole, start, size in axes)
    return tosa.graph.add(ops.Slice(starts, sizes, (1,) * source.rank), source)


@reads("pad")
def _pad(tosa: TosaOp) -> Value:
    source, padding, *rest = tosa.take(2, 3)
    margins = tosa.integers(padding)
    require_each(2 * source.rank, margins=margins)
    require(min(margins, default=0) >= 0, f"its padding {list(margins)} is negative")
    filler = tosa.scalar(rest[0]) if rest else tosa.graph.splat(source.type, tosa.point("input_zp"))
    return tosa.graph.add(ops.Pad(margins[::2], margins[1::2]), source, filler)


def _rows(tosa: TosaOp, values: Value, indexes: Value) -> Value:
    fits = (values.rank, indexes.rank) == (3, 2)
    require(fits, f"it needs values of rank 3 and indexes of rank 2, not {values} and {indexes}")
    require_integers([indexes])
    return tosa.assumed(lambda k: within(k, values.shape[1]), indexes)


@reads("gather", partial_on=always)
def _gather(tosa: TosaOp) -> Value:
    values, indexes = tosa.take(2)
    indexes = _rows(tosa, values, indexes)
    return tosa.graph.add(ops.Gather(_ROWS, (1, 1, values.shape[2])), values, indexes)


@reads("scatter", partial_on=always)
def _scatter(tosa: TosaOp) -> Value:
    graph, (values, indexes, updates) = tosa.graph, tosa.take(3)
    indexes = _rows(tosa, values, indexes)
    require(updates.shape[2:] == values.shape[2:], f"{updates} does not have the rows of {values}")
    if tosa.is_watched:
        zeros, ones = graph.splat(I32, 0, values.shape), graph.splat(I32, 1, updates.shape)
        counter = ops.Scatter(_ROWS, ops.scalar_region(Node.__add__, I32, I32))
        tosa.defined_where(lambda n: op("le", n, 1), graph.add(counter, zeros, indexes, ones))
    overwrite = ops.scalar_region(lambda _, new: new, values.type, values.type)
    return graph.add(ops.Scatter(_ROWS, overwrite), values, indexes, updates)
