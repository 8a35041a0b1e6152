"""`arith`, `math`, `index` and `ub`, on scalars and element by element."""

import math
from collections.abc import Sequence
from dataclasses import replace

from kerneldbg.errors import NotRunnableError
from kerneldbg.ir.nodes import Const, Node, cast, nearest, op, select
from kerneldbg.ir.numbers import BOOL, F32, INDEX
from kerneldbg.lower.llvm.builder import type_name
from kerneldbg.mlir.attributes import Attribute, Dense
from kerneldbg.mlir.constants import Elided
from kerneldbg.mlir.flags import promises
from kerneldbg.mlir.operation import Operation
from kerneldbg.mlir.types import Type
from kerneldbg.translate import scalars
from kerneldbg.translate.running.machine import Machine, Results, translates
from kerneldbg.translate.running.operands import mixed
from kerneldbg.translate.running.values import ZERO, Shaped, Value
from kerneldbg.translate.scalars import format_of


@translates(*scalars.OPS)
def _elementwise(machine: Machine, operation: Operation, args: list[Value]) -> Results:
    def elements(at: Sequence[Node]) -> list[Node]:
        lanes = [machine.let(each[at]) if isinstance(each, Shaped) else each for each in args]
        return _element(machine, operation, lanes)

    if not (views := [each for each in args if isinstance(each, Shaped)]):
        return elements(())
    if views[0].mutable and operation.name == "arith.bitcast":
        return replace(views[0], type=format_of(operation.result_types[0]))
    if any(view.mutable for view in views):
        raise NotRunnableError("its operands are memrefs")
    sizes = views[0].sizes
    if all(stride == ZERO for view in views for stride in view.strides):
        return [machine.splat(each, sizes) for each in elements([ZERO] * len(sizes))]
    results = []
    with machine.loops(sizes) as at:
        for value in elements(at):
            results.append(machine.allocate(value.type, sizes))
            machine.store(results[-1][at], value)
    return results


def _element(machine: Machine, operation: Operation, args: list[Node]) -> list[Node]:
    """Where poison is kept, a formula would lose the op's flags, and the width of an `i1`."""
    results = scalars.apply(operation, args, machine.ranges)
    instruction, element = scalars.OPS[operation.name].instruction, results[0].type
    if machine.builder.keeps_poison and scalars.loses_nan(operation):
        exact = machine.let(scalars.rounded_value(args))
        return [select(op("eq", exact, exact), results[0], machine.poison(element))]
    if not (machine.builder.keeps_poison and instruction) or element.is_narrow:
        return results
    if not (flags := promises(operation)) and element != BOOL:
        return results
    first, *second = (machine.emit(cast(e, F32) if e.type.is_narrow else e) for e in args)
    operands = f"{first}, {second[0].name}" if second else f"{first} to {type_name(element)}"
    value = machine.builder.make(type_name(element), " ".join([instruction, *flags, operands]))
    if element == INDEX:
        return [machine.named(value, INDEX, machine.bounds(results[0]))]
    return [machine.named(value, element)]


def literal(machine: Machine, value: Attribute, declared: Type) -> Value:
    element = format_of(declared)
    if isinstance(value, Dense | Elided):
        view = machine.stored(element, replace(value, type=declared).array())
        return view if declared.element else view[()]
    if not isinstance(value, int | float):
        raise NotRunnableError("its elements are not written in it")
    if declared.element:
        return machine.constant(element, [value], declared.static_shape)
    return nearest(element, value)


@translates("arith.constant")
def _constant(machine: Machine, operation: Operation, _: list[Value]) -> Results:
    return literal(machine, operation.attributes["value"], operation.result_types[0])


@translates("ub.poison")
def _poison(machine: Machine, operation: Operation, _: list[Value]) -> Results:
    declared = operation.result_types[0]
    if not machine.builder.keeps_poison:
        # A NaN shows wherever it goes. In a watched copy, converting one would be a false alarm.
        shows = format_of(declared).has_nan and not machine.scope.watched
        return literal(machine, math.nan if shows else 0, declared)
    poison = machine.poison(format_of(declared))
    return machine.splat(poison, mixed(declared.shape, iter(()))) if declared.element else poison


@translates("index.constant", "index.bool.constant")
def _index_constant(_: Machine, operation: Operation, __: list[Value]) -> Results:
    return Const(BOOL if "bool" in operation.name else INDEX, operation.attributes["value"])
