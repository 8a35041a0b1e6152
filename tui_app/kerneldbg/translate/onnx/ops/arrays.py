"""What the rules do to whole tensors, with NumPy's broadcasting."""

import math
from collections.abc import Sequence
from functools import partial

from kerneldbg.ir.graph import Value
from kerneldbg.ir.nodes import Const, op
from kerneldbg.ir.numbers import F32, I64
from kerneldbg.ops import Broadcast, Iota, Reduce, scalar_region
from kerneldbg.ops.shape_rules import picked, require, require_same
from kerneldbg.ops.totals import identity
from kerneldbg.translate.onnx.node import Op


def alike(*operands: Value) -> Sequence[Value]:
    require(operands, "it needs an operand")
    require_same("operands' formats", (each.type for each in operands))
    return operands


def floats(value: Value) -> Value:
    require(value.type.is_float, f"it takes floats, not {value.type}")
    return value


def widened(own: Op, value: Value) -> Value:
    """An op of several steps rounds to a narrow float only once, at its end."""
    return own.builder.convert(value, F32) if value.type.is_narrow else value


def along(own: Op, vector: Value, axis: int, like: Value) -> Value:
    require(vector.rank == 1 and axis < like.rank, f"{vector} does not fit axis {axis} of {like}")
    return own.add(Broadcast(like.shape, (axis,)), vector)


def positions(own: Op, shape: Sequence[int], axis: int) -> Value:
    return own.add(Iota(I64, (*shape,), axis))


def reduced(own: Op, combiner: str, source: Value, axes: Sequence[int], keep: bool = True) -> Value:
    """If they are kept, the axes have a size of 1."""
    element = source.type
    start = own.builder.splat(element, identity(combiner, Const(element, 0)).value)
    reducer = scalar_region(partial(op, combiner), element, element)
    total = own.add(Reduce(tuple(axes), reducer), source, start)
    kept = [1 if axis in axes else size for axis, size in enumerate(source.shape)]
    return own.builder.reshape(total, kept) if keep else total


def mean(own: Op, source: Value, axes: Sequence[int], keep: bool = True) -> Value:
    count = source.type.round(math.prod(picked(source.shape, axes)))
    return own.builder.map(lambda x: op("div", x, count), reduced(own, "add", source, axes, keep))
