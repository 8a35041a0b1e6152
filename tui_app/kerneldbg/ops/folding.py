"""The arrays of values that depend on constants alone, such as the shapes that a model computes.

The judge's evaluator is a layer above the readers, and they need only exact arithmetic.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from kerneldbg.ir import program
from kerneldbg.ir.graph import Graph, GraphNode, Value
from kerneldbg.ir.indexes import INDEX_OPS
from kerneldbg.ir.nodes import Const, Node, Op, Read, Reduce, Var
from kerneldbg.native.shared import Array, exact_dtype, storage_dtype
from kerneldbg.ops.expansion import expand
from kerneldbg.ops.sources import Constant, Splat

MOST_TERMS = 1 << 22
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **INDEX_OPS,
    **{name: getattr(np, name) for name in ("floor", "ceil", "trunc", "sqrt")},
    "div": lambda a, b: a / b if b.dtype.kind not in "iu" else (a - np.fmod(a, b)) // b,
}
_TOTALS: dict[str, np.ufunc] = {
    "sum": np.add,
    "prod": np.multiply,
    "max": np.maximum,
    "min": np.minimum,
}


class _UnfoldableError(Exception):
    pass


def fold(value: Value, producer: Callable[[Value], GraphNode | None]) -> Array | None:
    """Its stored bits, or None if it needs an input or more than simple arithmetic."""
    match getattr(producer(value), "operator", None):
        case Constant(array=array):
            return array.view(storage_dtype(value.type))
        case Splat(value=number):
            code = np.array(value.type.encode(number.value), f"u{value.type.size}")
            return np.broadcast_to(code.view(storage_dtype(value.type)), value.shape)
    nodes: dict[int, GraphNode] = {}

    def visit(each: Value) -> None:
        if not (node := producer(each)):
            raise _UnfoldableError
        if id(node) not in nodes:
            for operand in node.operands:
                visit(operand)
            nodes[id(node)] = node

    try:
        visit(value)
        expanded = expand(Graph((), tuple(nodes.values()), (value,)))
        arrays: dict[str, Array] = {}
        with np.errstate(all="ignore"):
            for tensor in expanded.tensors:
                arrays[tensor.name] = _whole(tensor, arrays)
    except _UnfoldableError:
        return None
    return arrays[expanded.outputs[0]].view(storage_dtype(value.type))


def _whole(tensor: program.Tensor, arrays: Mapping[str, Array]) -> Array:
    if isinstance(tensor, program.Constant):
        return tensor.array.view(exact_dtype(tensor.type))
    if not isinstance(tensor, program.Compute) or tensor.size * tensor.terms > MOST_TERMS:
        raise _UnfoldableError
    grid = np.indices(tensor.shape, sparse=True)
    scope = {axis.name: line for axis, line in zip(tensor.axes, grid, strict=True)}
    return np.broadcast_to(_value(tensor.body, scope, arrays), tensor.shape)


def _value(node: Node, scope: Mapping[str, Array], arrays: Mapping[str, Array]) -> Array:
    dtype = exact_dtype(node.type)
    match node:
        case Const():
            return np.array(node.value, dtype)
        case Var():
            return np.asarray(scope[node.name])
        case Read():
            array, at = arrays[node.tensor], [_value(each, scope, arrays) for each in node.indexes]
            nearest = tuple(i.clip(0, size - 1) for i, size in zip(at, array.shape, strict=True))
            inside = math.prod(i == j for i, j in zip(at, nearest, strict=True))
            return np.asarray(np.where(inside, array[nearest], dtype.type(0)))
        case Reduce():
            points = np.indices([axis.extent for axis in node.axes]).reshape(len(node.axes), -1)
            inner = {name: line[..., np.newaxis] for name, line in scope.items()}
            inner |= {axis.name: line for axis, line in zip(node.axes, points, strict=True)}
            terms, _ = np.broadcast_arrays(_value(node.body, inner, arrays), points[0])
            return np.asarray(_TOTALS[node.kind].reduce(terms, -1, dtype))
        case Op(name="cast", args=(source,)):
            values = _value(source, scope, arrays)
            truncates = source.type.is_float and not node.type.is_float
            if not truncates or np.all((node.type.lowest <= values) & (values < node.type.largest)):
                return values.astype(dtype)
        case Op() if node.name in _FUNCTIONS:
            args = (_value(each, scope, arrays) for each in node.args)
            return np.asarray(_FUNCTIONS[node.name](*args), dtype)
    raise _UnfoldableError
