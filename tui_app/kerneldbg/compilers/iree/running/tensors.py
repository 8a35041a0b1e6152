"""How IREE moves tensors in and out of bindings, and its matmul microkernel."""

from kerneldbg.compilers.iree.dialects import LOADS, STORES
from kerneldbg.compilers.iree.running import microkernel
from kerneldbg.errors import NotRunnableError
from kerneldbg.ir.nodes import Const
from kerneldbg.ir.numbers import I32
from kerneldbg.mlir.operation import Operation
from kerneldbg.translate.running.effects import READS_FIRST
from kerneldbg.translate.running.in_place import may_overwrite
from kerneldbg.translate.running.machine import Machine, Results, translates
from kerneldbg.translate.running.ops.linalg import destination, results_of
from kerneldbg.translate.running.ops.memref import copy, metadata, unchanged
from kerneldbg.translate.running.ops.tensor import insert, sliced, snapshot
from kerneldbg.translate.running.taint import MOVES
from kerneldbg.translate.running.values import Value, scalar, shaped


@translates(*LOADS)
def _load(machine: Machine, op: Operation, args: list[Value]) -> Results:
    part = sliced(machine, op, args[0], op.result_types[0].shape)
    is_as_good = "<readonly:" in op.operand_types[0].text and part.base not in machine.packed
    return part if is_as_good else machine.clone(part)


@translates(*STORES)
def _store(machine: Machine, op: Operation, args: list[Value]) -> Results:
    insert(machine, op, args[0], args[1])
    return None


@translates("iree_linalg_ext.map_scatter", "iree_linalg_ext.map_store")
def _map_store(machine: Machine, op: Operation, args: list[Value]) -> Results:
    source, target = shaped(args[0]), shaped(args[1])
    if not may_overwrite(machine, op, target):
        target = destination(machine, target)
    with machine.loops(source.sizes) as at:
        *position, wanted = map(scalar, machine.region(op, at))
        with machine.when(wanted):
            machine.store(target[position], source[at])
    return results_of(target)


@translates("iree_codegen.ukernel.generic")
def _microkernel(machine: Machine, op: Operation, args: list[Value]) -> Results:
    name = str(op.attributes.get("u_kernel_fn_name", op.pieces[0])).strip('"')
    if name != microkernel.NAME:
        raise NotRunnableError(f"we do not know what {name} computes")
    target = destination(machine, args[2])
    # A tensor has no layout until it is bufferized, so any view of it stands for dense tiles.
    operands = [each if each.mutable else machine.clone(each) for each in map(shaped, args[:2])]
    microkernel.on_views(machine, [*operands, target], args[3:])
    status = [Const(I32, 0)] * (len(op.results) - len(results_of(target)))
    return [*results_of(target), *status]


# An encoding only announces a layout. The pass that applies it changes the types.
translates("iree_encoding.set_encoding", "iree_encoding.unset_encoding")(unchanged)
translates("iree_codegen.load_from_buffer")(snapshot)
translates("iree_codegen.store_to_buffer")(copy)
translates("iree_codegen.extract_strided_metadata")(metadata)
READS_FIRST.update(("iree_codegen.load_from_buffer", "iree_codegen.extract_strided_metadata"))
MOVES.update(("iree_codegen.load_from_buffer", "iree_codegen.store_to_buffer"))
