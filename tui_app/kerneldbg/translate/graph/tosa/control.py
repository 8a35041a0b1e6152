"""The branch and the loop."""

from collections.abc import Sequence

from kerneldbg import ops
from kerneldbg.errors import NotRunnableError
from kerneldbg.ir.graph import Value
from kerneldbg.ir.numbers import BOOL
from kerneldbg.mlir.operation import Operation, unprinted_arguments
from kerneldbg.ops.shape_rules import require, require_each
from kerneldbg.translate.graph.reader import Reader, Results, reads


def _truth(reader: Reader, values: Sequence[Value]) -> Value:
    fits = [(each.type, each.size) for each in values] == [(BOOL, 1)]
    require(fits, f"its condition is ({', '.join(map(str, values))}), and not one bool")
    return reader.builder.add(ops.Reshape(()), values[0])


@reads("tosa.cond_if")
def _cond_if(reader: Reader, operation: Operation, operands: list[Value]) -> Results:
    if any(name not in reader.values for name in unprinted_arguments(operation)):
        raise NotRunnableError("its operands are not printed; use --mlir-print-op-generic")
    test, arguments = _truth(reader, operands[:1]), operands[1:]
    require_each(2, regions=operation.regions)
    branches = [reader.region(operation, n, arguments) for n in (1, 0)]
    return reader.builder.case(test, branches, *arguments)


@reads("tosa.while_loop")
def _while_loop(reader: Reader, operation: Operation, operands: list[Value]) -> Results:
    require_each(2, regions=operation.regions)
    (block,) = operation.regions[0]
    condition = reader.nested(
        block.arguments, operands, lambda args: [_truth(reader, reader.run(block, args))]
    )
    return reader.builder.loop(condition, reader.region(operation, 1, operands), *operands)
