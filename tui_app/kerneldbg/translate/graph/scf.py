"""Loops and branches that carry tensors. Those that only count or add scalars are left compiled."""

from collections.abc import Sequence

from kerneldbg.errors import InvalidError, NotRunnableError
from kerneldbg.ir.bounds import check_bounds
from kerneldbg.ir.graph import Graph, Value
from kerneldbg.ir.nodes import cast, op
from kerneldbg.ir.numbers import I64
from kerneldbg.mlir.operation import Operation
from kerneldbg.ops import expand
from kerneldbg.translate.graph.reader import Reader, Results, reads

# Each turn makes its tensors anew, so a loop over tiles or elements is better compiled whole.
MOST_TURNS = 256


def _require_tensors(operation: Operation) -> None:
    if not any(each.kind == "tensor" for each in operation.result_types):
        raise NotRunnableError("it gives no tensor")


def _region(reader: Reader, operation: Operation, n: int, types: Sequence[Value] = ()) -> Graph:
    """A read that lies outside its tensor is no fault in code that is never reached."""
    try:
        check_bounds(expand(region := reader.region(operation, n, types)))
    except InvalidError as error:
        raise NotRunnableError(str(error)) from None
    return region


def _inlined(reader: Reader, region: Graph, args: Sequence[Value]) -> list[Value]:
    return reader.builder.inline(region, *args, *region.inputs[len(args) :])


@reads("scf.if")
def _if(reader: Reader, operation: Operation, operands: list[Value]) -> Results:
    _require_tensors(operation)
    then, otherwise = _region(reader, operation, 0), _region(reader, operation, 1)
    return reader.builder.case(operands[0], [otherwise, then])


@reads("scf.for")
def _for(reader: Reader, operation: Operation, operands: list[Value]) -> Results:
    _require_tensors(operation)
    start, stop, step = map(reader.size, operation.operands[:3])
    if start < 0 or stop < 0 or step < 1 or len(range(start, stop, step)) > MOST_TURNS:
        raise NotRunnableError("it is not a short loop that counts upwards")
    region = _region(reader, operation, 0, [operands[0], *operands[3:]])
    carried = [reader.builder.splat(I64, start), *operands[3:]]
    names = [each.name for each in region.inputs[: len(carried)]]

    def condition(args: list[Value]) -> list[Value]:
        return [reader.builder.elementwise(lambda at: op("lt", at, stop), args[0])]

    def body(args: list[Value]) -> list[Value]:
        counter = reader.builder.elementwise(lambda at: cast(at, operands[0].type), args[0])
        following = reader.builder.elementwise(
            lambda at: op("min", at, stop - step) + step, args[0]
        )
        return [following, *_inlined(reader, region, [counter, *args[1:]])]

    regions = reader.nested(names, carried, condition), reader.nested(names, carried, body)
    return reader.builder.loop(*regions, *carried)[1:]


@reads("scf.while")
def _while(reader: Reader, operation: Operation, operands: list[Value]) -> Results:
    """It carries what the first region gives: the condition, then the values that it passes on."""
    _require_tensors(operation)
    before = _region(reader, operation, 0, operands)
    carried = _inlined(reader, before, operands)
    after, names = _region(reader, operation, 1, carried[1:]), [each.name for each in carried]

    def body(args: list[Value]) -> list[Value]:
        return _inlined(reader, before, _inlined(reader, after, args[1:]))

    regions = reader.nested(names, carried, lambda a: a[:1]), reader.nested(names, carried, body)
    return reader.builder.loop(*regions, *carried)[1:]
