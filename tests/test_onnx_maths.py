"""What ONNX's node tests leave out: old opsets, odd attributes and the range of an index."""

import numpy as np
import onnx
import pytest
from onnx import helper

from kerneldbg.check.inputs.steering import Steering, steering
from kerneldbg.errors import InvalidError
from kerneldbg.ops import expand
from kerneldbg.translate.onnx import graph_of
from onnx_nodes import assert_same, results

RANDOM = np.random.default_rng(17)
EDGES = np.float32([0, -0.0, 1e-30, -3, 3, 0.5, 100, -100, 2.5])


def real(*shape, dtype="f4"):
    return RANDOM.normal(size=shape).astype(dtype)


def whole(low, high, *shape, dtype="i8"):
    return RANDOM.integers(low, high, shape).astype(dtype)


def case(op, opset, *inputs, outputs=1, **attributes):
    inputs = [np.asarray(each) for each in inputs]
    names, made = [f"x{n}" for n in range(len(inputs))], [f"y{n}" for n in range(outputs)]
    formals = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(each.dtype), each.shape)
        for name, each in zip(names, inputs, strict=True)
    ]
    node = helper.make_node(op, names, made, **attributes)
    graph = helper.make_graph([node], op, formals, [onnx.ValueInfoProto(name=n) for n in made])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10)
    return pytest.param(model, inputs, id=f"{op}-{opset}")


def einsum(equation, *shapes):
    return case("Einsum", 12, *(real(*each) for each in shapes), equation=equation)


REDUCTIONS = ["Sum", "Mean", "Prod", "Max", "Min", "L1", "L2", "SumSquare", "LogSumExp"]
ACTIVATIONS = ["Elu", "Selu", "Celu", "LeakyRelu", "HardSigmoid", "ThresholdedRelu"]
CASES = [
    *(case(op, 9, real(2, 3, 4)) for op in ("Softmax", "LogSoftmax", "Hardmax")),
    *(case("Softmax", 11, real(2, 3, 4), axis=axis) for axis in (0, -2, 2)),
    case("LogSoftmax", 13, np.float32([[1, 1, 0], [-np.inf, 2, 2], [1e4, 0, -1e4]])),
    *(case(f"Reduce{op}", 11, real(2, 3, 4), axes=[-1, 0], keepdims=0) for op in REDUCTIONS),
    *(case(f"Reduce{op}", 13, whole(-9, 9, 3, 4, dtype="i4")) for op in ("Mean", "L2", "Max")),
    case("ReduceSum", 13, real(2, 0, 3), [1]),
    case("ReduceL1", 18, real(2, 3), np.int64([]), noop_with_empty_axes=1),
    case("ArgMax", 9, whole(0, 2, 5, 4, dtype="f4"), axis=1),
    case("ArgMin", 12, whole(0, 2, 5, 4, dtype="i4"), select_last_index=1, keepdims=0),
    case("CumSum", 11, real(2, 5, 3), -2, exclusive=1, reverse=1),
    case("CumSum", 14, whole(0, 9, 1, 4), 0, exclusive=1),
    case("TopK", 9, whole(0, 3, 6, 2, dtype="f4"), outputs=2, k=4, axis=0),
    case("TopK", 11, EDGES, [6], outputs=2, largest=0),
    *(case(op, 12, EDGES, alpha=0.3) for op in ACTIVATIONS),
    *(case(op, 18, EDGES) for op in ("Softplus", "Softsign", "Mish", "HardSwish", "Round")),
    case("Shrink", 9, whole(-5, 5, 9, dtype="i4"), lambd=1.5, bias=0.5),
    case("PRelu", 9, real(2, 3, 4), real(3, 1)),
    case("Clip", 9, EDGES, min=-1.0),
    case("Clip", 10, EDGES, min=-1.0, max=2.0),
    case("Clip", 12, whole(-9, 9, 8), 3, -2),
    case("Mean", 9, real(3), real(2, 1), real()),
    case("Mod", 10, whole(-9, 9, 8, 1), [3, -3, 1]),
    case("Div", 9, whole(-9, 9, 8, 1), [3, -3, 1]),
    case("Pow", 12, real(5, 1), [0, 3, -2]),
    case("Pow", 12, whole(1, 9, 5, dtype="i4"), np.float32(1.5)),
    case("Sign", 13, whole(0, 3, 6, dtype="u1")),
    case("Cast", 9, EDGES, to=onnx.TensorProto.INT32),
    case("Cast", 9, EDGES, to=onnx.TensorProto.BOOL),
    case("Where", 9, real(3, 1) > 0, real(4), real(2, 1, 1)),
    case("MatMul", 9, real(2, 1, 3, 4), real(5, 4, 2)),
    case("MatMul", 9, real(4), real(5, 4, 2)),
    case("MatMul", 9, real(3, 4), real(1, 4, 2)),
    case("Gemm", 9, real(4, 3), real(2, 4), real(3, 1), transA=1, transB=1, alpha=0.5, beta=2.0),
    einsum("bij,bjk,bkl->lbi", (2, 3, 4), (2, 4, 5), (2, 5, 2)),
    einsum("...ij,...jk", (2, 1, 3, 4), (1, 5, 4, 2)),
    einsum("iij,k->kji", (3, 3, 2), (4,)),
    einsum("ba, dc", (2, 3), (4, 5)),
    einsum("ij,ij,ij->", (2, 3), (2, 1), (2, 3)),
    case("LayerNormalization", 17, real(2, 3, 4), real(3, 4), outputs=3, axis=1, epsilon=0.1),
    case("BatchNormalization", 9, real(4, 3), real(3), real(3), real(3), real(3) ** 2),
    case("InstanceNormalization", 9, real(2, 3, 5), real(3), real(3), epsilon=0.1),
    case("GroupNormalization", 21, real(2, 6, 5), real(6), real(6), num_groups=2),
    case("LpNormalization", 9, real(3, 4) * np.float32([0, 1, 1, 1]), axis=0, p=1),
    case("LRN", 9, real(1, 6, 2, 2), size=5, alpha=0.7, beta=0.4, bias=2.0),
    case("MeanVarianceNormalization", 9, real(2, 3, 4, 2)),
    case("Gather", 9, real(3, 4, 2), whole(-4, 4, 2, 3, dtype="i4"), axis=1),
    case("Gather", 11, real(3, 4), -1, axis=-1),
    case("GatherElements", 11, real(3, 4, 5), whole(-4, 4, 2, 6, 3), axis=1),
    case("GatherND", 12, real(2, 3, 4, 2), whole(-3, 3, 2, 5, 2), batch_dims=1),
    case("Scatter", 9, real(3, 4), [[0, 3], [2, 1]], real(2, 2), axis=1),
    case("ScatterElements", 18, real(3, 4), whole(-3, 3, 5, 2), real(5, 2), reduction="mul"),
    case("ScatterND", 16, real(3, 4, 2), whole(-3, 3, 6, 2), real(6, 2), reduction="add"),
    case("OneHot", 11, whole(-6, 6, 3, 4), [4], np.float32([2, 5]), axis=-2),
    case("Compress", 11, real(3, 4), [True, False, True], axis=-1),
    case("NonZero", 9, whole(0, 2, 3, 4)),
    case("SoftmaxCrossEntropyLoss", 12, real(6, 3), [0, 1, 2, 1, 0, 1], real(3), ignore_index=1),
]


@pytest.mark.parametrize(("model", "inputs"), CASES)
def test_an_op_gives_what_onnx_runtime_does(model, inputs):
    runtime = pytest.importorskip("onnxruntime")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1
    session = runtime.InferenceSession(model.SerializeToString(), options)
    theirs = session.run(None, {f"x{n}": each for n, each in enumerate(inputs)})
    assert_same(results(model, inputs), theirs)


def parsed(signature, body):
    header = '<ir_version: 10, opset_import: ["": 18]>'
    return onnx.parser.parse_model(f"{header} model {signature} {{ {body} }}")


@pytest.fixture
def status(cli, tmp_path):
    def checked(signature, *bodies):
        for number, body in enumerate(bodies):
            onnx.save(parsed(signature, body), tmp_path / f"{number}-model.onnx")
        result = cli("check", str(tmp_path))
        print(result.output)
        return result.exit_code

    return checked


def test_an_index_keeps_to_the_smallest_table_that_it_reads_or_writes():
    model = parsed(
        "(float[9] t, float[5] u, int64[3] i, int32[3] j, float[3] v) => (float[3] a, float[5] b)",
        "p = Gather(t, i) q = Gather(u, i) a = Add(p, q) b = ScatterElements(u, j, v)",
    )
    bound = Steering(0, 4, binds=True)
    assert steering(expand(graph_of(model))) == {"i": bound, "j": bound}


def test_the_judge_tries_all_of_a_table_and_goes_beyond_only_behind_a_clip(status):
    signature, plain = "(float[9, 2] t, int64[64] i) => (float[64, 2] y)", "y = Gather(t, i)"
    clipped = "n = Constant<value_int = {}>() j = Min(i, n) y = Gather(t, j)".format
    assert status(signature, plain, clipped(8)) == 0
    assert status(signature, plain, clipped(7)) == 1
    assert status(signature, clipped(8), plain) == 1


def test_log_softmax_matches_the_usual_formula(status):
    usual = """a = Constant<value_ints = [1]>() m = ReduceMax(x, a) d = Sub(x, m) e = Exp(d)
        s = ReduceSum(e, a) l = Log(s) y = Sub(d, l)"""
    assert status("(float[8, 4] x) => (float[8, 4] y)", "y = LogSoftmax(x)", usual) == 0


def test_a_constant_index_that_is_out_of_range_is_invalid():
    model = parsed("(float[4] t) => (float y)", "i = Constant<value_int = 4>() y = Gather(t, i)")
    with pytest.raises(InvalidError, match="index 4 is outside an axis of size 4"):
        graph_of(model)
