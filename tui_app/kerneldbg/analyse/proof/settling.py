"""Joins what a proof says to what running showed. Only a value ever convicts a stage."""

from dataclasses import replace

import numpy as np

from kerneldbg.analyse.proof.prover import Proof
from kerneldbg.check.conclusion import ONLY_NAN
from kerneldbg.check.inputs.sets import integers, normal
from kerneldbg.check.judge import Judge
from kerneldbg.check.result import UNPROVED, Result
from kerneldbg.evaluate.positions import position
from kerneldbg.trace.stage import Stage

# Terms may cancel on one draw by chance, but hardly on all of these.
DRAWS = 4


def settle(result: Result, proof: Proof, judge: Judge, stage: Stage) -> Result:
    if proof.doubt:
        return replace(result, proof=UNPROVED + proof.doubt)
    if not proof.output:
        if result.status == "match":
            return replace(result, proved=True, proof="proved equal")
        if result.reason == ONLY_NAN:
            return result
        return replace(result, proof="proved equal in exact arithmetic").noting(
            f"{stage.name} is proved equal in exact arithmetic, "
            "so it differs by rounding or overflow."
        )
    if result.status != "differs":
        found = _witnessed(proof, judge, stage)
        if not found:
            return replace(
                result, proof="not the same formula, but no value was found to be beyond rounding"
            )
        result = replace(found, checked=min(result.checked + found.mismatches, result.total))
    where = f", {proof.words}" if proof.words else ""
    return replace(result, proved=True, proof=f"proved different{where}")


def _witnessed(proof: Proof, judge: Judge, stage: Stage) -> Result | None:
    shape = next(each.shape for each in judge.reference.outputs if each.name == proof.output)
    focus = {proof.output: np.array([position(0, point, shape) for point in proof.points])}
    for salt in range(1, DRAWS + 1):
        if salt < DRAWS:
            inputs = judge.inputs.drawn("exact", [integers(judge.inputs.exact_limit)], 1, salt)
        else:
            inputs = judge.inputs.drawn("realistic", [normal()], 1, salt)
        if (result := judge.judge_on(stage, stage.build(), replace(inputs, focus=focus))).fails:
            return result
    return None
