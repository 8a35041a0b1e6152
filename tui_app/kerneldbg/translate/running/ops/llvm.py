"""The LLVM dialect, in a function that is only partly lowered."""

from dataclasses import replace

from kerneldbg.errors import NotRunnableError
from kerneldbg.ir.nodes import cast
from kerneldbg.ir.numbers import INDEX
from kerneldbg.mlir.operation import Operation
from kerneldbg.mlir.types import Type
from kerneldbg.translate.llvm_dialect import instructions, table
from kerneldbg.translate.llvm_dialect.reader import read_instruction
from kerneldbg.translate.llvm_dialect.types import parse_type
from kerneldbg.translate.running import crossing
from kerneldbg.translate.running.lowered import Linker
from kerneldbg.translate.running.machine import TRANSLATIONS, Machine, Results, translates
from kerneldbg.translate.running.values import Shaped, Value
from kerneldbg.translate.scalars import format_of


@translates(*(f"llvm.{name}" for name in table.LOWERED_FROM))
def _arithmetic(machine: Machine, operation: Operation, args: list[Value]) -> Results:
    """As the op that it came from, so that we still know the sizes that it computes."""
    if not operation.result_types[0].format:
        return instruction(machine, operation, args)
    name = table.LOWERED_FROM[operation.name.removeprefix("llvm.")]
    return TRANSLATIONS[name](machine, replace(operation, name=name), args)


@translates("llvm.*")
def instruction(machine: Machine, operation: Operation, args: list[Value]) -> Results:
    if operation.name.removeprefix("llvm.").startswith(table.HINTS):
        return None
    op = read_instruction(operation)
    # Any value will do for poison, and this one is still defined when it has been through memory.
    if op.name in table.CONSTANTS and not machine.builder.keeps_poison:
        op = replace(op, name="mlir.zero")
    written = zip(operation.operands, operation.operand_types, args, strict=True)
    given = {name: (parse_type(declared.text), value) for name, declared, value in written}
    types = [given[name][0] for name in op.operands]
    operands = [crossing.to_llvm(machine, given[name][1], given[name][0]) for name in op.operands]
    result = instructions.emit(machine.builder, op, operands, types, Linker(machine))
    return crossing.from_llvm(machine, result, op.type) if op.result else None


@translates("builtin.unrealized_conversion_cast")
def _cast(machine: Machine, operation: Operation, args: list[Value]) -> Results:
    if len(args) != 1 or len(operation.results) != 1:
        raise NotRunnableError("we follow such a cast only from one value to one")
    (value,) = args
    source, target = operation.types[0], operation.result_types[0]
    if _is_aggregate(target):
        type_ = parse_type(target.text)
        return crossing.from_llvm(machine, crossing.to_llvm(machine, value, type_), type_)
    if _is_aggregate(source) and not target.element:
        return value  # An unranked memref, which is good only for passing on.
    shape = target.static_shape
    if _is_aggregate(source):
        type_ = parse_type(source.text)
        whole = crossing.to_llvm(machine, value, type_)
        if target.kind == "memref":
            return crossing.as_memref(machine, whole, target)
        value = crossing.as_vector(machine, whole, type_, shape)
    elif source.kind != target.kind and (source.element or target.element):
        raise NotRunnableError(f"we cannot follow a cast from {source} to {target}")
    if value.type.bits != (element := format_of(target)).bits:
        raise NotRunnableError(f"{source} and {target} differ in width")
    if isinstance(value, Shaped):
        # A vector with no axes becomes one with a single lane.
        return replace(value if value.rank == len(shape) else value.reshaped(shape), type=element)
    return cast(value, element, "cast" if INDEX in (value.type, element) else "bitcast")


def _is_aggregate(declared: Type) -> bool:
    return declared.kind in ("!llvm.struct", "!llvm.array")
