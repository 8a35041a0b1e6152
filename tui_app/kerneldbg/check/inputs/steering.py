"""The integer inputs that steer a program, and the values that make each worth running."""

from collections.abc import Iterator
from typing import NamedTuple

from kerneldbg.ir.callees import Case, While
from kerneldbg.ir.indexes import is_static
from kerneldbg.ir.nodes import Read, reads
from kerneldbg.ir.program import Call, Program


class Steering(NamedTuple):
    low: int
    high: int
    # It may count a loop's trips, so a large value would never finish.
    counts: bool = False


TRIPS = Steering(1, 16, counts=True)


def steering(program: Program) -> dict[str, Steering]:
    """By input. One that has several uses gets the widest, unless it counts trips."""
    found: dict[str, Steering] = {}

    def note(name: str, use: Steering) -> None:
        if (element := program[name].type).kind in ("signed", "unsigned"):
            low, high = max(use.low, element.lowest), min(use.high, element.largest)
            use = Steering(int(low), int(high), use.counts)
            found[name] = max(use, found.get(name, use), key=lambda each: (each.counts, each.high))

    for name, use in _uses(program):
        note(name, use)
    for tensor in reversed(program.definitions):
        for name in tensor.operands if tensor.name in found else ():
            note(name, found[tensor.name])
    return {each.name: found[each.name] for each in program.inputs if each.name in found}


def _uses(program: Program) -> Iterator[tuple[str, Steering]]:
    for read in (each for each in program.nodes() if isinstance(each, Read)):
        for index, extent in zip(read.indexes, program[read.tensor].shape, strict=True):
            if extent and not is_static(index):
                yield from ((each.tensor, Steering(0, extent - 1)) for each in reads(index))
    for call in {each.site: each for each in program.calls}.values():
        yield from _arguments(call)


def _arguments(call: Call) -> Iterator[tuple[str, Steering]]:
    callee, arguments = call.site
    if isinstance(callee, Case):
        yield arguments[0], Steering(-1, len(callee.branches))
        arguments = arguments[1:]
    for program in callee.programs.values():
        uses = steering(program)
        if isinstance(callee, While) and program is callee.condition:
            uses = {name: TRIPS for each in program.pruned().tensors for name in each.operands}
        for own, name in zip(program.inputs, arguments, strict=True):
            if own.name in uses:
                yield name, uses[own.name]
