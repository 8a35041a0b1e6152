"""A function on tensors as a Graph."""

from collections.abc import Mapping, Sequence

from kerneldbg.errors import InputError, NotRunnableError
from kerneldbg.ir.graph import Graph, Value
from kerneldbg.ir.names import identifier
from kerneldbg.ir.nodes import Const, Node
from kerneldbg.ir.program import Program
from kerneldbg.mlir.flags import fast_maths
from kerneldbg.mlir.operation import Operation
from kerneldbg.mlir.types import Type, fits, how_to_size, suggested_sizes
from kerneldbg.ops import UNDEFINED, expand
from kerneldbg.translate.faults import FAULTS
from kerneldbg.translate.graph.reader import Reader, unbundled
from kerneldbg.translate.opaque import Tolerant
from kerneldbg.translate.running.scope import Scope

Shapes = Mapping[str, tuple[int, ...]]


def to_graph(
    function: Operation,
    shapes: Shapes | None = None,
    symbols: Sequence[Operation] = (),
    reader: Reader | None = None,
) -> Graph:
    """`shapes` size the dynamic arguments, and `symbols` are the functions that it may call.

    An op that stops us is named with its line, in a NotRunnableError or an InvalidError.
    """
    if not function.body:
        raise NotRunnableError(f"line {function.line}: @{function.symbol} has no body")
    if len(function.regions[0]) > 1:
        raise NotRunnableError(f"line {function.line}: @{function.symbol} has several blocks")
    reader = reader or Tolerant(symbols)
    reader.builder.begin(function.line)
    reader.builder.fast_maths |= fast_maths(Scope(symbols).reached(function))
    declared = function.body.arguments.items()
    try:
        args = [_input(reader, *each, shapes or {}) for each in declared]
    except NotRunnableError as error:
        raise error.suggesting(*suggested_sizes({n: t.shape for n, t in declared})) from None
    try:
        if not (results := reader.run(function.body, args)):
            raise NotRunnableError("it returns nothing")
        return reader.builder.finish(unbundled(results))
    except FAULTS as error:
        raise reader.located(error, function) from error


def to_program(function: Operation) -> Program:
    return expanded(to_graph(function), function)


def expanded(graph: Graph, function: Operation) -> Program:
    """The origins of the result are lines of the file."""
    try:
        return expand(graph)
    except (InputError, NotRunnableError) as error:
        raise NotRunnableError(f"line {function.line}: @{function.symbol}: {error}") from None


def uses_unset(program: Program) -> bool:
    """Whether it reads elements of an empty tensor, which it takes as 0."""
    callees = (each for call in program.calls for each in call.callee.programs.values())
    return any(n.origin == UNDEFINED for n in program.nodes()) or any(map(uses_unset, callees))


def poisoned(program: Program) -> Program:
    """With all bits set in the elements of its empty tensors, as in memory that is unwritten."""

    def visit(node: Node) -> Node:
        if not (isinstance(node, Const) and node.origin == UNDEFINED):
            return node
        return Const(node.type, node.type.decode((1 << node.type.bits) - 1))

    return program.transform(visit)


def _input(reader: Reader, name: str, declared: Type, shapes: Shapes) -> Value:
    place = f"line {reader.builder.line}: {name} is {declared}"
    bare = name.removeprefix("%")
    if not declared.format or (declared.element and declared.kind != "tensor"):
        raise NotRunnableError(f"{place}, not a ranked tensor of a number format that we know")
    shape = shapes.get(identifier(bare), declared.shape)
    if not fits(shape, declared.shape):
        raise InputError(f"{place}, which --shape {bare}={'x'.join(map(str, shape))} is not")
    if None in shape:
        raise NotRunnableError(f"{place}; {how_to_size(bare, shape)}")
    try:
        return reader.builder.input(name, declared.format, [size or 0 for size in shape])
    except InputError as error:
        raise error.at(place) from None
