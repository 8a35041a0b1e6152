"""The choices that a user makes about a check."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from kerneldbg.check.compare import Tolerance
from kerneldbg.lower.pipeline import Pipeline
from kerneldbg.native.runner import Resources
from kerneldbg.native.shared import Array
from kerneldbg.native.target import Target, host
from kerneldbg.trace.case import Case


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
