"""How a dispatch function finds its bindings, its push constants and its workgroup."""

import re
from dataclasses import replace

from kerneldbg.compilers.iree.dialects import held
from kerneldbg.compilers.iree.running import bindings, dispatch, launch
from kerneldbg.errors import NotRunnableError
from kerneldbg.ir.signature import Packing
from kerneldbg.mlir.operation import Operation
from kerneldbg.translate.running.machine import Machine, Results, translates
from kerneldbg.translate.running.operands import mixed, require_row_major
from kerneldbg.translate.running.ops.memref import unchanged
from kerneldbg.translate.running.values import ZERO, Shaped, Value, scalar, shaped
from kerneldbg.translate.scalars import format_of


@translates(*bindings.SUBSPANS)
def _subspan(machine: Machine, operation: Operation, args: list[Value]) -> Results:
    declared = held(operation.result_types[0])
    require_row_major(declared)
    if operation.name.startswith("stream"):
        memory = shaped(args[0])
    else:
        memory = dispatch.binding(machine, operation.number("binding"))
    name, dynamic = bindings.subspan_operands(operation)
    start = scalar(machine.value(name)) if name else ZERO
    sizes = mixed(declared.shape, map(machine.value, dynamic))
    view = replace(Shaped.dense(format_of(declared), memory.base, sizes), mutable=True)
    if memory.resizable:
        launch.claim(machine, operation, memory, start, view)
    if re.match(r"strided<.*offset", "".join(declared.parameters)):
        # Its metadata counts from the start of the binding.
        if packing := Packing.of(view.type):
            base = machine.packed_base(machine.pointer(memory.base), view.type)
            return replace(view, base=base, offset=machine.let(start * packing.per_byte))
        return replace(view, offset=machine.let(start // view.type.size))
    address = machine.address(replace(memory, offset=start))
    return replace(view, base=machine.packed_base(address, view.type))


@translates("hal.interface.constant.load")
def _constant(machine: Machine, operation: Operation, _: list[Value]) -> Results:
    ordinal = operation.number("ordinal")
    return dispatch.constant(machine, ordinal, operation.result_types[0])


@translates("hal.interface.workgroup.id", "hal.interface.workgroup.count")
def _workgroup(machine: Machine, operation: Operation, _: list[Value]) -> Results:
    key = f"{operation.name.rpartition('.')[2]} {dispatch.axis_of(operation)}"
    if key not in machine.state:
        raise NotRunnableError("the function is not a dispatch")
    return machine.state[key]


translates(
    "util.assume.int",
    "util.optimization_barrier",
    "flow.dispatch.workload.ordinal",
    "iree_tensor_ext.dispatch.workload.ordinal",
    "flow.dispatch.tie_shape",
    "iree_codegen.workgroup_count_hint",
)(unchanged)
