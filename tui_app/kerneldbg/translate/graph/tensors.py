"""The ops that make tensors and reshape them, and the table of all ops on tensors."""

import math
from collections.abc import Callable

from kerneldbg.errors import InvalidError, NotRunnableError
from kerneldbg.ir.indexes import flatten, is_static, unflatten
from kerneldbg.ir.nodes import Const, Node, index, op, select
from kerneldbg.ir.numbers import BOOL
from kerneldbg.mlir.attributes import Dense
from kerneldbg.mlir.operation import Operation
from kerneldbg.translate.graph.builder import (
    UNDEFINED,
    Builder,
    Value,
    View,
    as_scalar,
    as_size,
    as_view,
)
from kerneldbg.translate.graph.slices import (
    Values,
    extract_slice,
    filled,
    insert_slice,
    pack,
    unpack,
    written_sizes,
)
from kerneldbg.translate.scalars import format_of
from kerneldbg.translate.structure import integers

# A constant becomes a tree of choices, which is no way to hold a model's weights.
MOST_CONSTANTS = 4096


def constant(builder: Builder, operation: Operation, _: Values) -> Value:
    declared, value = operation.result_types[0], operation.attributes["value"]
    element = format_of(declared)
    if not isinstance(value, Dense | int | float):
        raise NotRunnableError("its elements are not written in it")
    numbers = value.values() if isinstance(value, Dense) else [value]
    if len(numbers) > MOST_CONSTANTS:
        raise NotRunnableError(f"it is over the limit of {MOST_CONSTANTS:,} elements")
    nodes = [Const(element, bool(n) if element == BOOL else element.round(n)) for n in numbers]
    return _listed(builder, operation, nodes) if declared.element else nodes[0]


def _listed(builder: Builder, operation: Operation, values: Values) -> Value:
    shape, nodes = result_shape(operation), [as_scalar(each) for each in values]
    if len(nodes) not in (1, math.prod(shape)):
        raise InvalidError(f"it lists {len(nodes)} elements of {math.prod(shape)}")

    def choose(position: Node, start: int, stop: int) -> Node:
        if all(each == nodes[start] for each in nodes[start:stop]):
            return nodes[start]
        middle = (start + stop) // 2
        halves = choose(position, start, middle), choose(position, middle, stop)
        return select(op("lt", position, middle), *halves)

    return builder.tabulate(shape, lambda at: choose(flatten(at, shape), 0, len(nodes)))


def result_shape(operation: Operation, dynamic: Values = ()) -> list[int]:
    if (declared := operation.result_types[0]).kind != "tensor":
        raise NotRunnableError(f"{declared} is not a ranked tensor")
    return filled(declared.shape, iter(dynamic))


def _empty(_: Builder, operation: Operation, args: Values) -> Value:
    nothing = Const(format_of(operation.result_types[0]), 0, origin=UNDEFINED)
    return View.splat(nothing, result_shape(operation, args))


def _extract(_: Builder, __: Operation, args: Values) -> Value:
    source, position = as_view(args[0]), [as_scalar(each) for each in args[1:]]
    if not all(map(is_static, position)):
        raise NotRunnableError("its position depends on data")
    if len(position) != len(source.shape):
        raise InvalidError(f"it needs {len(source.shape)} indexes")
    return source.at(position)


def _reshape(builder: Builder, operation: Operation, args: Values) -> Value:
    source, sizes = as_view(args[0]), operation.result_types[0].shape
    if None not in sizes:
        shape = result_shape(operation)
    elif operation.name == "tensor.collapse_shape":
        groups = operation.listed("reassociation")
        shape = [math.prod(source.shape[axis] for axis in group) for group in groups]
    elif operation.name == "tensor.expand_shape" and args[1:]:
        written = written_sizes(operation.clause("output_shape"))
        shape = filled(written or integers(operation, "static_output_shape"), iter(args[1:]))
    elif sizes.count(None) == 1:
        rest = math.prod(source.shape) // math.prod(size or 1 for size in sizes)
        shape = [rest if size is None else size for size in sizes]
    else:
        raise NotRunnableError("the shape of its result depends on data")
    if math.prod(shape) != math.prod(source.shape):
        raise InvalidError(f"{list(source.shape)} does not fit {shape}")
    return builder.tabulate(
        shape, lambda at: source.at(unflatten(flatten(at, shape), source.shape))
    )


TENSOR_OPS: dict[str, Callable[[Builder, Operation, Values], Value]] = {
    "arith.constant": constant,
    "tensor.empty": _empty,
    "tensor.from_elements": _listed,
    "tensor.splat": lambda _, o, args: View.splat(as_scalar(args[0]), result_shape(o, args[1:])),
    "tensor.dim": lambda _, __, args: index(as_view(args[0]).shape[as_size(args[1])]),
    "tensor.cast": lambda _, __, args: args[0],
    "tensor.extract": _extract,
    "tensor.extract_slice": extract_slice,
    "tensor.insert_slice": insert_slice,
    **{f"tensor.{name}": _reshape for name in ("reshape", "collapse_shape", "expand_shape")},
    **{f"{dialect}.pack": pack for dialect in ("tensor", "linalg")},
    **{f"{dialect}.unpack": unpack for dialect in ("tensor", "linalg")},
}
