"""The choices that a user makes about a check."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from kerneldbg.ir.numbers import Format
from kerneldbg.lower.pipeline import Pipeline
from kerneldbg.native.runner import Resources
from kerneldbg.native.shared import Array
from kerneldbg.native.target import Target, host
from kerneldbg.trace.case import Case


@dataclass(frozen=True)
class Tolerance:
    """A user's own limits, which replace our bound on what rounding explains."""

    rtol: float | None = None
    atol: float | None = None
    ulp: float | None = None

    def __bool__(self) -> bool:
        return (self.rtol, self.atol, self.ulp) != (None, None, None)

    def bound(self, expected: Array, element: Format) -> Array:
        size = np.nan_to_num(abs(expected.astype(np.float64)), posinf=0)
        exponent = np.frexp(np.maximum(size, element.smallest_normal))[1] - 1
        unit = np.ldexp(1.0, exponent - element.mantissa) if element.is_float else 1
        return np.asarray((self.atol or 0) + (self.rtol or 0) * size + (self.ulp or 0) * unit)


@dataclass(frozen=True)
class Settings:
    seed: int = 0
    full: bool = False
    # The user's own inputs, as they were loaded.
    inputs: Mapping[str, Array] = field(default_factory=dict)
    tolerance: Tolerance = field(default_factory=Tolerance)
    pipeline: Pipeline = field(default_factory=Pipeline)
    resources: Resources = field(default_factory=Resources)
    target: Target = field(default_factory=host)

    def on(self, case: Case | None) -> "Settings":
        """A stage of a manifest's case runs on that case's input, unless the user gave one."""
        return replace(self, inputs={case.view.source: case.base, **self.inputs}) if case else self
