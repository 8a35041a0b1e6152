"""Quantisation. A QLinear op dequantises its operands, does its work and quantises the result."""

from kerneldbg.ir.graph import Value
from kerneldbg.ir.indexes import ceil_div
from kerneldbg.ir.nodes import Node, cast, op, select
from kerneldbg.ir.numbers import F32, I32, U8, Format
from kerneldbg.ops import Broadcast, Reduce, Reshape, scalar_region
from kerneldbg.ops.shape_rules import other_axes, require
from kerneldbg.translate.onnx.node import Op, axes_within, reads
from kerneldbg.translate.onnx.ops.convolution import convolved
from kerneldbg.translate.onnx.ops.movement import slice_along


def spread(own: Op, factor: Value, like: Value, axis: int, block: int = 0) -> Value:
    """A scale or a zero point: one for all, one for each place along `axis`, or for each block."""
    if factor.size == 1:
        return own.builder.reshape(factor, ())
    [axis], shape = axes_within([axis], like.rank), like.shape
    if not block:
        axes = (axis,) if factor.rank == 1 else range(like.rank - factor.rank, like.rank)
        return own.add(Broadcast(shape, tuple(axes)), factor)
    before, count, after = shape[:axis], ceil_div(shape[axis], block), shape[axis + 1 :]
    fits = factor.shape == (*before, count, *after)
    require(fits, f"{factor} does not hold one number for each block of {block} in {like}")
    kept = tuple(other_axes(like.rank + 1, [axis + 1]))
    blocks = own.add(Broadcast((*before, count, block, *after), kept), factor)
    whole = own.add(Reshape((*before, count * block, *after)), blocks)
    return slice_along(own.builder, whole, axis, 0, shape[axis])


def centred(own: Op, source: Value, zero: Value | None, axis: int = 1, block: int = 0) -> Value:
    """Less its zero point, in a format that holds the difference."""
    wide = F32 if source.type.is_float else I32
    if zero is None:
        return own.builder.convert(source, wide)
    require(zero.type == source.type, f"its zero point is {zero.type}, not {source.type}")
    zero = spread(own, zero, source, axis, block)
    return own.builder.elementwise(lambda x, z: cast(x, wide) - cast(z, wide), source, zero)


def dequantised(
    own: Op, source: Value, scale: Value, zero: Value | None, axis: int = 1, block: int = 0
) -> Value:
    steps, scale = centred(own, source, zero, axis, block), spread(own, scale, source, axis, block)
    return own.builder.elementwise(lambda x, s: cast(x, F32) * cast(s, F32), steps, scale)


def dequantised_at(own: Op, first: int, axis: int = 1) -> Value:
    """The operand whose scale and zero point follow it."""
    return dequantised(
        own, own.operand(first), own.operand(first + 1), own.optional(first + 2), axis
    )


def quantised_at(own: Op, result: Value, first: int, element: Format) -> Value:
    """By the scale that is operand `first`, and to `element` if no zero point follows that."""
    scale, zero = own.builder.convert(own.operand(first), F32), own.optional(first + 1)
    return own.call("QuantizeLinear", result, scale, zero or own.builder.splat(element, 0))


@reads("QuantizeLinear")
@reads("QuantizeLinear", domain="com.microsoft")
def _quantize(own: Op) -> Value:
    source, scale, zero = own.operand(0), own.operand(1), own.optional(2)
    element = own.element("output_dtype", zero.type if zero else U8)
    require(not zero or zero.type == element, f"its zero point is not {element}")
    # A quotient in float8e8m0 would be a power of two, which cannot be what is meant.
    precision = own.element("precision", scale.type if scale.type.mantissa else F32)
    layout = own.integer("axis", 1), own.integer("block_size", 0)
    how = "saturate" if own.integer("saturate", 1) else "cast"

    def formula(x: Node, step: Node, offset: Node | None = None) -> Node:
        steps = cast(op("div", cast(x, precision), cast(step, precision)), F32)
        if element.is_float:
            # Subtracting keeps the sign of a zero.
            return cast(steps - op("sub", 0, cast(offset, F32)) if offset else steps, element, how)
        steps = op("roundeven", steps) + cast(offset, F32) if offset else op("roundeven", steps)
        # ONNX leaves a NaN open. As the lowest code, it means the same in int8 and in uint8.
        return cast(op("fmax", steps, element.lowest), element)

    factors = (spread(own, each, source, *layout) for each in (scale, zero) if each)
    return own.builder.elementwise(formula, source, *factors)


@reads("DequantizeLinear")
@reads("DequantizeLinear", domain="com.microsoft")
def _dequantize(own: Op) -> Value:
    source, scale, zero = own.operand(0), own.operand(1), own.optional(2)
    layout = own.integer("axis", 1), own.integer("block_size", 0)
    result = dequantised(own, source, scale, zero, *layout)
    usual = scale.type if scale.type.mantissa else F32
    return own.builder.convert(result, own.element("output_dtype", usual))


@reads("DynamicQuantizeLinear")
def _dynamic_quantize(own: Op) -> list[Value]:
    source, builder = own.operand(0), own.builder

    def extreme(name: str) -> Value:
        reducer = scalar_region(lambda x, y: op(name, x, y), F32, F32)
        return own.add(Reduce(tuple(range(source.rank)), reducer), source, builder.splat(F32, 0))

    low, high = extreme("min"), extreme("max")
    scale = builder.elementwise(
        lambda a, b: select(op("eq", a, b), 1, op("div", b - a, 255)), low, high
    )
    zero = builder.elementwise(
        lambda a, s: cast(op("roundeven", op("neg", op("div", a, s))), U8), low, scale
    )
    return [own.call("QuantizeLinear", source, scale, zero), scale, zero]


@reads("MatMulInteger")
def _matmul_integer(own: Op) -> Value:
    left = centred(own, own.operand(0), own.optional(2), -2)
    return own.call("MatMul", left, centred(own, own.operand(1), own.optional(3), -1))


@reads("ConvInteger")
def _conv_integer(own: Op) -> Value:
    source = centred(own, own.operand(0), own.optional(2))
    return convolved(own, source, centred(own, own.operand(1), own.optional(3), 0))


@reads("QLinearMatMul")
def _qlinear_matmul(own: Op) -> Value:
    product = own.call("MatMul", dequantised_at(own, 0, -2), dequantised_at(own, 3, -1))
    scale = own.builder.convert(own.operand(6), F32)
    factors = (spread(own, each, product, -2) for each in (scale, own.operand(7)))
    return own.call("QuantizeLinear", product, *factors)


def quantised_convolution(own: Op, source: Value) -> Value:
    """Of a `source` that is dequantised already."""
    if bias := own.optional(8):
        bias = dequantised(own, bias, own.call("Mul", own.operand(1), own.operand(4)), None, 0)
    result = convolved(own, source, dequantised_at(own, 3, 0), bias)
    return quantised_at(own, result, 6, own.operand(0).type)


@reads("QLinearConv")
def _qlinear_conv(own: Op) -> Value:
    return quantised_convolution(own, dequantised_at(own, 0))
