"""`reduce --output FOLDER` on ONNX models. ONNX Runtime is the judge of what it writes."""

from dataclasses import replace

import numpy as np
import onnx
import pytest
from onnx import numpy_helper, parser

import kerneldbg
from kerneldbg.errors import CancelledError
from kerneldbg.session import Session, extracts

onnxruntime = pytest.importorskip("onnxruntime")
FILES = ("0-before.onnx", "1-after.onnx")
RANDOM = np.random.default_rng(0)
W, V = RANDOM.standard_normal((2, 24, 24), np.float32)
GAIN = RANDOM.standard_normal(24, np.float32)


def step(folder, bodies, weights, signature="(float[2,10,24] x) => (float[2,10,24] y)"):
    """`weights` are those of both models, or a pair."""
    folder.mkdir()
    pair = weights if isinstance(weights, tuple) else (weights, weights)
    for number, (body, own) in enumerate(zip(bodies, pair, strict=True)):
        text = f'<ir_version: 8, opset_import: ["": 17]> g {signature} {{ {body} }}'
        model = parser.parse_model(text)
        model.graph.initializer.extend(numpy_helper.from_array(a, n) for n, a in own.items())
        onnx.save(model, folder / f"{number}.onnx")
    return folder


def reduced(cli, path, folder, *flags):
    """The two models, once they have been seen to differ by `check` and by ONNX Runtime."""
    result = cli("reduce", path, "--output", folder, *flags)
    assert result.exit_code == 0, result.stderr
    assert cli("check", folder).exit_code == 1
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    before, after = (
        onnxruntime.InferenceSession(folder / name, options).run(None, inputs_in(folder))[0]
        for name in FILES
    )
    assert not np.allclose(before, after, 1e-5, 0, equal_nan=True)
    return [onnx.load(folder / name) for name in FILES]


def inputs_in(folder):
    return dict(np.load(folder / "inputs.npz"))


def ops(model):
    return [node.op_type for node in model.graph.node]


def holds(folder, *weights):
    written = b"".join(each.read_bytes() for each in folder.iterdir())
    return any(number.tobytes() in written for each in weights for number in each.ravel())


def report(folder):
    return (folder / "report.md").read_text()


def layer(middle):
    return f"a = MatMul(x, W) b = Tanh(a) {middle} y = MatMul(c, V)"


@pytest.fixture
def axis(tmp_path):
    bodies = [layer(f"c = Softmax<axis={axis}>(b)") for axis in (2, 1)]
    return step(tmp_path / "axis", bodies, {"W": W, "V": V})


def test_one_op_is_left_and_it_is_small(cli, axis, tmp_path):
    models = reduced(cli, axis, small := tmp_path / "small")
    assert [*map(ops, models)] == [["Softmax"], ["Softmax"]]
    assert inputs_in(small)["x0"].shape == (2, 3, 4)
    for model in models:
        onnx.checker.check_model(model, full_check=True)
    assert "hold no weight" in report(small)
    assert not holds(small, W, V)


def test_a_cut_does_not_end_at_values_that_only_seem_to_correspond(tmp_path):
    """The pass moved a factor into the limit, which it got wrong. `a` is not meant to be `m`."""
    bodies = ["m = Mul(x, two) y = Greater(m, two)", "a = Identity(x) y = Greater(a, three)"]
    numbers = {"two": np.array(2, np.float32), "three": np.array(3, np.float32)}
    path = step(tmp_path / "in", bodies, numbers, "(float[4] x) => (bool[4] y)")
    with Session() as session:
        (trace,) = session.open([str(path)])
        found = session.culprit(trace)
        witness = replace(found.witness, output="a")
        misled = replace(found, name="a", expected_from="m", witness=witness)
        session.culprits[found.stage] = misled
        files = extracts.extract(session, trace).files
    assert [ops(onnx.load_from_string(files[name]))[-1] for name in FILES] == ["Greater"] * 2


def test_a_cut_does_not_start_at_values_that_agree_by_chance(tmp_path):
    bodies = ["r = Relu(x) y = Tanh(r)", "r = Abs(x) y = Sigmoid(r)"]
    path = step(tmp_path / "in", bodies, {}, "(float[4] x) => (float[4] y)")
    with Session() as session:
        (trace,) = session.open([str(path)])
        found = session.culprit(trace)
        witness, same = replace(found.witness, output="y"), {"r": "r"}
        misled = replace(found, name="y", expected_from="y", witness=witness, same=same)
        session.culprits[found.stage] = misled
        files = extracts.extract(session, trace).files
    assert [ops(onnx.load_from_string(files[name]))[0] for name in FILES] == ["Relu", "Abs"]


def test_stand_ins_replace_the_weights(cli, tmp_path):
    bodies = [layer(f"c = LayerNormalization<epsilon={e}>(b, gain)") for e in (0.00001, 0.1)]
    path = step(tmp_path / "in", bodies, {"W": W, "V": V, "gain": GAIN})
    reduced(cli, path, small := tmp_path / "small")
    assert "hold no weight of the original. Seeded stand-ins replace 1 weight." in report(small)
    assert not holds(small, W, V, GAIN)


@pytest.mark.slow
def test_weights_that_a_pass_only_moved_are_replaced_alike(cli, tmp_path):
    signature, wide = "(float[6,24] x) => (float[6,12] y)", W[:, :12]
    bodies = ["y = Gemm(x, W)", "y = Gemm<transB=1, alpha=1.01>(x, W)"]
    path = step(tmp_path / "in", bodies, ({"W": wide}, {"W": wide.T}), signature)
    models = reduced(cli, path, small := tmp_path / "small")
    before, after = (numpy_helper.to_array(each.graph.initializer[0]) for each in models)
    assert before.size < 30
    assert np.array_equal(before.T, after)
    assert not holds(small, W)


def test_a_wrong_weight_is_kept_and_the_report_says_so(cli, tmp_path):
    weights = [{"W": W, "V": V, "gain": each} for each in (GAIN, GAIN * np.float32(1.25))]
    path = step(tmp_path / "in", [layer("c = Mul(b, gain)")] * 2, tuple(weights))
    reduced(cli, path, small := tmp_path / "small")
    assert "hold weights of the original" in report(small)
    assert holds(small, GAIN)
    assert not holds(small, W, V)


@pytest.mark.slow
def test_a_product_follows_its_factors(cli, tmp_path):
    bodies = [
        "h = Reshape(x, split) y = Transpose<perm=[0,2,1]>(h)",
        "h = Reshape(x, other) y = Identity(h)",
    ]
    shapes = {"split": np.array([7, 12, 32]), "other": np.array([7, 32, 12])}
    path = step(tmp_path / "in", bodies, shapes, "(float[7,384] x) => (float[7,32,12] y)")
    reduced(cli, path, small := tmp_path / "small")
    assert inputs_in(small)["x0"].shape == (3, 20)


@pytest.mark.slow
def test_a_size_that_one_stage_divides_by_stays(cli, tmp_path):
    bodies = [
        "m = ReduceMean<axes=[2]>(x) y = Sub(x, m)",
        "s = ReduceSum(x, last) m = Div(s, count) y = Sub(x, m)",
    ]
    numbers = {"last": np.array([2]), "count": np.array(23, np.float32)}
    reduced(cli, step(tmp_path / "in", bodies, numbers), small := tmp_path / "small")
    assert inputs_in(small)["x0"].shape == (2, 3, 24)


@pytest.mark.slow
def test_the_body_of_a_loop_shrinks_with_it(cli, tmp_path):
    loop = (
        "a = MatMul(x, W) y = Loop(trips, go, a) <body = body (int64 i, bool c, float[2,10,24] s)"
        " => (bool d, float[2,10,24] o) { d = Identity(c) u = Mul(s, gain) o = %s(u, a) }>"
    )
    weights = {"W": W, "gain": GAIN, "trips": np.array(3), "go": np.array(True)}
    path = step(tmp_path / "in", [loop % "Add", loop % "Sub"], weights)
    reduced(cli, path, small := tmp_path / "small")
    assert inputs_in(small)["x0"].shape == (2, 3, 4)
    assert not holds(small, W, GAIN)


@pytest.mark.slow
def test_a_weight_inside_a_branch_is_owned_up_to(cli, tmp_path):
    branch = (
        "y = If(go) <then_branch = a () => (float[3] p) <float[3] w = {1.5, 2.25, 7.0}> "
        "{ p = %s(x, w) }, else_branch = b () => (float[3] q) { q = Neg(x) }>"
    )
    signature = "(float[3] x, bool go) => (float[3] y)"
    path = step(tmp_path / "in", [branch % "Add", branch % "Sub"], {}, signature)
    reduced(cli, path, small := tmp_path / "small")
    assert "hold weights of the original" in report(small)


@pytest.mark.slow
def test_the_two_sides_of_a_strided_window_shrink_together(cli, tmp_path):
    convolution = "y = Conv<strides=[2,2], kernel_shape=[3,3], pads=[%s]>(x, w)"
    bodies = [convolution % "1,1,0,0", convolution % "0,0,1,1"]
    signature = "(float[1,16,56,56] x) => (float[1,32,28,28] y)"
    weights = {"w": RANDOM.standard_normal((32, 16, 3, 3), np.float32)}
    reduced(cli, step(tmp_path / "in", bodies, weights, signature), small := tmp_path / "small")
    assert inputs_in(small)["x0"].size < 500


def test_a_fault_that_needs_particular_inputs_keeps_them(cli, tmp_path):
    """Only one number, which no check would draw, tells the two apart."""
    bodies = [
        "a = Add(x, bias) y = Sub(a, a)",
        "a = Add(x, bias) f = Cast<to=11>(a) h = Mul(f, f) k = Add(h, f) e = Equal(k, key) "
        "y = Cast<to=7>(e)",
    ]
    bias, x = RANDOM.integers(1, 999, 40), np.zeros(40, np.int64)
    x[29] = 123_456 - bias[29]
    numbers = {"bias": bias, "key": np.array(123_456.0 * 123_457)}
    path = step(tmp_path / "in", bodies, numbers, "(int64[40] x) => (int64[40] y)")
    np.savez(tmp_path / "mine.npz", x=x)
    reduced(cli, path, small := tmp_path / "small", "--input", tmp_path / "mine.npz")
    assert [*inputs_in(small)["x0"]][:1] == [123_456]
    assert inputs_in(small)["x0"].size == 3
    assert "come from the user's own inputs and the original's weights" in report(small)
    (small / "inputs.npz").unlink()
    assert cli("check", small).exit_code == 0


@pytest.mark.parametrize(
    ("name", "after"), [("fourth_power_norm", "LayerNormalization"), ("integer_reciprocal", "Div")]
)
def test_onnx_runtimes_own_faults(cli, corpus, tmp_path, name, after):
    assert ops(reduced(cli, corpus / "onnx" / name, tmp_path / "small")[1]) == [after]


def test_it_writes_over_nothing_but_an_earlier_reduction(cli, axis, tmp_path):
    small = tmp_path / "small"
    assert kerneldbg.load(axis).reduce(small) == report(small)
    assert "--force" in cli("reduce", axis, "--output", small).stderr
    assert cli("reduce", axis, "--output", small, "--force").exit_code == 0
    assert "an input" in cli("reduce", small, "--output", small, "--force").stderr
    assert "other files" in cli("reduce", axis, "--output", axis, "--force").stderr
    (notes := tmp_path / "notes").mkdir()
    (notes / "report.md").write_text("mine")
    for taken in (notes, notes / "report.md"):
        assert cli("reduce", axis, "--output", taken, "--force").exit_code == 2
    assert report(notes) == "mine"


def test_it_can_be_cancelled(axis):
    with Session() as session:
        [trace] = session.open([str(axis)])

        def progress(text):
            if text.startswith("shrinking"):
                session.cancel()

        with pytest.raises(CancelledError):
            extracts.extract(session, trace, progress=progress)
