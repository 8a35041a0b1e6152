"""A model's globals, and the ops by which its tensors cross IREE's calling convention."""

import math
from dataclasses import replace

from kerneldbg.compilers.iree.dialects import tensors_of
from kerneldbg.compilers.iree.running.model import NOTHING
from kerneldbg.errors import NotRunnableError
from kerneldbg.ir.nodes import Const
from kerneldbg.ir.numbers import BOOL, I32
from kerneldbg.mlir.operation import Operation, walk
from kerneldbg.mlir.types import Type
from kerneldbg.translate.running.machine import Machine, Results, translates
from kerneldbg.translate.running.operands import mixed
from kerneldbg.translate.running.ops.arith import literal
from kerneldbg.translate.running.ops.memref import unchanged
from kerneldbg.translate.running.ops.tensor import reshaped
from kerneldbg.translate.running.values import Shaped, Value, shaped
from kerneldbg.translate.scalars import format_of


def _global(op: Operation) -> str:
    return str(op.attributes.get("global", op.symbol)).strip('@"')


@translates("util.global.load")
def _load(machine: Machine, op: Operation, _: list[Value]) -> Results:
    name, declared = _global(op), op.result_types[0]
    if f"@{name}" in machine.state:
        return machine.state[f"@{name}"]
    if declared.kind in ("!hal.device", "!stream.timepoint"):
        return NOTHING
    definition = machine.scope.find(name)
    if not definition or "initial_value" not in definition.attributes:
        raise NotRunnableError(f"no dump up to this one gives @{name} a value")
    value = literal(machine, definition.attributes["initial_value"], declared)
    return replace(value, mutable=False) if isinstance(value, Shaped) else value


@translates("util.global.store")
def _store(machine: Machine, op: Operation, args: list[Value]) -> Results:
    if len(machine.active) > 1 or op not in walk(machine.scope.initialisers):
        raise NotRunnableError("it keeps state from call to call, which no output shows")
    machine.state[f"@{_global(op)}"] = args[0]
    return None


def viewed(machine: Machine, view: Shaped, declared: Type, dynamic: list[Value]) -> Shaped:
    """The same bytes as a tensor of another type."""
    element, sizes = format_of(declared), mixed(declared.shape, iter(dynamic))
    if element.bits != view.type.bits or (element.is_sub_byte and element != view.type):
        if BOOL in (element, view.type):
            raise NotRunnableError(f"it packs {view.type} as {element}")
        result = machine.reinterpreted(view, element, sizes)
    else:
        result = replace(reshaped(machine, view, sizes), type=element)
    if all(isinstance(each, Const) for each in (*view.sizes, *result.sizes)):
        had, has = (math.prod(each.shape) * each.type.bits for each in (view, result))
        if had != has:
            raise NotRunnableError(f"it takes {had} bits as {declared}")
    return result


@translates("hal.tensor.import")
def _import(machine: Machine, op: Operation, args: list[Value]) -> Results:
    declared = tensors_of(op)[-1]
    source = next(each for each in args if isinstance(each, Shaped))
    after = args[args.index(source) + 1 :]
    return viewed(machine, source, declared, after)


@translates("hal.tensor.export", "hal.tensor.alias", "hal.tensor.transients")
def _export(_: Machine, __: Operation, args: list[Value]) -> Results:
    """Where the tensor is kept makes no difference to its elements."""
    return shaped(next(each for each in args if isinstance(each, Shaped)))


translates("hal.tensor.barrier")(unchanged)


@translates(
    "util.null", "hal.devices.get", "hal.device.resolve", "hal.fence.create", "hal.fence.join"
)
def _handle(_: Machine, op: Operation, __: list[Value]) -> Results:
    return [NOTHING] * len(op.results)


@translates("hal.fence.await", "hal.fence.signal", "util.status.check_ok")
def _wait(_: Machine, op: Operation, __: list[Value]) -> Results:
    return [Const(I32, 0)] * len(op.results)
