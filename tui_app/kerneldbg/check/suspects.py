"""The elements on which two compiled stages disagree. Rounding alone may be the cause."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from kerneldbg.check.arrays import decode, same
from kerneldbg.native.shared import Array, SharedArray

# How many are put to the reference, for each way of measuring a gap.
JUDGED = 128


@dataclass(frozen=True)
class Suspects:
    """`gaps` are the distances between the two values, and `sizes` the baseline's magnitudes."""

    positions: Array
    gaps: Array
    sizes: Array

    @staticmethod
    def between(actual: SharedArray, baseline: SharedArray) -> Suspects:
        ours, theirs = (decode(each.array, each.type).reshape(-1) for each in (actual, baseline))
        positions = np.flatnonzero(~same(ours, theirs))
        with np.errstate(all="ignore"):
            expected = theirs[positions].astype(np.float64)
            gaps = np.nan_to_num(abs(ours[positions] - expected), nan=np.inf, copy=False)
        return Suspects(positions, gaps, abs(expected))

    def worst(self) -> Array:
        """The widest gaps, both absolute and relative: a small value may be wholly wrong."""
        if len(self.positions) <= JUDGED:
            return self.positions
        with np.errstate(all="ignore"):
            measures = self.gaps, self.gaps / self.sizes
        chosen = [np.argpartition(each, -JUDGED)[-JUDGED:] for each in measures]
        return self.positions[np.union1d(*chosen)]

    def beyond(self, acquitted: Array) -> Suspects:
        """Those whose gap is well over any that the reference let pass."""
        widest = self.gaps[np.isin(self.positions, acquitted)].max(initial=0)
        kept = self.gaps / 2 > widest
        return Suspects(self.positions[kept], self.gaps[kept], self.sizes[kept])
