"""The reference's whole outputs: compiled, and spot-checked by the reference evaluator."""

from dataclasses import replace

from kerneldbg.check.blame import PIPELINE_FAULTS, OwnFaultError
from kerneldbg.check.inputs import Inputs
from kerneldbg.check.trial import Executable, Observer, Outputs, Trial
from kerneldbg.errors import NotRunnableError
from kerneldbg.lower.pipeline import Pipeline
from kerneldbg.native.shared import SharedArray


class Baselines:
    """Those of one reference, each made once."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._made: dict[tuple[Inputs, bool], Outputs] = {}

    def of(
        self, trial: Trial, tuned: bool, patience: float, observer: Observer | None = None
    ) -> Outputs | None:
        """None if it would take more than `patience` seconds. `tuned` allows the pipeline."""
        key = trial.inputs, tuned
        if key in self._made:
            return self._made[key]
        try:
            outputs = self._run(trial, tuned, patience, observer)
        except PIPELINE_FAULTS as fault:
            if not tuned:
                raise NotRunnableError(f"the reference could not be run: {fault}") from None
            outputs = self.of(trial, False, patience, observer)
        if outputs is not None:
            self._made[key] = outputs
        return outputs

    def _run(
        self, trial: Trial, tuned: bool, patience: float, observer: Observer | None
    ) -> Outputs | None:
        oracle, calls = trial.oracle, trial.inputs.calls
        executable = Executable.of(oracle.program, oracle, self._pipeline if tuned else None)
        if executable.module.seconds * calls > patience:
            return None
        outputs = {each.name: SharedArray(each.type, each.shape, calls) for each in oracle.outputs}
        # Its progress is worth showing, but its values are not the stage's.
        progress = observer and (lambda done, _: observer(done, None))
        result = replace(trial, outputs=outputs).run_whole(executable, None, progress)
        if result.fails:
            raise OwnFaultError(f"kerneldbg miscompiled the reference: {result.reason}")
        return outputs
