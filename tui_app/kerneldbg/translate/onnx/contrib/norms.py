"""Normalisations, with the sums that come before them."""

from kerneldbg.ir.graph import Value
from kerneldbg.ir.numbers import I32, I64
from kerneldbg.ops import Iota
from kerneldbg.translate.onnx.contrib import contributes
from kerneldbg.translate.onnx.contrib.fused import plus
from kerneldbg.translate.onnx.node import Op, Results, reads

_EPSILON = 1e-12


# ONNX Runtime puts this one in ONNX's own domain.
@reads("SimplifiedLayerNormalization")
def _simplified(own: Op) -> Value:
    passed = {key: own.attribute(key, None) for key in ("axis", "epsilon", "stash_type")}
    return own.call("RMSNormalization", *own.operands, **passed)


@contributes("SkipLayerNormalization")
def _skip(own: Op) -> Results:
    total = plus(own, own.operand(0), own.optional(4), own.operand(1))
    return [_normalised(own, total, own.operand(2), own.optional(3)), None, None, total]


@contributes("SkipSimplifiedLayerNormalization")
def _skip_simplified(own: Op) -> Results:
    total = plus(own, own.operand(0), own.optional(3), own.operand(1))
    epsilon = own.number("epsilon", _EPSILON)
    return [own.call("RMSNormalization", total, own.operand(2), epsilon=epsilon), None, None, total]


@contributes("EmbedLayerNormalization")
def _embed(own: Op) -> Results:
    words, segments = own.operand(0), own.optional(1)
    positions = own.optional(8) or own.add(Iota(I64, words.shape[1:], 0))
    total = plus(
        own,
        own.call("Gather", own.operand(2), words),
        own.call("Gather", own.operand(3), positions),
        segments and own.call("Gather", own.operand(4), segments),
    )
    own.ignore("mask_index_type")
    lengths = own.builder.splat(I32, 0, words.shape[:1])
    if mask := own.optional(7):
        lengths = own.call("ReduceSum", mask, own.constant([1], I64), keepdims=0)
    return [_normalised(own, total, own.operand(5), own.operand(6)), lengths, total]


def _normalised(own: Op, total: Value, scale: Value, bias: Value | None) -> Value:
    epsilon = own.number("epsilon", _EPSILON)
    return own.call("LayerNormalization", total, scale, bias, epsilon=epsilon)
