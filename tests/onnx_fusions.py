"""Small models that set off each of ONNX Runtime's fusions, by the ops that should come of them.

An input whose name starts with `w` becomes a random weight.
"""

import numpy as np
import onnxruntime
from onnx import helper, numpy_helper, parser

NUMBERS = """float one = {1}, float two = {2}, float three = {3}, float half = {0.5},
    float root = {1.4142135}, float eps = {1e-5}, float zero = {0}, float six = {6},
    float slope = {1.702}, float cubic = {0.044715}, float tangent = {0.7978846},
    float low = {-10000}, float s = {0.031}, float t = {0.057}, float ws = {0.0037},
    float bs = {0.0001147}, float unit = {0.00390625}, uint8 z = {121}, uint8 z0 = {0},
    int8 wz = {0}, int64[4] heads = {0, 0, 2, 4},
    int64 n0 = {0}, int64 n1 = {1}, int64[3] merged = {0, 0, 8}"""
ROWS = "(float[N,S,8] x, float[8,8] w, float[8] wb, float[8] wg) => (float[N,S,8] y)"
IMAGE = "(float[1,2,5,5] x, float[4,2,3,3] w, float[4] wb, float[4] wg) => (float[1,4,3,3] y)"
QUANTISED_ROWS = "(float[2,3,8] x, int8[8,8] w, float[8] wb) => (float[2,3,8] y)"


def norm(x, y):
    return f"""{y}m = ReduceMean<axes=[-1]>({x}) {y}d = Sub({x}, {y}m) {y}p = Pow({y}d, two)
        {y}v = ReduceMean<axes=[-1]>({y}p) {y}e = Add({y}v, eps) {y}r = Sqrt({y}e)
        {y}n = Div({y}d, {y}r) {y}g = Mul({y}n, wg) {y} = Add({y}g, wb) """


def gelu(x):
    return f"d = Div({x}, root) e = Erf(d) p = Add(e, one) m = Mul({x}, p) y = Mul(m, half)"


def requantised(x, y, factors="t, z"):
    return f"{y}q = QuantizeLinear({x}, {factors}) {y} = DequantizeLinear({y}q, {factors}) "


def head(name, order):
    return f"""{name}0 = MatMul(n, w{name}) {name}1 = Add({name}0, w{name}b)
        {name}2 = Reshape({name}1, heads) {name} = Transpose<perm={order}>({name}2) """


LINEAR = "h0 = MatMul(x, w) h = Add(h0, wb) "
INTEGER = """xq, xs, xz = DynamicQuantizeLinear(x) i = MatMulInteger(xq, w, xz, wz)
    c = Cast<to=1>(i) k = Mul(xs, ws) m = Mul(c, k) """
MODELS = {
    "FusedConv": (
        IMAGE,
        """c = Conv(x, w) v = Abs(wg) n = BatchNormalization(c, wg, wb, wb, v)
        y = Clip(n, zero, six)""",
    ),
    "Conv": (
        "(float[1,2,3,3] x, float[4,2,3,3] w, float[4,1,1] wb) => (float[1,4,3,3] y)",
        """pads = Constant<value=int64[8] {0,0,1,1,0,0,1,1}>() p = Pad(x, pads) c = Conv(p, w)
        m = Mul(c, wb) y = Add(m, wb)""",
    ),
    "FusedGemm": (ROWS.replace("N,S,", "3,"), LINEAR + "y = LeakyRelu<alpha=0.2>(h)"),
    "FusedMatMul": (
        "(float[2,3,8] x, float[2,3,8] k) => (float[2,3,3] y)",
        "u = Transpose<perm=[0,2,1]>(k) m = MatMul(x, u) y = Div(m, three)",
    ),
    "Gelu": (ROWS, gelu("x")),
    "BiasGelu": (ROWS, LINEAR + gelu("h")),
    "FastGelu": (
        ROWS,
        LINEAR
        + """p = Pow(h, three) a = Mul(p, cubic) b = Add(h, a) c = Mul(b, tangent) d = Tanh(c)
        e = Add(d, one) f = Mul(h, half) g = Mul(f, e) y = Neg(g)""",
    ),
    "QuickGelu": (ROWS, "a = Mul(x, slope) b = Sigmoid(a) y = Mul(x, b)"),
    "LayerNormalization": (ROWS, norm("x", "y")),
    "SkipLayerNormalization": (ROWS, LINEAR + "k = Add(h, x) " + norm("k", "y")),
    "SimplifiedLayerNormalization": (
        ROWS,
        """p = Pow(x, two) v = ReduceMean<axes=[-1]>(p) e = Add(v, eps) r = Sqrt(e) n = Div(x, r)
        y = Mul(n, wg)""",
    ),
    "Attention EmbedLayerNormalization": (
        """(int64[N,S] ids, int64[N,S] kinds, int64[N,S] mask, float[9,8] ww, float[8,8] wp,
        float[2,8] wt, float[8] wb, float[8] wg, float[8,8] wq, float[8] wqb, float[8,8] wk,
        float[8] wkb, float[8,8] wv, float[8] wvb, float[8,8] wo, float[8] wob)
        => (float[N,S,8] y)""",
        """p0 = Shape(ids) p1 = Gather(p0, n1) p2 = Range(n0, p1, n1) p3 = Unsqueeze<axes=[0]>(p2)
        p4 = Shape(ids) places = Expand(p3, p4) e0 = Gather(ww, ids)
        e1 = Gather(wp, places) e2 = Gather(wt, kinds) e3 = Add(e0, e1) e = Add(e3, e2) """
        + norm("e", "n")
        + head("q", [0, 2, 1, 3])
        + head("k", [0, 2, 3, 1])
        + head("v", [0, 2, 1, 3])
        + """m0 = Unsqueeze<axes=[1]>(mask) m1 = Unsqueeze<axes=[2]>(m0) m2 = Cast<to=1>(m1)
        m3 = Sub(one, m2) m4 = Mul(m3, low) s0 = MatMul(q, k) s1 = Div(s0, two) s2 = Add(s1, m4)
        s3 = Softmax<axis=3>(s2) c0 = MatMul(s3, v) c1 = Transpose<perm=[0,2,1,3]>(c0)
        c2 = Reshape(c1, merged) o0 = MatMul(c2, wo) o1 = Add(o0, wob) o = Add(o1, n) """
        + norm("o", "y"),
    ),
    "DynamicQuantizeMatMul": (QUANTISED_ROWS, INTEGER + "y = Add(m, wb)"),
    "MatMulIntegerToFloat": (
        QUANTISED_ROWS,
        requantised("x", "a") + "b = DequantizeLinear(w, ws, wz) y = MatMul(a, b)",
    ),
    "QLinearMatMul QLinearSoftmax": (
        QUANTISED_ROWS,
        requantised("x", "a", "s, z")
        + "b = DequantizeLinear(w, ws, wz) m = MatMul(a, b) "
        + requantised("m", "h")
        + "p = Softmax<axis=2>(h) "
        + requantised("p", "y", "unit, z0"),
    ),
    "QLinearConv QLinearAdd QLinearSigmoid QLinearMul QLinearConcat QLinearAveragePool QGemm": (
        """(float[1,2,6,6] x, int8[2,2,3,3] w, int32[2] wb, int8[5,36] wf) => (float[1,5] y)""",
        requantised("x", "a", "s, z")
        + """k = DequantizeLinear(w, ws, wz) b = DequantizeLinear(wb, bs)
        c0 = Conv<pads=[1,1,1,1]>(a, k, b) c1 = Relu(c0) """
        + requantised("c1", "c", "t, z0")
        + "d0 = Add(c, a) "
        + requantised("d0", "d")
        + "e0 = Sigmoid(d) "
        + requantised("e0", "e", "unit, z0")
        + "f0 = Mul(d, e) "
        + requantised("f0", "f", "s, z")
        + "g0 = Concat<axis=1>(f, d) "
        + requantised("g0", "g")
        + "h0 = AveragePool<kernel_shape=[2,2], strides=[2,2]>(g) "
        + requantised("h0", "h")
        + "i0 = Flatten(h) "
        + requantised("i0", "i")
        + "j = DequantizeLinear(wf, ws, wz) y0 = Gemm<transB=1>(i, j) "
        + requantised("y0", "y"),
    ),
    "MaxPool QLinearLeakyRelu QLinearGlobalAveragePool": (
        "(float[1,8,4,4] x) => (float[1,8,1,1] y)",
        requantised("x", "a")
        + "b0 = MaxPool<kernel_shape=[2,2]>(a) "
        + requantised("b0", "b")
        + "c0 = LeakyRelu<alpha=0.1>(b) "
        + requantised("c0", "c", "s, z")
        + "y0 = GlobalAveragePool(c) "
        + requantised("y0", "y", "s, z"),
    ),
}


def saved(name, folder):
    """The paths of the model and of its extended form."""
    ports, body = MODELS[name]
    header = '<ir_version: 9, opset_import: ["": 12]>'
    model = parser.parse_model(f"{header} g {ports} <{NUMBERS}> {{ {body} }}")
    random = np.random.default_rng(0)
    for info in [each for each in model.graph.input if each.name[0] == "w"]:
        stated = info.type.tensor_type
        dtype = helper.tensor_dtype_to_np_dtype(stated.elem_type)
        array = random.uniform(-1, 1, [each.dim_value for each in stated.shape.dim])
        array *= 1 if dtype.kind == "f" else 120
        model.graph.initializer.append(numpy_helper.from_array(array.astype(dtype), info.name))
        model.graph.input.remove(info)
    paths = folder / "0-exported.onnx", folder / "1-extended.onnx"
    paths[0].write_bytes(model.SerializeToString())
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath, options.log_severity_level = str(paths[1]), 3
    onnxruntime.InferenceSession(paths[0], options)
    return paths
