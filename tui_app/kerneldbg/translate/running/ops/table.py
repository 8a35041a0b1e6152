"""Any op that the graph route reads, among code that it does not: its expression, as loops."""

from kerneldbg.errors import InvalidError
from kerneldbg.ir import graph
from kerneldbg.ir.nodes import Const
from kerneldbg.mlir.operation import Operation, captured
from kerneldbg.ops import Splat, expand
from kerneldbg.translate.graph.reader import Reader
from kerneldbg.translate.running.expressions import run_program
from kerneldbg.translate.running.machine import ANY, Machine, MisfitError, Results, translates
from kerneldbg.translate.running.values import Shaped, Value

# Shapes and zero points are small.
MOST_FOLDED = 16


@translates(ANY)
def _expressed(machine: Machine, operation: Operation, _: list[Value]) -> Results:
    reader, args = Reader(machine.scope.symbols), []
    builder, reader.is_watched = reader.builder, machine.builder.keeps_poison
    for name in captured(operation):
        value = machine.value(name)
        if isinstance(value, Const):
            reader.values[name] = builder.add(Splat(value))
        elif isinstance(value, Shaped) and value in machine.arrays:
            reader.values[name] = builder.constant(value.type, machine.arrays[value])
        else:
            args.append(value if isinstance(value, Shaped) else machine.splat(value, ()))
            reader.values[name] = builder.input(name, value.type, args[-1].shape)
    try:
        results = reader.read(operation, [*map(reader.value, operation.operands)])
    except InvalidError as error:
        raise MisfitError(str(error)) from None

    def known(value: graph.Value) -> Shaped | None:
        """A later op may need a constant, for a shape or a zero point."""
        is_cheap = not args and (not operation.operands or value.size <= MOST_FOLDED)
        array = builder.array(value) if is_cheap else None
        return None if array is None else machine.stored(value.type, array)

    views = [each for each in map(known, results) if each]
    if len(views) < len(results):
        views = run_program(machine, expand(builder.finish(results)), args)
    pairs = zip(views, operation.result_types, strict=True)
    return [
        view[()] if declared.format and not declared.element else view for view, declared in pairs
    ]
