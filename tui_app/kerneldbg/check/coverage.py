"""How much of a stage one trial runs and compares, by what that would cost."""

import math
from dataclasses import dataclass

from kerneldbg.check.trial import Trial
from kerneldbg.errors import NotRunnableError
from kerneldbg.ir.module import Module

# What "moments" means: for a user's stage, and for each of the many stages of a lowering.
WHOLE_SECONDS, LOWERED_WHOLE_SECONDS = 0.5, 0.03
# A run that the user asks for is worth waiting this long for a baseline.
BASELINE_SECONDS = 20
# Someone else's code cannot be run in part, so past this it is run only on request.
FOREIGN_SECONDS = 5


@dataclass(frozen=True)
class Coverage:
    """The user may have asked to `run` the whole stage, or for a `full` comparison."""

    trial: Trial
    lowered: bool
    run: bool
    full: bool

    @property
    def _insisted(self) -> bool:
        return self.trial.leads and (self.run or self.full)

    def admit(self, module: Module) -> None:
        slow = not module.program and module.seconds > FOREIGN_SECONDS
        if slow and self.trial.leads and not self._insisted:
            raise NotRunnableError(
                "it can only be run whole, which would take long; --full or r runs it"
            )

    def is_partial(self, module: Module) -> bool:
        if self._insisted or not module.program or not self.trial.is_sampled:
            return False
        budget = WHOLE_SECONDS if self.trial.leads and not self.lowered else LOWERED_WHOLE_SECONDS
        return module.seconds * self.trial.inputs.calls > budget

    @property
    def needs_baseline(self) -> bool:
        """The evaluator alone sees all that matters in edge inputs, which have a focus."""
        return self.trial.is_sampled and (self.trial.leads or not self.trial.inputs.focus)

    def patience(self, tuned: bool) -> float:
        """How many seconds a baseline may take."""
        if tuned or (self.full and self.trial.leads):
            return math.inf
        return BASELINE_SECONDS if self._insisted else 2 * WHOLE_SECONDS
