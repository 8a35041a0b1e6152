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
            verdict, report, _ = check(session, [str(first), str(second)])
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


def sole_trace(cli, folder, *options):
    (trace,) = json.loads(cli("check", folder, "--json", *options).stdout)["traces"]
    return trace


@pytest.mark.slow
@pytest.mark.parametrize("name", ["block", "cnn", "rnn", "router"])
def test_a_right_xla_dump_passes_with_its_kernels(cli, corpus, name):
    trace = sole_trace(cli, corpus / "xla" / name)
    assert (trace["verdict"], trace["unchecked"]) == ("pass", []), trace["findings"]
    assert {each["status"] for each in trace["stages"]} == {"reference", "match"}
    kernels = {each["file"] for each in trace["stages"] if each["level"] == "llvm"}
    assert kernels == {each.name for each in (corpus / "xla" / name).glob("*.ll")}


def test_a_simplification_that_avoids_an_overflow_is_a_finding(cli, corpus):
    trace = sole_trace(cli, corpus / "xla" / "log_exp")
    assert (trace["verdict"], trace["unchecked"]) == ("pass", [])
    assert any("algsimp" in each and "overflow" in each for each in trace["findings"])
    exact = sole_trace(cli, corpus / "xla" / "log_exp", "--ulp", 0)
    assert ".0006." in exact["stages"][exact["first_bad"]]["file"]


@seeds
def test_a_removed_rounding_is_blamed_on_the_second_simplification(cli, corpus, seed):
    trace = sole_trace(cli, corpus / "xla" / "rounding", "--seed", seed)
    wrong = trace["stages"][trace["first_bad"]]
    assert (wrong["name"], wrong["group"], trace["unchecked"]) == ("algsimp", "simplification", [])
    assert ".0009." in wrong["file"]


@seeds
@pytest.mark.parametrize(
    ("name", "first_bad"), [("resblock", None), ("fourth_power_norm", 1), ("integer_reciprocal", 1)]
)
def test_an_optimised_onnx_model_gets_its_verdict(cli, corpus, name, first_bad, seed):
    trace = sole_trace(cli, corpus / "onnx" / name, "--seed", seed)
    verdict = "fail" if first_bad else "pass"
    assert (trace["verdict"], trace["first_bad"], trace["unchecked"]) == (verdict, first_bad, [])


def test_an_onnx_model_gives_the_outputs_of_pytorch(cli, corpus):
    model, inputs, outputs = (
        corpus / "models" / f"resblock.{each}" for each in ("onnx", "inputs.npz", "outputs.npz")
    )
    result = cli("check", model, "--input", inputs, "--against", outputs)
    assert result.exit_code == 0, result.output


@pytest.mark.slow
def test_a_log_that_starts_in_the_torch_dialect_passes_with_its_onnx_source(cli, corpus):
    models = corpus / "models"
    trace = sole_trace(cli, models / "resblock.log.xz", "--source", models / "resblock.onnx")
    assert (trace["verdict"], trace["unchecked"]) == ("pass", []), trace["findings"]


def test_a_wrong_truncation_to_fp4_is_blamed(cli, corpus):
    trace = sole_trace(cli, corpus / "iree" / "truncate_e2m1.log.xz")
    assert "ConvertUnsupportedFloatArithPass" in trace["stages"][trace["first_bad"]]["name"]


def test_fp4_times_a_scale_is_right_at_every_stage(cli, corpus):
    trace = sole_trace(cli, corpus / "iree" / "scaled_e2m1.log.xz")
    assert (trace["verdict"], trace["unchecked"]) == ("pass", []), trace["findings"]
