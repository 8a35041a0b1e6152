"""Where to look in an output that is too large to look everywhere."""

from collections.abc import Iterable

import numpy as np

from kerneldbg.evaluate.positions import position
from kerneldbg.ir.nodes import Const, Op, Read
from kerneldbg.ir.program import Layout, Program
from kerneldbg.native.shared import Array


def periods(programs: Iterable[Program]) -> set[int]:
    """Divisors and paddings: the distances at which something changes."""
    found = set()
    for program in programs:
        for tensor in program.tensors:
            if isinstance(tensor, Layout):
                found |= {tensor.factor, tensor.block}
        for node in program.nodes():
            match node:
                case Op(name="floordiv" | "mod", args=(_, Const(value=divisor))):
                    found.add(abs(int(divisor)))
                case Read():
                    found.update(node.padding)
    return found - {0}


def _landmarks(extent: int, distances: set[int]) -> Array:
    # Powers of two are where vectors and tiles end.
    seams = {0, 2, extent - 1, extent}
    for distance in distances | {1 << n for n in range(3, 11)}:
        last = extent // distance * distance
        seams |= {distance, 2 * distance, 3 * distance, last, extent - distance}
    return np.array(sorted({at for seam in seams for at in (seam - 1, seam) if 0 <= at < extent}))


def sample(shape: tuple[int, ...], distances: set[int], count: int, seed: int) -> Array:
    """Distinct positions. Any first part of them mixes corners, borders, seams and the interior."""
    random = np.random.default_rng(seed)
    # Each row is a corner, a mix of landmarks and chance, or pure chance.
    style = np.arange(count) % 4
    # Corners are few, so only the early rows seek them.
    early = np.arange(count) < 16 << len(shape)
    offsets = []
    for extent in shape:
        end = random.integers(0, 2, count) * (extent - 1)
        anywhere = random.integers(0, extent, count)
        landmark = random.choice(_landmarks(extent, distances), count)
        mixed = np.choose(random.integers(0, 3, count), [end, landmark, anywhere])
        corner = np.where(early, end, mixed)
        column = np.choose(style, [corner, mixed, landmark, anywhere])
        column[:2] = 0, extent - 1
        offsets.append(column)
    positions = position(np.zeros(count, np.int64), offsets, shape)
    return positions[np.sort(np.unique(positions, return_index=True)[1])]
