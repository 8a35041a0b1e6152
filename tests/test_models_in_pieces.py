"""Deep models that hold their weights, which are compared piece by piece."""

import json
import os
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper, parser

from kerneldbg.check.settings import Settings
from kerneldbg.session.session import Session

WIDTH, TOKENS, WORDS, LAYERS = 128, 64, 50, 4
HEAD = f"""<ir_version: 8, opset_import: ["": 17]>
encoder (int64[{TOKENS}] ids, int64[{TOKENS}] mask) => (float[{TOKENS}, {WIDTH}] x{LAYERS}) {{
    one = Constant <value_float = 1.0> ()
    least = Constant <value_float = -3.4e38> ()
    x0 = Gather (table, ids)
    seen = Cast <to = 1> (mask)
    hidden = Sub (one, seen)
    bias = Mul (hidden, least)
"""
ATTENTION = """
    k{n} = Transpose (x{n})
    s{n} = MatMul (x{n}, k{n})
    masked{n} = Add (s{n}, bias)
    p{n} = Softmax (masked{n})
    a{n} = MatMul (p{n}, x{n})
"""
FLOAT = "y{n} = MatMul (a{n}, w{n})\n"
QUANTISED = """
    q{n}, step{n}, zero{n} = DynamicQuantizeLinear (a{n})
    d{n} = DequantizeLinear (q{n}, step{n}, zero{n})
    y{n} = MatMul (d{n}, w{n})
"""
# The epsilon is too small to show, so the variance is a value that both forms have.
SPELLED = """
    mean{n} = ReduceMean <axes = [-1]> (y{n})
    c{n} = Sub (y{n}, mean{n})
    square{n} = Mul (c{n}, c{n})
    variance{n} = ReduceMean <axes = [-1]> (square{n})
    root{n} = Sqrt (variance{n})
    unit{n} = Div (c{n}, root{n})
    x{next} = Mul (unit{n}, gain)
"""
FUSED = """
    mean{n} = ReduceMean <axes = [-1]> (y{n})
    square{n} = Mul (y{n}, y{n})
    raw{n} = ReduceMean <axes = [-1]> (square{n})
    shift{n} = Mul (mean{n}, mean{n})
    variance{n} = Sub (raw{n}, shift{n})
    epsilon{n} = Constant <value_float = {epsilon:.12f}> ()
    padded{n} = Add (variance{n}, epsilon{n})
    root{n} = Sqrt (padded{n})
    c{n} = Sub (y{n}, mean{n})
    scaled{n} = Mul (c{n}, gain)
    x{next} = Div (scaled{n}, root{n})
"""
# The product is off by a thousandth, which the normalisation then removes.
STRETCHED = """
    factor{n} = Constant <value_float = 1.001> ()
    plain{n} = MatMul (a{n}, w{n})
    y{n} = Mul (plain{n}, factor{n})
"""


def encoder(path, norm, product=FLOAT, epsilon=0, change=lambda weights: None):
    layers = (
        (ATTENTION + product + norm).format(n=n, next=n + 1, epsilon=epsilon * (n == 1))
        for n in range(LAYERS)
    )
    model, random = parser.parse_model(HEAD + "".join(layers) + "}"), np.random.default_rng(0)
    weights = {f"w{n}": random.normal(0, 0.3, (WIDTH, WIDTH)) for n in range(LAYERS)}
    weights["table"] = random.normal(0, 0.2, (WORDS, WIDTH))
    weights["gain"] = random.uniform(0.15, 0.25, WIDTH)
    change(weights)
    for name, array in weights.items():
        model.graph.initializer.append(numpy_helper.from_array(array.astype(np.float32), name))
    onnx.save(model, path)
    return path


@pytest.fixture
def check(cli, tmp_path):
    def compared(*after, before=FLOAT, **options):
        first = encoder(tmp_path / "a.onnx", SPELLED, before)
        second = encoder(tmp_path / "b.onnx", *after, **options)
        return json.loads(cli("check", "--json", first, "--against", second).stdout)["traces"][0]

    return compared


def test_another_formula_matches_and_a_changed_epsilon_is_placed(check):
    right, wrong = check(FUSED), check(FUSED, epsilon=1e-4)
    assert (right["verdict"], wrong["verdict"]) == ("pass", "fail")
    assert right["stages"][1]["checked"] == TOKENS * WIDTH
    assert any("beyond rounding at variance1[" in each for each in wrong["findings"])


@pytest.mark.slow
def test_a_value_that_is_off_is_no_fault_if_a_later_step_makes_up_for_it(check):
    assert check(SPELLED, STRETCHED)["verdict"] == "pass"


@pytest.mark.slow
@pytest.mark.parametrize(
    "change",
    [
        lambda weights: weights["w2"].__imul__(-1),
        lambda weights: weights["w3"][5, 7:8].__iadd__(0.01),
    ],
    ids=["all of a weight", "one element"],
)
def test_a_changed_weight_differs(check, change):
    assert check(SPELLED, change=change)["verdict"] == "fail"


@pytest.mark.slow
def test_roundings_that_flip_are_no_fault_and_hide_none(check):
    assert check(FUSED, QUANTISED, before=QUANTISED)["verdict"] == "pass"
    assert check(FUSED, QUANTISED, before=QUANTISED, epsilon=1e-3)["verdict"] == "fail"


def test_tokens_cover_their_table_and_a_mask_is_zeros_and_ones(tmp_path):
    with Session(Settings()) as session:
        [trace] = session.open([str(encoder(tmp_path / "a.onnx", SPELLED))])
        sets = [each.bits for each in session.checker.judge(trace, trace.stages[0]).inputs.sets()]
    ids, masks = (np.concatenate([each[name] for each in sets]) for name in ("ids", "mask"))
    assert (ids.min(), ids.max()) == (0, WORDS - 1)
    assert {*masks.ravel()} == {0, 1}


@pytest.fixture(scope="module")
def minilm():
    """Named by KERNELDBG_MINILM, or else left in Hugging Face's cache by the benchmark."""
    home = Path(os.environ.get("HF_HOME") or "~/.cache/huggingface").expanduser()
    cached = home.glob("hub/models--Xenova--all-MiniLM-L6-v2/snapshots/*/onnx/model.onnx")
    if not (path := os.environ.get("KERNELDBG_MINILM") or next(cached, None)):
        pytest.skip("KERNELDBG_MINILM is not set, and MiniLM has not been downloaded")
    return str(path)


@pytest.mark.slow
def test_minilm_passes_as_optimised_and_fails_with_another_epsilon(cli, minilm, tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    options = runtime.SessionOptions()
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = optimised = str(tmp_path / "extended.onnx")
    session = runtime.InferenceSession(minilm, options)
    ids = np.random.default_rng(0).integers(0, 30522, (1, 128))
    inputs = {"input_ids": ids, "attention_mask": ids % 5 // 4 ^ 1, "token_type_ids": ids % 2}
    np.savez(tmp_path / "in.npz", **inputs)
    cli("run", minilm, "--input", tmp_path / "in.npz", "--output", tmp_path / "out.npy")
    assert np.load(tmp_path / "out.npy") == pytest.approx(session.run(None, inputs)[0], abs=2e-5)

    command = "check", minilm, "--dim", "batch_size=1", "--dim", "sequence_length=128"
    assert cli(*command, "--against", optimised).exit_code == 0
    model = onnx.load(optimised)
    norm = [each for each in model.graph.node if each.op_type == "LayerNormalization"][5]
    next(each for each in norm.attribute if each.name == "epsilon").f = 1e-4
    onnx.save(model, optimised)
    assert cli(*command, "--against", optimised).exit_code == 1
