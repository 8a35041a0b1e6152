"""Joins what a proof says to what running showed. Only a value ever convicts a stage."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from kerneldbg.analyse.proof.prover import Proof
from kerneldbg.check.inputs import Inputs, integers, normal
from kerneldbg.check.oracle import Oracle
from kerneldbg.check.reference import position
from kerneldbg.check.result import Result

# Terms may cancel on one draw by chance, but hardly on all of these.
DRAWS = 4


def settle(
    result: Result, proof: Proof, oracle: Oracle, name: str, try_on: Callable[[Inputs], Result]
) -> Result:
    if proof.doubt:
        return replace(result, proof=f"undecided: {proof.doubt}")
    if not proof.output:
        if result.status == "match":
            return replace(result, proved=True, proof="proved equal")
        return replace(result, proof="proved equal in exact arithmetic").noting(
            f"{name} is proved equal in exact arithmetic, so it differs by rounding or overflow."
        )
    if result.status != "differs":
        found = _witnessed(proof, oracle, try_on)
        if not found:
            return replace(
                result, proof="not the same formula, but no value was found to be beyond rounding"
            )
        result = replace(found, checked=min(result.checked + found.mismatches, result.total))
    where = f", {proof.words}" if proof.words else ""
    return replace(result, proved=True, proof=f"proved different{where}")


def _witnessed(proof: Proof, oracle: Oracle, try_on: Callable[[Inputs], Result]) -> Result | None:
    shape = oracle.program[proof.output].shape
    focus = {proof.output: np.array([position(0, point, shape) for point in proof.points])}
    for salt in range(1, DRAWS + 1):
        if oracle.limit and salt < DRAWS:
            inputs = oracle.drawn("exact", [integers(oracle.limit)], 1, salt)
        else:
            inputs = oracle.drawn("realistic", [normal()], 1, salt)
        if (result := try_on(replace(inputs, focus=focus))).fails:
            return result
    return None
