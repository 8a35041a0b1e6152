"""`stream.tensor`: resources that still say which tensor they hold.

An encoded tensor lies in row-major order at the start of its resource, as it does for a dispatch
that has not applied the encoding yet. The padding that its size allows for goes unused.
"""

from collections.abc import Sequence

from kerneldbg.compilers.iree.running import resources
from kerneldbg.compilers.iree.running.stream.spelling import Spelled, means
from kerneldbg.ir.nodes import Node, op
from kerneldbg.mlir.tokens import split
from kerneldbg.translate.running.machine import Machine, Results
from kerneldbg.translate.running.values import ONE, ZERO, Shaped, shaped


def _window(
    machine: Machine, whole: Shaped, starts: Sequence[Node], sizes: Sequence[Node]
) -> Shaped:
    for axis, (start, size, limit) in enumerate(zip(starts, sizes, whole.sizes, strict=True)):
        for inside in (op("ge", start, 0), op("le", start + size, limit)):
            resources.require(machine, inside, f"it leaves its tensor along axis {axis}")
    return whole.window(starts, sizes)


def _slice_of(machine: Machine, whole: Shaped, numbers: Sequence[Node]) -> Shaped:
    """`[%start, %start for %size, %size]`"""
    return _window(machine, whole, numbers[: whole.rank], numbers[whole.rank :])


def _element(machine: Machine, whole: Shaped, at: Sequence[Node]) -> Shaped:
    return _window(machine, whole, at, [ONE] * whole.rank).axes(())


@means("stream.tensor.sizeof")
def _sizeof(_: Machine, spelled: Spelled) -> Results:
    declared = spelled.sized(split(spelled.op.pieces, ":")[0])
    return resources.bytes_of(declared.element, declared.sizes)


@means("stream.tensor.import")
def _import(machine: Machine, spelled: Spelled) -> Results:
    result = spelled.gives[0]
    memory = resources.holding(machine, [shaped(spelled.operands[0].value)])
    spelled.tensor(memory := resources.part(machine, memory, ZERO, result.size), result)
    return memory


@means("stream.tensor.export")
def _export(machine: Machine, spelled: Spelled) -> Results:
    tensor = spelled.tensor(spelled.operands[0].resource, spelled.takes[0])
    return machine.clone(tensor) if tensor.base in machine.packed else tensor


@means("stream.tensor.clone", "stream.tensor.encode")
def _clone(machine: Machine, spelled: Spelled) -> Results:
    source = spelled.tensor(spelled.operands[0].resource, spelled.takes[0])
    return resources.holding(machine, [source], spelled.gives[0].size)


@means("stream.tensor.slice")
def _slice(machine: Machine, spelled: Spelled) -> Results:
    source = spelled.operands[0]
    part = _slice_of(machine, spelled.tensor(source.resource, spelled.takes[0]), source.numbers)
    return resources.holding(machine, [part], spelled.gives[0].size)


@means("stream.tensor.fill")
def _fill(machine: Machine, spelled: Spelled) -> Results:
    value, target = spelled.operands
    memory = spelled.writable(target)
    whole = resources.typed(machine, memory, value.scalar.type, spelled.gives[0].sizes)
    machine.fill(_slice_of(machine, whole, target.numbers), lambda _: value.scalar)
    return memory


@means("stream.tensor.update")
def _update(machine: Machine, spelled: Spelled) -> Results:
    update, target = spelled.operands
    source, memory = spelled.tensor(update.resource, spelled.takes[0]), spelled.writable(target)
    whole = spelled.tensor(memory, spelled.gives[0])
    machine.copy(source, _window(machine, whole, target.numbers, source.sizes))
    return memory


@means("stream.tensor.load")
def _load(machine: Machine, spelled: Spelled) -> Results:
    source = spelled.operands[0]
    return _element(machine, spelled.tensor(source.resource, spelled.takes[0]), source.numbers)[()]


@means("stream.tensor.store")
def _store(machine: Machine, spelled: Spelled) -> Results:
    value, target = spelled.operands
    memory = spelled.writable(target)
    place = _element(machine, spelled.tensor(memory, spelled.gives[0]), target.numbers)
    machine.store(place[()], value.scalar)
    return memory


@means("stream.tensor.trace")
def _trace(_: Machine, __: Spelled) -> Results:
    return None
