"""When a computed value counts as the expected one."""

from dataclasses import dataclass

import numpy as np

from kerneldbg.check.arithmetic import Value
from kerneldbg.check.arrays import same
from kerneldbg.ir.numbers import Format
from kerneldbg.native.shared import Array

# The slack of a result that is poison, which no tolerance of the user's replaces.
ANY_VALUE = -np.inf
# A slack of this share of a value no longer tests it.
USELESS_SLACK = 1 / 16
# Without that test, an error of this many times the reference's is in doubt.
DOUBTFUL_ERROR = 8


@dataclass(frozen=True)
class Tolerance:
    """A user's own limits, which replace the reference's estimate of honest error."""

    rtol: float | None = None
    atol: float | None = None
    ulp: float | None = None

    def __bool__(self) -> bool:
        return (self.rtol, self.atol, self.ulp) != (None, None, None)

    def slack(self, ideal: Array, element: Format) -> Array:
        size = abs(ideal.astype(np.float64))
        exponent = np.frexp(np.maximum(size, element.smallest_normal))[1] - 1
        unit = np.ldexp(1.0, exponent - element.mantissa) if element.is_float else 1
        return np.asarray((self.atol or 0) + (self.rtol or 0) * size + (self.ulp or 0) * unit)


def wrong(
    actual: Array, expected: Value, element: Format, tolerance: Tolerance, signed_zeros: bool
) -> Array:
    """`expected` is (declared,) where only equality will do, or else (declared, ideal, slack)."""
    declared = expected[0]
    with np.errstate(all="ignore"):
        right = same(actual, declared)
        if tolerance or len(expected) > 1:
            ideal = expected[1] if len(expected) > 1 else declared
            slack = tolerance.slack(ideal, element) if tolerance else expected[2]
            near = (abs(actual.astype(np.float64) - ideal) <= slack) & (slack > 0)
            # Infinite slack: an honest error may carry the value over the edge of its format.
            allowed = (near | np.isinf(slack)) & np.isfinite(ideal)
            right = right | same(actual, ideal) | allowed
        if signed_zeros and element.is_float and not tolerance:
            right = right & ((declared != 0) | (np.signbit(actual) == np.signbit(declared)))
    return ~(right | (expected[2] == ANY_VALUE)) if len(expected) > 1 else ~right


def is_inconclusive(actual: Array, expected: Value) -> bool:
    """Whether values that stray far were let pass only by a slack that would let anything pass."""
    declared, ideal, slack = expected
    nonzero = ideal != 0
    useless = slack[nonzero] > USELESS_SLACK * abs(ideal[nonzero])
    if 2 * np.count_nonzero(useless) <= len(useless):
        return False
    return DOUBTFUL_ERROR * largest_error(declared, ideal) < largest_error(actual, ideal)


def largest_error(values: Array, ideal: Array) -> float:
    with np.errstate(all="ignore"):
        errors = abs(values.astype(np.float64) - ideal)
    return float(errors[np.isfinite(errors)].max(initial=0))
