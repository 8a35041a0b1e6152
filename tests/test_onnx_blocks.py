"""ONNX's formats of under a byte, its E8M0, and the weights that are quantised in blocks."""

import json
from dataclasses import replace

import numpy as np
import onnx
import onnx.parser
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

import kerneldbg
from kerneldbg.compilers.onnxruntime import kernels
from kerneldbg.formats.onnx import levels
from onnx_nodes import assert_same, results

onnxruntime = pytest.importorskip("onnxruntime")

SUB_BYTE = ("INT4", "UINT4", "FLOAT4E2M1", "FLOAT6E2M3", "FLOAT6E3M2")


def model(graph, opset=24, **weights):
    imports = f'["": {opset}, "com.microsoft": 1]'
    made = onnx.parser.parse_model(f"<ir_version: 11, opset_import: {imports}> g {graph}")
    made.graph.initializer.extend(numpy_helper.from_array(e, name) for name, e in weights.items())
    return made


def codes(name, *shape, low=0, high=16):
    dtype = helper.tensor_dtype_to_np_dtype(getattr(TensorProto, name))
    return np.random.default_rng(shape).integers(low, high, shape, np.uint8).view(dtype)


def floats(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


def assert_as_onnxruntime(made, x):
    theirs = onnxruntime.InferenceSession(made.SerializeToString()).run(None, {"x": x})
    assert_same(results(made, [x]), theirs, 1e-4, 1e-4 * bool(made.graph.initializer))


def checked(cli, folder, made, *options):
    onnx.save(made, folder / "model.onnx")
    result = cli("check", folder / "model.onnx", "--json", *options)
    return json.loads(result.stdout)["traces"][0]


@pytest.mark.parametrize("place", ["raw_data", "int32_data", "external"])
@pytest.mark.parametrize("name", SUB_BYTE)
def test_an_odd_number_of_packed_weights_is_read(tmp_path, name, place):
    weights = codes(name, 3, 5)
    made = model("() => (float[3, 5] y) { y = Cast<to=1>(w) }", 28, w=weights)
    if place == "int32_data":
        listed = helper.make_tensor("w", getattr(TensorProto, name), (3, 5), weights.ravel())
        assert listed.int32_data
        made.graph.initializer[0].CopyFrom(listed)
    path = tmp_path / "model.onnx"
    onnx.save(made, path, save_as_external_data=place == "external", size_threshold=0)
    [ours] = kerneldbg.load(path).run().values()
    np.testing.assert_array_equal(ours, weights.astype(np.float32))


@pytest.mark.parametrize("saturate", [0, 1])
@pytest.mark.parametrize("mode", ["up", "down", "nearest"])
def test_a_scale_is_rounded_as_onnxruntime_does(mode, saturate):
    near = np.outer(
        [1, 1 + 2**-20, 1.49, 1.5, 1.99], 2.0 ** np.array([-128, -127, -1, 0, 126, 127])
    )
    x = np.array([*near.flat, 0, -3, np.inf, np.nan], np.float32)
    cast = f'Cast<to=24, saturate={saturate}, round_mode="{mode}">'
    graph = f"(float[N] x) => (float[N] y) {{ s = {cast}(x)  y = Cast<to=1>(s) }}"
    assert_as_onnxruntime(model(graph), x)


def test_a_float_is_rounded_to_four_bits_and_wraps():
    graph = "(float[N] x) => (float[N] y) { n = Cast<to=22>(x)  y = Cast<to=1>(n) }"
    assert_as_onnxruntime(model(graph), np.arange(-20, 20, 0.25, np.float32) + 0.125)
    [ties] = results(model(graph), [np.array([0.5, 1.5, 2.5, -2.5], np.float32)])
    assert ties.tolist() == [0, 2, 2, -2]


@pytest.mark.parametrize("element", [23, 27, 28])
@pytest.mark.parametrize("block", [32, 16])
def test_blocks_are_quantised_as_the_reference_does(element, block):
    """In MX and in NVFP4, with a last block that is short."""
    shape = 3, -(-70 // block)
    scales = codes("FLOAT8E8M0", *shape, low=124, high=129)
    weights = {"s": scales}
    before = ""
    if block == 16:
        weights = {"e": codes("FLOAT8E4M3FN", *shape, low=40, high=64), "g": np.float32(0.7)}
        before = "s = DequantizeLinear(e, g)"
    graph = f"""(float[3, 70] x) => (float[3, 70] y) {{ {before}
        q = QuantizeLinear<block_size={block}, output_dtype={element}>(x, s)
        y = DequantizeLinear<block_size={block}, output_dtype=1>(q, s) }}"""
    made, x = model(graph, 28, **weights), floats(3, 70) * 3
    assert_same(results(made, [x]), ReferenceEvaluator(made).run(None, {"x": x}), 0, 0)


@pytest.mark.parametrize("zero", ["none", "packed", "float"])
@pytest.mark.parametrize("bits", [2, 4, 8])
def test_matmul_n_bits(bits, zero):
    if zero == "float" and bits != 4:
        pytest.skip("ONNX Runtime has no such kernel")
    weights = {"w": codes("UINT8", 5, 3, 2 * bits, high=256), "s": floats(5, 3), "b": floats(5)}
    if zero != "none":
        packed = codes("UINT8", 5, -(-3 * bits // 8), high=256)
        weights["z"] = packed if zero == "packed" else floats(5, 3)
    op = f"com.microsoft.MatMulNBits<K=41, N=5, bits={bits}, block_size=16>"
    operands = f"""x, w, s, {"z" if "z" in weights else '""'}, "", b"""
    graph = f"(float[2, 3, 41] x) => (float[2, 3, 5] y) {{ y = {op}({operands}) }}"
    assert_as_onnxruntime(model(graph, **weights), floats(2, 3, 41) / 16)


@pytest.mark.parametrize("name", ["INT4", "UINT8"])
def test_gather_block_quantized(name):
    table = codes(name, 7, 48) if name == "INT4" else codes(name, 7, 24, high=256)
    op = "com.microsoft.GatherBlockQuantized<block_size=16>"
    graph = f"(int64[3] x) => (float[3, 48] y) {{ y = {op}(w, x, s) }}"
    assert_as_onnxruntime(model(graph, w=table, s=floats(7, 3)), np.array([6, 0, -2]))


def four_bit_layer(weights, scales):
    graph = """(float[4, 64] x) => (float[4, 8] y) {
        d = DequantizeLinear<axis=0, block_size=32>(w, s)  y = MatMul(x, d) }"""
    return model(graph, 21, w=weights, s=scales)


def test_onnxruntime_may_round_activations_to_int8(cli, tmp_path):
    made = four_bit_layer(codes("INT4", 64, 8), floats(2, 8))
    kept = tmp_path / "kept"
    trace = checked(cli, tmp_path, made, "--onnxruntime", "--keep-models", kept)
    assert (trace["verdict"], trace["unchecked"]) == ("pass", []), trace["findings"]
    assert [each.op_type for each in onnx.load(kept / "2-extended.onnx").graph.node] == [
        "MatMulNBits"
    ]


@pytest.mark.slow
def test_that_freedom_does_not_hide_a_wrong_scale(tmp_path, monkeypatch):
    weights, scales = codes("INT4", 64, 8), floats(2, 8)
    right, wrong = tmp_path / "right.onnx", tmp_path / "wrong.onnx"
    onnx.save(four_bit_layer(weights, scales), right)
    scales[1, 3] *= 1.25
    onnx.save(four_bit_layer(weights, scales), wrong)

    def hosted(own, *rest):
        if own.level == "all":
            own = replace(own, path=str(wrong), written=wrong.stat().st_mtime_ns)
        return kernels.hosted(own, *rest)

    monkeypatch.setattr(levels, "hosted", hosted)
    assert kerneldbg.load(right, onnxruntime=True).check().statuses[-2:] == ("match", "differs")


@pytest.mark.slow
def test_onnxruntime_takes_and_gives_packed_tensors(cli, tmp_path):
    graph = """(int4[3, 5] x, float[3, 5] a) => (uint4[3, 5] y, float[3, 5] z) {
        z = DequantizeLinear(x, s)  y = QuantizeLinear<output_dtype=21>(a, s) }"""
    trace = checked(cli, tmp_path, model(graph, s=np.float32(0.25)), "--onnxruntime")
    assert (trace["verdict"], trace["unchecked"]) == ("pass", []), trace["findings"]


def test_swapped_nibbles_are_found_and_reduced(cli, tmp_path):
    weights, scales = codes("INT4", 64, 8), floats(2, 8)
    swapped = weights.reshape(-1, 2)[:, ::-1].reshape(64, 8)
    (steps := tmp_path / "steps").mkdir()
    for number, each in enumerate((weights, swapped)):
        onnx.save(four_bit_layer(each, scales), steps / f"{number}-step.onnx")
    result = cli("reduce", steps, "--output", tmp_path / "small")
    assert cli("check", tmp_path / "small").exit_code == 1, result.output
    for path in (tmp_path / "small").glob("*.onnx"):
        onnx.checker.check_model(path, full_check=True)
