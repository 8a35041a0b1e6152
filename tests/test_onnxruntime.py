"""ONNX Runtime's levels as a trace, its own runs, and the search for an optimiser at fault."""

import json
import tempfile
from dataclasses import replace

import numpy as np
import onnx
import onnx.parser
import pytest

import kerneldbg
from kerneldbg.compilers.onnxruntime import kernels, setting
from kerneldbg.errors import InputError
from kerneldbg.formats.onnx import levels

onnxruntime = pytest.importorskip("onnxruntime")

# On integers, (1 / x) * z is not z / x.
RECIPROCAL = """(int64[3, 5] x, int64[3, 5] z) => (int64[3, 5] y) <int64 one = {1}> {
    same = Identity(x)  r = Div(one, same)  y = Mul(r, z) }"""
SWISH = "(float[N, 16] x) => (float[N, 16] y) { s = Sigmoid(x)  y = Mul(x, s) }"
LEAKY = "(float[4, 8] x) => (float[4, 8] y) { y = LeakyRelu<alpha=%s>(x) }"


def saved(folder, graph, name="model.onnx"):
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 20]> g {graph}')
    onnx.save(model, folder / name)
    return folder / name


def test_a_rewrite_rule_is_named_and_its_setting_mends_the_model(cli, tmp_path):
    path = saved(tmp_path, RECIPROCAL)
    result = cli("check", path, "--onnxruntime", "--json")
    (trace,) = json.loads(result.stdout)["traces"]
    assert (result.exit_code, trace["first_bad"]) == (1, 1)
    assert trace["optimiser"] == {
        "names": ["DivMulFusion"],
        "level": "basic",
        "setting": 'disabled_optimizers=["DivMulFusion"]',
        "mends": [1, 2, 6],
    }
    assert [each["status"] for each in trace["stages"][3:]] == ["match"] * 4
    feed = {"x": np.full((3, 5), 2), "z": np.full((3, 5), 8)}
    for names, value in (([], 4), (trace["optimiser"]["names"], 0)):
        session = onnxruntime.InferenceSession(path, disabled_optimizers=names)
        assert (session.run(None, feed)[0] == value).all()


def test_approximate_kernels_pass_and_only_the_kept_models_remain(cli, tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    kept = tmp_path / "kept"
    result = cli("check", saved(tmp_path, SWISH), "--onnxruntime", "--keep-models", kept)
    assert result.exit_code == 0, result.output
    assert not [*scratch.iterdir()]
    assert [each.name for each in kerneldbg.load(kept)] == ["0-exported", "1-basic", "2-extended"]


def test_a_wrong_kernel_is_told_from_a_wrong_graph(tmp_path, monkeypatch):
    """From the extended level on, the runtime gets a slope that is off by a ten-thousandth."""
    wrong = saved(tmp_path, LEAKY % 0.10001, "wrong.onnx")

    def hosted(own, *rest):
        if own.level in ("extended", "all"):
            own = replace(own, path=str(wrong), written=wrong.stat().st_mtime_ns)
        return kernels.hosted(own, *rest)

    monkeypatch.setattr(levels, "hosted", hosted)
    report = kerneldbg.load(saved(tmp_path, LEAKY % 0.1), onnxruntime=True).check()
    assert report.statuses == ("reference", *["match"] * 4, "differs", "differs")
    assert "The fault is in a kernel" in str(report)
    assert "No optimiser is at fault" in str(report)
    assert "y[" in report.explanation


def test_a_crash_is_the_status_of_its_stage(tmp_path, monkeypatch):
    (tmp_path / "aborting.py").write_text("import os; os.abort()")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(kernels, "WORKER", "aborting")
    report = kerneldbg.load(saved(tmp_path, LEAKY % 0.1), onnxruntime=True).check()
    assert report.statuses == ("reference", "match", "match", *["crashed"] * 4)
    assert "SIGABRT" in report.explanation


def test_a_model_that_the_runtime_refuses_is_unknown(tmp_path):
    graph = "(bfloat16[4] x) => (bfloat16[4] y) { y = Erf(x) }"
    report = kerneldbg.load(saved(tmp_path, graph), onnxruntime=True).check()
    assert (report.verdict, set(report.statuses[1:])) == ("unknown", {"not_run"})
    assert "ONNX Runtime refuses it" in report.explanation


@pytest.mark.slow
def test_an_optimiser_that_makes_the_runtime_refuse_is_named(tmp_path):
    graph = """(int8[4] x) => (int8[4] y) <int8 low = {-1}, int8 high = {6}> {
        r = Relu(x)  y = Clip(r, low, high) }"""
    report = kerneldbg.load(saved(tmp_path, graph), onnxruntime=True).check()
    assert (report.statuses[1], report.optimisers) == ("invalid", ("FuseReluClip",))
    assert "it mends 1 basic, 2 extended, 6 run-all" in str(report)


@pytest.mark.slow
def test_a_run_takes_the_inputs_and_never_a_newer_model(tmp_path):
    graph = "(float[2, 6] x, int64[2] to) => (float[A, B] y) { y = Reshape(x, to) }"
    x, path = np.arange(12, dtype=np.float32).reshape(2, 6), saved(tmp_path, graph)
    trace = kerneldbg.load(path, inputs={"x": x, "to": np.array([3, 4])}, onnxruntime=True)
    assert (trace.run("run-all")["y"] == x.reshape(3, 4)).all()
    assert trace.check().verdict == "pass"
    saved(tmp_path, SWISH)
    assert "has changed since it was read" in trace.check().explanation


@pytest.mark.slow
def test_a_run_does_not_match_where_nothing_is_finite(tmp_path):
    graph = "(float[4] x) => (float[4] y) { zero = Sub(x, x)  y = Div(zero, zero) }"
    report = kerneldbg.load(saved(tmp_path, graph), onnxruntime=True).check()
    assert (report.verdict, report.statuses[-1]) == ("unknown", "not_run")


def test_what_the_flag_cannot_do_is_said(tmp_path, monkeypatch):
    path = saved(tmp_path, SWISH)
    for given, options, words in [
        ("sample:fp8-layer", {}, "no ONNX model"),
        (tmp_path, {}, "needs one model"),
        (tmp_path / "none.onnx", {}, "No such file"),
        (path, {"source": path}, "takes no --against or --source"),
    ]:
        with pytest.raises(InputError, match=words):
            kerneldbg.load(given, onnxruntime=True, **options)
    monkeypatch.setattr(setting.importlib.util, "find_spec", lambda _: None)
    with pytest.raises(InputError, match="pip install onnxruntime"):
        kerneldbg.load(path, onnxruntime=True)


@pytest.mark.slow
def test_a_key_in_the_app_makes_the_levels(cli, tmp_path):
    result = cli("open", saved(tmp_path, RECIPROCAL), "--headless", "--keys", "R")
    assert result.exit_code == 1
    assert "first wrong stage: 1 basic, by DivMulFusion" in result.stdout


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "optimisers"),
    [
        ("resblock", ()),
        ("integer_reciprocal", ("DivMulFusion",)),
        ("fourth_power_norm", ("LayerNormFusionL1",)),
    ],
)
def test_the_corpus(corpus, name, optimisers):
    report = kerneldbg.load(corpus / "onnx" / name / "0-exported.onnx", onnxruntime=True).check()
    assert (report.verdict, report.optimisers) == ("fail" if optimisers else "pass", optimisers)
