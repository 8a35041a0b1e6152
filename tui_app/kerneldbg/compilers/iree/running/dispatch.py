"""Calls a dispatch function once for each workgroup, with its tensors laid out in bindings."""

import itertools
from dataclasses import replace

from kerneldbg.compilers.iree import abi
from kerneldbg.compilers.iree.dialects import held
from kerneldbg.compilers.iree.running.bindings import is_binding
from kerneldbg.errors import NotRunnableError
from kerneldbg.ir.buffer import Buffer
from kerneldbg.ir.nodes import Const, Node, cast, index
from kerneldbg.ir.numbers import I32, INDEX
from kerneldbg.ir.signature import Packing
from kerneldbg.lower.llvm import builder as llvm
from kerneldbg.mlir.operation import Operation, walk
from kerneldbg.mlir.types import Type
from kerneldbg.translate.formulas import convert
from kerneldbg.translate.llvm_dialect.model import Function
from kerneldbg.translate.running.control import run_body
from kerneldbg.translate.running.emitter import ALIGNMENT, BYTE
from kerneldbg.translate.running.interface import WHICH_CALL, Interface, Port
from kerneldbg.translate.running.lowered import Callee
from kerneldbg.translate.running.machine import Machine
from kerneldbg.translate.running.tiles import Tiles
from kerneldbg.translate.running.values import ZERO, Shaped, Value, scalar, shaped
from kerneldbg.translate.scalars import format_of

# A lowered function hides its loops, so its time is judged by the bytes that it is given.
STEPS_PER_BYTE = 16
# A dispatch that is given less has too little work to be run in part.
LARGE_BYTES = 256 << 10


def call(machine: Machine, interface: Interface, callee: Callee | None) -> None:
    copies = []
    views = {buffer: machine.buffer(buffer) for buffer in interface.buffers}
    calls = interface.calls or (interface,)
    chosen = cast(views[WHICH_CALL][()], INDEX) % len(calls) if interface.calls else ZERO

    def pick(numbers: list[int]) -> Node:
        """Of a number for each call, that for the call in hand."""
        if len({*numbers}) == 1:
            return index(numbers[0])
        number = machine.emit(machine.constant(INDEX, numbers, [len(numbers)])[[chosen]])
        return machine.named(number, INDEX, (min(numbers), max(numbers)))

    for binding in sorted({port.binding or 0 for port in interface.ports}):
        ports = [[port for port in each.ports if port.binding == binding] for each in calls]
        offsets = [pick([port.offset or 0 for port in same]) for same in zip(*ports, strict=True)]
        machine.state[f"binding {binding}"], written = _binding(machine, ports, offsets, views)
        copies += written
    for n in interface.constants:
        machine.state[f"constant {n}"] = pick([each.constants[n] for each in calls])
    if sum(port.bytes for port in interface.ports) >= LARGE_BYTES:
        machine.tiles = Tiles(machine, None if callee else machine.function)
    if callee:
        _call_lowered(machine, interface, callee)
    else:
        run_workgroups(machine, machine.function)
    for source, target in copies:
        machine.copy(source, target)


def run_workgroups(machine: Machine, function: Operation) -> None:
    """On the bindings and constants that the machine's state holds."""
    counts = _counts(machine, function)
    with machine.loops(counts[::-1]) as ids:
        for axis, count in enumerate(counts):
            machine.state |= {f"id {axis}": ids[2 - axis], f"count {axis}": index(count)}
        run_body(machine, function, _arguments(machine, function))


def _binding(
    machine: Machine, calls: list[list[Port]], offsets: list[Node], views: dict[Buffer, Shaped]
) -> tuple[Shaped, list[tuple[Shaped, Shaped]]]:
    """Its bytes, and the copies that bring its outputs home afterwards."""
    ports, end = calls[0], max(port.end for each in calls for port in each)
    if len(ports) == 1 and not ports[0].packing:
        first, *output = (views[each] for each in ports[0].buffers)
        if output:
            machine.copy(first, output[0])
        place = output[0] if output else first
        start = Shaped(BYTE, place.base, (), (), machine.let(ZERO - offsets[0]))
        return Shaped.dense(BYTE, machine.base(machine.address(start)), [end]), []
    if ports[1:] and any(port.offset is None for port in ports):
        raise NotRunnableError(f"the offsets in binding {ports[0].binding} are not known")
    for each in calls:
        placed = itertools.pairwise(sorted(each, key=lambda port: port.offset or 0))
        if any(one.end > (other.offset or 0) for one, other in placed):
            raise NotRunnableError(f"the tensors in binding {ports[0].binding} overlap")
    memory = machine.allocate(BYTE, [end + ALIGNMENT])
    copies = []
    for port, offset in zip(ports, offsets, strict=True):
        start = replace(memory, offset=offset)
        base = machine.packed_base(machine.address(start), port.type)
        place = Shaped.dense(port.type, base, port.shape)
        for buffer in port.buffers:
            # What a packed output holds beforehand shows the elements that are never written.
            if buffer.role == "input" or (port.packing and port.access == "write"):
                machine.copy(views[buffer], place)
            if buffer.role == "output":
                copies.append((place, views[buffer]))
    return memory, copies


def binding(machine: Machine, number: int) -> Shaped:
    if f"binding {number}" not in machine.state:
        raise NotRunnableError(f"the reference has no binding {number}")
    return shaped(machine.state[f"binding {number}"])


def constant(machine: Machine, ordinal: int, declared: Type) -> Node:
    """One that no hint tells is zero in every stage."""
    value = machine.state.get(f"constant {ordinal}")
    element = format_of(declared)
    if isinstance(value, Node) and not isinstance(value, Const):
        return convert(value, element)
    return Const(element, element.round(value.value) if isinstance(value, Const) else 0)


def _arguments(machine: Machine, function: Operation) -> list[Value]:
    assert function.body
    bindings, ordinals = itertools.count(), itertools.count()
    values: list[Value] = []
    for declared in function.body.arguments.values():
        if not is_binding(declared):
            values.append(constant(machine, next(ordinals), declared))
            continue
        memory = binding(machine, next(bindings))
        if declared.parameters:
            element, base = format_of(tensor := held(declared)), memory.base
            if Packing.of(element) and not memory.type.is_sub_byte:
                base = machine.packed_base(machine.pointer(base), element)
            memory = Shaped.dense(element, base, tensor.static_shape)
        values.append(replace(memory, mutable=True))
    return values


def axis_of(op: Operation) -> int:
    """Of `hal.interface.workgroup.id[0]`."""
    return int(op.attributes["dimension"] if op.generic else str(op.groups("[")[0].pieces[0]))


def _counts(machine: Machine, function: Operation) -> tuple[int, ...]:
    ops = list(walk([function]))
    used = {name for op in ops for name in op.operands}
    ids, counts = (
        {axis_of(op): op for op in ops if op.name.endswith(name) and op.results[0] in used}
        for name in (".workgroup.id", ".workgroup.count")
    )
    if not ids:
        return 1, 1, 1
    hints = [op for op in ops if op.name == "iree_codegen.workgroup_count_hint"]
    if len(hints) == 1 and not hints[0].operands and not hints[0].generic:
        return (*(int(str(item[0])) for item in hints[0].groups("(")[0].items), 1, 1, 1)[:3]
    if known := machine.scope.workgroups:
        return tuple(count if axis in ids else 1 for axis, count in enumerate(known))
    if ids.keys() <= counts.keys():
        # It strides by the count, so one workgroup does all the work.
        return 1, 1, 1
    raise NotRunnableError("the number of workgroups is not known")


def _call_lowered(machine: Machine, interface: Interface, callee: Callee) -> None:
    counts = machine.scope.workgroups if _reads_workgroup(callee.function) else (1, 1, 1)
    if not counts:
        raise NotRunnableError("the number of workgroups is not known")
    numbers = {port.binding or 0 for port in interface.ports}
    pointers = {n: machine.pointer(binding(machine, n).base) for n in numbers}
    pushed = (machine.state.get(f"constant {n}", ZERO) for n in range(abi.MOST_CONSTANTS))
    constants = [machine.emit(convert(scalar(each), I32)).name for each in pushed]
    states = abi.states(machine.builder, pointers, constants, counts)
    # Its loops are hidden, so each workgroup is a tile.
    with machine.loops(counts[::-1]) as ids, machine.tile(None):
        positions: list[llvm.Value] = [machine.emit(each) for each in ids[::-1]]
        abi.call_workgroup(machine.builder, callee.symbol, states, positions)
    machine.steps += STEPS_PER_BYTE * sum(port.bytes for port in interface.ports)


def _reads_workgroup(function: Function) -> bool:
    arguments = function.blocks[0].arguments
    if [each.kind for each in arguments.values()] != ["pointer"] * 3:
        raise NotRunnableError("it does not follow IREE's calling convention")
    return any([*arguments][2] in op.operands for op in function.instructions)
