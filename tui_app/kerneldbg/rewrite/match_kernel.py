"""The rule that labels a formula with the library routine that computes it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

from kerneldbg.ir.indexes import Linear, Ranges, linear
from kerneldbg.ir.nodes import Axis, Node, Read
from kerneldbg.ir.notation import spell
from kerneldbg.ir.program import Compute, Program, Routine, Tensor
from kerneldbg.rewrite import base
from kerneldbg.rewrite.base import Rule, require
from kerneldbg.rewrite.kernels import KERNELS, Arrangement, arrange

ELEMENTWISE = "elementwise"
# A formula is bound by memory if it has at most this many terms for each element that it touches.
CHEAP = 3
_HINT = "; guide-layout makes it so"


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
        routine = Routine(found.pattern.routine, _arguments(found, tensor, program))
        body = tensor.body.with_children((found.product,))
        return base.replaced(program, tensor, replace(tensor, body=body, routine=routine))

    @classmethod
    def candidates(cls, program: Program, tensor: Compute) -> Iterator[Self]:
        yield from (cls(tensor.name, kernel) for kernel in (*KERNELS, ELEMENTWISE))


def _arguments(found: Arrangement, tensor: Compute, program: Program) -> tuple[int, ...]:
    """The routine's `args`, in EinNet's order."""
    pattern = found.pattern
    axes = _axis_of_each_letter(found, tensor)
    ranges = base.all_ranges(tensor)
    transposed = []
    for read, dims in zip(found.operands, map(found.used, pattern.operands), strict=True):
        source = program[read.tensor]
        flipped = pattern.routine == "Matmul" and not _fits(read, source, dims, axes, ranges)
        order = [*dims[:-2], dims[-1], dims[-2]] if flipped else dims
        require(
            _fits(read, source, order, axes, ranges),
            f"{spell(read)} is not laid out as [{', '.join(dims)}]{_HINT}",
        )
        transposed.append(flipped)
    size = {"b": 1} | {letter: axis.extent for letter, axis in axes.items()}
    if pattern.routine == "Matmul":
        # The pattern has its right operand as [n, k], which the library calls transposed.
        left, right = transposed
        return size["b"], size["m"], size["n"], size["k"], int(left), int(not right)
    margins = [_margin(found, side, window, size, program) for side, window in pattern.windows]
    if pattern.routine == "Conv":
        return *margins, 1, 1, 1, 1
    return size["b"], size["m"], margins[0], size["k" if pattern.routine == "G2bmm" else "n"], 1


def _axis_of_each_letter(found: Arrangement, tensor: Compute) -> dict[str, Axis]:
    pattern = found.pattern
    groups = {letter: found.groups[letter] for letter in found.used("".join(pattern.letters))}
    require(
        all(len(group) == 1 and not group[0].start for group in groups.values()),
        f"a {pattern.routine} has one variable from 0 for each of {', '.join(groups)}{_HINT}",
    )
    axes = {letter: group[0] for letter, group in groups.items()}
    require(
        tuple(axes[letter] for letter in found.used(pattern.output)) == tensor.axes,
        f"its axes are not in the order {pattern.output}{_HINT}",
    )
    return axes


def _fits(
    read: Read, source: Tensor, dims: list[str], axes: dict[str, Axis], ranges: Ranges
) -> bool:
    """Whether `read` takes the whole of `source`, with its indexes in the order of `dims`."""
    if len(dims) != len(read.indexes) or any(axis.start for axis in source.axes):
        return False

    def index_fits(index: Node, dim: str, extent: int) -> bool:
        if len(dim) == 2:
            return Linear.of(index).strides == {axes[letter].var: 1 for letter in dim}
        return linear(index, ranges) == linear(axes[dim].var, ranges) and extent == axes[dim].extent

    return all(map(index_fits, read.indexes, dims, source.shape))


def _margin(
    found: Arrangement, side: int, window: str, size: dict[str, int], program: Program
) -> int:
    """How far a window reaches beyond its operand, which must be the same at both ends."""
    read, number = found.operands[side], found.windows[window]
    index = read.indexes[number]
    length = program[read.tensor].shape[number]
    positions, width = (size[letter] for letter in window)
    margin = -Linear.of(index).constant
    centred = margin >= 0 and positions == length + 2 * margin - width + 1
    require(
        centred and (found.pattern.routine == "Conv" or positions == length),
        f"the window {spell(index)} is not centred",
    )
    return margin
