"""The one model of error: a stage may be as far from the reference as rounding could carry it.

That distance is measured. The reference runs again with each of its roundings disturbed, and the
bound on an element is a few times the farthest that it moved.
"""

from dataclasses import dataclass, replace

import numpy as np

from kerneldbg.caches import cached_property
from kerneldbg.check.aims import Aims
from kerneldbg.check.inputs.sets import Inputs
from kerneldbg.check.settings import Tolerance
from kerneldbg.check.spread import Spread
from kerneldbg.evaluate.arrays import BETWEEN_ZEROS, distance, finite_sizes, roughly_same, typical
from kerneldbg.instrument.rounding.disturbed import Noise
from kerneldbg.ir.module import FLUSHES
from kerneldbg.ir.numbers import F32
from kerneldbg.ir.program import Tensor
from kerneldbg.native.shared import Array

# The bound is this many times the spread.
MARGIN = 4
# Most elements are cleared by two runs. None is blamed before the last.
RUNS = (2, 6, 24)
FEW = 8
# However few its roundings, a typical element may be off by so many units in the last place.
TYPICAL_ULP = 512
# A bound of this share of a typical value no longer tests it.
USELESS = 1 / 16
# A value that can move by as much as its size, and by this much, is anybody's guess.
UNSTABLE = 1 / 4


@dataclass(frozen=True)
class Elements:
    """Some of one output's, on one set of inputs."""

    inputs: Inputs
    output: Tensor
    positions: Array
    expected: Array
    actual: Array

    @cached_property
    def errors(self) -> Array:
        return distance(self.actual, self.expected)

    def part(self, chosen: Array) -> "Elements":
        columns = self.positions[chosen], self.expected[chosen], self.actual[chosen]
        return Elements(self.inputs, self.output, *columns)


@dataclass(frozen=True)
class Bound:
    """For one stage. `aims` are those of both it and the reference."""

    reference: Spread
    stage: Spread | None
    aims: Aims
    tolerance: Tolerance
    # About how many operations go into an element.
    depth: float

    def wrong(self, elements: Elements, are_typical: bool = True) -> Array:
        """They are not typical if they were picked for being far off."""
        wrong = self._unexcused(elements)
        if not wrong.any():
            return wrong
        if self.tolerance:
            wrong &= ~self._is_tolerated(elements)
            if elements.inputs.kind != "extreme":
                return wrong
        # If a few of the grossly different are wrong, there is no need to try the rest.
        gross = wrong & ~roughly_same(elements.actual, elements.expected, elements.output.type)
        if len(places := np.flatnonzero(gross)) > 2 * FEW:
            few = np.zeros_like(gross)
            few[places[:: len(places) // FEW]] = True
            if self._unexplained(elements, few).sum() > few.sum() / 2:
                return np.asarray(gross | wrong & (elements.inputs.kind == "exact"))
        removed = wrong & (are_typical and self._lost_a_rounding(elements))
        return np.asarray(removed | self._unexplained(elements, wrong))

    def _unexplained(self, elements: Elements, among: Array) -> Array:
        left = among & ~self._explains(self.reference, elements, among, self._noise(elements))
        left &= ~self._rounds_elsewhere(elements, left)
        return np.asarray(left & ~self._is_wider(elements, left))

    def _is_wider(self, elements: Elements, among: Array) -> Array:
        """A result may stay in f32, between two values of the narrow format that it was made in.

        Most errors vanish when the reference rounds to that format, so only the largest show it.
        """
        noise, narrow = replace(self._noise(elements), utmost=True), self.aims.narrowest.is_narrow
        return self._explains(self.reference, elements, among & narrow, noise, margin=1)

    def _unexcused(self, elements: Elements) -> Array:
        """Those that differ where the reference is defined and the flags promise nothing."""
        inputs, flags, errors = elements.inputs, self.aims.fast_maths, elements.errors
        signed_zeros = inputs.kind != "exact" and "nsz" not in flags and not self.tolerance
        differs = errors > (0 if signed_zeros else BETWEEN_ZEROS)
        if (undefined := inputs.undefined.get(elements.output.name)) is not None:
            differs &= ~undefined[elements.positions]
        if flags & {"nnan", "ninf"}:
            differs &= np.isfinite(elements.expected)
        if FLUSHES in flags and elements.output.type.is_float:
            least = min(elements.output.type.smallest_normal, F32.smallest_normal)
            differs &= ~((np.abs(elements.expected) < least) & (elements.actual == 0))
            at = np.flatnonzero(differs & np.isinf(elements.actual))
            if len(at) and self.aims.calls_library and inputs.kind == "extreme":
                name, positions = elements.output.name, elements.positions[at]
                differs[at] = self.reference.flushed(inputs, name, positions) != elements.actual[at]
        if "reassoc" in flags and self.aims.sums and inputs.kind == "extreme":
            # In another order, the finite terms may overflow before they meet an infinite one.
            differs &= ~(np.isinf(elements.expected) & np.isnan(elements.actual))
        return differs

    def _is_tolerated(self, elements: Elements) -> Array:
        """NumPy's library functions are not the host's, so either's result is the reference's."""
        bound = self.tolerance.bound(elements.expected, elements.output.type)
        tolerated = elements.errors <= bound + BETWEEN_ZEROS
        if tolerated.all() or not self.aims.calls_library:
            return tolerated
        name = elements.output.name
        compiled = self.reference.undisturbed(elements.inputs, name, elements.positions)
        return np.asarray(tolerated | (distance(elements.actual, compiled) <= bound))

    def _noise(self, elements: Elements) -> Noise:
        return Noise(
            strict=self.aims.fast_maths.isdisjoint({"reassoc", "arcp", "afn"}),
            whole=elements.inputs.kind == "exact",
            signless="nsz" in self.aims.fast_maths,
            masked=self.aims.masks,
        )

    def _explains(
        self, spread: Spread, elements: Elements, among: Array, noise: Noise, margin: int = MARGIN
    ) -> Array:
        """Which of `among` are no farther from the reference than that code's rounding goes."""
        errors, left = elements.errors, among.copy()
        sizes = finite_sizes(elements.expected)
        for runs in RUNS if among.any() else ():
            # Other stages will ask for the same elements, and share the first runs.
            shared = runs == RUNS[0] and left.mean() > 1 / 4
            asked = np.ones_like(left) if shared else left.copy()
            positions = elements.positions[asked]
            moved = spread.of(elements.inputs, elements.output.name, positions, runs, noise)
            unstable = moved >= np.maximum(sizes[asked], UNSTABLE)
            with np.errstate(over="ignore"):
                left[asked] &= ~(unstable | (errors[asked] <= margin * moved))
            if not left.any():
                break
        return among & ~left

    def _rounds_elsewhere(self, elements: Elements, among: Array) -> Array:
        """The stage may round where the reference was exact by luck, as in sum(x / n).

        On extreme inputs it may also overflow elsewhere, or multiply its padding by a NaN.
        """
        if not (self.stage and among.any()):
            return np.zeros_like(among)
        noise, free = self._noise(elements), elements.errors == BETWEEN_ZEROS
        if elements.inputs.kind != "extreme" or not self.reference.rounds:
            luckless = Noise(strict=False)
            among = among & free | self._explains(self.reference, elements, among & ~free, luckless)
        return self._explains(self.stage, elements, among, noise)

    def _precision(self, elements: Elements) -> float:
        output = elements.output.type
        return 2.0 ** -min(self.aims.narrowest.mantissa, output.mantissa if output.is_float else 52)

    def is_far(self, elements: Elements) -> bool:
        """Whether ordinary values are typically off by more than their roundings add up to."""
        if not elements.inputs.are_ordinary:
            return False
        unit = self._precision(elements)
        far = min(unit**0.5, max(TYPICAL_ULP, self.depth) * unit)
        return not typical(elements.errors) <= far * typical(elements.expected) < np.inf

    def _lost_a_rounding(self, elements: Elements) -> Array:
        """A rounding that moves typical outputs far, as that of (x + C) - C does, is meant.

        It shows as more error than all of an element's roundings add up to, in code that does not
        magnify them.
        """
        errors = np.where(self._unexcused(elements), elements.errors, 0)
        unit, realistic = self._precision(elements), elements.inputs.kind == "realistic"
        share = max(min(unit**0.5, TYPICAL_ULP * unit), self.depth * unit)
        far = share * typical(elements.expected)
        if realistic and self._noise(elements).strict and far < typical(errors) < np.inf:
            name, noise = elements.output.name, Noise(ordered=True)
            moved = self.reference.of(elements.inputs, name, elements.positions, RUNS[0], noise)
            if typical(errors) > (magnified := 4 * MARGIN * typical(moved)):
                return np.asarray(errors > max(far, magnified))
        return np.zeros(len(errors), bool)

    def is_useless(self, elements: Elements) -> bool:
        """Whether they are typically far off, and pass only by a bound that anything would."""
        errors = np.where(self._unexcused(elements), elements.errors, 0)
        size = typical(np.nan_to_num(elements.expected, posinf=0, neginf=0))
        if self.tolerance or typical(errors) <= self._precision(elements) ** 0.5 * size:
            return False
        name, noise = elements.output.name, self._noise(elements)
        moved = self.reference.of(elements.inputs, name, elements.positions, RUNS[0], noise)
        return MARGIN * typical(moved) > USELESS * size
