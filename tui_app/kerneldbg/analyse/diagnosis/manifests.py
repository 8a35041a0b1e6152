"""Judges a manifest's case: our compiled kernel, and the recorded digests, each against NumPy."""

from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np

from kerneldbg.analyse.diagnosis.sort_faults import SortFault, likely_faults
from kerneldbg.check.digests import Sorted, expected
from kerneldbg.check.inputs.sets import Inputs
from kerneldbg.check.result import Evidence, Reproduction, Result, Witness
from kerneldbg.check.settings import Settings
from kerneldbg.evaluate.arrays import decode, same, unwritten
from kerneldbg.ir.module import Module
from kerneldbg.native.runner import Runner
from kerneldbg.native.shared import Array, SharedArray
from kerneldbg.trace.case import Case
from kerneldbg.trace.stage import Stage

# Of the elements of a wrong row.
SHOWN = 8

_confirming: WeakKeyDictionary[Case, bool] = WeakKeyDictionary()


def check_case(case: Case, stage: Stage, settings: Settings, runner: Runner) -> Result:
    """`stage` is the compiled kernel or the digests."""
    runner.resources.admit(sum(each.size * each.type.size for each in case.program.tensors))
    if stage.level == "recorded":
        return _check_digests(case)
    module = stage.build()
    assert isinstance(module, Module)
    bases = [case.base, *settings.offered(case.program.inputs).values()]
    results = [check_compiled(case, module, base, runner) for base in bases]
    return max(results, key=lambda result: result.fails)


def check_compiled(case: Case, module: Module, base: Array, runner: Runner) -> Result:
    """The kernel gets the base buffer as it lies in memory, and finds the view for itself."""
    outputs = unwritten(case.sorts[:2])
    runner.run(module, _inputs(case, base).arrays | outputs)
    actual = Sorted(*(decode(each.array[0], each.type) for each in outputs.values()))
    result = _compared(case, base, expected(case, base), actual)
    if result.fails:
        return replace(result, reason=f"our kernel disagrees with the reference: {result.witness}")
    return replace(result, reason=f"{result.coverage} agree")


def _inputs(case: Case, base: Array) -> Inputs:
    return Inputs("given", {case.view.source: SharedArray.holding(case.view.type, base[None])})


def _compared(case: Case, base: Array, right: Sorted, actual: Sorted) -> Result:
    """A digest tells the two zeros apart, so this does too."""
    columns = [
        (sort, want.ravel(), got.ravel())
        for sort, want, got in zip(case.sorts, right, actual, strict=False)
    ]
    masks = [~same(a, b) | ((a == 0) & (np.signbit(a) != np.signbit(b))) for _, a, b in columns]
    total = right.values.size + right.indices.size
    mismatches = sum(int(each.sum()) for each in masks)
    shown = next((number for number, mask in enumerate(masks) if mask.any()), 0)
    (sort, want, got), wrong = columns[shown], masks[shown]
    evidence = Evidence.of(sort, np.arange(sort.size), want, got, wrong)
    if not mismatches:
        return Result("match", "", total, total, evidence=evidence if total else None)
    witness = Witness.of(evidence, _inputs(case, base))
    return Result("differs", "", total, total, mismatches, witness=witness, evidence=evidence)


def _check_digests(case: Case) -> Result:
    right = expected(case)
    wrong = [n for n, digest in enumerate(right.digests()) if digest != case.digests[n]]
    if not wrong:
        return Result("match", "all 4 digests agree", 2 * right.values.size, 2 * right.values.size)
    faults, findings = _explain(case, right, wrong)
    if case.assumed and not any(map(_confirms_recipe, case.siblings)):
        reason = "no digest in the manifest confirms the assumed input, so it may have had another"
        return Result("not_run", reason, findings=findings)
    result = Result("differs")
    if shown := next((fault for fault in faults if fault.outputs), None):
        assert shown.outputs
        sides = (
            dict(zip(case.program.outputs, each, strict=False)) for each in (right, shown.outputs)
        )
        result = _compared(case, case.base, right, shown.outputs)
        result = replace(result, comparison=Reproduction(shown.description, *sides))
        findings += _first_wrong_row(case, result)
    cause = "; ".join(fault.description for fault in faults) or "no likely fault explains it"
    reason = f"{len(wrong)} of 4 recorded digests disagree with the reference: {cause}"
    return replace(result, status="differs", reason=reason, lines=tuple(wrong), findings=findings)


def _explain(
    case: Case, right: Sorted, wrong: list[int]
) -> tuple[list[SortFault], tuple[str, ...]]:
    """Takes the fault that reproduces most of the wrong digests, until none reproduces any."""

    def reproduced(fault: SortFault) -> list[int]:
        return [n for n in wrong if fault.digests[n] == case.digests[n]]

    def named(numbers: list[int]) -> str:
        kinds = ", ".join(case.sorts[n].kind for n in numbers)
        return f"recorded digests of {kinds}" if numbers[1:] else f"recorded digest of {kinds}"

    candidates = [fault for fault in likely_faults(case, right) if reproduced(fault)]
    faults, findings = [], []
    while candidates := [fault for fault in candidates if reproduced(fault)]:
        faults.append(best := max(candidates, key=lambda fault: len(reproduced(fault))))
        findings.append(f"A sort with {best.description} reproduces the {named(reproduced(best))}.")
        wrong = sorted(set(wrong) - set(reproduced(best)))
    if wrong:
        findings.append(
            f"No likely fault reproduces the {named(wrong)}. None fits among other row orders, "
            "strides, orders of ties, directions, axes and encodings."
        )
    return faults, tuple(findings)


def _first_wrong_row(case: Case, result: Result) -> tuple[str, ...]:
    if not (result.witness and result.comparison):
        return ()
    name, index, axis = result.witness.output, result.witness.index, case.sorts[0].axis or 0
    start = index[axis] // SHOWN * SHOWN
    span = slice(start, start + SHOWN)
    row: tuple[int | slice, ...] = (*index[:axis], span, *index[axis + 1 :])
    right, faulty = (
        side[name][row] for side in (result.comparison.right, result.comparison.faulty)
    )
    where = ", ".join(f"{start}:{start + len(right)}" if n is span else str(n) for n in row)
    return (f"{name}[{where}] should be {right.tolist()}; that fault gives {faulty.tolist()}.",)


def _confirms_recipe(case: Case) -> bool:
    """Indices that are already in order, as in a row of one element, say nothing of the input."""
    if case not in _confirming and case.assumed:
        right = expected(case)
        moved = (np.diff(right.indices, axis=case.sorts[0].axis or 0) < 0).any()
        telling = 2 * (right.values.size > 0, moved)
        _confirming[case] = any(
            tells and ours == theirs
            for tells, ours, theirs in zip(telling, right.digests(), case.digests, strict=True)
        )
    return _confirming.get(case, False)
