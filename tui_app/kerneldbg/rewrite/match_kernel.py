"""The rule that labels a formula with the library routine that computes it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

from kerneldbg.ir.indexes import Linear, linear
from kerneldbg.ir.nodes import Read
from kerneldbg.ir.notation import spell
from kerneldbg.ir.program import Compute, Program, Routine
from kerneldbg.rewrite import base
from kerneldbg.rewrite.base import Rule, require
from kerneldbg.rewrite.kernels import KERNELS, Arrangement, arrange

ELEMENTWISE = "elementwise"
# A formula is bound by memory if it has at most this many terms for each element that it touches.
CHEAP = 3


@dataclass(frozen=True)
class MatchKernel(Rule):
    """Labels a formula as the library's `kernel`, if it is exactly that, window offsets included.

    C[m, n] = sum(A[m, k] * B[n, k] for k)   ->   C[m, n]: Matmul(1, M, N, K, 0, 1) = ...
    """

    name = "match-kernel"
    kernel: str = "matmul"

    def rewrite(self, program: Program, tensor: Compute) -> Program:
        require(not tensor.routine, f"{tensor.name} has been matched already")
        require(
            not any(axis.start for axis in tensor.axes),
            f"an axis of {tensor.name} does not start at 0",
        )
        if self.kernel == ELEMENTWISE:
            touched = tensor.size + sum(program[name].size for name in tensor.operands)
            require(
                tensor.size * tensor.terms <= CHEAP * touched,
                f"{tensor.name} has too much arithmetic for its data",
            )
            return base.replaced(program, tensor, replace(tensor, routine=Routine("ElementWise")))
        found = arrange(tensor, self.kernel)
        term = base.term_of(tensor)
        routine = Routine(found.pattern.routine, _arguments(found, tensor, program))
        body = tensor.body
        if found.operands[0] not in (term.children[0], *term.children[0].children):
            body = body.with_children((term.with_children(term.children[::-1]),))
        return base.replaced(program, tensor, replace(tensor, body=body, routine=routine))

    @classmethod
    def candidates(cls, program: Program, tensor: Compute) -> Iterator[Self]:
        yield from (cls(tensor.name, kernel) for kernel in (*KERNELS, ELEMENTWISE))


def _arguments(found: Arrangement, tensor: Compute, program: Program) -> tuple[int, ...]:
    pattern, hint = found.pattern, "; guide-layout makes it so"
    letters = found.used("".join(pattern.letters))
    single = all(
        len(found.groups[each]) == 1 and not found.groups[each][0].start for each in letters
    )
    require(
        single,
        f"a {pattern.routine} has one variable from 0 for each of {', '.join(letters)}{hint}",
    )
    axis = {letter: found.groups[letter][0] for letter in letters}
    require(
        tuple(axis[each] for each in found.used(pattern.output)) == tensor.axes,
        f"its axes are not in the order {pattern.output}{hint}",
    )

    def fits(read: Read, dims: list[str]) -> bool:
        source, ranges = program[read.tensor], base.all_ranges(tensor)
        if len(dims) != len(read.indexes) or any(each.start for each in source.axes):
            return False
        return all(
            Linear.of(index).strides == {axis[letter].var: 1 for letter in dim}
            if len(dim) == 2
            else linear(index, ranges) == linear(axis[dim].var, ranges)
            and extent == axis[dim].extent
            for index, dim, extent in zip(read.indexes, dims, source.shape, strict=True)
        )

    swapped = []
    for read, dims in zip(found.operands, map(found.used, pattern.operands), strict=True):
        swapped.append(pattern.routine == "Matmul" and not fits(read, dims))
        require(
            fits(read, [*dims[:-2], *dims[:-3:-1]] if swapped[-1] else dims),
            f"{spell(read)} is not laid out as [{', '.join(dims)}]{hint}",
        )
    size = {"b": 1} | {letter: each.extent for letter, each in axis.items()}
    if pattern.routine == "Matmul":
        return size["b"], size["m"], size["n"], size["k"], int(swapped[0]), int(not swapped[1])

    margins = []
    for side, window in pattern.windows:
        outer, inner = window[0], window[1]
        read, number = found.operands[side], found.windows[window]
        margin, length = (
            -Linear.of(read.indexes[number]).constant,
            program[read.tensor].shape[number],
        )
        centred = margin >= 0 and size[outer] == length + 2 * margin - size[inner] + 1
        require(
            centred and (pattern.routine == "Conv" or size[outer] == length),
            f"the window {spell(read.indexes[number])} is not centred",
        )
        margins.append(margin)
    if pattern.routine == "Conv":
        return *margins, 1, 1, 1, 1
    return size["b"], size["m"], margins[0], size["k" if pattern.routine == "G2bmm" else "n"], 1
