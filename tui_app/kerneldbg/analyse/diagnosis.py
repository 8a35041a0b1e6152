"""Says how a conversion or a sort is wrong, by a known fault that reproduces its outputs."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from kerneldbg.analyse.faults import Fault, known_faults
from kerneldbg.analyse.sort_faults import sort_findings
from kerneldbg.check.conclusion import Outcome
from kerneldbg.check.inputs.sets import Inputs, Probe
from kerneldbg.check.reference import Reference
from kerneldbg.check.result import Evidence, Result, WrongCodes, spell_bits
from kerneldbg.errors import TooSlowError
from kerneldbg.evaluate.arithmetic import Arithmetic
from kerneldbg.evaluate.arrays import Codec, decode, distance, roughly_same, same
from kerneldbg.evaluate.evaluator import work
from kerneldbg.ir.nodes import Op
from kerneldbg.ir.numbers import Format
from kerneldbg.ir.program import Compute, Program
from kerneldbg.native.shared import Array

# A fault is tried on a few wrong outputs first, since most fail at once.
FIRST_LOOK = 8
TERMS = 500_000
LISTED = 6


@dataclass(frozen=True)
class Observation:
    inputs: Inputs
    evidence: Evidence
    reference: Reference

    def predicted(self, program: Program, positions: Array, codec: Codec | None = None) -> Array:
        evaluator = self.reference.evaluator(program, self.inputs, Arithmetic(codec))
        return evaluator.at(self.evidence.output, positions)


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
    if any(narrow_formats(program)):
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
    narrow = source.type.is_narrow or result.type.is_narrow
    if source.shape != result.shape or source.type == result.type or not narrow:
        return
    may_saturate = result.type.is_narrow and source.type.is_float
    for how in ("cast", "saturate") if may_saturate else ("cast",):
        body = Op(result.type, how, (source[(axis.var for axis in source.axes)],))
        formula = Compute(result.name, result.type, source.axes, body)
        yield Program((source, formula), (result.name,))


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
    with np.errstate(all="ignore"):
        faults = list(known_faults(read, written))
        fitting = (
            fault
            for fault in faults
            if all(
                _reproduces(fault, program, each, count)
                for count in (FIRST_LOOK, most)
                for each in ordered
            )
        )
        fault = next(fitting, None)
    scope = next(_wrong_inputs(observations, name, [*read, *written]), None)
    if fault:
        result = result.noting(
            f"Diagnosis of {name}: {fault.description}. That reproduces its outputs."
        )
    elif scope:
        result = result.noting(
            f"Diagnosis of {name}: none of {len(faults)} known conversion faults fits."
        )
    if scope:
        result = result.noting(scope)
    return replace(result, wrong_codes=_wrong_codes(program, observations))


def _reproduces(fault: Fault, program: Program, observation: Observation, count: int) -> bool:
    evidence = observation.evidence
    wrong, right = np.flatnonzero(evidence.wrong), np.flatnonzero(~evidence.wrong)
    chosen = evidence.where(
        np.concatenate([each[:: len(each) // count + 1] for each in (wrong, right)])
    )
    predicted = observation.predicted(program, chosen.positions, fault)
    # Rounding may account for a small part of the error, or for all of it where there is no fault.
    errors = distance(chosen.actual, chosen.expected)
    near = distance(chosen.actual, predicted) < errors / 16
    unmoved = ~chosen.wrong & same(predicted, chosen.expected)
    unexplained = ~(near | unmoved | roughly_same(chosen.actual, predicted, evidence.type))
    # Where the stage is wrong, a prediction that the fault does not change explains nothing.
    as_bits = f"u{predicted.itemsize}"
    unchanged = chosen.wrong & (predicted.view(as_bits) == chosen.expected.view(as_bits))
    return not (unexplained | unchanged).any()


def _probes(observations: Sequence[Observation]) -> Iterator[tuple[Probe, Evidence]]:
    """The probes that were seen, with the evidence for each of their values in the same order."""
    for each in observations:
        probe, evidence = each.inputs.probe, each.evidence
        if probe and probe.alone and evidence.output in each.inputs.focus:
            _, ours, theirs = np.intersect1d(
                each.inputs.focus[evidence.output], evidence.positions, return_indices=True
            )
            yield replace(probe, bits=probe.bits[ours]), evidence.where(theirs)


def _wrong_inputs(
    observations: Sequence[Observation], name: str, formats: list[Format]
) -> Iterator[str]:
    by_input: dict[tuple[str, Format], list[tuple[Array, Array]]] = {}
    for probe, evidence in _probes(observations):
        by_input.setdefault((probe.name, probe.type), []).append((probe.bits, evidence.wrong))
    for (tensor, element), parts in by_input.items():
        bits, wrong = map(np.concatenate, zip(*parts, strict=True))
        if wrong.any() and not wrong.all():
            share = f"{np.count_nonzero(wrong):,} of the {len(bits):,} edge values of {tensor}"
            region = _region(abs(decode(bits[wrong], element)), formats)
            yield f"{name} is wrong for {share}{region}: {_describe(bits, wrong, element)}."


def _region(magnitudes: Array, formats: list[Format]) -> str:
    for each in formats:
        if (magnitudes < each.smallest_normal).all():
            return f", all below the normal range of {each}"
        if (magnitudes > each.largest).all():
            return f", all above the range of {each}"
    return ""


def _describe(bits: Array, wrong: Array, element: Format) -> str:
    values = decode(bits, element)
    if not element.is_narrow and element.is_float and np.isfinite(values[wrong]).all():
        size = abs(values)
        low, high = size[wrong].min(), size[wrong].max()
        above = size[size > high]
        if wrong[(low <= size) & (size <= high)].all() and low < high and len(above):
            return f"magnitudes in [{float(low)!r}, {float(above.min())!r})"
    listed = ", ".join(spell_bits(each, element) for each in bits[wrong][:LISTED])
    return f"{listed} and more" if np.count_nonzero(wrong) > LISTED else listed


class _Recorder(Codec):
    """Keeps the codes that the kernel rounds to."""

    def __init__(self) -> None:
        self.codes: dict[Format, Array] = {}

    def encode(self, values: Array, element: Format, saturate: bool) -> Array:
        self.codes[element] = super().encode(values, element, saturate)
        return self.codes[element]


def _wrong_codes(program: Program, observations: Sequence[Observation]) -> WrongCodes:
    found: dict[Format, dict[int, tuple[float, float]]] = {}

    def note(element: Format, codes: Array, evidence: Evidence) -> None:
        if element.is_narrow and element.bits == 8 and evidence.wrong.any():
            columns = (
                each[evidence.wrong].tolist()
                for each in (codes, evidence.expected, evidence.actual)
            )
            found.setdefault(element, {}).update(
                {code: (e, a) for code, e, a in zip(*columns, strict=True)}
            )

    for probe, evidence in _probes(observations):
        note(probe.type, probe.bits, evidence)
    for each in observations:
        _, in_order = np.unique(each.evidence.positions, return_index=True)
        wrong = each.evidence.where(in_order[each.evidence.wrong[in_order]])
        recorder = _Recorder()
        each.predicted(program, wrong.positions, recorder)
        for element, codes in recorder.codes.items():
            # A code that is one term of a reduction cannot be held to account.
            if codes.shape == wrong.positions.shape:
                note(element, codes, wrong)
    return found
