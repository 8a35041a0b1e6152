"""Gives each stage its status: chooses the inputs and the coverage, and makes sure of the blame."""

from dataclasses import replace

import numpy as np

from kerneldbg.check import exactness, interface
from kerneldbg.check.diagnosis import Observation, diagnosed, narrow_formats
from kerneldbg.check.inputs import Inputs
from kerneldbg.check.oracle import Oracle, has_padding, only_converts
from kerneldbg.check.proof.prover import Prover
from kerneldbg.check.proof.settling import settle
from kerneldbg.check.recorded import check_case
from kerneldbg.check.reference import position
from kerneldbg.check.result import Result
from kerneldbg.check.settings import Settings
from kerneldbg.check.speed import Speed, flops
from kerneldbg.check.trial import Executable, Observer, Trial
from kerneldbg.errors import (
    CancelledError,
    CrashError,
    InputError,
    InvalidError,
    KerneldbgError,
    NotRunnableError,
)
from kerneldbg.ir.module import Module
from kerneldbg.ir.program import Program
from kerneldbg.lower.pipeline import legalise
from kerneldbg.native.runner import Runner
from kerneldbg.native.shared import SharedArray
from kerneldbg.trace.stage import Code, Stage
from kerneldbg.trace.trace import Trace

# What "moments" means: for a user's stage, and for each of the many stages of a lowering.
WHOLE_SECONDS, LOWERED_WHOLE_SECONDS = 0.5, 0.03
# A run that the user asks for is worth waiting this long for a baseline.
BASELINE_SECONDS = 20

Outputs = dict[str, SharedArray]


class OwnFaultError(NotRunnableError):
    """Our compiled code disagrees with the reference evaluation of the very same expression."""


class Checker:
    """Serves one thread at a time. It keeps the inputs and baselines of one reference."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.runner = Runner(settings.resources)
        self.prover = Prover(self.runner.cancel)
        self._reference: Stage | None = None
        self._oracle: Oracle | None = None
        self._baselines: dict[tuple[Inputs, bool], Outputs] = {}
        self._outputs: dict[tuple[object, ...], SharedArray] = {}
        self._seen: dict[tuple[Module, bool], Result] = {}

    def close(self) -> None:
        self.runner.close()
        self.prover.close()

    def check(
        self, trace: Trace, stage: Stage, run: bool = False, observer: Observer | None = None
    ) -> Result:
        """`run` executes the whole kernel at least once, even that of a reference."""
        reference = trace.reference(stage)
        try:
            if trace.case and stage is not reference and not stage.source:
                return check_case(trace.case, stage, self.settings, self.runner)
            code = stage.build()
            if isinstance(code, Program):
                self.prover.check_bounds(code)
            if stage is reference and not run:
                return Result("reference")
            self.runner.start()
            oracle = self.oracle(trace, reference)
            result = self._judge(oracle, stage, code, run, observer)
            if isinstance(code, Program) and stage is not reference:
                result = self._with_proof(result, oracle, stage, code)
        except (CancelledError, InputError):
            raise
        except KerneldbgError as error:
            return Result.of(error)
        except MemoryError:
            return Result("not_run", "there is not enough memory")
        return (
            replace(result, status="reference")
            if stage is reference and not result.fails
            else result
        )

    def oracle(self, trace: Trace, reference: Stage) -> Oracle:
        if reference is not self._reference or self._oracle is None:
            self._oracle, self._baselines, self._outputs, self._seen = None, {}, {}, {}
            try:
                program = reference.build()
            except KerneldbgError as error:
                raise NotRunnableError(
                    f"its reference, {trace.title(reference)}, cannot run: {error}"
                ) from None
            assert isinstance(program, Program)
            family = [
                s.program for s in trace.given if s.program and trace.reference(s) is reference
            ]
            self._reference, self._oracle = (
                reference,
                Oracle(program, family, self.settings, self.runner),
            )
        return self._oracle

    def _judge(
        self, oracle: Oracle, stage: Stage, code: Code, run: bool, observer: Observer | None
    ) -> Result:
        if stage.source or not isinstance(code, Program):
            module = legalise(code)
            if (module, run) not in self._seen or observer:
                self._seen[module, run] = self._trials(
                    oracle, stage, self._bound(oracle, module, False), run, observer
                )
            return self._seen[module, run]
        # A user's expression runs through the pipeline, for speed. If that is at fault, it is ours.
        try:
            return self._trials(oracle, stage, self._compiled(oracle, code, True), run, observer)
        except (OwnFaultError, CrashError, InvalidError) as fault:
            if "timed out" in str(fault):
                raise
            result = self._trials(oracle, stage, self._compiled(oracle, code, False), run, observer)
            finding = (
                f"kerneldbg's own pipeline fails on {stage.name}, "
                f"which was run unoptimised instead: {fault}"
            )
            return replace(result, findings=(*result.findings, finding))

    def _with_proof(self, result: Result, oracle: Oracle, stage: Stage, program: Program) -> Result:
        plain = self._compiled(oracle, program, False)

        def try_on(inputs: Inputs) -> Result:
            trial = self._new_trial(oracle, stage, plain, inputs)
            found = trial.run_part(plain)
            if found.witness:
                _confirm(trial, program, plain, found)
            return found

        proof = self.prover.compare(oracle.program, program, plain.names)
        return settle(result, proof, oracle, stage.name, try_on)

    def _new_trial(
        self, oracle: Oracle, stage: Stage, executable: Executable, inputs: Inputs
    ) -> Trial:
        exact = inputs.kind == "exact" and (
            not stage.program or exactness.is_exact(stage.program, oracle.limit)
        )
        room = self._room(executable, inputs)
        return Trial(oracle, self.runner, self.settings.tolerance, inputs, exact, room)

    def _compiled(self, oracle: Oracle, program: Program, fast: bool) -> Executable:
        return self._bound(
            oracle, self.settings.pipeline.compile(program) if fast else legalise(program), fast
        )

    @staticmethod
    def _bound(oracle: Oracle, module: Module, optimised: bool) -> Executable:
        return Executable(module, optimised, interface.pair(module, oracle.inputs, oracle.outputs))

    def _trials(
        self,
        oracle: Oracle,
        stage: Stage,
        executable: Executable,
        run: bool,
        observer: Observer | None,
    ) -> Result:
        converts = any(narrow_formats(oracle.program))
        results: list[Result] = []
        observations: list[Observation] = []
        for inputs in oracle.all_inputs():
            if (
                inputs.kind == "extreme"
                and not stage.source
                and _may_differ_on_extremes(oracle.program, stage.program)
            ):
                continue
            trial = self._new_trial(oracle, stage, executable, inputs)
            # The user's own inputs, and the first of ours, are those on which coverage counts.
            leading = inputs.kind in ("given", "exact") or (
                inputs.kind == "realistic" and not oracle.limit
            )
            result = self._trial(
                trial, stage, executable, leading, run and leading, observer if leading else None
            )
            if result.witness and stage.program:
                _confirm(trial, stage.program, executable, result)
            results.append(result)
            if result.evidence:
                observations.append(Observation(inputs, result.evidence))
            # The other inputs tell how a conversion is wrong, or how much precision is lost.
            if result.fails and leading and not converts:
                return replace(result, speed=_speed(results, stage, oracle))
        speed = _speed(results, stage, oracle)
        error = next((each.error for each in results if each.error), None)
        if failures := [each for each in results if each.fails]:
            shown = replace(
                max(failures, key=lambda each: _telling(each, converts)), error=error, speed=speed
            )
            return diagnosed(shown, oracle.program, observations, stage.name) if converts else shown
        widest = max(results, key=lambda each: each.checked)
        if not widest.checked:
            raise NotRunnableError("its outputs have no elements to compare")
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
        oracle, inputs = trial.oracle, trial.inputs
        budget = WHOLE_SECONDS if leading and not stage.source else LOWERED_WHOLE_SECONDS
        full = self.settings.full and leading
        sampled = any(
            len(oracle.positions(inputs, each)) < each.size * inputs.calls
            for each in oracle.outputs
        )
        if sampled and not (run or full or executable.module.seconds * inputs.calls <= budget):
            return trial.run_part(executable)
        baseline = None
        if sampled and (leading or not inputs.focus):
            # Our own pipeline is no witness for its own stages.
            fast = not stage.source and stage is not self._reference
            patience = (
                float("inf") if full or fast else BASELINE_SECONDS if run else 2 * WHOLE_SECONDS
            )
            baseline = self._baseline(trial, fast, patience)
        return trial.run_whole(executable, baseline, observer)

    def _baseline(self, trial: Trial, fast: bool, patience: float) -> Outputs | None:
        """The reference's whole output, compiled, and spot-checked by the reference evaluator."""
        key = trial.inputs, fast
        if key not in self._baselines:
            try:
                executable = self._compiled(trial.oracle, trial.oracle.program, fast)
                if executable.module.seconds * trial.inputs.calls > patience:
                    return None
                outputs = {
                    each.name: SharedArray(each.type, each.shape, trial.inputs.calls)
                    for each in trial.oracle.outputs
                }
                result = replace(trial, outputs=outputs).run_whole(executable, None, None)
                if result.fails:
                    raise OwnFaultError(f"kerneldbg miscompiled the reference: {result.reason}")
            except (OwnFaultError, CrashError, InvalidError) as fault:
                if not fast:
                    raise NotRunnableError(f"the reference could not be run: {fault}") from None
                outputs = self._baseline(trial, False, patience) or {}
            self._baselines[key] = outputs
        return self._baselines[key]

    def _room(self, executable: Executable, inputs: Inputs) -> Outputs:
        """Output buffers are kept from run to run, since fresh pages are slow to touch."""
        room = {}
        for buffer in executable.module.outputs:
            key = executable.names[buffer.name], buffer.type, inputs.calls
            if key not in self._outputs:
                self._outputs[key] = SharedArray(
                    buffer.type, buffer.shape, inputs.calls, dense=False
                )
            room[key[0]] = self._outputs[key]
        return room


def _speed(results: list[Result], stage: Stage, oracle: Oracle) -> Speed | None:
    """The best of the whole runs, if there was one."""
    times = [each.speed.seconds for each in results if each.speed]
    return Speed(min(times), flops(stage, oracle.program)) if times else None


def _telling(failure: Result, converts: bool) -> tuple[bool, bool]:
    """The user's own data says most. Then an edge value for a conversion, or else plain data."""
    assert failure.witness
    return failure.witness.inputs.kind == "given", bool(failure.witness.probed) == converts


def _may_differ_on_extremes(reference: Program, rewrite: Program | None) -> bool:
    """A sound rewrite may drop a product of infinity and padding, or overflow somewhere else."""
    if only_converts(reference):
        return False
    padded = has_padding(reference) or (rewrite is not None and has_padding(rewrite))
    return padded or any(each.type.bits > 8 for each in reference.inputs)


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
