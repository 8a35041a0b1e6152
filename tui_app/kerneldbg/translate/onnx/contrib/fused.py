"""Products with what follows them, and the forms of GELU."""

from kerneldbg.ir.graph import Value
from kerneldbg.translate.onnx.contrib import contributes
from kerneldbg.translate.onnx.node import Op
from kerneldbg.translate.onnx.ops.convolution import convolved
from kerneldbg.translate.onnx.ops.recurrent import ACTIVATIONS, activated, activation_named


def plus(own: Op, total: Value, *terms: Value | None) -> Value:
    """Adds those that are there."""
    for term in filter(None, terms):
        total = own.call("Add", total, term)
    return total


def times(own: Op, value: Value, factor: float) -> Value:
    return value if factor == 1 else own.call("Mul", value, own.builder.splat(value.type, factor))


@contributes("FusedConv")
def _fused_conv(own: Op) -> Value:
    result = convolved(own, own.operand(0), own.operand(1), own.optional(2))
    result = plus(own, result, own.optional(3))
    if not (written := own.word("activation", "")):
        return result
    name = activation_named(written)
    numbers = zip(ACTIVATIONS[name], own.attribute("activation_params", ()), strict=False)
    return activated(name, dict(numbers), own, result)


@contributes("FusedGemm")
def _fused_gemm(own: Op) -> Value:
    passed = {key: own.attribute(key, None) for key in ("alpha", "beta", "transA", "transB")}
    result = own.call("Gemm", own.operand(0), own.operand(1), own.optional(2), **passed)
    if not (written := own.word("activation", "")):
        return result
    name = activation_named(written)
    keys = [key for key in ACTIVATIONS[name] if f"activation_{key}" in own.written]
    return activated(name, {key: own.number(f"activation_{key}") for key in keys}, own, result)


@contributes("FusedMatMul", "TransposeMatMul")
def _fused_matmul(own: Op) -> Value:
    def arranged(value: Value, side: str) -> Value:
        order = list(range(value.rank))
        if own.integer(f"transBatch{side}", 0):
            order = [*order[1:-1], 0, order[-1]]
        if own.integer(f"trans{side}", 0):
            order[-2:] = order[-2:][::-1]
        return own.builder.transpose(value, order)

    product = own.call("MatMul", *map(arranged, own.operands, "AB"))
    return times(own, product, own.number("alpha", 1))


@contributes("Gelu", "BiasGelu", "FastGelu")
def _gelu(own: Op) -> Value:
    approximate = "tanh" if own.op_type == "FastGelu" else "none"
    return own.call("Gelu", plus(own, own.operand(0), own.optional(1)), approximate=approximate)


@contributes("QuickGelu")
def _quick_gelu(own: Op) -> Value:
    x = own.operand(0)
    return own.call("Mul", x, own.call("Sigmoid", times(own, x, own.number("alpha", 1.702))))
