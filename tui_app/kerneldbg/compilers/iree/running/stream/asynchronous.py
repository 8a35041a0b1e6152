"""`stream.async`: ops on bytes that give new resources, or tie a result to an operand."""

from collections.abc import Sequence

from kerneldbg.compilers.iree.running import launch, resources
from kerneldbg.compilers.iree.running.stream.spelling import Operand, Spelled, means
from kerneldbg.compilers.iree.running.stream.timepoints import REACHED
from kerneldbg.mlir.operation import Operation
from kerneldbg.translate.running.machine import Machine, Results
from kerneldbg.translate.running.values import ZERO, Shaped, Value
from kerneldbg.translate.scalars import format_of


def captures(spelled: Spelled) -> list[Value]:
    """`with(%outer as %inner: type, ...)`"""
    clause = spelled.op.clause("with")
    return [spelled.machine.value(str(item[0])) for item in (clause.items if clause else ())]


@means("stream.async.execute", "stream.async.concurrent")
def _execute(machine: Machine, spelled: Spelled) -> Results:
    timepoints = [REACHED] if spelled.op.name.endswith("execute") else []
    yielded = machine.region(spelled.op, captures(spelled))
    # The sizes of the yielded resources follow them.
    return [*yielded[: len(spelled.op.results) - len(timepoints)], *timepoints]


@means("stream.async.alloca", "stream.tensor.empty")
def _alloca(machine: Machine, spelled: Spelled) -> Results:
    return resources.allocate(machine, spelled.gives[0].size)


@means("stream.async.constant", "stream.tensor.constant")
def _constant(machine: Machine, spelled: Spelled) -> Results:
    return resources.constant(machine, spelled.op.attributes["values"][0], spelled.gives[0].stated)


@means("stream.async.splat", "stream.tensor.splat")
def _splat(machine: Machine, spelled: Spelled) -> Results:
    return resources.splat(machine, spelled.operands[0].scalar, spelled.gives[0].size)


@means("stream.async.cast", "stream.async.barrier")
def _same(_: Machine, spelled: Spelled) -> Results:
    return spelled.operands[0].resource


@means("stream.async.clone", "stream.async.transfer")
def _clone(machine: Machine, spelled: Spelled) -> Results:
    source = resources.part(machine, spelled.operands[0].resource, ZERO, spelled.gives[0].size)
    return resources.copied(machine, source)


@means("stream.async.slice")
def _slice(machine: Machine, spelled: Spelled) -> Results:
    source = spelled.span(spelled.operands[0])
    resources.require_equal(machine, resources.size_of(source), spelled.gives[0].size, "its length")
    return resources.copied(machine, source)


@means("stream.async.fill")
def _fill(machine: Machine, spelled: Spelled) -> Results:
    value, target = spelled.operands
    memory = spelled.writable(target)
    resources.fill(machine, spelled.span(target, memory), value.scalar)
    return memory


def _write(machine: Machine, spelled: Spelled, source: Shaped, target: Operand) -> Shaped:
    memory = spelled.writable(target)
    place = spelled.span(target, memory)
    found, wanted = resources.size_of(place), resources.size_of(source)
    resources.require_equal(machine, found, wanted, "the length of its target")
    machine.copy(source, place)
    return memory


@means("stream.async.update")
def _update(machine: Machine, spelled: Spelled) -> Results:
    update, target = spelled.operands
    source = resources.part(machine, update.resource, ZERO, spelled.takes[0].size)
    return _write(machine, spelled, source, target)


@means("stream.async.copy")
def _copy(machine: Machine, spelled: Spelled) -> Results:
    source, target, length = spelled.operands
    source.numbers.append(length.scalar)
    return _write(machine, spelled, spelled.span(source), target)


@means("stream.async.load", "stream.resource.load", "util.buffer.load")
def _load(machine: Machine, spelled: Spelled) -> Results:
    source, element = spelled.operands[0], format_of(spelled.gives[0].type)
    return resources.cell(machine, source.resource, source.numbers[0], element)[()]


@means("stream.async.store", "stream.resource.store", "util.buffer.store")
def _store(machine: Machine, spelled: Spelled) -> Results:
    value, target = spelled.operands
    memory = spelled.writable(target)
    place = resources.cell(machine, memory, target.numbers[0], value.scalar.type)
    machine.store(place[()], value.scalar)
    return [memory for _ in spelled.op.results]


@means("stream.async.dispatch", "stream.tensor.dispatch")
def _dispatch(machine: Machine, spelled: Spelled) -> Results:
    """Its function takes the operands, and then the results that are tied to none."""
    function, arguments = machine.scope.launched(spelled.op), spelled.arguments
    bound = [each for each in arguments if isinstance(each.value, Shaped)]
    memories = [each.resource for each in bound]
    results: list[Shaped] = []
    fresh: list[Shaped] = []
    untied = [*range(len(bound))]
    for result in spelled.gives:
        if result.tied:
            untied.remove(n := _tied(function, [n for n in untied if bound[n].name == result.tied]))
            memories[n] = spelled.writable(bound[n])
        else:
            fresh.append(resources.allocate(machine, result.size))
        results.append(memories[n] if result.tied else fresh[-1])
    pairs = zip(bound, memories, strict=True)
    bindings = [spelled.span(each, memory) if each.numbers else memory for each, memory in pairs]
    constants = [each.value for each in arguments if not isinstance(each.value, Shaped)]
    launch.launch(machine, function, [*bindings, *fresh], constants)
    return results


def _tied(function: Operation, candidates: Sequence[int]) -> int:
    """A name does not tell which use of a repeated operand is tied, but the function does."""
    return next((n for n in candidates if n in launch.written_bindings(function)), candidates[0])
