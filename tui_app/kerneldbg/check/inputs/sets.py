"""A set of inputs, and the plain ways to draw one."""

import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from kerneldbg.caches import cached_property
from kerneldbg.evaluate.arrays import encode
from kerneldbg.ir.numbers import Format
from kerneldbg.ir.program import Tensor
from kerneldbg.native.shared import Array, SharedArray

# Large inputs repeat a block. A prime length lines up with no stride.
PERIOD = 1_000_003
# Drawing takes far longer than multiplying, so more values than this are made from so many.
DRAWN = 32_749

Kind = Literal["given", "exact", "edge", "extreme", "realistic", "passed"]
Draw = Callable[[np.random.Generator, Format, int], Array]
LABELS: dict[Kind, str] = {
    "given": "your inputs",
    "exact": "exact inputs",
    "edge": "edge inputs",
    "extreme": "extreme inputs",
    "realistic": "realistic inputs",
    "passed": "the values that the model passes",
}


@dataclass(frozen=True)
class Probe:
    """The edge values that one input holds, in the order of the positions that see them."""

    name: str
    type: Format
    bits: Array
    # Whether each of those positions sees no other of them, so that it can be blamed on its own.
    alone: bool = True


@dataclass(eq=False)
class Inputs:
    kind: Kind
    arrays: dict[str, SharedArray]
    calls: int = 1
    # The output positions that see the values of interest, where only a few do.
    focus: Mapping[str, Array] = field(default_factory=dict)
    probe: Probe | None = None
    # The elements of each output that the reference leaves undefined, through all calls.
    undefined: Mapping[str, Array] = field(default_factory=dict)
    # Whether a stage runs whole on them where it can. That is so for yours, and one set of ours.
    leads: bool = False
    # They are for the stage as built for other calls, and need not fit it as it stands.
    apart: bool = False

    @cached_property
    def digest(self) -> int:
        """The same for the same values, whichever process made them."""
        return hash((self.kind, *(zlib.crc32(each.array.data) for each in self.arrays.values())))

    @property
    def are_ordinary(self) -> bool:
        """Whether they are such as a kernel meets in use, and so show how precise it is."""
        return self.kind in ("given", "realistic")

    @property
    def are_unusual(self) -> bool:
        """Whether they were made to seek a corner."""
        return self.kind in ("edge", "extreme")

    @property
    def bits(self) -> dict[str, Array]:
        return {name: shared.array for name, shared in self.arrays.items()}

    def of_calls(self, calls: Array) -> dict[str, SharedArray]:
        return {n: SharedArray.holding(a.type, a.array[calls]) for n, a in self.arrays.items()}

    def without(self, calls: Array) -> "Inputs":
        """Each of those calls becomes a copy of one that stays."""
        sources = np.where(calls, calls.argmin(), np.arange(self.calls))
        return replace(self, arrays=self.of_calls(sources))

    def unsigned(self) -> "Inputs | None":
        """With the complement of each negative integer. None if it has none."""
        changed = {
            name: SharedArray.holding(each.type, np.maximum(each.array, ~each.array))
            for name, each in self.arrays.items()
            if each.type.kind == "signed" and (each.array < 0).any()
        }
        return replace(self, arrays=self.arrays | changed) if changed else None


def normals(random: np.random.Generator, count: int) -> Array:
    """About normally distributed, and all distinct."""
    if count <= DRAWN:
        return random.standard_normal(count)
    rounds = -(-count // DRAWN)
    factors = random.uniform(7 / 8, 9 / 8, rounds) * random.choice([-1, 1], rounds)
    return np.outer(factors, random.standard_normal(DRAWN)).reshape(-1)[:count]


def integers(limit: int) -> Draw:
    """Never zero, so that every term counts."""

    def draw(random: np.random.Generator, element: Format, count: int) -> Array:
        if element.kind == "bool":
            return random.integers(0, 2, count)
        drawn = min(count, DRAWN)
        values = random.integers(1, min(limit, int(element.largest)), drawn, endpoint=True)
        if element.is_signed:
            values *= random.choice(np.array([-1, 1], np.int8), drawn)
        if count == drawn:
            return values
        # Each round starts at a place of its own, so that no two are alike.
        twice, starts = np.tile(values.astype(np.int32), 2), random.permutation(DRAWN)
        return np.concatenate([twice[e : e + DRAWN] for e in starts[: -(-count // DRAWN)]])[:count]

    return draw


def normal(sign: int = 0, scale: float = 1, independent: bool = False) -> Draw:
    """Full mantissas, of one sign if `sign` says so. Integers take their whole range."""

    def draw(random: np.random.Generator, element: Format, count: int) -> Array:
        if element.is_float:
            # Values of a few bits come scaled to fill their range.
            spread = element.largest / 3 if element.is_sub_byte else 1
            # In place, since fresh pages for a copy cost as much as the drawing.
            values = random.standard_normal(count) if independent else normals(random, count)
            if sign or not element.is_signed:
                np.abs(values, out=values)
            values *= scale * spread * (sign if sign and element.is_signed else 1)
            return values
        low, high = int(element.lowest), int(element.largest)
        if sign > 0:
            low = 0
        elif sign < 0 and low:
            high = -1
        return random.integers(low, high, count, np.int64 if low else np.uint64, endpoint=True)

    return draw


def generate(
    tensor: Tensor, calls: int, draws: list[Draw], seed: list[int], meant: Format | None = None
) -> SharedArray:
    """Each of `draws` fills an equal share, in memory order. Its bits may be `meant` as a float."""
    random, element = np.random.default_rng(seed), meant or tensor.type
    shared = SharedArray(tensor.type, tensor.shape, calls)
    shares = np.array_split(shared.array.reshape(-1), len(draws))
    for share, draw in zip(shares, draws, strict=True):
        fill(share, encode(draw(random, element, min(len(share), PERIOD)), element))
    return shared


def fill(target: Array, block: Array) -> None:
    """With as many copies as it takes. `np.resize` would first make them all somewhere else."""
    for start in range(0, len(target), len(block) or 1):
        target[start : start + len(block)] = block[: len(target) - start]
