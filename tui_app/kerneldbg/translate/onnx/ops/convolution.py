"""Convolutions, and the window that they share with the pools."""

from dataclasses import replace

from kerneldbg.ir.graph import Value
from kerneldbg.ir.indexes import ceil_div
from kerneldbg.ir.nodes import Node
from kerneldbg.ir.numbers import F32
from kerneldbg.ops import Broadcast, Convolution, Reshape, Transpose, Window
from kerneldbg.ops.shape_rules import Ints, require, require_each, require_positive
from kerneldbg.ops.slices import dilated
from kerneldbg.translate.onnx.node import Op, reads

_SAME = ("SAME_UPPER", "SAME_LOWER")


def written_window(own: Op, rank: int) -> Window:
    pads = own.ints("pads", ()) or (0,) * 2 * rank
    require_each(2 * rank, pads=pads)
    strides, dilations = own.ints("strides", ()), own.ints("dilations", ())
    return Window(strides, pads[:rank], pads[rank:], dilations).filled(rank)


def window_of(own: Op, space: Ints, sizes: Ints) -> Window:
    """With the padding that `auto_pad` asks for."""
    require_each(len(space), kernel_sizes=sizes)
    window, mode = written_window(own, len(space)), _auto_pad(own)
    if mode not in _SAME:
        return (
            window
            if mode == "NOTSET"
            else Window(window.strides, (), (), window.dilations).filled(len(space))
        )
    axes = zip(space, window.strides, map(dilated, sizes, window.dilations), strict=True)
    totals = [max((ceil_div(n, stride) - 1) * stride + span - n, 0) for n, stride, span in axes]
    low = tuple(_before(mode, each) for each in totals)
    return replace(window, low=low, high=tuple(map(int.__sub__, totals, low)))


def convolved(own: Op, source: Value, kernel: Value, bias: Value | None = None) -> Value:
    window = window_of(own, source.shape[2:], _kernel_sizes(own, kernel))
    axes, groups = tuple(range(source.rank)), own.integer("group", 1)
    operator = Convolution(axes, axes, axes, window, feature_groups=groups)
    return _applied(own, operator, source, kernel, bias)


@reads("Conv")
def _conv(own: Op) -> Value:
    return convolved(own, own.operand(0), own.operand(1), own.optional(2))


@reads("ConvTranspose")
def _conv_transpose(own: Op) -> Value:
    """A convolution of the spread input with the reversed kernel."""
    source, kernel, groups = own.operand(0), own.operand(1), own.integer("group")
    require_positive(group_counts=[groups])
    inputs, outputs, *sizes = kernel.shape
    if groups > 1:
        kernel = own.add(Reshape((groups, inputs // groups, outputs, *sizes)), kernel)
        kernel = own.add(Transpose((1, 0, *range(2, kernel.rank))), kernel)
        kernel = own.add(Reshape((inputs // groups, groups * outputs, *sizes)), kernel)
    window = _transposed_window(own, source.shape[2:], _kernel_sizes(own, kernel))
    axes = tuple(range(source.rank))
    operator = Convolution(axes, (1, 0, *axes[2:]), axes, window, (True,) * len(sizes), groups)
    return _applied(own, operator, source, kernel, own.optional(2))


def _transposed_window(own: Op, space: Ints, sizes: Ints) -> Window:
    rank, mode = len(space), _auto_pad(own)
    stated, extra = written_window(own, rank), own.ints("output_padding", (0,) * rank)
    wanted = own.ints("output_shape", ())[-rank:]
    if mode in _SAME and not wanted:
        wanted = tuple(map(int.__mul__, space, stated.strides))
    low, high = [], []
    for axis, span in enumerate(map(dilated, sizes, stated.dilations)):
        before, after = stated.low[axis], stated.high[axis]
        if wanted:
            total = (
                dilated(space[axis], stated.strides[axis]) + span - 1 + extra[axis] - wanted[axis]
            )
            before = _before(mode, max(total, 0))
            after = total - before
        low.append(span - 1 - before)
        high.append(span - 1 - after + extra[axis])
    return Window((), tuple(low), tuple(high), stated.dilations, stated.strides)


def _auto_pad(own: Op) -> str:
    mode = own.word("auto_pad", "") or "NOTSET"
    require(mode in (*_SAME, "VALID", "NOTSET"), f"`{mode}` is not a kind of padding")
    return mode


def _before(mode: str, total: int) -> int:
    return total // 2 if mode == "SAME_UPPER" else total - total // 2


def _kernel_sizes(own: Op, kernel: Value) -> Ints:
    sizes = own.ints("kernel_shape", kernel.shape[2:])
    require(sizes == kernel.shape[2:], f"its kernel_shape {list(sizes)} is not that of {kernel}")
    return sizes


def _applied(
    own: Op, operator: Convolution, source: Value, kernel: Value, bias: Value | None
) -> Value:
    require(source.type == kernel.type, f"it convolves {source.type} with {kernel.type}")
    wide = F32 if source.type.is_narrow else None
    total = own.add(replace(operator, type=wide), source, kernel)
    if bias is not None:
        spread = own.add(Broadcast(total.shape, (1,)), own.builder.convert(bias, total.type))
        total = own.builder.elementwise(Node.__add__, total, spread)
    return own.builder.convert(total, source.type)
