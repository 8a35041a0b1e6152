"""From what came of each set of inputs to one result for the stage."""

from dataclasses import dataclass, replace

import numpy as np

from kerneldbg.check import produced
from kerneldbg.check.inputs.sets import Inputs
from kerneldbg.check.reference import Evaluated, Reference
from kerneldbg.check.result import Result
from kerneldbg.check.running import Arrays
from kerneldbg.errors import OTHER_INPUTS, NotRunnableError

ONLY_NAN = "the reference gives only NaN, so nothing was tested; --input gives it other inputs"


@dataclass(frozen=True)
class Outcome:
    """Of one set of inputs. `outputs` are whole, if given, and last until the next run."""

    inputs: Inputs
    result: Result
    outputs: Arrays | None = None


def conclusion(outcomes: list[Outcome], reference: Reference) -> Result:
    results = [each.result for each in outcomes]
    if not results:
        raise NotRunnableError(
            "its reference is undefined, or never ends, on every input that was tried"
        ).suggesting(*OTHER_INPUTS)
    if not any(each.checked for each in results):
        raise NotRunnableError("there are no outputs to compare")
    total, defined = produced.counts(reference, [each.inputs for each in outcomes])
    if failures := [each for each in results if each.witness]:
        shown = max(failures, key=_worth)
    else:
        widest = max(results, key=lambda each: (each.status == "match", each.checked))
        shown = _undecided(outcomes, reference.aims.narrowest.is_narrow) or widest
    # A model holds only its latest values. Any other reference is least often NaN at the start.
    order = outcomes if type(reference) is Evaluated else reversed(outcomes)
    if shown.status == "match" and all(_is_only_nan(each, reference) for each in order):
        shown = shown.undecided(ONLY_NAN)
    # The user's inputs give the best examples, and then the last realistic ones.
    ranked = sorted(
        outcomes, key=lambda e: (e.inputs.kind == "given", e.inputs.kind == "realistic")
    )
    effects = {inputs: seen for each in ranked for inputs, seen in each.result.effects.items()}
    shown = replace(
        shown,
        checked=min(shown.checked, defined),
        total=total,
        error=next((each.error for each in results if each.error), None),
        effects={} if failures else effects,
    )
    return replace(shown, reason=f"{shown.coverage} agree") if shown.status == "match" else shown


def unless_all_excused(outcome: Outcome, reference: Reference) -> Outcome:
    """For code that may give anything where the reference is not finite."""
    expected = (reference.expected(outcome.inputs, each) for each in reference.outputs)
    if outcome.result.fails or all(np.isfinite(e).any() or not e.size for e in expected):
        return outcome
    reason = "an output of its graph is nowhere finite, so it is not tested; --input gives others"
    return replace(outcome, result=outcome.result.undecided(reason))


def _is_only_nan(outcome: Outcome, reference: Reference) -> bool:
    compared = (e for e in reference.outputs if not outcome.outputs or e.name in outcome.outputs)
    return all(produced.is_only_nan(reference, outcome.inputs, each) for each in compared)


def _worth(failure: Result) -> tuple[bool, bool]:
    """The user's data says most, and then a value that was put there to be seen."""
    assert failure.witness
    return failure.witness.inputs.kind == "given", bool(failure.witness.probed)


def _undecided(outcomes: list[Outcome], narrow: bool) -> Result | None:
    """One set of ordinary inputs that tells right from wrong is enough.

    A long sum in a narrow format is too rough for that on any but exact inputs.
    """
    ordinary = [each.result for each in outcomes if each.inputs.are_ordinary]
    equal = any(each.inputs.kind == "exact" and not each.result.examples for each in outcomes)
    decided = (narrow and equal) or any(each.status == "match" for each in ordinary)
    return None if decided else next(iter(ordinary), None)
