"""`arith`, `math`, `index` and `affine`, on tensors and on the scalars between them."""

from dataclasses import replace

from kerneldbg.errors import InvalidError, NotRunnableError
from kerneldbg.ir.graph import Value
from kerneldbg.ir.nodes import Const
from kerneldbg.mlir.constants import Dense, Elided
from kerneldbg.mlir.operation import Operation
from kerneldbg.ops import Elementwise, Splat, parameter
from kerneldbg.translate import scalars
from kerneldbg.translate.folding import fold
from kerneldbg.translate.graph.bodies import AFFINE, formulas, literal
from kerneldbg.translate.graph.reader import Reader, Results, reads, static_type


@reads("arith.constant")
def _constant(reader: Reader, operation: Operation, _: list[Value]) -> Results:
    declared, value = operation.result_types[0], operation.attributes["value"]
    if not declared.element:
        return reader.builder.add(Splat(literal(operation)))
    if not isinstance(value, Dense | Elided):
        raise NotRunnableError("its elements are not written in it")
    return reader.builder.constant(
        static_type(declared).type, replace(value, type=declared).array()
    )


@reads(*scalars.OPS, *AFFINE)
def _elementwise(reader: Reader, operation: Operation, operands: list[Value]) -> Results:
    """Arithmetic on known integers is done at once, since sizes and offsets come of it."""
    if len({each.shape for each in operands[operation.name == "arith.select" :]}) > 1:
        raise InvalidError("its operands differ in shape")
    args = [reader.number(each) or parameter(n, each.type) for n, each in enumerate(operands)]
    are_scalars = not any(each.shape for each in operands)
    return [
        reader.builder.add(Splat(each))
        if isinstance(each, Const) and are_scalars
        else reader.builder.add(Elementwise(each), *operands)
        for each in map(fold, formulas(operation, args, {}))
    ]
