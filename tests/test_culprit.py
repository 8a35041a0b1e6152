"""The first wrong value of a graph, and the errors of its values."""

import json

import numpy as np
import pytest

import kerneldbg

SQUARE = "f32[4,4]"


def module(*ops, regions=""):
    """Each op is `name = op(...)` on 4x4 floats, unless it has a shape. The last is the root."""
    shaped = [op if "] " in op else op.replace("= ", f"= {SQUARE} ", 1) for op in ops]
    lines = [f"x = {SQUARE} parameter(0)", *shaped[:-1], f"ROOT {shaped[-1]}"]
    return f"HloModule m\n{regions}\nENTRY main {{\n" + "\n".join(lines) + "\n}\n"


def number(name, value):
    return f"{name} = f32[] constant({value})", f"{name}s = broadcast({name}), dimensions={{}}"


@pytest.fixture
def blame(cli, tmp_path):
    def check(before, after, suffix="hlo"):
        paths = tmp_path / f"a.{suffix}", tmp_path / f"b.{suffix}"
        for path, text in zip(paths, (before, after), strict=True):
            path.write_text(text)
        [trace] = json.loads(cli("check", paths[0], "--against", paths[1], "--json").stdout)[
            "traces"
        ]
        if not (culprit := trace["culprit"]):
            return trace["verdict"]
        name = culprit["value"].removeprefix("%")
        assert f"{name} =" in after.split("\n")[culprit["line"] - 1]
        return name

    return check


CHAIN = module(
    *number("c", 3),
    "a = divide(x, cs)",
    "b = tanh(a)",
    "d = add(b, x)",
    "e = sine(d)",
    "y = add(e, b)",
)


def rewritten(third=0.333333343, second="add", last="add"):
    """With new names, a reciprocal for the divisor, and a stretch that is transposed."""
    return module(
        *number("k", third),
        "p = multiply(x, ks)",
        "pt = transpose(p), dimensions={1,0}",
        "xt = transpose(x), dimensions={1,0}",
        "q = tanh(pt)",
        f"r = {second}(q, xt)",
        "s = sine(r)",
        f"t = {last}(s, q)",
        "out = transpose(t), dimensions={1,0}",
    )


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        ({}, "pass"),
        ({"second": "subtract"}, "r"),
        ({"last": "maximum"}, "t"),
        ({"third": 0.334}, "k"),
    ],
)
def test_a_correct_rewrite_is_not_blamed_for_a_fault_beside_it(blame, fault, expected):
    assert blame(CHAIN, rewritten(**fault)) == expected


def test_a_lost_rounding_is_not_put_down_to_the_new_constant(blame):
    before = module(*number("c", 12582912), "a = add(x, cs)", "b = subtract(a, cs)", "y = sine(b)")
    after = module(*number("z", 0), "p = add(x, zs)", "q = sine(p)")
    assert blame(before, after) == "p"


def test_the_first_of_two_faults_is_named(blame):
    def layers(stem, op):
        ops, last = [], "x"
        for n, each in enumerate([op, "sine", "cosine", "tanh", "sine"] * 2):
            ops.append(f"{stem}{n} = {each}({last})")
            last = f"{stem}{n}"
        return module(*ops)

    assert blame(layers("a", "negate"), layers("b", "exponential")) == "b0"


def test_a_wrong_value_that_equals_its_operand_is_named(blame):
    text = module(
        "a = tanh(x)", *number("c", 2), "b = maximum(a, cs)", "d = add(b, x)", "y = sine(d)"
    )
    assert blame(text, text.replace("maximum", "minimum")) == "b"


REDUCER = "f {\nl = f32[] parameter(0)\nr = f32[] parameter(1)\nROOT total = f32[] add(l, r)\n}"
STATE = f"(s32[], {SQUARE})"
LOOP = f"""
test {{
s = {STATE} parameter(0)
i = s32[] get-tuple-element(s), index=0
end = s32[] constant(3)
ROOT more = pred[] compare(i, end), direction=LT
}}
body {{
t = {STATE} parameter(0)
j = s32[] get-tuple-element(t), index=0
v = {SQUARE} get-tuple-element(t), index=1
one = s32[] constant(1)
next = s32[] add(j, one)
bent = {SQUARE} sine(v)
sum = {SQUARE} add(bent, v)
ROOT u = {STATE} tuple(next, sum)
}}"""


def test_a_fault_in_a_reducer_is_named_there(blame):
    total = "y = f32[4] reduce(x, z), dimensions={1}, to_apply=f"
    text = module("z = f32[] constant(0)", total, regions=REDUCER)
    assert blame(text, text.replace("add(l", "maximum(l")) == "total"


@pytest.mark.parametrize(
    ("old", "new", "expected"), [(" sine", " tanh", "bent"), ("constant(3)", "constant(2)", "end")]
)
def test_a_fault_in_a_loop_is_named_there(blame, old, new, expected):
    text = module(
        "z = s32[] constant(0)",
        f"start = {STATE[:-1]} ) tuple(z, x)",
        f"w = {STATE[:-1]} ) while(start), condition=test, body=body",
        "y = get-tuple-element(w), index=1",
        regions=LOOP,
    )
    assert blame(text, text.replace(old, new)) == expected


GENERIC = """#all = affine_map<(i) -> (i)>
func.func @f(%x: tensor<8xf32>) -> tensor<8xf32> {
  %half = arith.constant 0.5 : f32
  %y = linalg.generic {indexing_maps = [#all, #all], iterator_types = ["parallel"]}
      ins(%x : tensor<8xf32>) outs(%x : tensor<8xf32>) {
  ^bb0(%v: f32, %unused: f32):
    %scaled = arith.mulf %v, %half : f32
    %less = arith.subf %scaled, %v : f32
    %bent = math.tanh %less : f32
    linalg.yield %bent : f32
  } -> tensor<8xf32>
  return %y : tensor<8xf32>
}
"""


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [("mulf", "addf", "scaled"), ("%scaled, %v", "%v, %scaled", "less"), ("0.5", "0.75", "half")],
)
def test_a_fault_in_a_linalg_body_is_named_there(blame, old, new, expected):
    assert blame(GENERIC, GENERIC.replace(old, new), "mlir") == expected


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("xla/rounding", ("%add", "add", 33, "models.py:48")),
        ("onnx/fourth_power_norm", ("y", "LayerNormalization", None, None)),
        ("onnx/integer_reciprocal", ("y", "Div", None, None)),
        ("mlir/fold_bool_cast.log", ("%0", "tosa.const", 11, None)),
    ],
)
def test_real_miscompiles(corpus, path, expected):
    culprit = kerneldbg.load(corpus / path).check().culprit
    assert (culprit.value, culprit.op, culprit.line, culprit.source) == expected


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "0.hlo").write_text(CHAIN)
    (tmp_path / "1.hlo").write_text(rewritten(second="subtract"))
    return tmp_path


def test_text_and_junit_name_it(cli, folder):
    text = cli("check", folder, "--junit", junit := folder / "report.xml").stdout
    assert "r (subtract), line 11." in text
    assert "r (subtract), line 11." in junit.read_text()


def test_errors_step_up_at_the_fault(cli, folder):
    found = json.loads(cli("run", folder, "--errors", "--json").stdout)
    rows = {each["value"].removeprefix("%"): each for each in found["values"]}
    assert [rows[name]["partner"].removeprefix("%") for name in "pqrst"] == [*"abdey"]
    assert max(rows[name]["error"] for name in "pq") < 1e-6
    assert min(rows[name]["error"] for name in "rst") > 0.1
    assert rows["k"]["error"] is None


@pytest.mark.parametrize(("value", "expected"), [(1, []), (100, ["a infinity"]), (-1, ["b NaN"])])
def test_the_first_nan_or_infinity_of_a_single_model_is_marked(cli, tmp_path, value, expected):
    ops = "a = exponential(x)", "b = log(x)", "d = add(a, b)", "y = minimum(d, ms)"
    text = module(*number("m", "inf"), *ops)
    (path := tmp_path / "model.hlo").write_text(text)
    np.savez(inputs := tmp_path / "inputs.npz", x=np.full((4, 4), value, np.float32))
    rows = json.loads(cli("run", path, "--input", inputs, "--errors", "--json").stdout)["values"]
    assert [f"{e['value'].removeprefix('%')} {e['makes']}" for e in rows if e["makes"]] == expected
