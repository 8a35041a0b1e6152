"""The elements on which two compiled stages disagree. Rounding alone may be the cause."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from kerneldbg.check.bound import Elements
from kerneldbg.evaluate.arrays import decode, same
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
    def between(actual: SharedArray, baseline: SharedArray, undefined: Array | None) -> Suspects:
        """Undefined elements may differ by any amount, and would crowd out those that matter."""
        ours, theirs = (decode(each.array, each.type).reshape(-1) for each in (actual, baseline))
        positions = np.flatnonzero(~same(ours, theirs))
        if undefined is not None:
            positions = positions[~undefined[positions]]
        with np.errstate(all="ignore"):
            expected = theirs[positions].astype(np.float64)
            gaps = np.nan_to_num(abs(ours[positions] - expected), nan=np.inf, copy=False)
        return Suspects(positions, gaps, abs(expected))

    @staticmethod
    def among(elements: Elements) -> Suspects:
        """Their positions count those elements."""
        at = np.flatnonzero(elements.errors)
        if (undefined := elements.inputs.undefined.get(elements.output.name)) is not None:
            at = at[~undefined[elements.positions[at]]]
        return Suspects(at, elements.errors[at], abs(elements.expected[at].astype(np.float64)))

    def worst(self, count: int = JUDGED) -> Array:
        """The widest gaps, both absolute and relative: a small value may be wholly wrong."""
        if len(self.positions) <= count:
            return self.positions
        with np.errstate(all="ignore"):
            measures = self.gaps, self.gaps / self.sizes
        chosen = [np.argpartition(each, -count)[-count:] for each in measures]
        return self.positions[np.union1d(*chosen)]

    def beyond(self, acquitted: Array) -> Array:
        """Those whose gap is well over any that the reference let pass."""
        widest = self.gaps[np.isin(self.positions, acquitted)].max(initial=0)
        return np.asarray(self.positions[self.gaps / 2 > widest])
