"""The whole outputs of a reference that is too large to evaluate, from its compiled code."""

import contextlib
import math
from weakref import WeakKeyDictionary

from kerneldbg.check.bound import Bound
from kerneldbg.check.comparison import Comparison
from kerneldbg.check.inputs.sets import Inputs
from kerneldbg.check.model import Model
from kerneldbg.check.reference import Reference
from kerneldbg.check.request import Request
from kerneldbg.check.running import Arrays, Executable
from kerneldbg.check.settings import Settings
from kerneldbg.errors import CrashError, InvalidError, NotRunnableError
from kerneldbg.evaluate.arrays import unwritten

# How long plain code may take to give one: in a check, and in a run that the user asks for.
CHECK_SECONDS, RUN_SECONDS = 1, 20


class OwnFaultError(NotRunnableError):
    """Our compiled code disagrees with the evaluator on the very same expression."""


# How a sound expression fails when the pipeline that compiled it is at fault.
PIPELINE_FAULTS = (OwnFaultError, CrashError, InvalidError)


class Baselines:
    """The evaluator spot-checks each one, within `bound`."""

    def __init__(self, reference: Reference, bound: Bound, settings: Settings) -> None:
        self._reference, self._bound, self._settings = reference, bound, settings
        self._known: WeakKeyDictionary[Inputs, dict[bool, Arrays | None]] = WeakKeyDictionary()

    def of(self, inputs: Inputs, tuned: bool, request: Request) -> Arrays | None:
        """None if it would take too long. Unless it may be `tuned`, it is compiled plainly."""
        if isinstance(self._reference, Model):
            return self._reference.baseline(inputs)
        if tuned or (self._settings.full and inputs.leads):
            patience = math.inf
        else:
            patience = RUN_SECONDS if request.run else CHECK_SECONDS
        known = self._known.setdefault(inputs, {})
        if tuned and tuned not in known:
            # If the pipeline is at fault, the plain code will do.
            with contextlib.suppress(*PIPELINE_FAULTS):
                known[tuned] = self._compiled(inputs, True, patience, request)
        if not known.get(tuned):
            try:
                known[tuned] = self._compiled(inputs, False, patience, request)
            except PIPELINE_FAULTS as fault:
                raise NotRunnableError(f"the reference could not be run: {fault}") from None
        return known[tuned]

    def _compiled(
        self, inputs: Inputs, tuned: bool, patience: float, request: Request
    ) -> Arrays | None:
        reference = self._reference
        assert reference.program
        module = self._settings.pipeline.compile(reference.program) if tuned else reference.module
        if module.seconds * inputs.calls > patience:
            return None
        outputs = unwritten(reference.outputs, inputs.calls)
        code = Executable.of(module, reference, tuned)
        code.run(reference.runner, inputs.arrays, outputs, None, request.progress, reuse=True)
        if (result := Comparison(reference, self._bound, inputs, outputs).result()).fails:
            raise OwnFaultError(f"kerneldbg miscompiled the reference: {result.reason}")
        return outputs
