"""What a wrong conversion was seen to do: on which edge values, and to which codes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from kerneldbg.check.inputs.sets import Inputs, Probe
from kerneldbg.check.reference import Reference
from kerneldbg.check.result import Evidence, WrongCodes, spell_bits
from kerneldbg.evaluate.arithmetic import Arithmetic
from kerneldbg.evaluate.arrays import Codec, decode
from kerneldbg.ir.numbers import Format
from kerneldbg.ir.program import Program
from kerneldbg.native.shared import Array

LISTED = 6


@dataclass(frozen=True)
class Observation:
    inputs: Inputs
    evidence: Evidence
    reference: Reference

    def predicted(self, program: Program, positions: Array, codec: Codec | None = None) -> Array:
        evaluator = self.reference.evaluator(program, self.inputs, Arithmetic(codec))
        return evaluator.at(self.evidence.output, positions)


def _probes(observations: Sequence[Observation]) -> Iterator[tuple[Probe, Evidence]]:
    """The probes that were seen, with the evidence for each of their values in the same order."""
    for each in observations:
        probe, evidence = each.inputs.probe, each.evidence
        if probe and probe.alone and evidence.output in each.inputs.focus:
            _, ours, theirs = np.intersect1d(
                each.inputs.focus[evidence.output], evidence.positions, return_indices=True
            )
            yield replace(probe, bits=probe.bits[ours]), evidence.where(theirs)


def wrong_inputs(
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


def wrong_codes(program: Program, observations: Sequence[Observation]) -> WrongCodes:
    found: dict[Format, dict[int, tuple[float, float]]] = {}

    def note(element: Format, codes: Array, evidence: Evidence) -> None:
        has_table = element.is_sub_byte or (element.is_float and element.bits == 8)
        if has_table and evidence.wrong.any():
            columns = (
                each[evidence.wrong].tolist()
                for each in (codes, evidence.expected, evidence.actual)
            )
            found.setdefault(element, {}).update(
                {code % (1 << element.bits): (e, a) for code, e, a in zip(*columns, strict=True)}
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
