"""Takes a stage to a result: chooses how to run it, tries each set of inputs, and concludes."""

from collections.abc import Iterator, MutableMapping
from dataclasses import replace

from kerneldbg.caches import recent
from kerneldbg.check import produced
from kerneldbg.check.baselines import PIPELINE_FAULTS, OwnFaultError
from kerneldbg.check.candidate import Candidate, Interpreted
from kerneldbg.check.conclusion import Outcome, conclusion, unless_all_excused
from kerneldbg.check.definedness import WATCHED_SECONDS, Domain, Watched
from kerneldbg.check.input_maker import InputMaker
from kerneldbg.check.inputs.sets import Inputs
from kerneldbg.check.lockstep import Lockstep
from kerneldbg.check.model import Model, fits_whole
from kerneldbg.check.outcomes import Outcomes
from kerneldbg.check.pieces import PieceJudge
from kerneldbg.check.reference import Reference
from kerneldbg.check.request import Request
from kerneldbg.check.result import Result
from kerneldbg.check.settings import Settings
from kerneldbg.check.speed import Speed, flops
from kerneldbg.errors import OTHER_INPUTS, NotRunnableError, RefusedError, TimedOutError
from kerneldbg.evaluate.work import EVALUATED_TERMS, TERMS_A_SECOND, work
from kerneldbg.ir.module import Hosted, Module, Recording
from kerneldbg.ir.program import Program
from kerneldbg.trace.stage import Code, Stage

# Someone else's code cannot be run in part, so past this it is run only on request.
FOREIGN_SECONDS = 5
SEEN_BYTES = 256 << 10
# All the runs of so little work take less time than compiling it with care. So much repays it.
QUICK_TERMS, CAREFUL_TERMS = 100_000, 20_000_000


class Judge:
    """Of the stages that share one reference."""

    def __init__(self, stage: Stage, code: Code, reference: Reference, settings: Settings) -> None:
        reference.runner.resources.admit(
            sum(each.size * each.type.size for each in (*reference.inputs, *reference.outputs))
        )
        self.reference, self.settings = reference, settings
        watched = Watched(stage, code, reference, certain=False)
        self._domain = Domain(watched, reference, settings.seed)
        self.inputs = InputMaker(reference, self._domain, settings)
        self._outcomes = Outcomes(stage, reference, self._domain, settings)
        self._pieces = PieceJudge(reference) if isinstance(reference, Model) else None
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
            outcomes = [self._outcomes.recorded(code, next(self.inputs.sets()))]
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
            inputs, room = outcomes[-1].inputs, self._outcomes.room(candidate.executable, 1)
            seconds = candidate.run(inputs, room, None, request.progress).kernel_seconds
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
        return self._outcomes.of(candidate, defined, Request()).result

    def _judge(self, candidate: Candidate, request: Request) -> tuple[Result, list[Outcome]]:
        asked = request.run or self.settings.full
        if candidate.indivisible_seconds > FOREIGN_SECONDS and not asked:
            raise NotRunnableError(
                "it can only be run whole, which would take long; --full or r runs it"
            )
        outcomes = list(self._on_each_set(candidate, request))
        is_partly_tested = candidate.unreached and not outcomes[-1].result.fails
        if is_partly_tested and self._outcomes.boxes.widen(candidate):
            outcomes = list(self._on_each_set(candidate, request))
        speeds = [each.result.speed for each in outcomes if each.result.speed]
        if speed := min(speeds, key=lambda each: (each.is_evaluated, each.seconds), default=None):
            speed = replace(speed, flops=flops(candidate.stage, self.reference.program))
        result = replace(conclusion(outcomes, self.reference), speed=speed)
        if candidate.refusal:
            result = result.noting(f"Some edge inputs were left out. {candidate.refusal}.")
        return result if result.fails else replace(result, unreached=candidate.unreached), outcomes

    def _on_each_set(self, candidate: Candidate, request: Request) -> Iterator[Outcome]:
        """Up to the first failure. Probes after it tell how a conversion is wrong."""
        tensors = (*self.reference.inputs, *self.reference.outputs)
        formats = (*(each.type for each in tensors), *self.reference.aims.roundings)
        failed = False
        for inputs in self.inputs.sets(candidate.aims, request.passed):
            if failed and not inputs.probe:
                continue
            try:
                own = request if inputs.leads else Request(glance=request.glance)
                outcome = self._outcomes.of(candidate, inputs, own)
            except RefusedError as refusal:
                # Such as a divisor of zero, to which we give a value and a runtime need not.
                if not inputs.are_unusual:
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
            return self._outcomes.of(candidate, defined, Request())
        if defined.are_unusual:
            raise NotRunnableError(
                f"{outcome.result.reason}; but the reference may be undefined there, "
                "and it has code that kerneldbg cannot follow to find out"
            )
        return outcome
