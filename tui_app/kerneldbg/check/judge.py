"""Takes a stage from inputs to a result: make them, run it, compare, conclude."""

import contextlib
import math
import time
from collections.abc import Iterator, MutableMapping
from dataclasses import dataclass, replace
from functools import partial
from weakref import WeakKeyDictionary

import numpy as np

from kerneldbg.caches import recent
from kerneldbg.check import live, produced
from kerneldbg.check.aims import Aims
from kerneldbg.check.bound import Bound
from kerneldbg.check.boxes import Boxes
from kerneldbg.check.candidate import Candidate, Interpreted
from kerneldbg.check.comparison import Comparison
from kerneldbg.check.conclusion import Outcome, conclusion, unless_all_excused
from kerneldbg.check.definedness import WATCHED_SECONDS, Domain, Watched
from kerneldbg.check.inputs.making import InputMaker
from kerneldbg.check.inputs.sets import Inputs
from kerneldbg.check.lockstep import Lockstep
from kerneldbg.check.model import Model, fits_whole
from kerneldbg.check.pieces import PieceJudge
from kerneldbg.check.reference import EVALUATED_TERMS, Evaluated, Reference
from kerneldbg.check.repeats import Repeats
from kerneldbg.check.result import Result
from kerneldbg.check.running import Arrays, Executable, mark_unwritten
from kerneldbg.check.settings import Settings
from kerneldbg.check.speed import Speed, flops
from kerneldbg.check.spread import Spread
from kerneldbg.errors import (
    OTHER_INPUTS,
    CrashError,
    InvalidError,
    NotRunnableError,
    RefusedError,
    TimedOutError,
)
from kerneldbg.evaluate.arrays import unwritten
from kerneldbg.evaluate.evaluator import TERMS_A_SECOND, work
from kerneldbg.ir.module import Hosted, Module, Recording
from kerneldbg.ir.numbers import Format
from kerneldbg.ir.program import Program
from kerneldbg.lower.pipeline import legalise
from kerneldbg.native.runner import Watcher
from kerneldbg.native.shared import SharedArray
from kerneldbg.trace.stage import Code, Stage

# What "moments" means: for a user's stage, and for each of the many other runs.
WHOLE_SECONDS, BRIEF_SECONDS = 0.5, 0.03
# A run that the user asks for is worth waiting this long for a baseline.
BASELINE_SECONDS = 20
# Someone else's code cannot be run in part, so past this it is run only on request.
FOREIGN_SECONDS = 5
SEEN_BYTES = 256 << 10
# All the runs of so little work take less time than compiling it with care. So much repays it.
QUICK_TERMS, CAREFUL_TERMS = 100_000, 20_000_000


class OwnFaultError(NotRunnableError):
    """Our compiled code disagrees with the evaluator on the very same expression."""


# How a sound expression fails when the pipeline that compiled it is at fault.
PIPELINE_FAULTS = (OwnFaultError, CrashError, InvalidError)


@dataclass(frozen=True)
class Request:
    """The user may have asked to `run` the whole stage, and may be watching it."""

    run: bool = False
    observer: live.Observer | None = None
    # What a model really passes to its function.
    passed: Inputs | None = None
    # Whether it is enough to know if a large kernel seems right or wrong.
    glance: bool = False


class Judge:
    """Of the stages that share one reference."""

    def __init__(self, stage: Stage, code: Code, reference: Reference, settings: Settings) -> None:
        reference.runner.resources.admit(
            sum(each.size * each.type.size for each in (*reference.inputs, *reference.outputs))
        )
        self.reference, self.settings, self._stage = reference, settings, stage
        watched = Watched(stage, code, reference, certain=False)
        self._domain = Domain(watched, reference, settings.seed)
        self.inputs = InputMaker(reference, self._domain, settings)
        self._spread = Spread(lambda: reference.module, reference)
        self._likenesses: dict[object, Spread] = {}
        self._pieces = PieceJudge(reference) if isinstance(reference, Model) else None
        self._boxes = Boxes(reference, self._domain)
        self._repeats = Repeats()
        self._baselines: WeakKeyDictionary[Inputs, dict[bool, Arrays | None]] = WeakKeyDictionary()
        self._outputs: dict[tuple[str, Format, int], SharedArray] = {}
        # Results by the code that gave them, since many passes leave that the same.
        self.seen: MutableMapping[object, Result] = recent(lambda each: each.bytes, SEEN_BYTES)
        if watched or not reference.program:
            self._require_results()

    def _require_results(self) -> None:
        """Raises NotRunnableError if the reference gives nothing to compare a stage with."""
        total = 0
        for inputs in self.inputs.sets():
            total, defined = produced.counts(self.reference, [inputs])
            if defined:
                return
        if cause := self._domain.cause:
            raise NotRunnableError(
                f"the program is undefined on every input that was tried: {cause}; "
                "that is its own fault, unless --arg or --input gives it other inputs"
            ).suggesting(*OTHER_INPUTS)
        if not total:
            raise NotRunnableError("it returns, writes and prints nothing that could be compared")

    def judge(self, stage: Stage, code: Code, request: Request) -> tuple[Result, list[Outcome]]:
        """A user's expression runs through the pipeline, for speed. A fault of that is ours."""
        if isinstance(code, Recording):
            outcomes = [self._recorded(code)]
            return conclusion(outcomes, self.reference), outcomes
        findings = []
        if isinstance(code, Program) and (found := self._in_pieces(stage, code, request)):
            return found
        if isinstance(code, Program) and self._is_slight(stage, code, request):
            kind = Interpreted if Interpreted.suits(code) else Candidate
            return self._judge(kind(stage, code, self.reference), request)
        if isinstance(code, Program) and not stage.source:
            try:
                tuned = Candidate(stage, code, self.reference, self.settings.pipeline)
                return self._judge(tuned, request)
            except TimedOutError:
                raise
            except PIPELINE_FAULTS as fault:
                # The pipeline reorders sums, which a tolerance need not allow.
                if not (self.settings.tolerance and isinstance(fault, OwnFaultError)):
                    findings.append(
                        f"kerneldbg's own pipeline fails on {stage.name}, "
                        f"which was run unoptimised instead: {fault}"
                    )
        code = code if request.run else self._with_due_care(stage, code)
        result, outcomes = self._judge(Candidate(stage, code, self.reference), request)
        return result.noting(*findings), outcomes

    def _in_pieces(
        self, stage: Stage, code: Program, request: Request
    ) -> tuple[Result, list[Outcome]] | None:
        """A user's tolerance is for the outputs, and our own stages are there to be compiled."""
        model, settings = self.reference, self.settings
        if not (self._pieces and fits_whole(code)) or stage.source or settings.tolerance:
            return None
        assert isinstance(model, Model)
        candidate = Candidate(stage, code, model, settings.pipeline)
        lockstep, outcomes = Lockstep(model, self._pieces, stage.name, code), []
        is_watched = model.terms <= WATCHED_SECONDS * TERMS_A_SECOND and not self._domain.is_blind
        for inputs in self.inputs.sets(candidate.aims, request.passed):
            if not (outcome := lockstep.outcome(inputs)):
                return None
            outcomes.append(outcome)
            if outcome.result.fails:
                break
            if is_watched and candidate.poisoned(inputs, outcome.outputs or {}):
                return None
        result = conclusion(outcomes, model)
        if request.run:
            inputs, room = outcomes[-1].inputs, self._room(candidate.executable, 1)
            seconds = candidate.run(inputs, room, None, _progress(request.observer)).kernel_seconds
            result = replace(result, speed=Speed(seconds, flops(stage, model.program)))
        return result, outcomes

    def _with_due_care(self, stage: Stage, code: Code) -> Code:
        """Someone else's code does not say how much work it does, but an expression does."""
        terms = self.reference.terms
        is_known = stage.foreign and self.reference.program
        if is_known and isinstance(code, Module) and not QUICK_TERMS < terms <= CAREFUL_TERMS:
            return replace(code, quick=terms <= QUICK_TERMS)
        return code

    def _is_slight(self, stage: Stage, code: Program, request: Request) -> bool:
        """Whether it is a compiler's graph with too little work to repay our tuning of it."""
        is_graph = (stage.graph or stage.function) and not stage.source
        if not is_graph or request.run or request.observer or not self.reference.program:
            return False
        return max(self.reference.terms, work(code)) <= EVALUATED_TERMS

    def judge_on(self, stage: Stage, code: Code, inputs: Inputs) -> Result:
        """Runs it just where `inputs` has its focus."""
        if not (defined := self._domain.defined_part(inputs)):
            return Result("not_run")
        candidate = Candidate(stage, self._with_due_care(stage, code), self.reference)
        return self._outcome(candidate, defined, Request()).result

    def _judge(self, candidate: Candidate, request: Request) -> tuple[Result, list[Outcome]]:
        asked = request.run or self.settings.full
        if candidate.indivisible_seconds > FOREIGN_SECONDS and not asked:
            raise NotRunnableError(
                "it can only be run whole, which would take long; --full or r runs it"
            )
        outcomes = list(self._outcomes(candidate, request))
        if candidate.unreached and not outcomes[-1].result.fails and self._boxes.widen(candidate):
            outcomes = list(self._outcomes(candidate, request))
        speeds = [each.result.speed for each in outcomes if each.result.speed]
        if speed := min(speeds, key=lambda each: (each.is_evaluated, each.seconds), default=None):
            speed = replace(speed, flops=flops(candidate.stage, self.reference.program))
        result = replace(conclusion(outcomes, self.reference), speed=speed)
        if candidate.refusal:
            result = result.noting(f"Some edge inputs were left out. {candidate.refusal}.")
        return result if result.fails else replace(result, unreached=candidate.unreached), outcomes

    def _outcomes(self, candidate: Candidate, request: Request) -> Iterator[Outcome]:
        """Up to the first failure. Probes after it tell how a conversion is wrong."""
        tensors = (*self.reference.inputs, *self.reference.outputs)
        formats = (*(each.type for each in tensors), *self.reference.aims.roundings)
        failed = False
        for inputs in self.inputs.sets(candidate.aims, request.passed):
            if failed and not inputs.probe:
                continue
            try:
                own = request if inputs.leads else Request(glance=request.glance)
                outcome = self._outcome(candidate, inputs, own)
            except RefusedError as refusal:
                # Such as a divisor of zero, to which we give a value and a runtime need not.
                if inputs.kind not in ("edge", "extreme"):
                    raise
                candidate.refusal = str(refusal)
                continue
            if isinstance(candidate.code, Hosted):
                outcome = unless_all_excused(outcome, self.reference)
            if outcome.result.fails and self._domain.is_blind:
                if not (second := self._where_defined(candidate, outcome)):
                    continue
                outcome = second
            yield outcome
            failed |= outcome.result.fails
            if failed and not any(each.is_narrow or each.is_sub_byte for each in formats):
                return

    def _where_defined(self, candidate: Candidate, outcome: Outcome) -> Outcome | None:
        """A second look at a failure, for a reference that is too long to watch every time."""
        defined = self._domain.defined_part(outcome.inputs, at_any_cost=True)
        if not defined:
            if outcome.inputs.kind == "given":
                cause = self._domain.cause
                raise NotRunnableError(f"its reference is undefined on your inputs: {cause}")
            # Nothing was compared, so these inputs must not count as a match.
            return None
        if defined is not outcome.inputs:
            return self._outcome(candidate, defined, Request())
        if defined.kind in ("edge", "extreme"):
            raise NotRunnableError(
                f"{outcome.result.reason}; but the reference may be undefined there, "
                "and it has code that kerneldbg cannot follow to find out"
            )
        return outcome

    def _outcome(self, candidate: Candidate, inputs: Inputs, request: Request) -> Outcome:
        if isinstance(candidate, Interpreted) and not self._is_sampled(inputs):
            started = time.perf_counter()
            outputs = candidate.outputs(inputs)
            speed = Speed((time.perf_counter() - started) / inputs.calls, is_evaluated=True)
            bound = self._bound(candidate)
            comparison = Comparison(self.reference, bound, inputs, outputs, is_evaluated=True)
            outcome = Outcome(inputs, replace(comparison.result(), speed=speed), outputs)
            return self._unless_poisoned(outcome, candidate, comparison)
        code, reference = candidate.executable, self.reference
        outputs = self._room(code, inputs.calls)
        comparison = Comparison(
            reference, self._bound(candidate), inputs, outputs, candidate.evaluated
        )
        compared = partial(self._compared, candidate, comparison)
        if self._takes_boxes(candidate, request) and (
            boxed := self._boxes.outcome(candidate, comparison, compared, request.glance)
        ):
            # A match on some tiles has no outputs, and those tiles have been watched.
            return self._unless_poisoned(boxed, candidate, comparison) if boxed.outputs else boxed
        is_sampled = self._is_sampled(inputs)
        insisted = inputs.leads and (request.run or self.settings.full)
        seconds = code.module.seconds * inputs.calls
        budget = WHOLE_SECONDS if inputs.leads and not candidate.stage.source else BRIEF_SECONDS
        if code.module.program and is_sampled and not insisted and seconds > budget:
            usual = {each.name: reference.positions(inputs, each) for each in reference.outputs}
            positions, plan = code.affordable(usual, inputs.calls * (not inputs.focus))
            mark_unwritten(outputs, positions)
            candidate.run(inputs, outputs, plan)
            outcome = Outcome(inputs, comparison.result(positions))
        else:
            # The evaluator alone sees all that matters of inputs that have a focus.
            wanted = is_sampled and (inputs.leads or not inputs.focus)
            baseline = self._baseline(inputs, candidate.stage, request) if wanted else None
            watcher = request.observer and live.watcher(
                request.observer, reference, code, inputs, outputs, baseline
            )
            mark_unwritten(outputs)
            speed = Speed(
                candidate.run(inputs, outputs, None, watcher).kernel_seconds / inputs.calls
            )
            result = replace(compared(baseline), speed=speed)
            outcome = Outcome(inputs, result, outputs)
        if witness := outcome.result.witness:
            # Under a tolerance, the evaluator's library functions may be too unlike the host's.
            confirmable = code.optimised or not self.settings.tolerance
            if confirmable and (own := candidate.acquittal(witness)) is not None:
                raise OwnFaultError(
                    f"kerneldbg miscompiled this stage, whose expression gives {own} at {witness}"
                )
        return self._unless_poisoned(outcome, candidate, comparison)

    def _compared(
        self, candidate: Candidate, comparison: Comparison, baseline: Arrays | None
    ) -> Result:
        def compare(bound: Bound) -> Result:
            return replace(comparison, bound=bound).result(None, baseline)

        if not (candidate.stage.function and candidate.is_foreign):
            return compare(comparison.bound)
        outputs = (each.array for each in comparison.outputs.values())
        known = self._repeats.match(comparison.inputs, outputs, comparison.bound, compare)
        return known or compare(comparison.bound)

    def _takes_boxes(self, candidate: Candidate, request: Request) -> bool:
        """A user who asks for a run, or for limits of their own, gets every element judged so."""
        reference, settings = self.reference, self.settings
        if request.run or request.observer or settings.full or settings.tolerance:
            return False
        is_large = type(reference) is Evaluated and reference.terms > EVALUATED_TERMS
        return candidate.is_foreign and is_large and self._boxes.suits

    def _unless_poisoned(
        self, outcome: Outcome, candidate: Candidate, comparison: Comparison
    ) -> Outcome:
        if outcome.result.witness or self._domain.is_blind:
            return outcome
        if poisoned := candidate.poisoned(outcome.inputs, comparison.outputs):
            return replace(outcome, result=comparison.blaming(outcome.result, *poisoned))
        return outcome

    def _bound(self, candidate: Candidate | None) -> Bound:
        aims, spread = (candidate.aims, candidate.spread) if candidate else (Aims(), None)
        reference, tolerance = self.reference, self.settings.tolerance
        depth = reference.terms / max(sum(each.size for each in reference.outputs), 1)
        usual = self._spread
        if candidate and isinstance(candidate.code, Hosted):
            usual, spread = self._spread_in(candidate.code), None
        return Bound(usual, spread, reference.aims.joined(aims, ()), tolerance, depth)

    def _spread_in(self, code: Hosted) -> Spread:
        """Another runtime's code cannot be disturbed, so the reference is made to round like it."""
        if (program := self.reference.program) and code.likeness not in self._likenesses:
            like = code.likeness(program)
            own = Spread(lambda: legalise(like), self.reference)
            self._likenesses[code.likeness] = self._spread if like is program else own
        return self._likenesses.get(code.likeness, self._spread)

    def _is_sampled(self, inputs: Inputs) -> bool:
        return any(
            len(self.reference.positions(inputs, each)) < each.size * inputs.calls
            for each in self.reference.outputs
        )

    def _room(self, code: Executable, calls: int) -> Arrays:
        """Output buffers are kept from run to run, since fresh pages are slow to touch."""
        room = {}
        for output in code.meant(self.reference.outputs):
            key = output.name, output.type, calls
            if key not in self._outputs:
                self._outputs[key] = SharedArray(output.type, output.shape, calls, dense=False)
            room[output.name] = self._outputs[key]
        return room

    def _baseline(self, inputs: Inputs, stage: Stage | None, request: Request) -> Arrays | None:
        """The reference's whole outputs, compiled, and spot-checked by the evaluator."""
        if isinstance(self.reference, Model):
            return self.reference.baseline(inputs)
        # Our own pipeline is no witness for its own stages.
        tuned = not (stage and (stage.source or stage is self._stage))
        if tuned or (self.settings.full and inputs.leads):
            patience = math.inf
        else:
            patience = BASELINE_SECONDS if request.run else 2 * WHOLE_SECONDS
        known = self._baselines.setdefault(inputs, {})
        if tuned and tuned not in known:
            # If the pipeline is at fault, the plain code will do.
            with contextlib.suppress(*PIPELINE_FAULTS):
                known[tuned] = self._compiled(inputs, True, patience, request.observer)
        if not known.get(tuned):
            try:
                known[tuned] = self._compiled(inputs, False, patience, request.observer)
            except PIPELINE_FAULTS as fault:
                raise NotRunnableError(f"the reference could not be run: {fault}") from None
        return known[tuned]

    def _compiled(
        self, inputs: Inputs, tuned: bool, patience: float, observer: live.Observer | None
    ) -> Arrays | None:
        reference = self.reference
        assert reference.program
        module = self.settings.pipeline.compile(reference.program) if tuned else reference.module
        if module.seconds * inputs.calls > patience:
            return None
        outputs = unwritten(reference.outputs, inputs.calls)
        code = Executable.of(module, reference, tuned)
        code.run(reference.runner, inputs.arrays, outputs, None, _progress(observer), reuse=True)
        if (result := Comparison(reference, self._bound(None), inputs, outputs).result()).fails:
            raise OwnFaultError(f"kerneldbg miscompiled the reference: {result.reason}")
        return outputs

    def _recorded(self, recording: Recording) -> Outcome:
        """Outputs made elsewhere, from the user's own inputs."""
        inputs = next(self.inputs.sets())
        outputs = {
            each.name: SharedArray.holding(each.type, array[np.newaxis])
            for each, array in zip(self.reference.outputs, recording.arrays, strict=True)
            if array is not None
        }
        baseline = self._baseline(inputs, None, Request()) if self._is_sampled(inputs) else None
        comparison = Comparison(self.reference, self._bound(None), inputs, outputs)
        return Outcome(inputs, comparison.result(None, baseline), outputs)


def _progress(observer: live.Observer | None) -> Watcher | None:
    """For a run whose progress is worth showing, but whose values are not those that are judged."""
    return (lambda _launch, _box, done: observer(done, None)) if observer else None
