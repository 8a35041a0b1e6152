"""Examines stages against one reference: chooses the coverage, and makes sure of the blame."""

from collections.abc import Mapping, MutableMapping
from dataclasses import replace

import numpy as np

from kerneldbg.caches import recent
from kerneldbg.check import exactness, interface
from kerneldbg.check.diagnosis import Observation, diagnosed, narrow_formats
from kerneldbg.check.inputs import Inputs
from kerneldbg.check.oracle import Oracle, has_padding, only_converts
from kerneldbg.check.reference import position
from kerneldbg.check.result import Result
from kerneldbg.check.settings import Settings
from kerneldbg.check.sort_faults import sort_findings
from kerneldbg.check.speed import Speed, flops
from kerneldbg.check.trial import Executable, Observer, Trial
from kerneldbg.errors import CrashError, InvalidError, NotRunnableError, TimedOutError
from kerneldbg.ir.module import Module, Recording
from kerneldbg.ir.program import Program
from kerneldbg.lower.pipeline import legalise
from kerneldbg.native.runner import Runner
from kerneldbg.native.shared import SharedArray
from kerneldbg.trace.stage import Code, Stage

# What "moments" means: for a user's stage, and for each of the many stages of a lowering.
WHOLE_SECONDS, LOWERED_WHOLE_SECONDS = 0.5, 0.03
# A run that the user asks for is worth waiting this long for a baseline.
BASELINE_SECONDS = 20
# Someone else's code cannot be run in part, so past this it is run only on request.
FOREIGN_SECONDS = 5
SEEN_BYTES = 256 << 10

Outputs = dict[str, SharedArray]


class OwnFaultError(NotRunnableError):
    """Our compiled code disagrees with the reference evaluation of the very same expression."""


class Examiner:
    """It keeps the reference's baselines, and the results of modules that it has seen."""

    def __init__(
        self, reference: Stage, oracle: Oracle, settings: Settings, runner: Runner
    ) -> None:
        self.oracle, self.settings = oracle, settings
        self._reference, self._runner = reference, runner
        self._baselines: dict[tuple[Inputs, bool], Outputs] = {}
        self._outputs: dict[tuple[object, ...], SharedArray] = {}
        self._seen: MutableMapping[tuple[int, bool], Result] = recent(
            lambda each: each.bytes, SEEN_BYTES
        )

    def judge(
        self, stage: Stage, code: Code, run: bool = False, observer: Observer | None = None
    ) -> Result:
        if isinstance(code, Recording):
            return self._judge_recording(stage, code)
        if stage.source or not isinstance(code, Program):
            module = legalise(code)
            key = hash(module), run
            if key not in self._seen or observer:
                self._seen[key] = self._trials(stage, self._bound(module, False), run, observer)
            return self._seen[key]
        # A user's expression runs through the pipeline, for speed. If that is at fault, it is ours.
        try:
            return self._trials(stage, self.compiled(code, True), run, observer)
        except TimedOutError:
            raise
        except (OwnFaultError, CrashError, InvalidError) as fault:
            result = self._trials(stage, self.compiled(code, False), run, observer)
            finding = (
                f"kerneldbg's own pipeline fails on {stage.name}, "
                f"which was run unoptimised instead: {fault}"
            )
            return replace(result, findings=(*result.findings, finding))

    def try_on(self, stage: Stage, plain: Executable, inputs: Inputs) -> Result:
        """Runs an expression just where `inputs` has its focus."""
        assert stage.program
        trial = self._new_trial(stage, plain, inputs)
        found = trial.run_part(plain)
        if found.witness:
            _confirm(trial, stage.program, plain, found)
        return found

    def compiled(self, program: Program, fast: bool) -> Executable:
        return self._bound(
            self.settings.pipeline.compile(program) if fast else legalise(program), fast
        )

    def _bound(self, module: Module, optimised: bool) -> Executable:
        return Executable(
            module, optimised, interface.pair(module, self.oracle.inputs, self.oracle.outputs)
        )

    def _new_trial(self, stage: Stage, executable: Executable, inputs: Inputs) -> Trial:
        exact = inputs.kind == "exact" and (
            not stage.program or exactness.is_exact(stage.program, self.oracle.limit)
        )
        return Trial(
            self.oracle,
            self._runner,
            self.settings.tolerance,
            inputs,
            exact,
            self._room(executable, inputs),
        )

    def _judge_recording(self, stage: Stage, recording: Recording) -> Result:
        """Outputs made elsewhere, from the user's own inputs."""
        oracle, inputs = self.oracle, next(self.oracle.all_inputs())
        outputs = {
            each.name: SharedArray.holding(each.type, array[np.newaxis])
            for each, array in zip(oracle.outputs, recording.arrays, strict=True)
        }
        trial = Trial(oracle, self._runner, self.settings.tolerance, inputs, False, outputs)
        result = trial.judge(
            self._baseline(trial, True, float("inf")) if _is_sampled(trial) else None
        )
        if not (result.fails and result.evidence):
            return replace(result, reason=f"{result.coverage} agree")
        if any(narrow_formats(oracle.program)):
            result = diagnosed(
                result, oracle.program, [Observation(inputs, result.evidence)], stage.name
            )
        return _with_sort_findings(result, trial, outputs, stage)

    def _trials(
        self, stage: Stage, executable: Executable, run: bool, observer: Observer | None
    ) -> Result:
        oracle, converts = self.oracle, any(narrow_formats(self.oracle.program))
        results: list[Result] = []
        observations: list[Observation] = []
        for inputs in oracle.all_inputs():
            if not stage.source and _may_differ_on(inputs, oracle.program, stage.program):
                continue
            trial = self._new_trial(stage, executable, inputs)
            # The user's own inputs, and the first of ours, are those on which coverage counts.
            leading = inputs.kind in ("given", "exact") or (
                inputs.kind == "realistic" and not oracle.limit
            )
            result = self._trial(
                trial, stage, executable, leading, run and leading, observer if leading else None
            )
            if result.witness and stage.program:
                _confirm(trial, stage.program, executable, result)
            results.append(
                _with_sort_findings(result, trial, trial.outputs, stage) if result.speed else result
            )
            if result.evidence:
                observations.append(Observation(inputs, result.evidence))
            # The other inputs tell how a conversion is wrong, or how much precision is lost.
            if result.fails and leading and not converts:
                return replace(results[-1], speed=_speed(results, stage, oracle))
        speed = _speed(results, stage, oracle)
        error = next((each.error for each in results if each.error), None)
        if failures := [each for each in results if each.fails]:
            shown = replace(
                max(failures, key=lambda each: _telling(each, converts)), error=error, speed=speed
            )
            return diagnosed(shown, oracle.program, observations, stage.name) if converts else shown
        widest = max(results, key=lambda each: each.checked, default=None)
        if not (widest and widest.checked):
            raise NotRunnableError("there are no outputs to compare")
        return replace(widest, reason=f"{widest.coverage} agree", error=error, speed=speed)

    def _trial(
        self,
        trial: Trial,
        stage: Stage,
        executable: Executable,
        leading: bool,
        run: bool,
        observer: Observer | None,
    ) -> Result:
        module, inputs, sampled = executable.module, trial.inputs, _is_sampled(trial)
        budget = WHOLE_SECONDS if leading and not stage.source else LOWERED_WHOLE_SECONDS
        full = self.settings.full and leading
        if (
            module.program
            and sampled
            and not (run or full or module.seconds * inputs.calls <= budget)
        ):
            return trial.run_part(executable)
        if (
            not module.program
            and leading
            and module.seconds > FOREIGN_SECONDS
            and not (run or full)
        ):
            raise NotRunnableError(
                "it can only be run whole, which would take long; --full or r runs it"
            )
        baseline = None
        if sampled and (leading or not inputs.focus):
            # Our own pipeline is no witness for its own stages.
            fast = not stage.source and stage is not self._reference
            patience = (
                float("inf") if full or fast else BASELINE_SECONDS if run else 2 * WHOLE_SECONDS
            )
            baseline = self._baseline(trial, fast, patience, observer)
        return trial.run_whole(executable, baseline, observer)

    def _baseline(
        self, trial: Trial, fast: bool, patience: float, observer: Observer | None = None
    ) -> Outputs | None:
        """The reference's whole output, compiled, and spot-checked by the reference evaluator."""
        key = trial.inputs, fast
        if key not in self._baselines:
            try:
                executable = self.compiled(trial.oracle.program, fast)
                if executable.module.seconds * trial.inputs.calls > patience:
                    return None
                outputs = {
                    each.name: SharedArray(each.type, each.shape, trial.inputs.calls)
                    for each in trial.oracle.outputs
                }
                # Its progress is worth showing, but its values are not the stage's.
                told = observer and (lambda done, _: observer(done, None))
                result = replace(trial, outputs=outputs).run_whole(executable, None, told)
                if result.fails:
                    raise OwnFaultError(f"kerneldbg miscompiled the reference: {result.reason}")
            except (OwnFaultError, CrashError, InvalidError) as fault:
                if not fast:
                    raise NotRunnableError(f"the reference could not be run: {fault}") from None
                outputs = self._baseline(trial, False, patience, observer) or {}
            self._baselines[key] = outputs
        return self._baselines[key]

    def _room(self, executable: Executable, inputs: Inputs) -> Outputs:
        """Output buffers are kept from run to run, since fresh pages are slow to touch."""
        room = {}
        for buffer in executable.module.outputs:
            name = executable.names[buffer.name]
            element = interface.meant(buffer.type, self.oracle.program[name].type)
            key = name, element, inputs.calls
            if key not in self._outputs:
                self._outputs[key] = SharedArray(
                    element, self.oracle.program[name].shape, inputs.calls, dense=False
                )
            room[name] = self._outputs[key]
        return room


def _is_sampled(trial: Trial) -> bool:
    oracle, inputs = trial.oracle, trial.inputs
    return any(
        len(oracle.positions(inputs, each)) < each.size * inputs.calls for each in oracle.outputs
    )


def _with_sort_findings(
    result: Result, trial: Trial, outputs: Mapping[str, SharedArray], stage: Stage
) -> Result:
    if not (witness := result.witness):
        return result
    reference = trial.oracle.reference(trial.oracle.program, trial.inputs, True)
    found = sort_findings(reference, witness.output, outputs[witness.output], witness.call)
    return replace(
        result,
        findings=(*result.findings, *(f"Diagnosis of {stage.name}: {each}" for each in found)),
    )


def _speed(results: list[Result], stage: Stage, oracle: Oracle) -> Speed | None:
    """The best of the whole runs, if there was one."""
    times = [each.speed.seconds for each in results if each.speed]
    return Speed(min(times), flops(stage, oracle.program)) if times else None


def _telling(failure: Result, converts: bool) -> tuple[bool, bool]:
    """The user's own data says most. Then an edge value for a conversion, or else plain data."""
    assert failure.witness
    return failure.witness.inputs.kind == "given", bool(failure.witness.probed) == converts


def _may_differ_on(inputs: Inputs, reference: Program, rewrite: Program | None) -> bool:
    """A sound rewrite may drop a product of infinity and padding, or overflow somewhere else."""
    if inputs.kind != "extreme" or only_converts(reference):
        return False
    assert inputs.probe
    padded = has_padding(reference) or (rewrite is not None and has_padding(rewrite))
    return padded or inputs.probe.type.bits > 8


def _confirm(trial: Trial, program: Program, executable: Executable, result: Result) -> None:
    """The stage is blamed only if the reference evaluator, given its expression, is wrong too."""
    witness = result.witness
    assert witness
    output = trial.oracle.program[witness.output]
    at = position(witness.call, witness.index, output.shape).reshape(1)
    number = trial.oracle.program.outputs.index(witness.output)
    arrays = {
        each.name: trial.inputs.arrays[executable.names[each.name]] for each in program.inputs
    }
    own = trial.oracle.reference(program, replace(trial.inputs, arrays=arrays), trial.exact)
    own_value = own.at(program.outputs[number], at)
    if trial.wrong(np.array([witness.actual], own_value[0].dtype), own_value, output).any():
        raise OwnFaultError(
            f"kerneldbg miscompiled this stage, "
            f"whose expression gives {own_value[0][0]} at {witness}"
        )
