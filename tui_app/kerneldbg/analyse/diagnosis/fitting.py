"""Says how a conversion or a sort is wrong, by a known fault that reproduces its outputs."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from kerneldbg.analyse.diagnosis.block_faults import block_faults, is_quantised
from kerneldbg.analyse.diagnosis.conversion_faults import Fault, known_faults
from kerneldbg.analyse.diagnosis.observations import Observation, wrong_codes, wrong_inputs
from kerneldbg.analyse.diagnosis.sort_faults import sort_findings
from kerneldbg.check.conclusion import Outcome
from kerneldbg.check.reference import Reference
from kerneldbg.check.result import Result
from kerneldbg.errors import TooSlowError
from kerneldbg.evaluate.arrays import (
    distance,
    finite_sizes,
    roughly_same,
    same,
    typical,
)
from kerneldbg.evaluate.work import work
from kerneldbg.ir.nodes import Node, Op, cast
from kerneldbg.ir.numbers import FORMATS, Format, integer
from kerneldbg.ir.program import Compute, Program
from kerneldbg.native.shared import Array

# A fault is tried on a few wrong outputs first, since most fail at once.
FIRST_LOOK = 8
TERMS = 500_000
# For the first looks at all the changes to a formula, of which a whole model would have hundreds.
FORMULA_TERMS = 200_000_000
# The bits on which two orders of a long sum still agree.
SUMMED_DIGITS = 10
# Of the other faults that give the same outputs.
ALTERNATIVES = 3


def narrow_formats(program: Program) -> tuple[list[Format], list[Format]]:
    """Those that the kernel converts from, and those that it converts to."""
    ops = [
        node
        for node in program.nodes()
        if isinstance(node, Op) and node.name not in ("bitcast", "select")
    ]
    read = dict.fromkeys(arg.type for node in ops for arg in node.args if arg.type.is_narrow)
    return list(read), list(dict.fromkeys(node.type for node in ops if node.type.is_narrow))


def diagnosed(
    result: Result, outcomes: Sequence[Outcome], reference: Reference, name: str
) -> Result:
    """A stage that differs still does if its diagnosis runs out of time."""
    with contextlib.suppress(TooSlowError):
        return _diagnosed(result, outcomes, reference, name)
    return result


def _diagnosed(
    result: Result, outcomes: Sequence[Outcome], reference: Reference, name: str
) -> Result:
    if not (witness := result.witness):
        return result
    observations = [
        Observation(e.inputs, seen, reference) for e in outcomes if (seen := e.result.evidence)
    ]
    guesses = (each for each in _conversions_like(reference) if _gives(each, observations))
    if not (program := reference.program or next(guesses, None)):
        return result
    if any(narrow_formats(program)) or is_quantised(program):
        return _with_conversion_faults(result, program, observations, name)
    if (last := outcomes[-1]).outputs and last.inputs is witness.inputs:
        evaluator, actual = reference.evaluator(program, last.inputs), last.outputs[witness.output]
        found = sort_findings(evaluator, witness.output, actual, witness.call)
        return result.noting(*(f"Diagnosis of {name}: {each}" for each in found))
    return result


def _conversions_like(reference: Reference) -> Iterator[Program]:
    """The conversions to or from a narrow float that have its signature."""
    if not len(reference.inputs) == len(reference.outputs) == 1:
        return
    (source,), (result,) = reference.inputs, reference.outputs
    if source.shape != result.shape:
        return
    for start, end in itertools.product(_held_in(source.type), _held_in(result.type)):
        in_bytes = start != source.type and end != result.type
        if start == end or in_bytes or not (start.is_narrow or end.is_narrow):
            continue
        for how in ("cast", "saturate") if end.is_narrow and start.is_float else ("cast",):
            body = _recoded(Op(end, how, (_recoded(source.element, start),)), result.type)
            formula = Compute(result.name, result.type, source.axes, body)
            yield Program((source, formula), (result.name,))


def _held_in(element: Format) -> list[Format]:
    """A byte may be the code of any float that fits."""
    is_byte = element.bits == 8 and not element.is_float
    return [element, *(e for e in FORMATS.values() if is_byte and e.is_float and e.size == 1)]


def _recoded(value: Node, target: Format) -> Node:
    if value.type == target:
        return value
    code = cast(value, integer(value.type.bits, signed=False), "bitcast")
    return cast(cast(code, integer(target.bits, signed=False)), target, "bitcast")


def _gives(program: Program, observations: Sequence[Observation]) -> bool:
    """Whether it gives all that the reference did."""
    return all(
        same(each.predicted(program, each.evidence.positions), each.evidence.expected).all()
        for each in observations
    )


def _with_conversion_faults(
    result: Result, program: Program, observations: Sequence[Observation], name: str
) -> Result:
    """`observations` cover every set of inputs that was tried, right or wrong."""
    read, written = narrow_formats(program)
    ordered = sorted(observations, key=lambda each: not each.evidence.wrong.any())
    most = max(FIRST_LOOK, TERMS // max(work(program, 1), 1))

    def fits(seen: Sequence[Observation], fault: Fault) -> bool:
        faulty = fault.formula() if fault.formula else program
        looks = itertools.product((FIRST_LOOK, most), seen)
        return all(_reproduces(fault, faulty, each, count) for count, each in looks)

    # Where a wrong scale overflows depends on how the stage came by it, so that is asked last.
    tame = [each for each in ordered if each.inputs.kind != "extreme"]
    extreme = [each for each in ordered if each.inputs.kind == "extreme"]
    first, last = (tame, extreme) if any(e.evidence.wrong.any() for e in tame) else (ordered, [])

    with np.errstate(all="ignore"):
        affordable = FORMULA_TERMS // max(work(program, FIRST_LOOK), 1)
        faults = [
            *itertools.islice(block_faults(program), affordable),
            *known_faults(read, written),
        ]
        likely = [each for each in faults if fits(first, each)]
        fitting = [each for each in likely if fits(last, each)]
    if fitting and not fitting[0].format:
        return result.noting(*_named(fitting, name))
    if not fitting and (misplacing := [each for each in likely if not each.format]):
        return result.noting(*_named(misplacing, name, ", except on extreme inputs"))
    scope = next(wrong_inputs(observations, name, [*read, *written]), None)
    if fitting:
        result = result.noting(*_named(fitting[:1], name))
    elif scope:
        result = result.noting(
            f"Diagnosis of {name}: none of {len(faults)} known conversion faults fits."
        )
    if scope:
        result = result.noting(scope)
    return replace(result, wrong_codes=wrong_codes(program, observations))


def _named(faults: Sequence[Fault], name: str, proviso: str = "") -> Iterator[str]:
    """Outputs cannot tell which factor of a product was doubled, so none is passed over."""
    chosen, *alike = dict.fromkeys(each.description for each in faults)
    yield f"Diagnosis of {name}: {chosen}. That reproduces its outputs{proviso}."
    if alike:
        yield f"The outputs of {name} fit these as well: {'; '.join(alike[:ALTERNATIVES])}."


def _reproduces(fault: Fault, program: Program, observation: Observation, count: int) -> bool:
    evidence = observation.evidence
    wrong, right = np.flatnonzero(evidence.wrong), np.flatnonzero(~evidence.wrong)
    chosen = evidence.where(
        np.concatenate([each[:: len(each) // count + 1] for each in (wrong, right)])
    )
    predicted = observation.predicted(program, chosen.positions, fault)
    # Rounding may account for a small part of the error, or for all of it where there is no fault.
    errors = distance(chosen.actual, chosen.expected)
    left = distance(chosen.actual, predicted)
    near = (left < errors / 16) & (left <= _rounding(predicted, observation))
    unmoved = ~chosen.wrong & same(predicted, chosen.expected)
    unexplained = ~(near | unmoved | roughly_same(chosen.actual, predicted, evidence.type))
    # Where the stage is wrong, a prediction that the fault does not change explains nothing.
    as_bits = f"u{predicted.itemsize}"
    unchanged = chosen.wrong & (predicted.view(as_bits) == chosen.expected.view(as_bits))
    return not (unexplained | unchanged).any()


def _rounding(values: Array, observation: Observation) -> Array:
    """The most that another order of summing is taken to move them."""
    formats = observation.reference.aims.narrowest, observation.evidence.type
    digits = min(SUMMED_DIGITS, *(each.mantissa - 2 for each in formats if each.is_float))
    sizes = finite_sizes(values)
    return np.asarray((sizes + typical(sizes)) * 2.0**-digits)
