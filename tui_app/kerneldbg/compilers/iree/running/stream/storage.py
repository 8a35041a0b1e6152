"""Where resources come from and how they are divided: allocations, constants and views."""

import functools

from kerneldbg.compilers.iree.running import resources
from kerneldbg.compilers.iree.running.stream.spelling import Spelled, means
from kerneldbg.compilers.iree.running.stream.timepoints import REACHED
from kerneldbg.ir.nodes import Const, Node, op
from kerneldbg.ir.numbers import BOOL
from kerneldbg.mlir.tokens import Group, split
from kerneldbg.translate.running.machine import Machine, Results
from kerneldbg.translate.running.values import ZERO, scalar


@means("stream.resource.alloc", "stream.resource.alloca", "util.buffer.alloc")
def _allocate(machine: Machine, spelled: Spelled) -> Results:
    """An `alloca` that awaits a timepoint has `=>` in place of the colon."""
    pieces = spelled.op.pieces
    start = next(n for n, each in enumerate(pieces) if each in (":", "=>"))
    memory = resources.allocate(machine, spelled.sized(pieces[start + 1 :]).size)
    if spelled.op.name == "stream.resource.alloc" and "uninitialized" not in pieces:
        resources.fill(machine, memory, Const(memory.type, 0))
    return (memory, REACHED) if spelled.op.name.endswith("alloca") else memory


@means("stream.resource.dealloca", "util.buffer.dealloc")
def _deallocate(machine: Machine, spelled: Spelled) -> Results:
    resources.scramble(machine, spelled.operands[0].resource)
    return [REACHED for _ in spelled.op.results]


@means("stream.resource.size", "util.buffer.size")
def _size(_: Machine, spelled: Spelled) -> Results:
    return resources.size_of(spelled.operands[0].resource)


@means("stream.resource.subview", "util.buffer.subspan", "util.buffer.slice")
def _subview(machine: Machine, spelled: Spelled) -> Results:
    source = spelled.operands[0]
    view = resources.part(machine, source.resource, source.numbers[0], spelled.gives[0].size)
    return resources.copied(machine, view) if spelled.op.name.endswith("slice") else view


@means("stream.resource.try_map")
def _try_map(machine: Machine, spelled: Spelled) -> Results:
    """It succeeds, as it does on a CPU."""
    source = spelled.operands[0]
    view = resources.part(machine, source.resource, source.numbers[0], spelled.gives[1].size)
    return Const(BOOL, True), view


@means("stream.file.constant")
def _file(machine: Machine, spelled: Spelled) -> Results:
    source = spelled.operands[0]
    return resources.part(machine, source.resource, *source.numbers)


@means("util.buffer.constant")
def _buffer(machine: Machine, spelled: Spelled) -> Results:
    return resources.constant(machine, spelled.op.attributes["values"][-1])


@means("stream.resource.constants")
def _constants(machine: Machine, spelled: Spelled) -> Results:
    sizes = [spelled.sized(each).size for each in split(spelled.op.pieces)]
    pairs = zip(spelled.op.attributes["values"], sizes, strict=True)
    return [*(resources.constant(machine, value, size) for value, size in pairs), REACHED]


@means("stream.resource.pack")
def _pack(machine: Machine, spelled: Spelled) -> Results:
    """Slices share memory unless they live at the same time, so a wrong lifetime shows here."""
    clause = spelled.op.clause("slices")
    base = [*spelled.numbers(spelled.op.clause("offset")), ZERO][0]
    listed = clause.pieces[0] if clause else None
    placed: list[tuple[int, int, Node]] = []
    offsets = []
    for lifetime, _, size in listed.items if isinstance(listed, Group) else ():
        assert isinstance(lifetime, Group)
        first, last = (int(str(each[0])) for each in lifetime.items)
        start = _highest(machine, [end for a, b, end in placed if a <= last and first <= b])
        end = start + resources.aligned(scalar(machine.value(str(size))))
        placed.append((first, last, machine.let(end)))
        offsets.append(base + start)
    return [_highest(machine, [end for _, _, end in placed]), *offsets]


def _highest(machine: Machine, ends: list[Node]) -> Node:
    return functools.reduce(lambda a, b: machine.let(op("max", a, b)), ends, ZERO)


@means("util.align")
def _align(_: Machine, spelled: Spelled) -> Results:
    value, alignment = (each.scalar for each in spelled.operands)
    return (value + alignment - 1) & (alignment * -1)
