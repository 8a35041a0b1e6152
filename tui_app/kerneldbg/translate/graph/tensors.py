"""The ops of `tensor` that make tensors, reshape them and look into them."""

import math
from collections.abc import Callable, Sequence

from kerneldbg.errors import InvalidError, NotRunnableError
from kerneldbg.ir.graph import Value
from kerneldbg.ir.nodes import Const, Node
from kerneldbg.ir.numbers import INDEX
from kerneldbg.ir.program import axes_of
from kerneldbg.mlir.operation import Operation
from kerneldbg.ops import Concatenate, Empty, Splat, Structured
from kerneldbg.translate import windows
from kerneldbg.translate.graph.bodies import Body
from kerneldbg.translate.graph.reader import Reader, Results, reads
from kerneldbg.translate.scalars import format_of


def _shape(reader: Reader, operation: Operation, dynamic: Sequence[str] = ()) -> tuple[int, ...]:
    if (declared := operation.result_types[0]).kind != "tensor" or not declared.element:
        raise NotRunnableError(f"{declared} is not a ranked tensor")
    return tuple(map(reader.size, windows.filled(declared.shape, iter(dynamic))))


def _tabulated(
    reader: Reader,
    operation: Operation,
    shape: Sequence[int],
    element: Callable[[Body, Sequence[Node]], Node],
) -> Value:
    axes = axes_of(shape)
    at = tuple(axis.var for axis in axes)
    empty = reader.builder.add(Empty(format_of(operation.result_types[0]), (*shape,)))
    body = Body(reader, axes, [empty])
    if isinstance(formula := element(body, at), Const):
        return reader.builder.add(Splat(formula, (*shape,)))
    return reader.builder.add(Structured(axes, (at,), (formula,)), *body.operands)


def generated(reader: Reader, operation: Operation, shape: Sequence[int]) -> Value:
    """What the op's region gives at each position."""
    return _tabulated(reader, operation, shape, lambda body, at: body.of(operation, at)[0])


@reads("tensor.generate")
def _generate(reader: Reader, operation: Operation, _: list[Value]) -> Results:
    return generated(reader, operation, _shape(reader, operation, operation.operands))


@reads("tensor.extract")
def _extract(reader: Reader, operation: Operation, operands: list[Value]) -> Results:
    def element(body: Body, _: Sequence[Node]) -> Node:
        return body.element(operands[0], [body.element(each, ()) for each in operands[1:]])

    return _tabulated(reader, operation, (), element)


@reads("tensor.empty")
def _empty(reader: Reader, operation: Operation, _: list[Value]) -> Results:
    shape = _shape(reader, operation, operation.operands)
    return reader.builder.add(Empty(format_of(operation.result_types[0]), shape))


@reads("tensor.splat")
def _splat(reader: Reader, operation: Operation, operands: list[Value]) -> Results:
    shape = _shape(reader, operation, operation.operands[1:])
    return reader.builder.broadcast_to(operands[0], shape)


@reads("tensor.from_elements")
def _from_elements(reader: Reader, operation: Operation, operands: list[Value]) -> Results:
    shape = _shape(reader, operation)
    if len(operands) != math.prod(shape):
        raise InvalidError(f"it lists {len(operands)} elements of {math.prod(shape)}")
    if not operands:
        return _empty(reader, operation, operands)
    row = reader.builder.add(
        Concatenate(0), *(reader.builder.reshape(each, [1]) for each in operands)
    )
    return reader.builder.reshape(row, shape)


@reads("tensor.dim")
def _dim(reader: Reader, operation: Operation, operands: list[Value]) -> Results:
    return reader.builder.splat(INDEX, operands[0].shape[reader.size(operation.operands[1])])


@reads("tensor.cast")
def _cast(_: Reader, __: Operation, operands: list[Value]) -> Results:
    return operands[0]


@reads("tensor.reshape", "tensor.collapse_shape", "tensor.expand_shape")
def _reshape(reader: Reader, operation: Operation, operands: list[Value]) -> Results:
    source, sizes = operands[0], operation.result_types[0].shape
    if None not in sizes:
        shape = [*_shape(reader, operation)]
    elif operation.name == "tensor.collapse_shape":
        groups = operation.listed("reassociation")
        shape = [math.prod(source.shape[axis] for axis in group) for group in groups]
    elif written := windows.output_shape(operation):
        shape = [*map(reader.size, written)]
    elif sizes.count(None) == 1:
        rest = source.size // math.prod(size or 1 for size in sizes)
        shape = [rest if size is None else size for size in sizes]
    else:
        shape = reader.array(operands[1]).tolist()
    return reader.builder.reshape(source, shape)
