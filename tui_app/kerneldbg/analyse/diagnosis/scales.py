"""Finds the scales in a formula, however its source spread them over their blocks."""

from collections.abc import Iterator
from dataclasses import dataclass

from kerneldbg.ir.nodes import (
    Node,
    Op,
    Read,
    Reduce,
    Var,
    reads,
    reduced_axes,
    substitute,
    transform,
    walk,
)
from kerneldbg.ir.numbers import INDEX
from kerneldbg.ir.program import Compute, Program, Tensor


@dataclass(frozen=True)
class Scale:
    """`factor` stands in the formula of `user`. `spelled` is its value in terms of `read` alone."""

    user: str
    factor: Node
    spelled: Node
    read: Read
    tensor: Tensor


def scales(program: Program) -> list[Scale]:
    """A scale is a factor that stays the same over a run of terms, or else of elements."""
    found = []
    has_sub_bytes = any(each.type.is_sub_byte for each in program.nodes())
    for user in program.computes:
        running = {each.name for each in reduced_axes(user.body) or user.axes if each.extent > 1}
        for factor in dict.fromkeys(_factors(user.body)):
            spelled = _spelled(factor, program)
            read, types = reads(spelled)[0], {each.type for each in walk(spelled)}
            # Beside narrower values, an 8-bit float may scale a block's whole sum.
            by_type = any(
                not each.has_zero or (has_sub_bytes and each.is_float and each.bits == 8)
                for each in types
            )
            repeats = not running <= set(_stepping(read))
            if (by_type or repeats) and not any(each.is_sub_byte for each in types):
                found.append(Scale(user.name, factor, spelled, read, program[read.tensor]))
    return found


def _factors(node: Node) -> Iterator[Node]:
    multiplies = isinstance(node, Op) and node.name in ("mul", "div") and node.type != INDEX
    for child in node.children:
        if not _is_of_one_element(child):
            yield from _factors(child)
        elif multiplies:
            yield child


def _is_of_one_element(node: Node) -> bool:
    """Whether it is a function of one element of one tensor, and of nothing else."""

    def leaves(each: Node) -> set[Node]:
        if isinstance(each, Read | Var | Reduce):
            return {each}
        return set().union(*map(leaves, each.children))

    found = leaves(node)
    return len(found) == 1 and isinstance(found.pop(), Read)


def _spelled(factor: Node, program: Program) -> Node:
    """With what only moves or converts it written out, as far back as where it is stored."""
    read = reads(factor)[0]
    tensor = program[read.tensor].spelled()
    if not isinstance(tensor, Compute) or read.padding or not _is_of_one_element(tensor.body):
        return factor
    body = tensor.body
    rounds = body.type.is_narrow and isinstance(body, Op) and body.name != "bitcast"
    if rounds or tensor.name in program.outputs:
        return factor
    inner = substitute(body, {a.name: at for a, at in zip(tensor.axes, read.indexes, strict=True)})
    return _spelled(transform(factor, lambda each: inner if each == read else each), program)


def _stepping(node: Node) -> Iterator[str]:
    """The variables whose every step moves it."""
    if isinstance(node, Var):
        yield node.name
    elif not (isinstance(node, Op) and node.name == "floordiv"):
        for child in node.children:
            yield from _stepping(child)
