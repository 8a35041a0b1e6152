"""`stream.cmd`: ops that read and write ranges of resources which already exist."""

from dataclasses import replace

from kerneldbg.compilers.iree.running import launch, resources
from kerneldbg.compilers.iree.running.stream.asynchronous import captures
from kerneldbg.compilers.iree.running.stream.spelling import Operand, Spelled, means
from kerneldbg.compilers.iree.running.stream.timepoints import REACHED
from kerneldbg.mlir.tokens import split
from kerneldbg.translate.running.machine import Machine, Results
from kerneldbg.translate.running.values import Shaped

_ACCESSES = ("ro", "wo", "rw")


def _range(machine: Machine, operand: Operand) -> Shaped:
    """`%resource[%offset for %length]`"""
    offset, length = operand.numbers
    return resources.part(machine, operand.resource, offset, length)


@means("stream.cmd.execute", "stream.cmd.serial")
def _execute(machine: Machine, spelled: Spelled) -> Results:
    machine.region(spelled.op, captures(spelled))
    return [REACHED for _ in spelled.op.results]


@means("stream.cmd.concurrent")
def _concurrent(machine: Machine, spelled: Spelled) -> Results:
    """Any order must do. Backwards, a command that relies on an earlier one shows."""
    if body := spelled.op.body:
        commands = [each for each in body.operations if each.name != "stream.yield"]
        machine.run(replace(body, operations=commands[::-1]))
    return None


@means("stream.cmd.fill", "util.buffer.fill")
def _fill(machine: Machine, spelled: Spelled) -> Results:
    value, target = spelled.operands
    resources.fill(machine, _range(machine, target), value.scalar)
    return None


@means("stream.cmd.copy", "util.buffer.copy", "stream.file.read", "stream.file.write")
def _copy(machine: Machine, spelled: Spelled) -> Results:
    *ends, length = spelled.operands
    source, target = (
        resources.part(machine, e.resource, e.numbers[0], length.scalar) for e in ends
    )
    machine.copy(source, target)
    return [REACHED for _ in spelled.op.results]


@means("stream.cmd.flush", "stream.cmd.invalidate")
def _synchronise(machine: Machine, spelled: Spelled) -> Results:
    _range(machine, spelled.operands[0])
    return None


@means("stream.cmd.discard")
def _discard(machine: Machine, spelled: Spelled) -> Results:
    resources.scramble(machine, _range(machine, spelled.operands[0]))
    return None


@means("stream.cmd.dispatch")
def _dispatch(machine: Machine, spelled: Spelled) -> Results:
    items = (item for group in spelled.op.groups("{") for item in group.items)
    ranges = (split(item, ":")[0] for item in items if item[0] in _ACCESSES)
    bindings = [_range(machine, spelled.operands_in(each)[0]) for each in ranges]
    constants = [each.scalar for each in spelled.arguments]
    launch.launch(machine, machine.scope.launched(spelled.op), bindings, constants)
    return None
