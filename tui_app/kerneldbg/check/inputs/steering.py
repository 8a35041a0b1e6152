"""The integer inputs that steer a program, and the values that make each worth running."""

from collections.abc import Iterator
from typing import NamedTuple

from kerneldbg.ir.callees import Case, While
from kerneldbg.ir.indexes import is_static
from kerneldbg.ir.nodes import Const, Node, Op, Read, reads
from kerneldbg.ir.numbers import BOOL
from kerneldbg.ir.program import Call, Compute, Program, Tensor
from kerneldbg.ops.positions import unwrapped


class Steering(NamedTuple):
    low: int
    high: int
    # It may count a loop's trips, so a large value would never finish.
    counts: bool = False
    # Outside this range the program is in error, whereas most programs clamp an index.
    binds: bool = False


TRIPS = Steering(1, 16, counts=True)


def steering(program: Program) -> dict[str, Steering]:
    """By input. One that has several uses gets the widest, or the narrowest that binds it."""
    found: dict[str, Steering] = {}

    def note(name: str, use: Steering) -> None:
        if (element := program[name].type).kind in ("signed", "unsigned"):
            low, high = max(use.low, element.lowest), min(use.high, element.largest)
            use = use._replace(low=int(low), high=int(high))
            found[name] = max(use, found.get(name, use), key=_priority)

    for name, use in _uses(program):
        note(name, use)
    for tensor in reversed(program.definitions):
        if tensor.name in found:
            use = found[tensor.name]
            for name in tensor.operands:
                note(name, use._replace(binds=use.binds and _only_moves(tensor)))
    for name in _masks(program) if program.has_weights or _may_attend(program) else ():
        # A token is compared with zero too, to see whether it is padding.
        if name not in found:
            note(name, Steering(0, 1, binds=True))
    return {each.name: found[each.name] for each in program.inputs if each.name in found}


def _only_moves(tensor: Tensor) -> bool:
    """Otherwise, as with a clip or an argmax, its range is no limit on what goes into it."""
    body = tensor.body if isinstance(tensor, Compute) else None
    return isinstance(body.args[0] if isinstance(body, Op) and body.name == "cast" else body, Read)


def _priority(use: Steering) -> tuple[bool, bool, int]:
    return use.counts, use.binds, -use.high if use.binds else use.high


def _uses(program: Program) -> Iterator[tuple[str, Steering]]:
    for at, size in filter(None, map(unwrapped, program.nodes())):
        yield from ((each.tensor, Steering(0, max(size - 1, 0), binds=True)) for each in reads(at))
    for read in (each for each in program.nodes() if isinstance(each, Read)):
        for index, extent in zip(read.indexes, program[read.tensor].shape, strict=True):
            if extent and not is_static(index):
                yield from ((each.tensor, Steering(0, extent - 1)) for each in reads(index))
    for call in {each.site: each for each in program.calls}.values():
        yield from _arguments(call)


def _may_attend(program: Program) -> bool:
    """However few its weights, a model with a softmax may have an attention mask."""
    exponentials = (isinstance(each, Op) and each.name == "exp" for each in program.nodes())
    return bool(program.constants) and any(exponentials)


def _masks(program: Program) -> Iterator[str]:
    """The inputs that are taken for truth values, or from 1, as an attention mask is."""
    copies = {each.name: each.name for each in program.inputs if each.type.bits > 8}

    def copied(node: Node) -> str | None:
        while isinstance(node, Op) and node.name == "cast":
            node = node.args[0]
        return copies.get(node.tensor) if isinstance(node, Read) else None

    for tensor in program.computes:
        if name := copied(tensor.body):
            copies[tensor.name] = name
    for node in program.nodes():
        match node:
            case (
                Op(name="sub", args=(Const(value=1), flag))
                | Op(name="eq" | "ne", args=(flag, Const(value=0)))
                | Op(name="cast", args=(flag,))
            ) if (node.name != "cast" or node.type == BOOL) and (name := copied(flag)):
                yield name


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
