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


def xla_trace(cli, folder, *options):
    (trace,) = json.loads(cli("check", folder, "--json", *options).stdout)["traces"]
    return trace


@pytest.mark.slow
@pytest.mark.parametrize("name", ["block", "cnn", "rnn", "router"])
def test_a_right_xla_dump_passes_with_its_kernels(cli, corpus, name):
    trace = xla_trace(cli, corpus / "xla" / name)
    assert (trace["verdict"], trace["unchecked"]) == ("pass", []), trace["findings"]
    assert {each["status"] for each in trace["stages"]} == {"reference", "match"}
    kernels = {each["file"] for each in trace["stages"] if each["level"] == "llvm"}
    assert kernels == {each.name for each in (corpus / "xla" / name).glob("*.ll")}


def test_a_simplification_that_avoids_an_overflow_is_a_finding(cli, corpus):
    trace = xla_trace(cli, corpus / "xla" / "log_exp")
    assert (trace["verdict"], trace["unchecked"]) == ("pass", [])
    assert any("algsimp" in each and "overflow" in each for each in trace["findings"])
    exact = xla_trace(cli, corpus / "xla" / "log_exp", "--ulp", 0)
    assert ".0006." in exact["stages"][exact["first_bad"]]["file"]


@seeds
def test_a_removed_rounding_is_blamed_on_the_second_simplification(cli, corpus, seed):
    trace = xla_trace(cli, corpus / "xla" / "rounding", "--seed", seed)
    wrong = trace["stages"][trace["first_bad"]]
    assert (wrong["name"], wrong["group"], trace["unchecked"]) == ("algsimp", "simplification", [])
    assert ".0009." in wrong["file"]
