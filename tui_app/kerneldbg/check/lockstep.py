"""Takes a model through its values beside its reference, and compares them piece by piece.

A value that agrees with one of the reference's takes that one's place. So each piece starts from
the very values that reach it, and no error is carried on to blur a later piece or to flip a
rounding there.
"""

import time
from collections import defaultdict
from dataclasses import dataclass, field, replace

import numpy as np

from kerneldbg.check.bound import MARGIN, Elements
from kerneldbg.check.conclusion import Outcome
from kerneldbg.check.effects import effects
from kerneldbg.check.inputs.sets import LABELS, Inputs
from kerneldbg.check.interface import pair
from kerneldbg.check.model import Model, Stepwise, Values, shared
from kerneldbg.check.pieces import Piece, PieceJudge, behind
from kerneldbg.check.result import Evidence, Result, Witness
from kerneldbg.check.speed import Speed
from kerneldbg.check.twins import NEAR, Twins, differs, mean_error
from kerneldbg.evaluate.arrays import BETWEEN_ZEROS, distance, typical
from kerneldbg.ir.program import Compute, Program
from kerneldbg.native.shared import Array

# So many elements of two tensors tell whether they may be one value.
GLANCE = 256
# Later steps may make up for a value that is off. So the next few are tried too, and after them
# any whose error is less than this share of all of theirs.
RETRIES, DROP = 2, 1 / 4
FEW_ULP = 16
# Of any piece that is measured, and of a short one.
MOST_TENSORS, FEW_TENSORS = 64, 12
VACUOUS = "the reference gives no finite output on ordinary inputs; --input gives it others"


@dataclass
class _Walk:
    """What one set of inputs has shown so far."""

    # The reference's name for each tensor that has its values.
    same: dict[str, str]
    # A value with a larger error than this is passed over.
    farthest: float
    passed_over: set[str] = field(default_factory=set)
    # How many pieces agreed within rounding, and not exactly.
    rounded: int = 0
    # Each tensor that is off by more than its piece explains.
    faults: dict[str, Evidence] = field(default_factory=dict)
    # How far off each of those is.
    errors: dict[str, float] = field(default_factory=dict)

    def is_worth_measuring(self, piece: Piece, error: float, rough: float) -> bool:
        """A long piece takes seconds, so it is measured only if it is likely to agree."""
        names = [each.name for each in piece.ours]
        is_long = len(piece) > FEW_TENSORS or piece.long_sums > 1
        if error > self.farthest or (is_long and not self.passed_over.isdisjoint(names)):
            self.passed_over.add(names[-1])
            return False
        earlier = [self.errors[name] for name in names if name in self.faults]
        if len(earlier) > RETRIES and error >= DROP * min(earlier):
            return False
        is_likely = error <= (FEW_ULP * rough**2 if earlier else rough)
        return len(piece) <= MOST_TENSORS and (is_likely or not is_long)


class Lockstep:
    def __init__(self, model: Model, judge: PieceJudge, name: str, code: Program) -> None:
        self._model, self._judge, self._name, self._code = model, judge, name, code
        self._inputs = pair(code, model.inputs, model.outputs)
        self._outputs = dict(zip(code.outputs, model.program.outputs, strict=True))
        # Found on the first inputs that show them, since later ones may be all zeros or NaNs.
        self._partners = dict(self._outputs)
        self._twins = Twins(model.program)
        # A pass may drop or merge axes, which leaves the elements in their order.
        self._alike: defaultdict[object, list[str]] = defaultdict(list)
        for each in model.program.computes:
            self._alike[each.type, each.size].append(each.name)
        # An error of this share of a value is far more than a few roundings.
        self._rough = 2 ** (-model.aims.narrowest.mantissa / 2)

    def outcome(self, inputs: Inputs) -> Outcome | None:
        """None if the pieces do not settle it, and the two must be compared whole."""
        theirs, started = self._model.values(inputs), time.perf_counter()
        # A value that is far off is seldom meant to be the same, as a sum before its bias is not.
        for farthest in (self._rough, np.inf):
            walk, values = self._walked(inputs, theirs, farthest)
            unsettled = [n for own, n in self._outputs.items() if differs(values[own], theirs[n])]
            if not (unsettled and walk.passed_over):
                break
        if walk.rounded:
            started, values = time.perf_counter(), self._stepwise(inputs).everything()
        speed = Speed(time.perf_counter() - started, is_evaluated=True)
        actual = {name: values[own] for own, name in self._outputs.items()}
        wholes = [
            Elements(inputs, each, np.arange(each.size), theirs[each.name], actual[each.name])
            for each in self._model.outputs
        ]
        evidence = [self._evidence(each, walk, each.output.name in unsettled) for each in wholes]
        total, mismatches = map(sum, zip(*(each.counts for each in evidence), strict=True))
        result = Result("match", "", total, total, mismatches, evidence=evidence[0], speed=speed)
        if guilty := next((each for each in evidence if each.wrong.any()), None):
            result = self._blaming(result, guilty, inputs, walk)
        elif unsettled:
            return None
        elif inputs.are_ordinary and not any(np.isfinite(each.expected).any() for each in wholes):
            result = result.undecided(VACUOUS)
        else:
            result = replace(result, effects={inputs.digest: effects(wholes)})
        outputs = {each.output.name: shared(each.output, each.actual) for each in wholes}
        return Outcome(inputs, result, outputs)

    def _stepwise(self, inputs: Inputs) -> Stepwise:
        arrays = {each.name: inputs.arrays[self._inputs[each.name]] for each in self._code.inputs}
        return self._model.stepwise(self._code, arrays)

    def _walked(self, inputs: Inputs, theirs: Values, farthest: float) -> tuple[_Walk, Values]:
        own = self._stepwise(inputs)
        walk = _Walk({each.name: self._inputs[each.name] for each in self._code.inputs}, farthest)
        for tensor in self._code.definitions:
            if not isinstance(tensor, Compute):
                twin = self._twins.of(tensor, walk.same)
            elif twin := self._agreeing(tensor, own.step(tensor), inputs, walk):
                own.values[tensor.name] = theirs[twin]
            if twin:
                walk.same[tensor.name] = twin
        # One that reaches the outputs only through values that agree has been made up for.
        ends = (name for name in self._outputs if name not in walk.same)
        live = {each.name for name in ends for each in behind(self._code, name, walk.same)}
        walk.faults = {name: fault for name, fault in walk.faults.items() if name in live}
        return walk, own.values

    def _agreeing(self, tensor: Compute, values: Array, inputs: Inputs, walk: _Walk) -> str | None:
        """The reference's tensor that has those values, but for the roundings of their piece."""
        theirs = self._model.values(inputs)
        partner, alike = self._partners.get(tensor.name), self._alike[tensor.type, tensor.size]
        equal = [name for name in alike if theirs[name] is values]
        if equal and partner not in equal and tensor.name not in self._outputs:
            # Where several are equal, as when all have overflowed, they are paired in order.
            taken = {*walk.same.values()}
            partner = min(equal, key=taken.__contains__)
        elif not partner and not inputs.are_unusual:
            partner = self._nearest(tensor, values, {name: theirs[name] for name in alike})
        if not partner:
            return None
        if differs(values, theirs[partner]):
            piece = Piece.of(self._model.program, partner, self._code, tensor.name, walk.same)
            error = mean_error(values, theirs[partner])
            if not walk.is_worth_measuring(piece, error, self._rough):
                return None
            if fault := self._judge.fault(piece, self._code, inputs, values):
                walk.faults[tensor.name], walk.errors[tensor.name] = fault, error
                return None
            walk.rounded += 1
        if len(equal) < 2 and np.isfinite(values[:GLANCE]).any():
            self._partners[tensor.name] = partner
        return partner

    def _nearest(self, tensor: Compute, values: Array, theirs: Values) -> str | None:
        """Only a guess, which the piece's bound then tests. A name merely breaks a tie."""
        at = np.random.default_rng(0).integers(0, max(tensor.size, 1), min(GLANCE, tensor.size))
        errors = {name: mean_error(values[at], theirs[name][at]) for name in theirs if tensor.size}
        near = (name for name, error in errors.items() if error <= NEAR)
        return min(near, key=lambda name: (errors[name], name != tensor.name), default=None)

    def _evidence(self, whole: Elements, walk: _Walk, is_unsettled: bool) -> Evidence:
        wrong = self._wrong(whole, walk) if is_unsettled else np.zeros(whole.output.size, bool)
        return Evidence.of(whole.output, whole.positions, whole.expected, whole.actual, wrong)

    def _wrong(self, whole: Elements, walk: _Walk) -> Array:
        """A piece that is off counts once it moves an output more than all the model's rounding."""
        errors = np.where(np.isfinite(whole.expected), whole.errors, 0)
        if walk.faults and whole.inputs.kind == "extreme":
            # A piece has lost a NaN that it must pass on, and so has the model.
            errors = np.where(np.isnan(whole.expected), whole.errors, errors)
        noise = distance(whole.expected, self._model.in_doubles(whole.inputs)[whole.output.name])
        usual, size = typical(noise), typical(np.nan_to_num(whole.expected, posinf=0, neginf=0))
        if usual > size * self._rough and len(walk.faults) > RETRIES:
            # Roundings flip all through such a model, so only its pieces can tell.
            return np.asarray(errors > max(typical(errors), BETWEEN_ZEROS))
        limit = MARGIN * (usual if typical(errors) > MARGIN * usual else noise.max(initial=0))
        if not walk.faults:
            # No piece was small enough to measure, so only a gross error is sure to be one.
            limit = np.inf if whole.inputs.are_unusual else max(limit, NEAR * size)
        return np.asarray(errors > max(limit, BETWEEN_ZEROS))

    def _blaming(self, result: Result, guilty: Evidence, inputs: Inputs, walk: _Walk) -> Result:
        witness = Witness.of(guilty, inputs)
        reason = f"{witness}, on {LABELS[inputs.kind]}"
        result = replace(result, status="differs", reason=reason, witness=witness, evidence=guilty)
        if not walk.faults:
            return result
        first = Witness.of(next(iter(walk.faults.values())), inputs)
        return result.noting(f"Piece by piece, {self._name} is first beyond rounding at {first}.")
