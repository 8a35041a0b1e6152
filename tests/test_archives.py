"""`.npz` files as inputs and outputs, and outputs as a source."""

import json
import zipfile

import ml_dtypes
import numpy as np
import pytest

import kerneldbg

MINUS = """func.func @minus(%a: tensor<{n}x{t}>, %b: tensor<{n}x{t}>) \
-> (tensor<{n}x{t}>, tensor<{n}x{t}>) {{
  %d = arith.subf %a, %b : tensor<{n}x{t}>
  %e = arith.mulf %d, %d : tensor<{n}x{t}>
  return %e, %a : tensor<{n}x{t}>, tensor<{n}x{t}>
}}
"""
A, B = np.float32([1, 2, 4]), np.float32([0.5, 3, 1])
SQUARE = (A - B) ** 2


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "k.mlir").write_text(MINUS.format(n=3, t="f32"))
    np.savez("in.npz", A, B)
    return tmp_path


def outputs(cli, *args):
    result = cli("run", *args, "--output", "out.npz")
    assert result.exit_code == 0, result.stderr
    assert "Random" not in result.stdout
    return list(np.load("out.npz").values())


def statuses(result):
    return [each["status"] for each in json.loads(result.stdout)["traces"][0]["stages"]]


@pytest.mark.parametrize(
    "arrays",
    [{"b": B, "a": A}, {"arr_1": B, "arr_0": A}, {"x": A.astype(">f8"), "y": B}],
    ids=["by name", "by number", "in order"],
)
def test_arrays_find_their_inputs(cli, arrays):
    np.savez_compressed("a=b.npz", **arrays)
    np.testing.assert_array_equal(outputs(cli, "k.mlir", "--input", "a=b.npz"), [SQUARE, A])


def test_one_input_overrides_the_archive(cli):
    np.save("b.npy", A)
    assert not outputs(cli, "k.mlir", "--input", "in.npz", "--input", "b=b.npy")[0].any()


def test_shapes_size_dynamic_arguments(cli, folder):
    (folder / "k.mlir").write_text(MINUS.format(n="?", t="f32"))
    np.testing.assert_array_equal(outputs(cli, "k.mlir", "--input", "in.npz"), [SQUARE, A])
    np.savez("in.npz", A, np.outer(A, B))
    assert (
        "expected 2 inputs (a: tensor<?xf32>" in cli("check", "k.mlir", "--input", "in.npz").stderr
    )


@pytest.mark.parametrize(
    ("element", "dtype"),
    [
        ("f16", np.float16),
        ("bf16", ml_dtypes.bfloat16),
        ("f8E5M2", ml_dtypes.float8_e5m2),
        ("f8E4M3FN", ml_dtypes.float8_e4m3fn),
    ],
)
def test_narrow_floats_as_numpy_saves_them(cli, folder, element, dtype):
    (folder / "k.mlir").write_text(MINUS.format(n=3, t=element))
    np.savez("in.npz", A.astype(dtype), B.astype(dtype))
    square = outputs(cli, "k.mlir", "--input", "in.npz")[0]
    np.testing.assert_array_equal(square.view(dtype), SQUARE.astype(dtype))


def test_bf16_is_not_taken_for_f16(cli, folder):
    (folder / "k.mlir").write_text(MINUS.format(n=3, t="f16"))
    np.savez("in.npz", *(each.astype(ml_dtypes.bfloat16) for each in (A, B)))
    assert cli("run", "k.mlir", "--input", "in.npz").exit_code == 2


@pytest.mark.parametrize(
    "arrays",
    [{"a": A}, {"a": A, "b": B[:2]}, {"a": A / np.float64(3), "b": B}, {"b": B, "x": A}, {}],
    ids=["count", "shape", "type", "order", "empty"],
)
@pytest.mark.parametrize("command", ["run", "check"])
def test_a_misfit_is_one_message(cli, command, arrays):
    np.savez("in.npz", **arrays)
    result = cli(command, "k.mlir", "--input", "in.npz")
    assert result.exit_code == 2
    [message] = result.stderr.splitlines()
    assert "in.npz" in message
    assert "expected 2 inputs (a: f32[3], b: f32[3])" in message


def test_objects_are_never_unpickled(cli):
    np.savez("in.npz", np.array([{}, 1, 2], object), B)
    result = cli("run", "k.mlir", "--input", "in.npz")
    assert (result.exit_code, "never unpickled" in result.stderr) == (2, True)


def test_a_huge_member_is_refused_by_its_header(cli):
    with zipfile.ZipFile("in.npz", "w") as archive, archive.open("a.npy", "w") as member:
        header = {"descr": "<f4", "fortran_order": False, "shape": (1 << 40,)}
        np.lib.format.write_array_header_1_0(member, header)
    result = cli("run", "k.mlir", "--input", "in.npz")
    assert (result.exit_code, "--max-memory" in result.stderr) == (2, True)


@pytest.mark.parametrize(
    ("flag", "words"),
    [("--source", "expected 10, got 9"), ("--against", "expected 9, got 10")],
)
def test_outputs_are_judged_or_are_the_reference(cli, flag, words):
    call = "check", "k.mlir", "--input", "in.npz", flag, "y.npz"
    np.savez("y.npz", SQUARE, A)
    result = cli(*call, "--json")
    assert (result.exit_code, statuses(result)) == (0, ["reference", "match"])
    np.savez("y.npz", SQUARE + np.float32([0, 0, 1]), A)
    result = cli(*call)
    assert result.exit_code == 1
    assert words in result.stdout
    assert "--input FILE.npz" in cli("check", "k.mlir", flag, "y.npz").stderr


def test_stages_after_recorded_outputs_still_meet_other_inputs(cli, folder):
    right = MINUS.format(n=3, t="f32")
    # On positive inputs the two agree.
    wrong = right.replace("  return %e, %a", "  %m = math.absf %a : tensor<3xf32>\n  return %e, %m")
    dumps = zip(("One", "Two"), (right, wrong), strict=True)
    log = "".join(
        f"// -----// IR Dump After {name} (x) //----- //\n{text}\n" for name, text in dumps
    )
    (folder / "k.log").write_text(log)
    np.savez("y.npz", SQUARE, A)
    result = cli("check", "k.log", "--input", "in.npz", "--source", "y.npz", "--json")
    assert statuses(result) == ["reference", "match", "differs"]


def test_a_source_goes_before_a_kernel_and_a_derivation(cli, folder):
    (folder / "wrong.mlir").write_text(MINUS.format(n=3, t="f32").replace("subf", "addf"))
    assert statuses(cli("check", "wrong.mlir", "--source", "k.mlir", "--json"))[1] == "differs"
    cli("show", "sample:conv-to-matmul", "--stage", "0", "--output", "s.kd")
    found = statuses(cli("check", "sample:conv-to-matmul", "--source", "s.kd", "--json"))
    assert found == ["reference", *["match"] * 7]


def test_a_source_lets_the_first_pass_be_blamed(cli, corpus):
    log, source = (corpus / f"mlir/fusion_in_place.{each}" for each in ("log", "mlir"))
    assert "first wrong stage: 1 AffineLoopFusion" in cli("check", log, "--source", source).stdout


@pytest.mark.parametrize("target", ["in.npz", "y.npz"])
def test_what_is_read_is_not_overwritten(cli, folder, target):
    np.savez("y.npz", SQUARE, A)
    before = (folder / target).read_bytes()
    result = cli("run", "k.mlir", "--input", "in.npz", "--source", "y.npz", "--output", target)
    assert "it is an input of this command" in result.stderr
    assert (folder / target).read_bytes() == before


def test_any_value_can_be_the_output(cli):
    [difference] = outputs(cli, "k.mlir", "--input", "in.npz", "--value", "%d")
    np.testing.assert_array_equal(difference, A - B)
    [argument] = outputs(cli, "k.mlir", "--input", "in.npz", "--value", "b")
    np.testing.assert_array_equal(argument, B)
    assert "it has no value 'z'" in cli("run", "k.mlir", "--value", "z").stderr


def test_the_api_takes_arrays_and_a_source():
    np.savez("y.npz", -SQUARE, A)
    trace = kerneldbg.load("k.mlir", source="y.npz", inputs={"b": B, "a": A})
    assert trace.check().first_bad.index == 1
    np.testing.assert_array_equal(trace.run(values=["d"])["d"], A - B)
