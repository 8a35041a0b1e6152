"""The matrix products and the convolutions."""

from dataclasses import replace

from kerneldbg import ops
from kerneldbg.ir.graph import Value
from kerneldbg.ir.nodes import Node
from kerneldbg.ir.numbers import Format
from kerneldbg.ops.shape_rules import require, require_each
from kerneldbg.translate.graph.tosa.elementwise import checked
from kerneldbg.translate.graph.tosa.reading import TosaOp, integral, reads


def _factors(tosa: TosaOp, count: int, rank: int, *points: str) -> tuple[list[Value], Format]:
    """The operands, the first two less their zero points, and the format of the sum."""
    operands, zeros = tosa.take_quantised(count, *(points or ("input_zp", "weight_zp")))
    accumulator = tosa.accumulator(tosa.element)
    for number, zero in enumerate(zeros):
        require(operands[number].rank == rank, f"{operands[number]} does not have rank {rank}")
        operands[number] = tosa.centred(operands[number], zero, accumulator)
    return operands, accumulator


def _biased(tosa: TosaOp, total: Value, bias: Value) -> Value:
    fits = bias.shape in ((1,), total.shape[-1:])
    require(fits, f"a bias of {bias} does not fit {total.shape[-1]} channels")
    whole = checked(tosa, Node.__add__, total, tosa.graph.convert(bias, total.type))
    return tosa.graph.convert(whole, tosa.element)


@reads("matmul")
def _matmul(tosa: TosaOp) -> Value:
    factors, accumulator = _factors(tosa, 2, 3, "a_zp", "b_zp")
    return tosa.graph.add(ops.DotGeneral((2,), (1,), (0,), (0,), accumulator), *factors)


@reads("fully_connected", partial_on=integral)
def _fully_connected(tosa: TosaOp) -> Value:
    (*factors, bias), accumulator = _factors(tosa, 3, 2)
    total = tosa.graph.add(ops.DotGeneral((1,), (1,), type=accumulator), *factors)
    return _biased(tosa, total, bias)


def _convolution(rank: int, window: ops.Window, accumulator: Format) -> ops.Convolution:
    """Channels come last, in the weights too."""
    axes = (0, rank - 1, *range(1, rank - 1))
    return ops.Convolution(axes, axes, axes, window, type=accumulator)


@reads("conv2d", "conv3d", partial_on=integral)
def _conv(tosa: TosaOp) -> Value:
    rank = 4 if tosa.name == "conv2d" else 5
    (*factors, bias), accumulator = _factors(tosa, 3, rank)
    convolution = _convolution(rank, tosa.window(rank - 2), accumulator)
    return _biased(tosa, tosa.graph.add(convolution, *factors), bias)


@reads("depthwise_conv2d", partial_on=integral)
def _depthwise(tosa: TosaOp) -> Value:
    (source, weights, bias), accumulator = _factors(tosa, 3, 4)
    height, width, channels, multiplier = weights.shape
    weights = tosa.graph.add(ops.Reshape((height, width, 1, channels * multiplier)), weights)
    plain = _convolution(4, tosa.window(2), accumulator)
    grouped = replace(plain, kernel_axes=(3, 2, 0, 1), feature_groups=channels)
    return _biased(tosa, tosa.graph.add(grouped, source, weights), bias)


@reads("transpose_conv2d", partial_on=integral)
def _transposed(tosa: TosaOp) -> Value:
    """The reversed weights slide over the input, which the strides have spread."""
    (source, weights, bias), accumulator = _factors(tosa, 3, 4)
    require_each(4, pads=tosa.get("out_pad"))
    pads = tuple(pad + weights.shape[1 + n // 2] - 1 for n, pad in enumerate(tosa.get("out_pad")))
    window = ops.Window(low=pads[::2], high=pads[1::2], base_dilations=tuple(tosa.get("stride")))
    convolution = replace(_convolution(4, window, accumulator), reversed=(True, True))
    return _biased(tosa, tosa.graph.add(convolution, source, weights), bias)
