"""What comes of one set of inputs: how much of a stage is run on it, and how that compares."""

import time
from dataclasses import replace
from functools import partial

import numpy as np

from kerneldbg.check import live
from kerneldbg.check.aims import Aims
from kerneldbg.check.baselines import Baselines, OwnFaultError
from kerneldbg.check.bound import Bound
from kerneldbg.check.boxes import Boxes
from kerneldbg.check.candidate import Candidate, Interpreted
from kerneldbg.check.comparison import Comparison
from kerneldbg.check.conclusion import Outcome
from kerneldbg.check.definedness import Domain
from kerneldbg.check.inputs.sets import Inputs
from kerneldbg.check.reference import Reference, is_large
from kerneldbg.check.repeats import Repeats
from kerneldbg.check.request import Request
from kerneldbg.check.result import Result
from kerneldbg.check.running import Arrays, Executable, mark_unwritten
from kerneldbg.check.settings import Settings
from kerneldbg.check.speed import Speed
from kerneldbg.check.spread import Spread
from kerneldbg.ir.module import Hosted, Recording
from kerneldbg.ir.numbers import Format
from kerneldbg.lower.pipeline import legalise
from kerneldbg.native.shared import SharedArray
from kerneldbg.trace.stage import Stage

# What "moments" means: for a user's stage, and for each of the many other runs.
WHOLE_SECONDS, BRIEF_SECONDS = 0.5, 0.03


class Outcomes:
    """Of the stages that are held to `reference`, which is the code of `first`."""

    def __init__(
        self, first: Stage, reference: Reference, domain: Domain, settings: Settings
    ) -> None:
        self._first, self._reference = first, reference
        self._domain, self._settings = domain, settings
        self.boxes = Boxes(reference, domain)
        self._spread = Spread(lambda: reference.module, reference)
        self._likenesses: dict[object, Spread] = {}
        self._repeats = Repeats()
        self._baselines = Baselines(reference, self._bound(None), settings)
        self._outputs: dict[tuple[str, Format, int], SharedArray] = {}

    def of(self, candidate: Candidate, inputs: Inputs, request: Request) -> Outcome:
        if isinstance(candidate, Interpreted) and not self._is_sampled(inputs):
            return self._evaluated(candidate, inputs)
        outputs, bound = self.room(candidate.executable, inputs.calls), self._bound(candidate)
        comparison = Comparison(self._reference, bound, inputs, outputs, candidate.evaluated)
        compared = partial(self._compared, candidate, comparison)
        if self._takes_boxes(candidate, request) and (
            boxed := self.boxes.outcome(candidate, comparison, compared, request.glance)
        ):
            # A match on some tiles has no outputs, and those tiles have been watched.
            return self._unless_poisoned(boxed, candidate, comparison) if boxed.outputs else boxed
        if self._runs_in_part(candidate, inputs, request):
            outcome = self._in_part(candidate, comparison)
        else:
            outcome = self._whole(candidate, comparison, request)
        if witness := outcome.result.witness:
            # Under a tolerance, the evaluator's library functions may be too unlike the host's.
            confirmable = candidate.executable.optimised or not self._settings.tolerance
            if confirmable and (own := candidate.acquittal(witness)) is not None:
                raise OwnFaultError(
                    f"kerneldbg miscompiled this stage, whose expression gives {own} at {witness}"
                )
        return self._unless_poisoned(outcome, candidate, comparison)

    def recorded(self, recording: Recording, inputs: Inputs) -> Outcome:
        """Outputs made elsewhere, from the user's own inputs."""
        outputs = {
            each.name: SharedArray.holding(each.type, array[np.newaxis])
            for each, array in zip(self._reference.outputs, recording.arrays, strict=True)
            if array is not None
        }
        baseline = self._baselines.of(inputs, True, Request()) if self._is_sampled(inputs) else None
        comparison = Comparison(self._reference, self._bound(None), inputs, outputs)
        return Outcome(inputs, comparison.result(None, baseline), outputs)

    def room(self, code: Executable, calls: int) -> Arrays:
        """Output buffers are kept from run to run, since fresh pages are slow to touch."""
        room = {}
        for output in code.meant(self._reference.outputs):
            key = output.name, output.type, calls
            if key not in self._outputs:
                self._outputs[key] = SharedArray(output.type, output.shape, calls, dense=False)
            room[output.name] = self._outputs[key]
        return room

    def _evaluated(self, candidate: Interpreted, inputs: Inputs) -> Outcome:
        started = time.perf_counter()
        outputs = candidate.outputs(inputs)
        speed = Speed((time.perf_counter() - started) / inputs.calls, is_evaluated=True)
        bound = self._bound(candidate)
        comparison = Comparison(self._reference, bound, inputs, outputs, is_evaluated=True)
        outcome = Outcome(inputs, replace(comparison.result(), speed=speed), outputs)
        return self._unless_poisoned(outcome, candidate, comparison)

    def _takes_boxes(self, candidate: Candidate, request: Request) -> bool:
        """A user who asks for a run, or for limits of their own, gets every element judged so."""
        if request.run or request.observer or self._settings.full or self._settings.tolerance:
            return False
        return candidate.is_foreign and is_large(self._reference) and self.boxes.suits

    def _runs_in_part(self, candidate: Candidate, inputs: Inputs, request: Request) -> bool:
        module = candidate.executable.module
        insisted = inputs.leads and (request.run or self._settings.full)
        budget = WHOLE_SECONDS if inputs.leads and not candidate.stage.source else BRIEF_SECONDS
        is_long = module.seconds * inputs.calls > budget
        return bool(module.program) and is_long and not insisted and self._is_sampled(inputs)

    def _in_part(self, candidate: Candidate, comparison: Comparison) -> Outcome:
        reference, inputs, outputs = self._reference, comparison.inputs, comparison.outputs
        usual = {each.name: reference.positions(inputs, each) for each in reference.outputs}
        positions, plan = candidate.executable.affordable(usual, inputs.calls * (not inputs.focus))
        mark_unwritten(outputs, positions)
        candidate.run(inputs, outputs, plan)
        return Outcome(inputs, comparison.result(positions))

    def _whole(self, candidate: Candidate, comparison: Comparison, request: Request) -> Outcome:
        inputs, outputs, baseline = comparison.inputs, comparison.outputs, None
        # The evaluator alone sees all that matters of inputs that have a focus.
        if self._is_sampled(inputs) and (inputs.leads or not inputs.focus):
            # Our own pipeline is no witness for its own stages.
            tuned = not (candidate.stage.source or candidate.stage is self._first)
            baseline = self._baselines.of(inputs, tuned, request)
        watcher = request.observer and live.watcher(
            request.observer, self._reference, candidate.executable, inputs, outputs, baseline
        )
        mark_unwritten(outputs)
        speed = Speed(candidate.run(inputs, outputs, None, watcher).kernel_seconds / inputs.calls)
        result = self._compared(candidate, comparison, baseline)
        return Outcome(inputs, replace(result, speed=speed), outputs)

    def _is_sampled(self, inputs: Inputs) -> bool:
        return any(
            len(self._reference.positions(inputs, each)) < each.size * inputs.calls
            for each in self._reference.outputs
        )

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
        reference, tolerance = self._reference, self._settings.tolerance
        depth = reference.terms / max(sum(each.size for each in reference.outputs), 1)
        usual = self._spread
        if candidate and isinstance(candidate.code, Hosted):
            usual, spread = self._spread_in(candidate.code), None
        return Bound(usual, spread, reference.aims.joined(aims, ()), tolerance, depth)

    def _spread_in(self, code: Hosted) -> Spread:
        """Another runtime's code cannot be disturbed, so the reference is made to round like it."""
        if (program := self._reference.program) and code.likeness not in self._likenesses:
            like = code.likeness(program)
            own = Spread(lambda: legalise(like), self._reference)
            self._likenesses[code.likeness] = self._spread if like is program else own
        return self._likenesses.get(code.likeness, self._spread)
