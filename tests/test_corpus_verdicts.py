"""Real pairs of functions and real pass logs, whose verdicts are known."""

import json

import pytest

from benchmarks.mutation.scoring import check
from kerneldbg.cli.opening import new_session

seeds = pytest.mark.parametrize(
    "seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in range(1, 5))]
)


@seeds
def test_every_pair_gets_its_verdict(corpus, seed):
    firsts = sorted((corpus / "pairs").glob("*.a.*"))
    assert firsts
    mistaken = []
    with new_session({"seed": seed}) as session:
        for first in firsts:
            second = first.with_name(first.name.replace(".a.", ".b."))
            verdict, report = check(session, [str(first), str(second)])
            if verdict != ("fail" if first.name.startswith("wrong-") else "pass"):
                mistaken.append(report)
    assert not mistaken, "\n".join(mistaken)


@seeds
@pytest.mark.parametrize("name", ["fusion_in_place.ci.txt", "fusion_padding.log"])
def test_a_wrong_fusion_is_blamed(cli, corpus, name, seed):
    result = cli("check", corpus / "mlir" / name, "--json", "--seed", seed)
    assert result.exit_code == 1, result.output
    (trace,) = json.loads(result.stdout)["traces"]
    assert "AffineLoopFusion" in trace["stages"][trace["first_bad"]]["name"]


@seeds
def test_a_program_that_is_always_undefined_blames_no_pass(cli, corpus, seed):
    result = cli("check", corpus / "mlir" / "wide_shift.log", "--seed", seed)
    assert result.exit_code == 3, result.output
    assert "(shl), at line 10" in result.stdout
