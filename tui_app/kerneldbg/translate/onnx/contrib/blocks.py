"""Ops on weights that are quantised in blocks, and packed into bytes with the low bits first."""

from kerneldbg.errors import NotRunnableError
from kerneldbg.ir.graph import Value
from kerneldbg.ir.indexes import ceil_div
from kerneldbg.ir.numbers import F32, U8, integer
from kerneldbg.ops import Bitcast, Elementwise, Transpose
from kerneldbg.ops.shape_rules import require, require_positive
from kerneldbg.ops.views import parameters
from kerneldbg.translate.onnx.contrib import contributes
from kerneldbg.translate.onnx.contrib.fused import plus
from kerneldbg.translate.onnx.node import Op
from kerneldbg.translate.onnx.ops.arrays import reduced
from kerneldbg.translate.onnx.ops.movement import slice_along
from kerneldbg.translate.onnx.ops.quantised import dequantised, spread

# The accuracy_level that lets a kernel round each block of activations to int8.
INT8_ACCURACY = 4
# Adding this multiple of a block's largest number rounds in f32 so coarsely that the bound
# on error, which has a margin of its own, allows for that.
_COARSENING = 2**F32.mantissa / (8 * 127)


def _unpacked(own: Op, packed: Value, length: int | None = None) -> Value:
    """The first `length` of the numbers in each row of bytes."""
    require(packed.type == U8 and packed.rank, f"{packed} is not rows of bytes")
    if (bits := own.integer("bits", 4)) not in (2, 4, 8):
        raise NotRunnableError(f"we cannot run it on numbers of {bits} bits")
    *rows, count = packed.shape
    numbers = own.add(Bitcast(integer(bits, signed=False)), packed)
    numbers = own.builder.reshape(own.builder.convert(numbers, F32), (*rows, count * 8 // bits))
    return numbers if length is None else slice_along(own.builder, numbers, len(rows), 0, length)


def _zero_point(own: Op, zero: Value | None, scale: Value) -> Value:
    """Of packed numbers. Without one, it is the middle of their range."""
    if not zero:
        return own.builder.splat(F32, 1 << own.integer("bits", 4) - 1)
    if zero.type != U8:
        return own.builder.convert(own.builder.reshape(zero, scale.shape), F32)
    *rows, count = scale.shape
    stored = own.builder.reshape(zero, (*rows, ceil_div(count * own.integer("bits", 4), 8)))
    return _unpacked(own, stored, count)


def _roundable(own: Op, source: Value, block: int) -> Value:
    """The same numbers, which ONNX Runtime's own run may take less exactly."""
    *rows, depth = source.shape
    count, last = ceil_div(depth, block), len(rows)
    ends = own.constant([*[0] * (2 * last + 1), count * block - depth], integer(64))
    blocks = own.builder.reshape(
        own.call("Pad", own.call("Abs", source), ends), (*rows, count, block)
    )
    largest = spread(own, reduced(own, "max", blocks, [last + 1], False), source, last, block)
    x, top = parameters(F32, F32)
    return own.add(Elementwise(x, x + top * _COARSENING - top * _COARSENING), source, largest)


@contributes("MatMulNBits")
def _matmul_n_bits(own: Op) -> Value:
    depth, width, block = (own.integer(name) for name in ("K", "N", "block_size"))
    require_positive(sizes=(depth, width, block))
    if own.integer("weight_prepacked", 0) or not own.operand(1).size:
        raise NotRunnableError("its weights are left out, or are laid out for a GPU")
    count = ceil_div(depth, block)
    rows = own.builder.reshape(own.operand(1), (width, count * block * own.integer("bits", 4) // 8))
    scale = own.builder.reshape(own.operand(2), (width, count))
    zero = _zero_point(own, own.optional(3), scale)
    weights = dequantised(own, _unpacked(own, rows, depth), scale, zero, 1, block)
    source = own.builder.convert(own.operand(0), F32)
    if own.integer("accuracy_level", 0) == INT8_ACCURACY:
        source = _roundable(own, source, block)
    product = own.call("MatMul", source, own.add(Transpose((1, 0)), weights))
    bias = (given := own.optional(5)) and own.builder.convert(given, F32)
    return own.builder.convert(plus(own, product, bias), own.operand(0).type)


@contributes("GatherBlockQuantized")
def _gather_block_quantized(own: Op) -> Value:
    table, scale, zero = own.operand(0), own.operand(2), own.optional(3)
    own.ignore("bits")
    if table.type == U8:
        table, zero = _unpacked(own, table), _zero_point(own, zero, scale)
    axis = own.axis(table.rank, "quantize_axis", 1)
    block = own.integer("block_size", 128) or table.shape[axis]
    shape = [ceil_div(size, block) if n == axis else size for n, size in enumerate(table.shape)]
    rows = dequantised(own, table, own.builder.broadcast_to(scale, shape), zero, axis, block)
    chosen = own.call("Gather", rows, own.operand(1), axis=own.integer("gather_axis", 0))
    return own.builder.convert(chosen, scale.type)
