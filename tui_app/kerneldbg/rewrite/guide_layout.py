"""The rule that lays a sum of products out as a library kernel wants it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

from kerneldbg.ir.indexes import Linear, flatten, ranges_of, unflatten
from kerneldbg.ir.names import Names
from kerneldbg.ir.nodes import Axis, Node, Read, Reduce, index
from kerneldbg.ir.program import Compute, Program, Routine
from kerneldbg.rewrite import base
from kerneldbg.rewrite.base import Rule, require
from kerneldbg.rewrite.kernels import KERNELS, Arrangement, arrange


@dataclass(frozen=True)
class GuideLayout(Rule):
    """Fuses and orders variables as `kernel` has them, copying the operands that need it.

    S[h, w, f] = sum(A[h, w, c] * K[f, c])   ->   T[m, c] = A[m//W, m%W, c];  M[m, f] = sum(T * K)

    No element is copied twice, so a sliding window is never unrolled.
    """

    name = "guide-layout"
    kernel: str = "matmul"

    def rewrite(self, program: Program, tensor: Compute) -> Program:
        found = arrange(tensor, self.kernel)
        names = Names(program.names)
        pattern, groups = found.pattern, found.groups
        fused = {
            letter: Axis(letter, 0, math.prod(a.extent for a in group))
            for letter, group in groups.items()
        }
        require(all(axis.extent for axis in fused.values()), f"{tensor.name} has an empty range")
        values: dict[str, Node] = {}
        for letter, group in groups.items():
            values |= _unfused(fused[letter], group)
        summed = tuple(fused[letter] for letter in pattern.letters if letter not in pattern.output)
        axes = tuple(fused[letter] for letter in found.used(pattern.output))

        copies: list[Compute] = []
        reads = []
        for side in range(2):
            copy, read = _operand(found, side, fused, values, names.numbered("T"), program)
            if _is_identity(copy, program):
                read = replace(read, tensor=found.operands[side].tensor)
            else:
                copies.append(copy)
            reads.append(base.padded_to_fit(read, copy, ranges_of([*axes, *summed])))
        factors = tuple(
            new if isinstance(old, Read) else old.with_children((new,))
            for old, new in zip(found.product.children, reads, strict=True)
        )
        total = Reduce(tensor.type, "sum", summed, found.product.with_children(factors))
        inner = Compute(names.numbered("S"), tensor.type, axes, total)
        where = [_position(groups[axis.name]) for axis in axes]
        in_order = [groups[axis.name] for axis in axes] == [[axis] for axis in tensor.axes]
        require(copies or not in_order, f"{tensor.name} is already laid out as a {pattern.routine}")
        return base.wrapped(program, tensor, inner, where, *copies)

    @classmethod
    def candidates(cls, program: Program, tensor: Compute) -> Iterator[Self]:
        yield from (cls(tensor.name, kernel) for kernel in KERNELS)


def _position(group: list[Axis]) -> Node:
    """The value of the variable that fuses `group`."""
    return flatten([axis.var - axis.start for axis in group], [axis.extent for axis in group])


def _unfused(fused: Axis, group: list[Axis]) -> dict[str, Node]:
    """The value of each variable of `group`, in terms of the one that fuses them."""
    places = unflatten(fused.var, tuple(axis.extent for axis in group))
    return {axis.name: place + axis.start for axis, place in zip(group, places, strict=True)}


def _operand(
    found: Arrangement,
    side: int,
    fused: dict[str, Axis],
    values: dict[str, Node],
    name: str,
    program: Program,
) -> tuple[Compute, Read]:
    """A copy with an axis for each of the pattern's, and the kernel's read of it."""
    read = found.operands[side]
    source = program[read.tensor]
    gather = list(read.indexes)
    axes: list[Axis] = []
    indexes: list[Node] = []
    for dim in found.used(found.pattern.operands[side]):
        if len(dim) == 1:
            axes.append(fused[dim])
            indexes.append(fused[dim].var)
            continue
        # A window keeps the operand's own axis, and with it the padding at its ends.
        number = found.windows[dim]
        own = source.axes[number]
        axes.append(Axis(dim, 0, own.extent))
        starts = sum(found.groups[letter][0].start for letter in dim)
        shift = Linear.of(gather[number]).constant + starts - own.start
        indexes.append(Linear({fused[letter].var: 1 for letter in dim}, shift).node())
        # Marked, since one of the formula's own variables may be called `dim` too.
        marked = replace(axes[-1].var, name=f"#{dim}")
        gather[number] = marked + own.start
        values = values | {marked.name: axes[-1].var}
    copy = base.formula(name, axes, replace(read, indexes=tuple(gather)), values)
    assert isinstance(copy.body, Read)
    body = base.padded_to_fit(copy.body, source, ranges_of(axes))
    return replace(copy, body=body, routine=Routine("ElementWise")), copy[indexes]


def _is_identity(copy: Compute, program: Program) -> bool:
    assert isinstance(copy.body, Read)
    source = program[copy.body.tensor]
    own = tuple(axis.var if axis.extent > 1 else index(0) for axis in copy.axes)
    return (
        copy.body.indexes == own
        and copy.shape == source.shape
        and not any(a.start for a in source.axes)
    )
