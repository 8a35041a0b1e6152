"""From the outputs of one run to a result."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from kerneldbg.check.bound import Bound, Elements
from kerneldbg.check.effects import effects
from kerneldbg.check.inputs.sets import LABELS, Inputs
from kerneldbg.check.partitions import canonicalise
from kerneldbg.check.reference import Reference
from kerneldbg.check.result import RIGHT, WRONG, Evidence, Result, Witness
from kerneldbg.check.running import Arrays, Positions, values_at
from kerneldbg.check.suspects import Suspects
from kerneldbg.evaluate.arrays import BETWEEN_ZEROS, is_poison, largest_error, wrapped
from kerneldbg.evaluate.work import EVALUATED_TERMS
from kerneldbg.ir.numbers import Format
from kerneldbg.ir.program import Tensor
from kerneldbg.native.shared import Array, SharedArray

EVALUATED = 16
UNDECIDED = (
    "it is far from the reference, but the reference magnifies rounding so much that a correct "
    "stage could be too; --input gives other values, and --rtol or --atol a limit"
)


@dataclass(frozen=True)
class Comparison:
    reference: Reference
    bound: Bound
    inputs: Inputs
    outputs: Arrays
    # The values of the stage's own expression, if it has one.
    evaluated: Callable[[Inputs, str, Array], Array | None] = lambda *_: None
    # Whether `outputs` are those very values.
    is_evaluated: bool = False

    def result(self, positions: Positions | None = None, baseline: Arrays | None = None) -> Result:
        """Of the first of the reference's `positions`, if only they were computed.

        `baseline` is the compiled reference's output, with which every element is compared.
        """
        if program := self.reference.program:
            canonicalise(self.reference.evaluator(program, self.inputs), self.outputs, positions)
        given = [each for each in self.reference.outputs if each.name in self.outputs]
        samples = [self._sample(each, positions) for each in given]
        evidence = [self._evidence(each) for each in samples]
        if baseline:
            pairs = zip(given, evidence, strict=True)
            evidence = [self._everywhere(*each, baseline[each[0].name]) for each in pairs]
        checked, mismatches = map(sum, zip(*(each.counts for each in evidence), strict=True))
        total = sum(each.size for each in self.reference.outputs)
        result = Result("match", "", checked, total, mismatches, evidence=evidence[0])
        result = replace(result, error=self._error(samples))
        if guilty := next((each for each in evidence if each.wrong.any()), None):
            return self.blaming(result, guilty)
        if self.inputs.are_ordinary and any(map(self.bound.is_useless, samples)):
            return result.undecided(UNDECIDED)
        return replace(result, effects={self.inputs.digest: effects(map(self._own, samples))})

    def blaming(self, result: Result, guilty: Evidence, why: str = "") -> Result:
        witness = Witness.of(guilty, self.inputs)
        stored = self.outputs[guilty.output].array[witness.call, *witness.index]
        cause = f"for {witness.probed}" if witness.probed else f"on {LABELS[self.inputs.kind]}"
        remark = "" if why else _unwritten(stored, guilty.type)
        if remark and not self._is_formula(witness):
            why = remark
        reason = f"{witness}{why}, {cause}"
        result = replace(result, mismatches=result.mismatches or guilty.counts[1])
        return replace(result, status="differs", reason=reason, witness=witness, evidence=guilty)

    def _is_formula(self, witness: Witness) -> bool:
        """An expression or a graph gives every element a value."""
        at = np.array([witness.position])
        return self.is_evaluated or self.evaluated(self.inputs, witness.output, at) is not None

    def _own(self, sample: Elements) -> Elements:
        """Our pipeline reorders sums too, so an expression's effects are found by evaluating it."""
        if self.is_evaluated:
            return sample
        errors = sample.errors
        special, zeros = np.flatnonzero(np.isinf(errors)), np.flatnonzero(errors == BETWEEN_ZEROS)
        special = special[abs(sample.actual[special]).argsort(kind="stable")]
        groups = np.arange(len(errors)), special, zeros
        chosen = np.unique(np.concatenate([each[:EVALUATED] for each in groups]))
        positions = sample.positions[chosen]
        values = (
            self.evaluated(self.inputs, sample.output.name, positions) if errors.any() else None
        )
        if values is None:
            return self._beside_compiled(sample)
        return Elements(self.inputs, sample.output, positions, sample.expected[chosen], values)

    def _beside_compiled(self, sample: Elements) -> Elements:
        """NumPy's library functions are not the host's, which is no effect of any stage."""
        reference, spread = self.reference, self.bound.reference
        small = reference.program and reference.terms <= EVALUATED_TERMS
        if not (small and reference.aims.calls_library and sample.errors.any() and spread.rounds):
            return sample
        compiled = spread.undisturbed(self.inputs, sample.output.name, sample.positions)
        return replace(sample, expected=compiled)

    def _sample(self, output: Tensor, computed: Positions | None) -> Elements:
        count = len(computed[output.name]) if computed else None
        positions = self.reference.positions(self.inputs, output)[:count]
        return self._elements(
            output, positions, self.reference.expected(self.inputs, output)[:count]
        )

    def _elements(self, output: Tensor, positions: Array, expected: Array) -> Elements:
        actual = values_at(self.outputs[output.name], positions)
        return Elements(self.inputs, output, positions, expected, actual)

    def _evidence(self, elements: Elements, are_typical: bool = True) -> Evidence:
        wrong = self.bound.wrong(elements, are_typical)
        values = elements.positions, elements.expected, elements.actual
        return Evidence.of(elements.output, *values, wrong)

    def _everywhere(self, output: Tensor, sampled: Evidence, baseline: SharedArray) -> Evidence:
        """Compiled code names the suspects, and the reference judges the worst of them."""
        undefined, evidence = self.inputs.undefined.get(output.name), sampled
        suspects = Suspects.between(self.outputs[output.name], baseline, undefined)
        if len(worst := suspects.worst()):
            expected = self.reference.expected(self.inputs, output, worst)
            evidence = sampled.joined(
                self._evidence(self._elements(output, worst, expected), False)
            )
        wrong = np.zeros((self.inputs.calls, output.size), bool)
        if evidence.wrong.any():
            wrong.put(suspects.beyond(evidence.positions[~evidence.wrong]), True)
            wrong.put(evidence.positions, evidence.wrong)
        marks = np.where(wrong.any(axis=0), np.uint8(WRONG), np.uint8(RIGHT))
        return replace(evidence, everywhere=marks.reshape(output.shape))

    def _error(self, samples: list[Elements]) -> tuple[float, float] | None:
        errors = []
        for each in samples if self.inputs.are_ordinary else ():
            if (unrounded := self.reference.unrounded(self.inputs, each.output)) is not None:
                ideal = unrounded[: len(each.actual)]
                errors.append(
                    (largest_error(each.actual, ideal), largest_error(each.expected, ideal))
                )
        return max(errors, default=None)


def _unwritten(stored: Array, element: Format) -> str:
    is_a_value = stored.itemsize == 1 and wrapped(stored, element) == stored
    if is_a_value or not is_poison(stored):
        return ""
    # No arithmetic gives that NaN, but any may give that integer.
    return " (never written)" if element.is_float else " (or never written)"
