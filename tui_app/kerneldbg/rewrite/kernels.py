"""Library kernels as index patterns, and how a sum of products lines up with one."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum

from kerneldbg.ir.indexes import Linear
from kerneldbg.ir.nodes import Axis, Node, Op, Read, Reduce, Var, variables
from kerneldbg.ir.notation import spell
from kerneldbg.ir.program import Compute
from kerneldbg.rewrite import base
from kerneldbg.rewrite.base import RefusedError, require


class Use(Enum):
    """How an operand's indexes use a variable. Up to WINDOW, it is a pattern's count of letters."""

    ABSENT = 0
    PLAIN = 1
    WINDOW = 2
    # In a window and in another index too, as no kernel has it.
    MIXED = 3


# Whether a variable is an axis of the output, and how each operand uses it.
Usage = tuple[bool, Use, Use]


@dataclass(frozen=True)
class Pattern:
    """One letter for each variable. Two letters together are a window: their sum is the index."""

    routine: str
    output: str
    operands: tuple[tuple[str, ...], tuple[str, ...]]

    def usage(self, letter: str) -> Usage:
        left, right = (
            next((Use(len(dim)) for dim in dims if letter in dim), Use.ABSENT)
            for dims in self.operands
        )
        return letter in self.output, left, right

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
    # The formula's product, with its factors in the order of `operands`.
    product: Node

    def used(self, dims: str | tuple[str, ...]) -> list[str]:
        """A matmul with no batch has no axis for it."""
        unbatched = self.pattern.routine == "Matmul" and not self.groups["b"]
        return [dim for dim in dims if not (unbatched and dim == "b")]


def operands_of(tensor: Compute) -> tuple[Read, Read]:
    """Each may be converted on its way to the product."""
    match tensor.body:
        case Reduce(kind="sum", body=Op(name="mul", args=factors)):
            left, right = map(_unconverted, factors)
            if isinstance(left, Read) and isinstance(right, Read):
                return left, right
    raise RefusedError(f"{tensor.name} is not a sum of products of two reads")


def _unconverted(factor: Node) -> Node:
    return factor.args[0] if isinstance(factor, Op) and factor.name == "cast" else factor


def pattern_named(kernel: str) -> Pattern:
    require(kernel in KERNELS, f"no kernel {kernel!r}; there are {', '.join(KERNELS)}")
    return KERNELS[kernel]


def sliding_windows(tensor: Compute, operands: tuple[Read, Read]) -> dict[tuple[int, int], Node]:
    """The indexes that reach an element more than once, by operand and axis."""
    ranges = base.all_ranges(tensor)
    return {
        (side, number): index
        for side, read in enumerate(operands)
        for number, index in enumerate(read.indexes)
        if Linear.of(index).overlaps(ranges)
    }


def arrange(tensor: Compute, kernel: str) -> Arrangement:
    """Tries the factors both ways round."""
    pattern = pattern_named(kernel)
    left, right = operands_of(tensor)
    product = base.term_of(tensor)
    try:
        return _arranged(tensor, pattern, (left, right), product)
    except RefusedError as first:
        swapped = product.with_children(product.children[::-1])
        try:
            return _arranged(tensor, pattern, (right, left), swapped)
        except RefusedError:
            raise first from None


def _arranged(
    tensor: Compute, pattern: Pattern, operands: tuple[Read, Read], product: Node
) -> Arrangement:
    found = sliding_windows(tensor, operands)
    described = ", ".join(map(spell, found.values())) or "none"
    wanted = [side for side, _ in pattern.windows]
    require(
        [side for side, _ in found] == wanted,
        f"a {pattern.routine} has {len(wanted)} sliding windows, and those here are: {described}",
    )

    def use(axis: Axis, side: int) -> Use:
        indexes = enumerate(operands[side].indexes)
        places = [(side, number) for number, index in indexes if axis.name in variables(index)]
        if any(place in found for place in places):
            return Use.WINDOW if len(places) == 1 else Use.MIXED
        return Use.PLAIN if places else Use.ABSENT

    axes = (*tensor.axes, *base.summed_axes(tensor))
    usages = {axis: (axis in tensor.axes, use(axis, 0), use(axis, 1)) for axis in axes}
    groups: dict[str, list[Axis]] = {letter: [] for letter in pattern.letters}
    windows = {}
    for ((_, number), index), (_, letters) in zip(found.items(), pattern.windows, strict=True):
        groups |= _window_groups(index, letters, pattern, usages)
        windows[letters] = number
    sliding = {axis for group in groups.values() for axis in group}
    for axis in axes:
        if axis not in sliding:
            groups[_letter_for(axis, usages[axis], pattern)].append(axis)
    return Arrangement(pattern, operands, groups, windows, product)


def _window_groups(
    index: Node, letters: str, pattern: Pattern, usages: dict[Axis, Usage]
) -> dict[str, list[Axis]]:
    """The one variable that each letter of a window stands for."""
    strides = Linear.of(index).strides
    plain = len(strides) == 2 and all(isinstance(a, Var) and s == 1 for a, s in strides.items())
    require(plain, f"the window {spell(index)} is not the sum of two variables")
    own = [axis for axis in usages if axis.var in strides]
    groups = {
        letter: [axis for axis in own if usages[axis] == pattern.usage(letter)]
        for letter in letters
    }
    require(
        all(len(group) == 1 for group in groups.values()),
        f"the window {spell(index)} is not used as in a {pattern.routine}",
    )
    return groups


def _letter_for(axis: Axis, usage: Usage, pattern: Pattern) -> str:
    """For a variable that is in no window."""
    sliding = "".join(letters for _, letters in pattern.windows)
    free = [letter for letter in pattern.letters if letter not in sliding]
    for letter in free:
        if pattern.usage(letter) == usage:
            return letter
    # A variable with one value may have been simplified out of every index.
    in_output, _, _ = usage
    spare = [letter for letter in free if (letter in pattern.output) == in_output]
    require(
        axis.extent == 1 and spare,
        f"a {pattern.routine} has no variable that is used as {axis.name} is",
    )
    return spare[-1]
