"""Runs a dispatch function where the model calls it, on the model's own memory."""

from collections.abc import Sequence
from dataclasses import replace

from kerneldbg.compilers.iree.running import dispatch, resources
from kerneldbg.compilers.iree.running.bindings import is_binding
from kerneldbg.ir.nodes import Node, op
from kerneldbg.mlir.operation import Operation, walk
from kerneldbg.translate.running.machine import Machine, MisfitError
from kerneldbg.translate.running.values import Shaped, Value, scalar, shaped

_OWN_STATE = ("binding ", "constant ", "id ", "count ", "reads ", "writes ")


def written_bindings(function: Operation) -> set[int]:
    """Of a function whose arguments are its bindings."""
    assert function.body
    names = [name for name, declared in function.body.arguments.items() if is_binding(declared)]
    subspans = (each for each in walk([function]) if each.name == "stream.binding.subspan")
    return {names.index(each.operands[0]) for each in subspans if not _only_reads(each)}


def _only_reads(subspan: Operation) -> bool:
    return "<readonly:" in subspan.result_types[0].text


def launch(
    machine: Machine, function: Operation, bindings: Sequence[Shaped], constants: Sequence[Value]
) -> None:
    """`bindings` are ranges of resources, and `constants` the operands or the push constants."""
    _require_count(function, len(bindings), len(constants))
    machine.state |= {f"binding {n}": _rebased(machine, each) for n, each in enumerate(bindings)}
    machine.state |= {f"constant {n}": scalar(each) for n, each in enumerate(constants)}
    with machine.in_callee():
        dispatch.run_workgroups(machine, function)
    for key in [each for each in machine.state if each.startswith(_OWN_STATE)]:
        del machine.state[key]


def _require_count(function: Operation, bindings: int, constants: int) -> None:
    assert function.body
    taken = [*map(is_binding, function.body.arguments.values())]
    loads = (each for each in walk([function]) if each.name == "hal.interface.constant.load")
    least = max((each.number("ordinal") + 1 for each in loads), default=0)
    if constants < least or (
        taken and (sum(taken), len(taken)) != (bindings, bindings + constants)
    ):
        given = f"{bindings} bindings and {constants} operands"
        raise MisfitError(f"@{function.symbol} does not take {given}")


def _rebased(machine: Machine, memory: Shaped) -> Shaped:
    start = Shaped.dense(memory.type, machine.base(machine.address(memory)), memory.sizes)
    return replace(start, mutable=True, resizable=True)


def claim(machine: Machine, subspan: Operation, memory: Shaped, start: Node, view: Shaped) -> None:
    """A tensor must lie within its binding, and one that is only read apart from those written.

    We read a whole tensor before we write any, which would hide an overlap that tiles do not.
    """
    if not subspan.result_types[0].kind.endswith("dispatch.tensor"):
        return
    place = resources.part(machine, memory, start, resources.bytes_of(view.type, view.sizes))
    own, other = ("reads ", "writes ") if _only_reads(subspan) else ("writes ", "reads ")
    for key, earlier in machine.state.items():
        if key.startswith(other):
            reason = "its dispatch writes to bytes that it reads through another binding"
            resources.require(machine, _apart(machine, place, shaped(earlier)), reason)
    if machine.active[-2].name.endswith(".dispatch"):
        machine.state[f"{own}{subspan.line}"] = place


def _apart(machine: Machine, first: Shaped, second: Shaped) -> Node:
    one, other = machine.position(first), machine.position(second)
    end = op("min", one + resources.size_of(first), other + resources.size_of(second))
    return op("le", end, op("max", one, other))
