"""Library kernels as index patterns, and how a sum of products lines up with one."""

from __future__ import annotations

import itertools
from dataclasses import dataclass

from kerneldbg.ir.indexes import Linear, Ranges, interval
from kerneldbg.ir.nodes import Axis, Node, Op, Read, Reduce, Var, variables
from kerneldbg.ir.notation import spell
from kerneldbg.ir.program import Compute
from kerneldbg.rewrite import base
from kerneldbg.rewrite.base import RefusedError, require


@dataclass(frozen=True)
class Pattern:
    """One letter for each variable. Two letters together are a window: their sum is the index."""

    routine: str
    output: str
    operands: tuple[tuple[str, ...], tuple[str, ...]]

    def signature(self, letter: str) -> tuple[object, ...]:
        return letter in self.output, *(
            next((len(d) for d in dims if letter in d), 0) for dims in self.operands
        )

    @property
    def letters(self) -> list[str]:
        return list(dict.fromkeys("".join([self.output, *self.operands[0], *self.operands[1]])))

    @property
    def windows(self) -> list[tuple[int, str]]:
        return [
            (side, dim) for side, dims in enumerate(self.operands) for dim in dims if len(dim) == 2
        ]


KERNELS = {
    "matmul": Pattern("Matmul", "bmn", (("b", "m", "k"), ("b", "n", "k"))),
    "conv": Pattern("Conv", "nfhw", (("n", "c", "hr", "ws"), ("f", "c", "r", "s"))),
    "g2bmm": Pattern("G2bmm", "bmw", (("b", "m", "k"), ("b", "mw", "k"))),
    "gbmm": Pattern("Gbmm", "bmn", (("b", "m", "w"), ("b", "mw", "n"))),
}


@dataclass(frozen=True)
class Arrangement:
    """The variables that each letter stands for, and the index of each window in its operand."""

    pattern: Pattern
    operands: tuple[Read, Read]
    groups: dict[str, list[Axis]]
    windows: dict[str, int]

    def used(self, dims: str | tuple[str, ...]) -> list[str]:
        """A matmul with no batch has no axis for it."""
        return [
            dim
            for dim in dims
            if dim != "b" or self.groups["b"] or self.pattern.routine != "Matmul"
        ]


def operands_of(tensor: Compute) -> tuple[Read, Read]:
    """Each may be converted on its way to the product."""
    body = tensor.body
    if (
        isinstance(body, Reduce)
        and body.kind == "sum"
        and isinstance(body.body, Op)
        and body.body.name == "mul"
    ):
        left, right = (
            arg.args[0] if isinstance(arg, Op) and arg.name == "cast" else arg
            for arg in body.body.args
        )
        if isinstance(left, Read) and isinstance(right, Read):
            return left, right
    raise RefusedError(f"{tensor.name} is not a sum of products of two reads")


def overlaps(index: Node, ranges: Ranges) -> bool:
    """Whether two values of its variables can give it one value."""
    reach = 0
    for atom, stride in sorted(Linear.of(index).strides.items(), key=lambda term: abs(term[1])):
        low, high = interval(atom, ranges)
        if low < high and abs(stride) <= reach:
            return True
        reach += abs(stride) * (high - low)
    return False


def arrange(tensor: Compute, kernel: str) -> Arrangement:
    require(kernel in KERNELS, f"no kernel {kernel!r}; there are {', '.join(KERNELS)}")
    left, right = operands_of(tensor)
    try:
        return _arranged(tensor, KERNELS[kernel], (left, right))
    except RefusedError as first:
        try:
            return _arranged(tensor, KERNELS[kernel], (right, left))
        except RefusedError:
            raise first from None


def _arranged(tensor: Compute, pattern: Pattern, operands: tuple[Read, Read]) -> Arrangement:
    ranges, axes = base.all_ranges(tensor), (*tensor.axes, *base.summed_axes(tensor))
    found = [
        (side, n)
        for side, read in enumerate(operands)
        for n, each in enumerate(read.indexes)
        if overlaps(each, ranges)
    ]
    described = ", ".join(spell(operands[side].indexes[n]) for side, n in found) or "none"
    wanted = [side for side, _ in pattern.windows]
    require(
        [side for side, _ in found] == wanted,
        f"a {pattern.routine} has {len(wanted)} sliding windows, and those here are: {described}",
    )

    def signature(axis: Axis) -> tuple[object, ...]:
        ways = (
            [
                1 + ((side, n) in found)
                for n, each in enumerate(read.indexes)
                if axis.name in variables(each)
            ]
            for side, read in enumerate(operands)
        )
        return axis in tensor.axes, *(
            3 if 2 in way and len(way) > 1 else max(way, default=0) for way in ways
        )

    groups: dict[str, list[Axis]] = {letter: [] for letter in pattern.letters}
    for (side, number), (_, letters) in zip(found, pattern.windows, strict=True):
        index = operands[side].indexes[number]
        strides = Linear.of(index).strides
        plain = len(strides) == 2 and all(isinstance(a, Var) and s == 1 for a, s in strides.items())
        require(plain, f"the window {spell(index)} is not the sum of two variables")
        for axis, letter in itertools.product(axes, letters):
            if axis.var in strides and signature(axis) == pattern.signature(letter):
                groups[letter].append(axis)
        require(
            all(len(groups[letter]) == 1 for letter in letters),
            f"the window {spell(index)} is not used as in a {pattern.routine}",
        )
    sliding = "".join(letters for _, letters in pattern.windows)
    for axis in (axis for axis in axes if not any(axis in group for group in groups.values())):
        fitting = [
            each
            for each in pattern.letters
            if each not in sliding and pattern.signature(each) == signature(axis)
        ]
        # A variable with one value may have been simplified out of every index.
        spare = [
            each
            for each in pattern.letters
            if each not in sliding and (each in pattern.output) == (axis in tensor.axes)
        ]
        require(
            fitting or (axis.extent == 1 and spare),
            f"a {pattern.routine} has no variable that is used as {axis.name} is",
        )
        groups[(fitting or spare[-1:])[0]].append(axis)
    windows = {
        letters: number for (_, number), (_, letters) in zip(found, pattern.windows, strict=True)
    }
    return Arrangement(pattern, operands, groups, windows)
