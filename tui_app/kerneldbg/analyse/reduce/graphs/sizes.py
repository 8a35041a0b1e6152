"""Smaller sizes for a region. Equal sizes shrink together, and a product follows its factors."""

import itertools
import math
from collections.abc import Iterator, Mapping

import numpy as np

from kerneldbg.analyse.reduce.graphs.region import Half, Region
from kerneldbg.evaluate.arrays import decode
from kerneldbg.ops.movement import Broadcast, Reshape, Transpose

# An axis as short as this is left alone, since a shorter one may mean something else to an op.
SHORT = 4
# After the least size that is free, these are tried. Some faults need a multiple of a block.
ROUND = (4, 8, 16, 32, 64, 128)

Sizes = Mapping[int, int]


class Shrinker:
    def __init__(self, region: Region) -> None:
        self._all = {
            size
            for half in region.halves
            for value in half.values
            if value.name in half.side.variable or value.name in half.side.weighted
            for size in value.shape
        }
        self._fixed = _stated(region, self._all) | _folded_away(region)
        self._factors: dict[int, tuple[int, ...]] = {}
        # An axis before and after a window, a padding or a slice.
        self._links: set[tuple[int, int]] = set()
        for node in (*region.before.nodes, *region.after.nodes):
            for operand, result in itertools.product(node.operands[:1], node.results[:1]):
                if isinstance(node.operator, Reshape):
                    self._factors |= _split(operand.shape, result.shape)
                    self._factors |= _split(result.shape, operand.shape)
                elif not isinstance(node.operator, Transpose | Broadcast):
                    pairs = zip(operand.shape[::-1], result.shape[::-1], strict=False)
                    self._links.update(pairs if operand.rank == result.rank else ())

    @property
    def free(self) -> list[int]:
        """The largest come first, since they make each later trial cheaper."""
        own = self._all - self._fixed - self._factors.keys()
        return sorted((size for size in own if size > SHORT), reverse=True)

    def at_once(self) -> Sizes:
        sizes: Sizes = {}
        for size in reversed(self.free):
            sizes = next(self.smaller(sizes, size), sizes)
        return sizes

    def smaller(self, sizes: Sizes, size: int) -> Iterator[Sizes]:
        """Ways to shrink one more size, the boldest first."""
        taken = {*sizes.values(), *(each for each in self._all if each <= SHORT)}
        least = next(each for each in itertools.count(3) if each not in taken)
        linked = {b if a == size else a for a, b in self._links if size in (a, b)}
        linked = {each for each in linked - {size} if each > 1 and each not in sizes}
        seen = []
        for new in (each for each in (least, *ROUND, size // 2) if each < size):
            scaled = {each: each * new // size for each in linked}
            shifted = {each: each + new - size for each in linked}
            for others in ({}, scaled, shifted):
                made = self._multiplied({**sizes, **others, size: new})
                if min(made.values()) > 0 and self._fixed.isdisjoint(made) and made not in seen:
                    seen.append(made)
                    yield made

    def _multiplied(self, sizes: dict[int, int]) -> Sizes:
        for size, factors in sorted(self._factors.items()):
            if not sizes.keys().isdisjoint(factors):
                sizes[size] = math.prod(sizes.get(each, each) for each in factors)
        return sizes


def _split(whole: tuple[int, ...], parts: tuple[int, ...]) -> dict[int, tuple[int, ...]]:
    """The axes of `whole` that a reshape splits, each with its parts."""
    found, left = {}, [each for each in parts if each > 1]
    for size in whole:
        factors: list[int] = []
        while left and math.prod(factors) < size:
            factors.append(left.pop(0))
        if factors[1:] and math.prod(factors) == size:
            found[size] = tuple(factors)
    return found


def _stated(region: Region, sizes: set[int]) -> set[int]:
    """Those that only one side has built into a number, as a mean's divisor or a score's scale."""
    numbers = np.array([*_numbers(region.before) ^ _numbers(region.after)])
    return {
        size
        for size in sizes
        for count in (size, size - 1)
        for power in (1, -1, 0.5, -0.5)
        if count > 1 and np.isclose(numbers, count**power, rtol=2**-8, atol=0).any()
    }


def _numbers(half: Half) -> set[float]:
    changing = half.side.variable | half.side.weighted
    plain = (e for e in half.values if e.type.is_float and e.size and e.name not in changing)
    arrays = ((each.type, half.side.array(each.name)) for each in plain)
    return {float(decode(bits.flat[0], element)) for element, bits in arrays if bits is not None}


def _folded_away(region: Region) -> set[int]:
    """A pass that rewrote weights may have summed over an axis that only one side's still have."""
    first, second = (
        {size for name in region.own_weights(half) for size in half.side.graph.values[name].shape}
        for half in region.halves
    )
    return first ^ second
