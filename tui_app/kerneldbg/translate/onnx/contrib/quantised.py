"""Quantised products, and the QLinear ops: dequantise, do what the name says, and quantise."""

import math
from collections.abc import Callable
from functools import partial

from kerneldbg.ir.graph import Value
from kerneldbg.ir.numbers import F32
from kerneldbg.ops import Reshape, Transpose
from kerneldbg.translate.onnx.contrib import contributes
from kerneldbg.translate.onnx.contrib.fused import plus, times
from kerneldbg.translate.onnx.node import Op
from kerneldbg.translate.onnx.ops.pooling import averaged
from kerneldbg.translate.onnx.ops.quantised import (
    dequantised,
    dequantised_at,
    quantised_at,
    quantised_convolution,
)


def scaled_product(
    own: Op,
    left: Value,
    left_scale: Value,
    left_zero: Value | None,
    right: Value,
    right_scale: Value,
    right_zero: Value | None,
) -> Value:
    steps = own.builder.convert(own.call("MatMulInteger", left, right, left_zero, right_zero), F32)
    scale = own.call("Mul", *(own.builder.convert(each, F32) for each in (left_scale, right_scale)))
    return own.builder.convert(own.call("Mul", steps, scale), left_scale.type)


@contributes("MatMulIntegerToFloat")
def _matmul_integer_to_float(own: Op) -> Value:
    left, right = ((own.operand(n), own.operand(2 + n), own.optional(4 + n)) for n in range(2))
    return plus(own, scaled_product(own, *left, *right), own.optional(6))


@contributes("DynamicQuantizeMatMul")
def _dynamic_quantize_matmul(own: Op) -> Value:
    left, scale, zero = own.call_all("DynamicQuantizeLinear", 3, own.operand(0))
    right = own.operand(1), own.operand(2), own.optional(3)
    return plus(own, scaled_product(own, left, scale, zero, *right), own.optional(4))


@contributes("QGemm")
def _qgemm(own: Op) -> Value:
    alpha, swaps = (
        own.number("alpha", 1),
        {key: own.integer(key, 0) for key in ("transA", "transB")},
    )
    left, right = dequantised_at(own, 0), dequantised_at(own, 3, 1 - swaps["transB"])
    if bias := own.optional(6):
        scale = times(own, own.call("Mul", own.operand(1), own.operand(4)), alpha)
        bias = dequantised(own, own.builder.broadcast_together(bias, scale)[0], scale, None, -1)
    result = own.call("Gemm", left, right, bias, alpha=alpha, **swaps)
    return quantised_at(own, result, 7, own.operand(0).type) if own.optional(7) else result


@contributes("QLinearAdd", "QLinearMul")
def _binary(own: Op) -> Value:
    name = own.op_type.removeprefix("QLinear")
    result = own.call(name, dequantised_at(own, 0), dequantised_at(own, 3))
    return quantised_at(own, result, 6, own.operand(0).type)


@contributes("QLinearSigmoid", "QLinearLeakyRelu")
def _unary(own: Op) -> Value:
    name = own.op_type.removeprefix("QLinear")
    result = own.call(name, dequantised_at(own, 0), alpha=own.attribute("alpha", None))
    return quantised_at(own, result, 3, own.operand(0).type)


@contributes("QLinearSoftmax")
def _softmax(own: Op) -> Value:
    source = dequantised_at(own, 0)
    axis, rows = own.axis(source.rank, default=-1), source
    if own.integer("opset") < 13:
        rows = own.add(Reshape((*source.shape[:axis], math.prod(source.shape[axis:]))), source)
    result = own.add(Reshape(source.shape), own.call("Softmax", rows, axis=axis))
    return quantised_at(own, result, 3, own.operand(0).type)


@contributes("QLinearWhere")
def _where(own: Op) -> Value:
    result = own.call("Where", own.operand(0), dequantised_at(own, 1), dequantised_at(own, 4))
    return quantised_at(own, result, 7, own.operand(1).type)


@contributes("QLinearConcat")
def _concat(own: Op) -> Value:
    parts = [dequantised_at(own, first) for first in range(2, len(own.inputs), 3)]
    result = own.call("Concat", *parts, axis=own.integer("axis"))
    return quantised_at(own, result, 0, own.operand(2).type)


@contributes("QLinearAveragePool", "QLinearGlobalAveragePool")
def _average_pool(own: Op) -> Value:
    return _on_planes(own, lambda x: quantised_at(own, averaged(own, x), 3, own.operand(0).type))


@contributes("QLinearConv")
def _conv(own: Op) -> Value:
    return _on_planes(own, partial(quantised_convolution, own))


def _on_planes(own: Op, work: Callable[[Value], Value]) -> Value:
    """`work` takes the dequantised input, with its channels before its spatial axes."""
    source = dequantised_at(own, 0)
    if not own.integer("channels_last", 0):
        return work(source)
    last = source.rank - 1
    result = work(own.add(Transpose((0, last, *range(1, last))), source))
    return own.add(Transpose((0, *range(2, last + 1), 1)), result)
