"""Tries a stage on each of its reference's sets of inputs, and makes one result of them."""

import math
from collections.abc import Iterator, MutableMapping
from dataclasses import replace

import numpy as np

from kerneldbg.analyse.diagnosis import Observation, diagnosed, narrow_formats
from kerneldbg.analyse.sort_faults import sort_findings
from kerneldbg.caches import recent
from kerneldbg.check import exactness, interface
from kerneldbg.check.baselines import Baselines
from kerneldbg.check.blame import PIPELINE_FAULTS, confirm
from kerneldbg.check.coverage import Coverage
from kerneldbg.check.inputs import Inputs
from kerneldbg.check.oracle import Oracle
from kerneldbg.check.result import Result
from kerneldbg.check.settings import Settings
from kerneldbg.check.speed import Speed, flops
from kerneldbg.check.trial import Executable, Observer, Outputs, Trial
from kerneldbg.errors import NotRunnableError, TimedOutError
from kerneldbg.ir.module import Recording
from kerneldbg.ir.numbers import Format
from kerneldbg.ir.program import Program
from kerneldbg.lower.pipeline import legalise
from kerneldbg.native.runner import Runner
from kerneldbg.native.shared import SharedArray
from kerneldbg.trace.stage import Code, Stage

SEEN_BYTES = 256 << 10


class Examiner:
    """It keeps the reference's baselines, and the results of modules that it has seen."""

    def __init__(
        self, reference: Stage, oracle: Oracle, settings: Settings, runner: Runner
    ) -> None:
        self.oracle, self.settings = oracle, settings
        self._reference, self._runner = reference, runner
        self._converts = any(narrow_formats(oracle.program))
        self._baselines = Baselines(settings.pipeline)
        self._outputs: dict[tuple[str, Format, int], SharedArray] = {}
        self._seen: MutableMapping[tuple[int, bool], Result] = recent(
            lambda each: each.bytes, SEEN_BYTES
        )

    def judge(
        self, stage: Stage, code: Code, run: bool = False, observer: Observer | None = None
    ) -> Result:
        if isinstance(code, Recording):
            return self._judge_recording(stage, code)
        if isinstance(code, Program) and not stage.source:
            return self._judge_expression(stage, code, run, observer)
        module = legalise(code)
        key = hash(module), run
        if key not in self._seen or observer:
            self._seen[key] = self._examine(
                stage, Executable.of(module, self.oracle), run, observer
            )
        return self._seen[key]

    def try_on(self, program: Program, inputs: Inputs) -> Result:
        """Runs an expression just where `inputs` has its focus."""
        plain = Executable.of(program, self.oracle)
        trial = self._new_trial(program, plain, inputs)
        result = trial.run_part(plain)
        if result.witness:
            confirm(result.witness, trial, program, plain.names)
        return result

    def _judge_expression(
        self, stage: Stage, program: Program, run: bool, observer: Observer | None
    ) -> Result:
        """It runs through the pipeline, for speed. If that is at fault, the fault is ours."""
        try:
            tuned = Executable.of(program, self.oracle, self.settings.pipeline)
            return self._examine(stage, tuned, run, observer)
        except TimedOutError:
            raise
        except PIPELINE_FAULTS as fault:
            result = self._examine(stage, Executable.of(program, self.oracle), run, observer)
            return result.noting(
                f"kerneldbg's own pipeline fails on {stage.name}, "
                f"which was run unoptimised instead: {fault}"
            )

    def _judge_recording(self, stage: Stage, recording: Recording) -> Result:
        """Outputs made elsewhere, from the user's own inputs."""
        oracle = self.oracle
        inputs = next(oracle.all_inputs())
        outputs = {
            each.name: SharedArray.holding(each.type, array[np.newaxis])
            for each, array in zip(oracle.outputs, recording.arrays, strict=True)
        }
        trial = Trial(oracle, self._runner, self.settings.tolerance, inputs, False, outputs)
        baseline = self._baselines.of(trial, True, math.inf) if trial.is_sampled else None
        result = trial.judge(baseline)
        if result.status == "match":
            return replace(result, reason=f"{result.coverage} agree")
        if self._converts and result.fails and result.evidence:
            observed = Observation(inputs, result.evidence)
            result = diagnosed(result, oracle.program, [observed], stage.name)
        return _with_sort_findings(result, trial, stage)

    def _examine(
        self, stage: Stage, executable: Executable, run: bool, observer: Observer | None
    ) -> Result:
        results: list[Result] = []
        observations: list[Observation] = []
        for trial in self._trials(stage, executable):
            result = self._try(trial, stage, executable, run, observer if trial.leads else None)
            results.append(result)
            if result.evidence:
                observations.append(Observation(trial.inputs, result.evidence))
            # The other inputs tell how a conversion is wrong, or how much precision is lost.
            if result.fails and trial.leads and not self._converts:
                return replace(result, speed=self._best_speed(results, stage))
        shown = replace(
            self._most_telling(results),
            error=next((each.error for each in results if each.error), None),
            speed=self._best_speed(results, stage),
        )
        if shown.fails and self._converts:
            return diagnosed(shown, self.oracle.program, observations, stage.name)
        return shown

    def _trials(self, stage: Stage, executable: Executable) -> Iterator[Trial]:
        for inputs in self.oracle.all_inputs():
            # A lowering is excused nothing.
            if stage.source or not self.oracle.excuses(stage.program, inputs):
                yield self._new_trial(stage.program, executable, inputs)

    def _new_trial(self, program: Program | None, executable: Executable, inputs: Inputs) -> Trial:
        exact = inputs.kind == "exact" and (
            not program or exactness.is_exact(program, self.oracle.limit)
        )
        outputs = self._room(executable, inputs.calls)
        return Trial(self.oracle, self._runner, self.settings.tolerance, inputs, exact, outputs)

    def _room(self, executable: Executable, calls: int) -> Outputs:
        """Output buffers are kept from run to run, since fresh pages are slow to touch."""
        room = {}
        for buffer in executable.module.outputs:
            output = self.oracle.program[executable.names[buffer.name]]
            element = interface.meant(buffer.type, output.type)
            key = output.name, element, calls
            if key not in self._outputs:
                self._outputs[key] = SharedArray(element, output.shape, calls, dense=False)
            room[output.name] = self._outputs[key]
        return room

    def _try(
        self,
        trial: Trial,
        stage: Stage,
        executable: Executable,
        run: bool,
        observer: Observer | None,
    ) -> Result:
        coverage = Coverage(trial, bool(stage.source), run, self.settings.full)
        coverage.admit(executable.module)
        partial = coverage.is_partial(executable.module)
        if partial:
            result = trial.run_part(executable)
        elif coverage.needs_baseline:
            # Our own pipeline is no witness for its own stages.
            tuned = not stage.source and stage is not self._reference
            baseline = self._baselines.of(trial, tuned, coverage.patience(tuned), observer)
            result = trial.run_whole(executable, baseline, observer)
        else:
            result = trial.run_whole(executable, None, observer)
        if result.witness and stage.program:
            confirm(result.witness, trial, stage.program, executable.names)
        return result if partial else _with_sort_findings(result, trial, stage)

    def _most_telling(self, results: list[Result]) -> Result:
        """The user's data says most. Then an edge value for a conversion, or else plain data."""

        def worth(failure: Result) -> tuple[bool, bool]:
            witness = failure.witness
            assert witness
            return witness.inputs.kind == "given", bool(witness.probed) == self._converts

        if failures := [each for each in results if each.fails]:
            return max(failures, key=worth)
        if doubtful := [each for each in results if each.status == "not_run"]:
            return doubtful[0]
        widest = max(results, key=lambda each: each.checked, default=None)
        if not (widest and widest.checked):
            raise NotRunnableError("there are no outputs to compare")
        return replace(widest, reason=f"{widest.coverage} agree")

    def _best_speed(self, results: list[Result], stage: Stage) -> Speed | None:
        """Of the whole runs, if there was one."""
        times = [each.speed.seconds for each in results if each.speed]
        return Speed(min(times), flops(stage, self.oracle.program)) if times else None


def _with_sort_findings(result: Result, trial: Trial, stage: Stage) -> Result:
    """The trial's outputs must be whole."""
    if not (witness := result.witness):
        return result
    reference = trial.oracle.reference(trial.oracle.program, trial.inputs, exact=True)
    found = sort_findings(reference, witness.output, trial.outputs[witness.output], witness.call)
    return result.noting(*(f"Diagnosis of {stage.name}: {each}" for each in found))
