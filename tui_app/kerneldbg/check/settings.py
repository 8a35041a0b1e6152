"""The choices that a user makes about a check."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from kerneldbg.check.inputs.given import fit_all
from kerneldbg.evaluate.arrays import finite_sizes
from kerneldbg.formats.npz import NO_NAMES, Archive, FileNames
from kerneldbg.ir.numbers import Format
from kerneldbg.ir.program import Tensor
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
        size = finite_sizes(expected)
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
    # All the inputs at once. Those in `inputs` take the place of theirs.
    archive: Archive | None = None

    def given(self, tensors: Sequence[Tensor], names: FileNames = NO_NAMES) -> dict[str, Array]:
        """The stored bits of those of a kernel's inputs that the user gave."""
        whole = self.archive.fitted(tensors, names=names) if self.archive else {}
        return whole | fit_all(self.inputs, tensors)

    def offered(self, tensors: Sequence[Tensor]) -> dict[str, Array]:
        """As `given`, for a function that may not be the one that the archive is for."""
        takes = self.archive and self.archive.fits(tensors)
        return self.given(tensors) if takes else fit_all(self.inputs, tensors)

    def on(self, case: Case | None) -> "Settings":
        """A stage of a manifest's case runs on that case's input, unless the user gave one."""
        return replace(self, inputs={case.view.source: case.base, **self.inputs}) if case else self
