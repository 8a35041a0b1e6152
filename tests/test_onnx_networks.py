"""The ops of networks, and ONNX Runtime's own, against what ONNX Runtime gives."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper

from kerneldbg.errors import NotRunnableError
from onnx_nodes import assert_same, results

random = np.random.default_rng(0)


def f(*shape):
    return random.standard_normal(shape).astype(np.float32)


def u8(*shape):
    return random.integers(0, 256, shape, np.uint8)


def i8(*shape):
    """Small enough that x86's 16-bit sums of pairs cannot saturate."""
    return random.integers(-60, 60, shape, np.int8)


def i32(values):
    return np.array(values, np.int32)


def f32(values):
    return np.array(values, np.float32)


def scale(*shape):
    return f32(random.uniform(0.01, 0.03, shape))


def q(*shape):
    return u8(*shape), scale(), np.array(120, np.uint8)


def case(op, *inputs, outputs=1, version=21, **attributes):
    """`ms.` stands for ONNX Runtime's domain, and `outputs` may list those that are wanted."""
    wanted = range(outputs) if isinstance(outputs, int) else outputs
    ins = ["" if each is None else f"x{n}" for n, each in enumerate(inputs)]
    outs = [f"y{n}" if n in wanted else "" for n in range(max(wanted) + 1)]
    domain, name = "com.microsoft" if op.startswith("ms.") else "", op.removeprefix("ms.")
    given = {key: each for key, each in zip(ins, inputs, strict=True) if key}
    infos = [
        helper.make_tensor_value_info(key, helper.np_dtype_to_tensor_dtype(each.dtype), each.shape)
        for key, each in given.items()
    ]
    node = helper.make_node(name, ins, outs, domain=domain, **attributes)
    graph = helper.make_graph([node], op, infos, [onnx.ValueInfoProto(name=n) for n in outs if n])
    opsets = [helper.make_opsetid("", version), helper.make_opsetid("com.microsoft", 1)]
    return pytest.param(helper.make_model(graph, opset_imports=opsets, ir_version=10), given, id=op)


OUT = f32(0.043), np.array(110, np.uint8)
LENGTHS, MASK = i32([4, 2]), i32([[1, 1, 0], [0, 1, 1]])
WINDOW = {"kernel_shape": [3, 2], "strides": [2, 3], "pads": [1, 0, 1, 1], "ceil_mode": 1}
PROJECTED = f(2, 3, 4), f(4, 12), f(12)
STANDARD = [
    case("Conv", f(1, 4, 7), f(6, 2, 3), f(6), group=2, dilations=[2], pads=[2, 0], version=9),
    case("Conv", f(1, 2, 5, 6), f(3, 2, 2, 3), strides=[2, 2], auto_pad="SAME_LOWER"),
    case("ConvTranspose", f(1, 4, 3, 3), f(4, 3, 2, 3), f(6), group=2, strides=[2, 3],
         pads=[1, 0, 0, 2], output_padding=[1, 1], dilations=[2, 1]),
    case("ConvTranspose", f(1, 2, 4), f(2, 2, 3), strides=[2], auto_pad="SAME_LOWER"),
    case("ConvTranspose", f(1, 2, 4), f(2, 2, 3), strides=[2], output_shape=[8], version=9),
    case("AveragePool", f(1, 2, 6, 7), count_include_pad=1, **WINDOW),
    case("AveragePool", f(1, 2, 6, 7), version=10, **WINDOW),
    case("MaxPool", np.round(f(2, 2, 6, 7)), outputs=2, **WINDOW),
    case("MaxPool", f(2, 2, 6, 7), outputs=2, storage_order=1, dilations=[2, 1], **WINDOW),
    case("MaxPool", i8(1, 2, 6, 7), **WINDOW),
    case("LpPool", f(1, 2, 6, 7), p=3, **WINDOW),
    case("GlobalLpPool", f(1, 2, 3, 4)),
    case("Upsample", f(1, 1, 3, 4), f32([1, 1, 2, 1.5]), mode="linear", version=9),
    case("Resize", f(1, 1, 10, 5), f32([1, 1, 0.7, 1.6]), version=10),
    case("Resize", f(1, 1, 10, 5), f32([1, 1, 0.6, 0.6]), version=10),
    case("Resize", f(1, 1, 4, 5), f32([]), f32([]), np.array([1, 1, 7, 3]),
         coordinate_transformation_mode="tf_half_pixel_for_nn", nearest_mode="floor", version=11),
    case("Resize", f(1, 2, 9, 5), None, f32([1, 1, 0.4, 1.7]), mode="cubic", antialias=1),
    case("GridSample", f(2, 2, 3, 4), f(2, 2, 5, 2), mode="bicubic", padding_mode="reflection",
         version=16),
    case("GridSample", f(2, 2, 3, 4), f(2, 2, 5, 2), mode="cubic", padding_mode="border"),
    case("RNN", f(4, 2, 3), f(2, 5, 3), f(2, 5, 5), f(2, 10), LENGTHS, outputs=2, hidden_size=5,
         direction="bidirectional", activations=["LeakyRelu", "ScaledTanh"],
         activation_alpha=[0.1, 0.7], activation_beta=[0.4], version=9),
    case("GRU", f(4, 2, 3), f(1, 6, 3), f(1, 6, 2), f(1, 12), LENGTHS, f(1, 2, 2), outputs=2,
         hidden_size=2, direction="reverse", linear_before_reset=1, clip=0.8),
    case("LSTM", f(4, 2, 3), f(2, 8, 3), f(2, 8, 2), f(2, 16), LENGTHS, f(2, 2, 2), f(2, 2, 2) * 3,
         f(2, 6), outputs=3, hidden_size=2, direction="bidirectional", clip=0.9),
    case("LSTM", f(4, 2, 3), f(1, 8, 3), f(1, 8, 2), outputs=[2], hidden_size=2, input_forget=1),
    case("QuantizeLinear", f(2, 5) * 3, scale(2, 3), i8(2, 3), block_size=2),
    case("QuantizeLinear", f32([np.nan, np.inf, -np.inf, 1] * 4), scale(), np.array(3, np.int8)),
    case("DequantizeLinear", i8(5, 2), scale(2, 2), i8(2, 2), block_size=3, axis=0),
    case("DynamicQuantizeLinear", f(3) * 0, outputs=3),
    case("MatMulInteger", u8(2, 3, 4), i8(4, 5), u8(), i8(5)),
    case("QLinearConv", *q(1, 2, 4, 4), i8(3, 2, 2, 2), scale(3), i8(3) * 0, *OUT,
         i32([900, -70, 5])),
]  # fmt: skip
CONTRIBUTED = [
    case("ms.FusedConv", f(1, 2, 4, 4), f(3, 2, 3, 3), f(3), f(1, 3, 2, 2), activation="Relu"),
    case("ms.FusedConv", f(1, 2, 4, 4), f(3, 2, 2, 2), activation="Clip",
         activation_params=[-0.5, 1.0]),
    case("ms.FusedConv", f(1, 2, 4, 4), f(3, 2, 2, 2), activation="HardSigmoid",
         activation_params=[0.3, 0.4]),
    case("ms.FusedGemm", f(3, 2), f(4, 3), f(4), transA=1, transB=1, alpha=0.5, beta=2.0,
         activation="LeakyRelu", activation_alpha=0.2),
    case("ms.FusedGemm", f(2, 3), f(3, 4), activation="Selu", activation_alpha=1.2,
         activation_gamma=0.7),
    case("ms.FusedMatMul", f(2, 4, 3), f(5, 4), transA=1, transB=1, alpha=0.3),
    case("ms.FusedMatMul", f(3, 2, 6, 4), f(5, 2, 6, 4), transBatchA=1, transBatchB=1, transB=1),
    case("ms.Gelu", f(7)),
    case("ms.BiasGelu", f(2, 4), f(4)),
    case("ms.FastGelu", f(2, 4), f(4)),
    case("ms.QuickGelu", f(7)),
    case("LayerNormalization", f(2, 3, 4), f(3, 4), f(3, 4), axis=1, version=11),
    case("SimplifiedLayerNormalization", f(2, 4) / 100, f(4), version=11),
    case("ms.SkipLayerNormalization", f(2, 3, 4), f(3, 4), f(4), f(4), f(4), outputs=[0, 3],
         epsilon=0.1),
    case("ms.SkipSimplifiedLayerNormalization", f(2, 3, 4), f(2, 3, 4), f(4), f(4), outputs=[0, 3]),
    case("ms.EmbedLayerNormalization", i32([[4, 0, 2], [1, 1, 3]]), MASK, f(5, 4), f(6, 4), f(2, 4),
         f(4), f(4), MASK, outputs=3),
    case("ms.EmbedLayerNormalization", MASK, None, f(5, 4), f(6, 4), None, f(4), f(4), None,
         i32([[5, 0, 2]]), outputs=2, epsilon=0.1),
    case("ms.Attention", *PROJECTED, MASK, num_heads=2, mask_filter_value=-2.0),
    case("ms.Attention", *PROJECTED, i32([2, 3]), None, f(1, 2, 3, 3), num_heads=2, scale=0.3),
    case("ms.Attention", *PROJECTED, i32([2, 3, 0, 1]), num_heads=1, qkv_hidden_sizes=[3, 3, 6]),
    case("ms.Attention", *PROJECTED, i32(f(2, 3, 3) > -1), num_heads=2, mask_filter_value=-3.0),
    case("ms.Attention", *PROJECTED, None, f(2, 2, 2, 2, 2), outputs=2, num_heads=2,
         unidirectional=1),
    case("ms.Attention", *PROJECTED, MASK, num_heads=2, unidirectional=1, mask_filter_value=-2.0),
    case("ms.MultiHeadAttention", f(2, 5, 4), f(2, 3, 4), f(2, 3, 6), f(14), MASK, f(2, 2, 5, 3),
         num_heads=2, mask_filter_value=-2.0),
    case("ms.MultiHeadAttention", f(2, 5, 4), f(2, 2, 3, 2), f(2, 2, 3, 2), f(12), num_heads=2),
    case("ms.MultiHeadAttention", f(1, 2, 4), f(1, 2, 4), f(1, 2, 4), None, None, None,
         f(1, 2, 3, 2), f(1, 2, 3, 2), outputs=3, num_heads=2, unidirectional=1),
    case("ms.QAttention", u8(2, 3, 4), i8(4, 12), f(12), scale(), scale(12), MASK,
         np.array(128, np.uint8), i8(12), num_heads=2),
    case("ms.DynamicQuantizeMatMul", f(2, 3, 4), i8(4, 5), scale(5), i8(5), f(5)),
    case("ms.MatMulIntegerToFloat", u8(3, 4), i8(4, 5), scale(1), scale(5), u8(1), i8(5), f(5)),
    case("ms.QGemm", *q(3, 4), i8(5, 4), scale(5), i8(5), i32(i8(5)) * 9, *OUT, transB=1,
         alpha=0.5),
    case("ms.QGemm", *q(4, 3), *q(4, 5), i32(i8(3, 1)), transA=1),
    case("ms.QuantizeLinear", f(2, 3), scale(2), u8(2), axis=0),
    case("ms.DequantizeLinear", i8(2, 3).astype(np.int16), scale(), np.array(7, np.int16)),
    case("ms.QLinearAdd", *q(2, 3), *q(3), *OUT),
    case("ms.QLinearMul", i8(2, 3), scale(), i8(), i8(3), scale(), i8(), scale(), i8()),
    case("ms.QLinearSigmoid", *q(9), *OUT),
    case("ms.QLinearLeakyRelu", *q(9), *OUT, alpha=0.3),
    case("ms.QLinearSoftmax", *q(2, 3, 2), f32(1 / 256), np.array(0, np.uint8), axis=1, opset=13),
    case("ms.QLinearSoftmax", *q(2, 3, 2), f32(1 / 256), np.array(0, np.uint8), axis=1, opset=11),
    case("ms.QLinearWhere", f(2, 3) > 0, *q(2, 3), *q(3), *OUT),
    case("ms.QLinearConcat", *OUT, *q(2, 3), *q(2, 1), axis=-1),
    case("ms.QLinearAveragePool", *q(1, 2, 6, 7), *OUT, **WINDOW),
    case("ms.QLinearGlobalAveragePool", *q(1, 3, 2, 4), *OUT, channels_last=1),
    case("ms.QLinearConv", *q(1, 4, 4, 2), *q(3, 2, 2, 2), *OUT, channels_last=1),
]  # fmt: skip


@pytest.mark.parametrize(("model", "given"), STANDARD + CONTRIBUTED)
def test_an_op_gives_what_onnx_runtime_does(model, given):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    theirs = onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, given)
    assert_same(results(model, list(given.values())), theirs, 1e-4, 1e-5)


REFUSED = {
    "do_rotary": case("ms.Attention", *PROJECTED, num_heads=2, do_rotary=1),
    "packed": case("ms.MultiHeadAttention", f(1, 2, 2, 3, 2), num_heads=2),
    "Swoosh": case("ms.FusedGemm", f(2, 3), f(3, 4), activation="Swoosh"),
    "integers": case("Resize", u8(4), None, f32([2]), mode="linear"),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_form_that_we_lack_is_refused_with_the_cause(cause):
    model, given = REFUSED[cause].values
    with pytest.raises(NotRunnableError, match=cause):
        results(model, list(given.values()))
