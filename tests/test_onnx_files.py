"""ONNX files as users have them: their sizes, their weights, their pairing and their damage."""

import contextlib
import gzip
import json
import random
import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx import numpy_helper, parser

import kerneldbg
from kerneldbg.errors import InputError
from kerneldbg.formats.load import load, read
from kerneldbg.formats.source import ReadOptions, Source

WEIGHT = np.arange(12, dtype=np.float32).reshape(4, 3) / 8
PAIR = "(float[N,4] a, float[N,4] b, float[2] spare) => (float[N,4] sum, float[N,4] gap)"
BODY = "{ sum = Add(a, b)\n gap = Sub(a, b) }"
POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 90\n"


def model(text, opset=18):
    return parser.parse_model(f'<ir_version: 9, opset_import: ["": {opset}, "own": 1]> g {text}')


def saved(path, text, opset=18):
    path.write_bytes(model(text, opset).SerializeToString())
    return path


def layer(path, location=None, weight=WEIGHT):
    """The caller puts the weights at `location`."""
    made = model("(float[2,4] x) => (float[2,3] y) { y = MatMul(x, w) }")
    made.graph.initializer.append(numpy_helper.from_array(weight, "w"))
    if location:
        onnx.external_data_helper.set_external_data(made.graph.initializer[0], location)
        made.graph.initializer[0].ClearField("raw_data")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(made.SerializeToString())
    return path


def weight_of(stage):
    [constant] = stage.program.constants
    return constant.array


def shapes(path, **options):
    [trace] = load(str(path), ReadOptions(**options))
    return [each.shape for each in trace.stages[0].graph.inputs]


def checked(cli, *args):
    [trace] = json.loads(cli("check", *args, "--json").stdout)["traces"]
    return trace


def refusal(cli, *args):
    result = cli("check", *args)
    assert (result.exit_code, result.stderr.count("\n")) == (2, 1), result.output
    return result.stderr


def test_onnx_is_not_imported_for_other_formats():
    code = "import sys, kerneldbg; kerneldbg.load('sample:xla-dump'); print('onnx' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


def test_a_model_is_known_by_its_content_even_compressed(tmp_path):
    (tmp_path / "net.gz").write_bytes(gzip.compress(layer(tmp_path / "net").read_bytes()))
    for name in ("net", "net.gz"):
        assert kerneldbg.load(tmp_path / name)[0].level == "onnx"


def test_dimensions_are_given_solved_or_defaulted(tmp_path):
    inputs = "float[batch,past] x, float[batch,?] mask, float[?,?,?,?] image"
    made = model(f"({inputs}) => (float[] y) {{ y = Identity(x) }}")
    made.graph.input[1].type.tensor_type.shape.dim[1].dim_param = "past + 1"
    onnx.save(made, path := tmp_path / "m.onnx")
    assert shapes(path) == [(2, 8), (2, 9), (2, 3, 32, 32)]
    assert shapes(path, dims={"past": 3, "image.2": 5}) == [(2, 3), (2, 4), (2, 3, 5, 32)]
    given = {"inputs": {"x": np.ones((7, 1), "f")}, "shapes": {"image": (1, 1, 2, 2)}}
    assert shapes(path, **given) == [(7, 1), (7, 2), (1, 1, 2, 2)]
    with pytest.raises(InputError, match="the array for x makes batch 7, but it is given as 3"):
        shapes(path, dims={"batch": 3}, **given)


def test_dim_reaches_the_commands_the_app_and_the_api(cli, tmp_path):
    path = saved(tmp_path / "m.onnx", PAIR + BODY)
    assert "f32[5, 4]" in cli("show", path, "--dim", "N=5").stdout
    assert "[5, 4]" in cli("open", path, "--dim", "N=5", "--headless").stdout
    assert kerneldbg.load(path, dims={"N": 5}).run()["sum"].shape == (5, 4)
    assert any("N=2" in each for each in checked(cli, path, "--against", path)["findings"])
    assert "--dim batch: the named dimensions are: N" in refusal(cli, path, "--dim", "batch=1")
    assert "expected NAME=N" in refusal(cli, path, "--dim", "N=-1")


def test_a_model_that_the_defaults_do_not_fit_is_not_blamed(cli, tmp_path):
    text = "(float[N] x) => (float[7] y) <int64[1] s = {7}> { y = Reshape(x, s) }"
    trace = checked(cli, saved(tmp_path / "m.onnx", text))
    assert trace["verdict"] == "unknown"
    assert "--dim" in trace["stages"][0]["reason"]


SHUFFLED = "(float[M,4] b, float[M,4] a) => (float[M,4] gap, float[M,4] sum)"


@pytest.mark.parametrize(
    ("second", "verdict"),
    [
        (SHUFFLED + BODY, "pass"),
        (SHUFFLED + BODY.replace("Sub(a, b)", "Sub(b, a)"), "fail"),
        (SHUFFLED + "{ gap = Add(a, b)\n sum = Sub(a, b) }", "fail"),
        (SHUFFLED.replace("float[M,4] b, ", "") + BODY.replace("b)", "a)"), "fail"),
    ],
)
def test_inputs_and_outputs_pair_by_name(cli, tmp_path, second, verdict):
    first = saved(tmp_path / "9-before.onnx", PAIR + BODY)
    second = saved(tmp_path / "10-after.onnx", second)
    for call in [(first, "--against", second), (second, "--source", first), (tmp_path,)]:
        assert checked(cli, *call, "--dim", "N=3")["verdict"] == verdict, call


def test_an_output_that_changes_shape_fails_its_folder(cli, tmp_path):
    saved(tmp_path / "0.onnx", "(float[2,3] x) => (float[] y) { y = Identity(x) }")
    saved(tmp_path / "1.onnx", "(float[2,3] x) => (float[] y) { y = Flatten<axis = 0>(x) }")
    trace = checked(cli, tmp_path)
    assert (trace["verdict"], trace["stages"][1]["file"]) == ("fail", "1.onnx")


def test_outputs_from_elsewhere_are_judged(cli, tmp_path):
    path = saved(tmp_path / "m.onnx", PAIR + BODY)
    a, b = np.random.default_rng(0).standard_normal((2, 3, 4), np.float32)
    np.savez(inputs := tmp_path / "in.npz", a, b, np.zeros(2, "f"))
    for error, verdict in [(0, "pass"), (1e-3, "fail")]:
        np.savez(outputs := tmp_path / "out.npz", gap=a - b + np.float32(error), sum=a + b)
        assert checked(cli, path, "--input", inputs, "--against", outputs)["verdict"] == verdict
    other = saved(tmp_path / "other.onnx", SHUFFLED + BODY)
    assert checked(cli, path, "--input", inputs, "--against", other)["verdict"] == "pass"


NAMED = """(float[3] "input.1", float[3] input_1) => (float[3] "/out/0", float[3] "7") {
    "/out/0" = %s("input.1", input_1)  "7" = Identity(input_1) }"""


@pytest.fixture
def named(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("in.npz", **{"input_1": WEIGHT[0], "input.1": WEIGHT[2]})
    return saved(tmp_path / "m.onnx", NAMED % "Sub"), "--input", "in.npz"


def test_arrays_and_results_go_by_the_models_own_names(cli, named, tmp_path):
    ran = json.loads(cli("run", *named, "--output", "out.npz", "--json").stdout)
    outputs = {name: each.tolist() for name, each in np.load("out.npz").items()}
    assert outputs == {"/out/0": [0.75] * 3, "7": WEIGHT[0].tolist()}
    assert [each["name"] for each in ran["outputs"]] == [*outputs]
    assert [*kerneldbg.load(named[0]).run()] == [*outputs]
    assert checked(cli, *named, "--against", "out.npz")["verdict"] == "pass"
    assert "--input input.1=FILE.npy" in cli("check", named[0], "--against", "out.npz").stderr

    (folder := tmp_path / "steps").mkdir()
    saved(folder / "0.onnx", NAMED % "Sub")
    saved(folder / "1.onnx", NAMED % "Add")
    assert checked(cli, folder, *named[1:])["stages"][1]["witness"]["output"] == "/out/0"
    for name in outputs:
        found = cli("explain", folder, "--tensor", name, "--json")
        assert json.loads(found.stdout)["output"] == name
    assert "there are /out/0, 7" in cli("explain", folder, "--tensor", "y").stderr


def test_an_input_that_is_an_output_keeps_its_name(tmp_path):
    text = '(float[3] "x.1") => (float[3] y, float[3] "x.1") { y = Neg("x.1") }'
    assert [*kerneldbg.load(saved(tmp_path / "m.onnx", text)).run()] == ["y", "x.1"]


def test_some_outputs_are_judged_and_the_rest_are_said_to_be_unchecked(cli, named):
    np.savez("out.npz", **{"7": WEIGHT[0]})
    trace = checked(cli, *named, "--against", "out.npz")
    stage = trace["stages"][1]
    assert (trace["verdict"], stage["checked"], stage["total"]) == ("unknown", 3, 6)
    assert "Unchecked: /out/0, which out.npz does not hold." in trace["findings"]
    assert cli("check", *named, "--source", "out.npz").exit_code == 2
    np.savez("out.npz", **{"7": WEIGHT[1]})
    wrong = cli("check", *named, "--against", "out.npz")
    assert (wrong.exit_code, "7[" in wrong.stdout) == (1, True)
    np.savez("out.npz", WEIGHT[0])
    assert "the count is wrong" in cli("check", *named, "--against", "out.npz").stderr


def test_stages_share_equal_weights_wherever_they_are_stored(tmp_path):
    layer(tmp_path / "0.onnx")
    layer(tmp_path / "1.onnx", "w.bin")
    (tmp_path / "w.bin").write_bytes(WEIGHT.tobytes())
    layer(tmp_path / "2.onnx", weight=WEIGHT + 1)
    first, same, other = map(weight_of, kerneldbg.load(tmp_path))
    assert np.shares_memory(first, same)
    assert not np.shares_memory(first, other)


@pytest.mark.parametrize(
    "location", ["../w.bin", "deep/../../w.bin", "ABSOLUTE", "link", "up/w.bin"]
)
def test_weights_outside_the_folder_are_not_read(cli, tmp_path, location):
    (outside := tmp_path / "w.bin").write_bytes(WEIGHT.tobytes())
    path = layer(tmp_path / "model" / "m.onnx", location.replace("ABSOLUTE", str(outside)))
    (path.parent / "link").symlink_to(outside)
    (path.parent / "up").symlink_to(tmp_path)
    assert "outside the model's folder" in refusal(cli, path)


@pytest.mark.parametrize("store", ["models--a--b/blobs/2", "blobs/ab/ab12"])
def test_a_model_opens_from_a_cache_of_links(tmp_path, store):
    blob = layer(tmp_path / "models--a--b/blobs/1", "model.onnx_data")
    (tmp_path / store).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / store).write_bytes(WEIGHT.tobytes())
    (folder := tmp_path / "models--a--b/snapshots/abc/onnx").mkdir(parents=True)
    (folder / "model.onnx").symlink_to(blob)
    (folder / "model.onnx_data").symlink_to(tmp_path / store)
    assert (weight_of(kerneldbg.load(folder / "model.onnx")[0]) == WEIGHT).all()


@pytest.mark.parametrize(
    ("content", "cause"),
    [(None, "is missing"), (b"1234", "cut short"), (POINTER.encode(), "Git LFS pointer")],
)
def test_a_bad_weights_file_is_named(cli, tmp_path, content, cause):
    if content:
        (tmp_path / "w.bin").write_bytes(content)
    message = refusal(cli, layer(tmp_path / "m.onnx", "w.bin"))
    assert "m.onnx" in message
    assert "w.bin" in message
    assert cause in message


def test_a_bad_model_gets_its_cause(cli, tmp_path):
    path, head = tmp_path / "m.onnx", "(float[2] x) => (float[2] y) "
    path.write_text(POINTER)
    assert "m.onnx: it is a Git LFS pointer" in refusal(cli, path)
    assert "cycle" in refusal(cli, saved(path, head + "{ t = Add(x, y)\n y = Neg(t) }"))
    recursive = '{ y = own.f(x) } <domain: "own", opset_import: ["own": 1]> f (a) => (b) '
    assert "cycle" in refusal(cli, saved(path, head + recursive + "{ b = own.f(a) }"))
    assert "opset is 999" in refusal(cli, saved(path, head + "{ y = Neg(x) }", 999))
    path.write_bytes(layer(path).read_bytes()[:60])
    assert "cut short" in refusal(cli, path)


def test_a_bad_file_in_a_folder_prevents_a_pass(cli, tmp_path):
    layer(tmp_path / "0.onnx")
    (tmp_path / "1.onnx").write_text(POINTER)
    layer(tmp_path / "2.onnx")
    trace = checked(cli, tmp_path)
    assert [each["status"] for each in trace["stages"]] == ["reference", "not_run", "match"]
    assert trace["verdict"] == "unknown"
    assert "Git LFS" in trace["stages"][1]["reason"]


def test_damage_gives_a_stage_or_a_message(tmp_path):
    text = """(float[N,4] x, bool c) => (float[] y)
        <float[4,2] w = {1,2,3,4,5,6,7,8}, int64[2] s = {-1,1}> {
        m = MatMul(x, w)
        p = Softmax<axis = 1>(m)
        t = If(c) <then_branch = a () => (float[] u) { u = Relu(p) },
                   else_branch = b () => (float[] v) { v = Transpose<perm = [0,1]>(m) }>
        y = Reshape(t, s) }"""
    whole, chance = model(text).SerializeToString(), random.Random(0)
    damaged = [whole[:length] for length in range(0, len(whole), 3)]
    for _ in range(600):
        damaged.append(bytearray(whole))
        for _ in range(chance.randint(1, 2)):
            damaged[-1][chance.randrange(len(whole))] ^= 1 << chance.randrange(8)
    stages = []
    for data in damaged:
        with contextlib.suppress(InputError):
            stages += read(Source("m.onnx", data=bytes(data)), ReadOptions())[0].stages
    assert all(each.listing.text.encode() and each.tree.lines for each in stages)
    assert any(each.graph for each in stages)
    assert len(stages) < len(damaged) / 2


def test_a_model_whose_input_changes_type_is_an_unchecked_step(cli, tmp_path):
    saved(tmp_path / "0.onnx", "(float[2] x) => (float[2] y) { y = Identity(x) }")
    saved(tmp_path / "1.onnx", "(float16[2] x) => (float16[2] y) { y = Identity(x) }")
    trace = checked(cli, tmp_path)
    assert (trace["verdict"], trace["unchecked"]) == ("unknown", [1])
