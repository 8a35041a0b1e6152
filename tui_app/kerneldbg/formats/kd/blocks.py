"""The `.kd` statements for block scales. Each stands for an ordinary formula in f32."""

import ast
import math
from collections.abc import Callable
from dataclasses import replace

from kerneldbg.formats.kd import syntax
from kerneldbg.formats.kd.syntax import error
from kerneldbg.ir.indexes import ceil_div
from kerneldbg.ir.nodes import Axis, Node, Op, Reduce, cast, op, select
from kerneldbg.ir.numbers import BOOL, F32, U32, Format
from kerneldbg.ir.program import Compute, Tensor, axes_of

Operands = Callable[[ast.expr], Tensor]
MX_BLOCK, NVFP4_BLOCK = 32, 16


def block_scales(name: str, call: ast.Call, operand: Operands) -> Compute:
    """The scale that brings each block's largest magnitude to the top of the element's range."""
    trees = syntax.arguments(call, "source", "element", "scale", block=None, axis=-1)
    source, element, scale = operand(trees[0]), _element(trees[1]), syntax.number_format(trees[2])
    if not scale.is_float:
        raise error(call, f"a scale is a float, such as f8E8M0FNU, and not {scale}")
    block, axis, shape = _blocking(source, scale, *trees[3:])
    axes, within = axes_of(shape), Axis("within", 0, block)
    indexes: list[Node] = [each.var for each in axes]
    indexes[axis] = indexes[axis] * block + within.var
    margins = tuple(-extent % block * (n == axis) for n, extent in enumerate(source.shape))
    read = replace(source[tuple(indexes)], padding=margins)
    value = cast(read, F32)
    if scale.mantissa:
        size, top = op("abs", value), element.largest
    else:
        # OCP's rule takes the power of two at or below each of the two.
        power = cast(cast(value, U32, "bitcast") & F32.top_exponent_code, F32, "bitcast")
        size = select(op("eq", value, value), power, value)
        top = 2.0 ** math.floor(math.log2(element.largest))
    ratio = op("div", Reduce(F32, "max", (within,), size), top)
    return Compute(name, scale, axes, _clamped(ratio, scale))


def quantise(name: str, call: ast.Call, operand: Operands) -> Compute:
    trees = syntax.arguments(call, "source", "scales", "element", block=None, axis=-1)
    source, scales, element = operand(trees[0]), operand(trees[1]), _element(trees[2])
    value, scale = _paired(source, scales, *trees[3:])
    ratio = op("div", value, scale)
    if scales.type.has_zero:
        ratio = select(op("eq", scale, 0), 0, ratio)
    return Compute(name, element, axes_of(source.shape), _clamped(ratio, element))


def dequantise(name: str, call: ast.Call, operand: Operands) -> Compute:
    trees = syntax.arguments(call, "source", "scales", block=None, axis=-1)
    source = operand(trees[0])
    value, scale = _paired(source, operand(trees[1]), *trees[2:])
    return Compute(name, F32, axes_of(source.shape), value * scale)


STATEMENTS = {each.__name__: each for each in (block_scales, quantise, dequantise)}


def _element(tree: ast.expr) -> Format:
    element = syntax.number_format(tree)
    if element.bits > 8 or element == BOOL or not element.has_zero:
        raise error(tree, f"an element is a number of 4 to 8 bits with a zero, and not {element}")
    return element


def _clamped(value: Node, target: Format) -> Node:
    if target.is_narrow:
        return Op(target, "saturate", (value,))
    return cast(value if target.is_float else op("roundeven", value), target)


def _blocking(
    source: Tensor, scale: Format, block_tree: ast.expr, axis_tree: ast.expr
) -> tuple[int, int, tuple[int, ...]]:
    """The length of a block, the axis that it runs along, and the shape of the scales."""
    usual = NVFP4_BLOCK if scale.mantissa else MX_BLOCK
    block = usual if syntax.is_none(block_tree) else syntax.integer(block_tree)
    axis, shape = syntax.integer(axis_tree), list(source.shape)
    if not -len(shape) <= axis < len(shape):
        raise error(axis_tree, f"{source.name} is {shape}, and has no axis {axis}")
    if block < 1:
        raise error(block_tree, f"a block has at least one element, not {block}")
    shape[axis] = ceil_div(shape[axis], block)
    return block, axis % len(shape), tuple(shape)


def _paired(
    source: Tensor, scales: Tensor, block_tree: ast.expr, axis_tree: ast.expr
) -> tuple[Node, Node]:
    """An element, and the scale of its block."""
    block, axis, shape = _blocking(source, scales.type, block_tree, axis_tree)
    if scales.shape != shape:
        raise error(
            axis_tree,
            f"{scales.name} is {list(scales.shape)}, but blocks of {block} along axis {axis} "
            f"of {source.name} need {list(shape)}",
        )
    own = tuple(each.var for each in axes_of(source.shape))
    shared = tuple(each // block if n == axis else each for n, each in enumerate(own))
    return cast(source[own], F32), cast(scales[shared], F32)
