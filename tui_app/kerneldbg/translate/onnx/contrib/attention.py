"""Attention. Between the projections, a tensor's axes are (batch, head, position, feature)."""

import math

from kerneldbg.errors import NotRunnableError
from kerneldbg.ir.graph import Value
from kerneldbg.ir.nodes import Node, cast, op, select
from kerneldbg.ir.numbers import F32, I64
from kerneldbg.ops import Broadcast, Concatenate, DotGeneral, Iota, Reshape, Transpose
from kerneldbg.ops.shape_rules import Ints, require_each, require_positive
from kerneldbg.translate.onnx.contrib import contributes
from kerneldbg.translate.onnx.contrib.fused import plus, times
from kerneldbg.translate.onnx.contrib.quantised import scaled_product
from kerneldbg.translate.onnx.node import Op, Results
from kerneldbg.translate.onnx.ops.movement import split
from kerneldbg.translate.onnx.ops.recurrent import part_of

_SWAP = Transpose((0, 2, 1, 3))


@contributes("Attention")
def _attention(own: Op) -> Results:
    packed = plus(own, own.call("MatMul", own.operand(0), own.operand(1)), own.optional(2))
    return _self_attention(own, packed, own.optional(3), own.optional(4), own.optional(5))


@contributes("QAttention")
def _quantised_attention(own: Op) -> Results:
    left, right = ((own.operand(n), own.operand(3 + n), own.optional(6 + n)) for n in range(2))
    packed = plus(own, scaled_product(own, *left, *right), own.operand(2))
    return _self_attention(own, packed, own.optional(5), own.optional(8), None)


@contributes("MultiHeadAttention")
def _multi_head_attention(own: Op) -> Results:
    if own.operand(0).rank != 3 or not own.optional(2):
        raise NotRunnableError("we cannot run it with packed inputs")
    parts = [own.operand(n) for n in range(3)]
    if bias := own.optional(3):
        hidden = parts[0].shape[-1]
        biases = split(own.builder, bias, 0, (hidden, hidden, bias.size - 2 * hidden))
        # Keys and values that are in heads already have had their bias.
        parts = [plus(own, p, b) if p.rank == 3 else p for p, b in zip(parts, biases, strict=True)]
    query, key, value = (_heads(own, each) if each.rank == 3 else each for each in parts)
    past = 0
    if old_keys := own.optional(6):
        past, key = old_keys.shape[2], own.add(Concatenate(2), old_keys, key)
        value = own.add(Concatenate(2), own.operand(7), value)
    return [_attended(own, query, key, value, own.optional(4), own.optional(5), past), key, value]


def _self_attention(
    own: Op, packed: Value, mask: Value | None, past: Value | None, bias: Value | None
) -> Results:
    for name in ("do_rotary", "past_present_share_buffer"):
        if own.integer(name, 0):
            raise NotRunnableError(f"we cannot run it with `{name}`")
    own.ignore("rotary_embedding_dim")
    sizes = own.ints("qkv_hidden_sizes", (packed.shape[-1] // 3,) * 3)
    require_each(3, hidden_sizes=sizes)
    query, *pair = (_heads(own, each) for each in split(own.builder, packed, 2, sizes))
    if past:
        pair = [own.add(Concatenate(2), part_of(own, past, n), new) for n, new in enumerate(pair)]
    result = _attended(own, query, pair[0], pair[1], mask, bias, past.shape[3] if past else 0)
    if not own.wants(1):
        return result
    stacked = (own.add(Reshape((1, *each.shape)), each) for each in pair)
    return [result, own.add(Concatenate(0), *stacked)]


def _heads(own: Op, value: Value) -> Value:
    (batch, length, hidden), heads = value.shape, own.integer("num_heads")
    require_positive(numbers_of_heads=[heads])
    return own.add(_SWAP, own.add(Reshape((batch, length, heads, hidden // heads)), value))


def _attended(
    own: Op,
    query: Value,
    key: Value,
    value: Value,
    mask: Value | None,
    bias: Value | None,
    past: int,
) -> Value:
    builder, element = own.builder, query.type
    wide = F32 if element.is_narrow else element
    scores = own.add(DotGeneral((3,), (3,), (0, 1), (0, 1), wide), query, key)
    scores = times(own, scores, own.number("scale", 0) or 1 / math.sqrt(query.shape[3]))
    scores = plus(own, scores, bias and builder.convert(bias, wide))
    filtered = builder.splat(wide, own.number("mask_filter_value", -10000))
    if mask:
        scores = builder.elementwise(
            lambda x, seen, low: x + op("sub", 1, cast(seen, wide)) * low,
            scores,
            _seen(own, mask, scores.shape),
            filtered,
        )
    if own.integer("unidirectional", 0) and query.shape[2] > 1:

        def causal(x: Node, row: Node, column: Node) -> Node:
            return select(op("gt", column, row + past), wide.lowest, x)

        places = (own.add(Iota(I64, scores.shape, axis)) for axis in (2, 3))
        scores = builder.elementwise(causal, scores, *places)
    mixed = own.call("MatMul", own.call("Softmax", scores), builder.convert(value, wide))
    batch, heads, length, size = mixed.shape
    merged = own.add(Reshape((batch, length, heads * size)), own.add(_SWAP, mixed))
    return builder.convert(merged, element)


def _seen(own: Op, mask: Value, shape: Ints) -> Value:
    """Whether each score counts, as 1 or 0.

    A mask has that for each key, or for each query and key. Or else it lists where each sequence
    ends, and then perhaps where each starts.
    """
    batch = shape[0]
    if mask.rank in (2, 3):
        return own.add(Broadcast(shape, (0, 3) if mask.rank == 2 else (0, 2, 3)), mask)
    if mask.shape not in ((batch,), (2 * batch,)):
        raise NotRunnableError(f"we cannot run it with a mask of {list(mask.shape)}")

    def within(column: Node, end: Node, start: Node | int = 0) -> Node:
        return op("lt", column, end) & op("ge", column, start)

    parts = split(own.builder, mask, 0, (batch,) * (mask.size // batch))
    limits = (own.add(Broadcast(shape, (0,)), each) for each in parts)
    return own.builder.elementwise(within, own.add(Iota(mask.type, shape, 3)), *limits)
