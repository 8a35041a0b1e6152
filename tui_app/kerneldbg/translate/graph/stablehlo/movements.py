"""The ops that make tensors, or move their elements. A `dynamic_` op needs constant sizes."""

from kerneldbg import ops
from kerneldbg.errors import NotRunnableError
from kerneldbg.ir.graph import Value
from kerneldbg.ir.indexes import ceil_div
from kerneldbg.ir.numbers import Format
from kerneldbg.mlir.constants import Array, Dense, Elided
from kerneldbg.ops.shape_rules import Ints, require, require_axes, require_each, require_positive
from kerneldbg.translate.graph.stablehlo.reading import Op, Rule

GATHER_AXES = (
    "offset_dims", "collapsed_slice_dims", "start_index_map",
    "operand_batching_dims", "start_indices_batching_dims",
)  # fmt: skip
SCATTER_AXES = (
    "update_window_dims", "inserted_window_dims", "scatter_dims_to_operand_dims",
    "input_batching_dims", "scatter_indices_batching_dims",
)  # fmt: skip


def _index_select(own: Op) -> Value:
    """A gather of whole slices along one axis, where the axes of the indexes take its place."""
    operand, indexes = own.operands
    rank, counted = len(operand.shape), len(indexes.shape)
    axis, batch = own.integer("dim"), own.integer("batch_dims")
    axis, batch = axis + rank * (axis < 0), batch + counted * (batch < 0)
    window = (*range(batch, axis), *(n + counted - batch for n in range(axis, rank - 1)))
    indexing = ops.Indexing(window, (axis,), (axis,), counted, *[(*range(batch),)] * 2)
    sizes = (1 if n < batch or n == axis else size for n, size in enumerate(operand.shape))
    return own.add(ops.Gather(indexing, tuple(sizes)))


def _constant(own: Op) -> Value:
    value = own.attribute("value")
    if not isinstance(value, Dense | Elided):
        raise NotRunnableError("its value is not written as dense elements")
    array = value.array()
    require(value.type.format == own.element, f"it holds {value.type}")
    return constant(own.builder, own.element, array)


def constant(builder: ops.GraphBuilder, element: Format, array: Array) -> Value:
    if array.size == 1 or (array.size and not any(array.strides)):
        code = int(array.view(f"u{element.size}").flat[0])
        return builder.splat(element, element.decode(code), array.shape)
    return builder.constant(element, array)


def _constant_like(own: Op) -> Value:
    [like] = own.operands
    return own.builder.splat(like.type, own.attribute("value"), like.shape)


def _dimension_size(own: Op) -> Value:
    [source], axis = own.operands, own.integer("dimension")
    require_axes([axis], source.rank)
    return own.builder.splat(own.element, source.shape[axis])


def _iota(own: Op, shape: Ints) -> Value:
    return own.builder.add(ops.Iota(own.element, shape, own.integer("iota_dimension")))


def _broadcast(own: Op) -> Value:
    [source] = own.operands
    return own.builder.broadcast_to(source, own.ints("broadcast_sizes") + source.shape)


def _slice(starts: Ints, limits: Ints, strides: Ints) -> ops.Slice:
    require_each(len(starts), limits=limits, strides=strides)
    require_positive(strides=strides)
    spans = [limit - start for start, limit in zip(starts, limits, strict=True)]
    require(min(spans, default=0) >= 0, "a slice ends before it starts")
    return ops.Slice(starts, tuple(map(ceil_div, spans, strides)), strides)


def _sliced(own: Op, source: Value, starts: Ints, limits: Ints, strides: Ints) -> Value:
    require_each(source.rank, limits=limits)
    is_inside = all(limit <= size for limit, size in zip(limits, source.shape, strict=True))
    require(is_inside, f"its slice does not lie within {list(source.shape)}")
    return own.builder.add(_slice(starts, limits, strides), source)


def _pad(own: Op, *amounts: Ints) -> Value:
    source, filler = own.operands[:2]
    require(not filler.shape, f"it cannot pad with {filler}")
    return own.builder.add(ops.Pad(*amounts), source, filler)


def _indexing(own: Op, names: tuple[str, ...]) -> ops.Indexing:
    window, collapsed, starts, *batches = (own.ints(name, ()) for name in names)
    return ops.Indexing(window, collapsed, starts, own.integer("index_vector_dim", 0), *batches)


def _scatter(own: Op) -> list[Value]:
    whole_slices = bool(own.integer("whole_slices", False))
    return own.add_all(ops.Scatter(_indexing(own, SCATTER_AXES), own.formula(0), whole_slices))


RULES: dict[str, Rule] = {
    "constant": _constant,
    "constant_like": _constant_like,
    "get_dimension_size": _dimension_size,
    "iota": lambda own: _iota(own, own.shape),
    "dynamic_iota": lambda own: _iota(own, own.known(0)),
    "broadcast": _broadcast,
    "broadcast_in_dim": lambda own: own.add(
        ops.Broadcast(own.shape, own.ints("broadcast_dimensions"))
    ),
    "dynamic_broadcast_in_dim": lambda own: own.builder.add(
        ops.Broadcast(own.known(1), own.ints("broadcast_dimensions")), own.operands[0]
    ),
    "reshape": lambda own: own.add(ops.Reshape(own.shape)),
    "dynamic_reshape": lambda own: own.builder.add(ops.Reshape(own.known(1)), own.operands[0]),
    "transpose": lambda own: own.add(ops.Transpose(own.ints("permutation"))),
    "reverse": lambda own: own.add(ops.Reverse(own.ints("dimensions"))),
    "concatenate": lambda own: own.add(ops.Concatenate(own.integer("dimension"))),
    "slice": lambda own: _sliced(
        own, own.operands[0], *map(own.ints, ("start_indices", "limit_indices", "strides"))
    ),
    "real_dynamic_slice": lambda own: _sliced(own, own.operands[0], *map(own.known, (1, 2, 3))),
    "dynamic_slice": lambda own: own.add(ops.DynamicSlice(own.ints("slice_sizes"))),
    "dynamic_update_slice": lambda own: own.add(ops.DynamicUpdateSlice()),
    "pad": lambda own: _pad(
        own, *map(own.ints, ("edge_padding_low", "edge_padding_high", "interior_padding"))
    ),
    "dynamic_pad": lambda own: _pad(own, *map(own.known, (2, 3, 4))),
    "gather": lambda own: own.add(ops.Gather(_indexing(own, GATHER_AXES), own.ints("slice_sizes"))),
    "dynamic_gather": lambda own: own.builder.add(
        ops.Gather(_indexing(own, GATHER_AXES), own.known(2)), *own.operands[:2]
    ),
    "torch_index_select": _index_select,
    "scatter": _scatter,
}
