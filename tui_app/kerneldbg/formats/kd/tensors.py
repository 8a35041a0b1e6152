"""Makes a tensor of one `.kd` statement."""

import ast
from dataclasses import replace

from kerneldbg.errors import InputError
from kerneldbg.formats.einnet.schema import ROUTINES
from kerneldbg.formats.kd import blocks, syntax
from kerneldbg.formats.kd.formulas import FormulaReader
from kerneldbg.formats.kd.syntax import error, quote
from kerneldbg.ir.admission import admit_axes
from kerneldbg.ir.nodes import Axis
from kerneldbg.ir.ordering import SORTS, Sort, View
from kerneldbg.ir.program import Compute, Input, Layout, Routine, Tensor, axes_of

Definition = ast.Assign | ast.AnnAssign


def declared(name: str, annotation: ast.expr) -> Input:
    if not isinstance(annotation, ast.Subscript):
        return Input(name, syntax.number_format(annotation), ())
    axes = axes_of(syntax.integers(annotation.slice))
    admit_axes(axes)
    return Input(name, syntax.number_format(annotation.value), axes)


def defined(name: str, statement: Definition, *operands: Tensor) -> Tensor:
    tensors = {each.name: each for each in operands}
    target = statement.targets[0] if isinstance(statement, ast.Assign) else statement.target
    assert statement.value
    match target, statement.value:
        case ast.Name(), ast.Call(func=ast.Name(id="layout")) as call:
            return _layout(name, call, tensors)
        case ast.Name(), ast.Call(func=ast.Name(id="view")) as call:
            base, shape, strides, offset = syntax.arguments(
                call, "base", "shape", "strides", offset=0
            )
            geometry = syntax.integers(shape), syntax.integers(strides), syntax.integer(offset)
            return View.of(name, _operand(base, tensors), *geometry)
        case ast.Name(), ast.Call(func=ast.Name(id=kind)) as call if kind in SORTS:
            return _sort(name, kind, call, tensors)
        case ast.Name(), ast.Call(func=ast.Name(id=kind)) as call if kind in blocks.STATEMENTS:
            return blocks.STATEMENTS[kind](name, call, lambda tree: _operand(tree, tensors))
    axes = (
        tuple(map(_axis, syntax.items(target.slice))) if isinstance(target, ast.Subscript) else ()
    )
    admit_axes(axes)
    if len({axis.name for axis in axes}) < len(axes):
        raise InputError(f"two axes of {name} have one name")
    body = FormulaReader(tensors, axes).typed(statement.value)
    routine = _routine(statement.annotation) if isinstance(statement, ast.AnnAssign) else None
    return Compute(name, body.type, axes, body, routine)


def _axis(tree: ast.expr) -> Axis:
    match tree:
        case ast.Slice(lower=ast.Name(id=name), upper=ast.expr() as stop, step=None):
            return Axis(name, 0, syntax.integer(stop))
        case ast.Slice(lower=ast.Name(id=name), upper=ast.expr() as start, step=ast.expr() as stop):
            return Axis(name, syntax.integer(start), syntax.integer(stop))
    raise error(tree, f"an axis is NAME:STOP or NAME:START:STOP, not {quote(tree)}")


def _routine(tree: ast.expr) -> Routine:
    kind, args = (tree.func, tree.args) if isinstance(tree, ast.Call) else (tree, [])
    if syntax.name(kind) not in ROUTINES.values():
        raise error(
            tree, f"{quote(kind)} is not a routine; there are {', '.join(ROUTINES.values())}"
        )
    return Routine(syntax.name(kind), tuple(map(syntax.integer, args)))


def _operand(tree: ast.expr, tensors: dict[str, Tensor]) -> Tensor:
    tensor = tensors.get(syntax.name(tree))
    if tensor is None or any(axis.start for axis in tensor.axes):
        raise error(tree, f"{quote(tree)} should be a tensor whose axes start at 0")
    return tensor


def _layout(name: str, call: ast.Call, tensors: dict[str, Tensor]) -> Layout:
    operand, *numbers = syntax.arguments(call, "source", "axis", "factor")
    source = _operand(operand, tensors)
    axis, factor = map(syntax.integer, numbers)
    if not (
        0 <= axis < len(source.axes)
        and 0 < factor <= source.shape[axis]
        and source.shape[axis] % factor == 0
    ):
        raise InputError(
            f"the factor must divide an axis of {source.name}, which is {list(source.shape)}"
        )
    return Layout(name, source.type, axes_of(source.shape), source.name, axis, factor)


def _sort(name: str, kind: str, call: ast.Call, tensors: dict[str, Tensor]) -> Sort:
    required = ("source", "kth") if kind.endswith("partition") else ("source",)
    operand, *kth, axis, keys = syntax.arguments(call, *required, axis=-1, keys=None)
    source = _operand(operand, tensors)
    along = None if syntax.is_none(axis) else syntax.integer(axis)
    tensor = Sort.of(name, source, kind, along, *map(syntax.integer, kth))
    if syntax.is_none(keys):
        return tensor
    if _operand(keys, tensors).shape != source.shape:
        raise error(keys, f"the keys should have the shape of {source.name}, {list(source.shape)}")
    return replace(tensor, keys=syntax.name(keys))
