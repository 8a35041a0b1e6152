"""Constants, shapes, and the ops that only change a shape."""

import math

from kerneldbg.errors import NotRunnableError
from kerneldbg.ir.graph import Value
from kerneldbg.ir.nodes import Const
from kerneldbg.ir.numbers import BOOL, F32, I64
from kerneldbg.ops import Iota, Reshape, Splat
from kerneldbg.ops.shape_rules import require, require_axes
from kerneldbg.translate.onnx.node import Op, axes_within, reads

_LITERALS = {"value_float": F32, "value_floats": F32, "value_int": I64, "value_ints": I64}


@reads("Constant")
def _constant(own: Op) -> Value:
    require(len(own.written) == 1, "it needs exactly one value")
    [name] = own.written
    if name in _LITERALS:
        return own.constant(own.attribute(name), _LITERALS[name])
    if name not in ("value", "sparse_value"):
        raise NotRunnableError("string is not a number format that we know")
    return own.tensor(own.attribute(name))


@reads("ConstantOfShape")
def _constant_of_shape(own: Op) -> Value:
    if (tensor := own.attribute("value", None)) is None:
        return own.add(Splat(Const(F32, 0.0), own.listed(0)))
    return own.builder.broadcast_to(own.add(Reshape(()), own.tensor(tensor)), own.listed(0))


@reads("Identity")
def _identity(own: Op) -> Value:
    return own.operand(0)


@reads("Dropout")
def _dropout(own: Op) -> list[Value]:
    source = own.operand(0)
    own.ignore(1, "ratio", "seed", "is_test")
    if any(own.listed(2, default=())) and any(own.listed(1, default=(0.5,))):
        raise NotRunnableError("in training its result is random")
    if not own.wants(1):
        return [source]
    return [source, own.builder.splat(BOOL if own.opset >= 10 else source.type, 1, source.shape)]


@reads("Shape")
def _shape(own: Op) -> Value:
    part = slice(own.integer("start", 0), own.attribute("end", None))
    return own.constant(own.operand(0).shape[part], I64)


@reads("Size")
def _size(own: Op) -> Value:
    return own.constant(own.operand(0).size, I64)


@reads("Reshape")
def _reshape(own: Op) -> Value:
    source, shape = own.operand(0), list(own.listed(1, "shape"))
    if not own.integer("allowzero", 0):
        require(0 not in shape[source.rank :], f"{shape} copies a size that {source} lacks")
        shape = [size or source.shape[axis] for axis, size in enumerate(shape)]
    if shape.count(-1) == 1 and (rest := -math.prod(shape)) > 0 and source.size % rest == 0:
        shape[shape.index(-1)] = source.size // rest
    return own.add(Reshape(tuple(shape)), source)


@reads("Flatten")
def _flatten(own: Op) -> Value:
    source, axis = own.operand(0), own.integer("axis")
    require(abs(axis) <= source.rank, f"axis {axis} is outside a rank of {source.rank}")
    parts = source.shape[:axis], source.shape[axis:]
    return own.add(Reshape(tuple(map(math.prod, parts))), source)


@reads("Squeeze")
def _squeeze(own: Op) -> Value:
    source = own.operand(0)
    ones = [axis for axis, size in enumerate(source.shape) if size == 1]
    axes = axes_within(own.listed(1, "axes", ()) or ones, source.rank)
    require(set(axes) <= set(ones), f"axes {list(axes)} of {source} are not all of size 1")
    return own.add(Reshape(tuple(n for a, n in enumerate(source.shape) if a not in axes)), source)


@reads("Unsqueeze")
def _unsqueeze(own: Op) -> Value:
    source, listed = own.operand(0), own.listed(1, "axes")
    rank, sizes = source.rank + len(listed), iter(source.shape)
    require_axes(axes := axes_within(listed, rank), rank)
    return own.add(Reshape(tuple(1 if a in axes else next(sizes) for a in range(rank))), source)


@reads("Expand")
def _expand(own: Op) -> Value:
    like = own.builder.splat(BOOL, 0, own.listed(1))
    return own.builder.broadcast_together(own.operand(0), like)[0]


@reads("Range")
def _range(own: Op) -> Value:
    element = own.operand(0).type
    start, limit, delta = (own.known(number).item() for number in range(3))
    require(delta, "its step cannot be 0")
    stash = own.element("stash_type", F32)
    count = math.ceil((limit - start) / delta) if element.is_float else -((start - limit) // delta)
    steps = own.add(Iota(stash if element.is_narrow else element, (max(count, 0),), 0))
    return own.builder.convert(own.builder.elementwise(lambda i: i * delta + start, steps), element)
