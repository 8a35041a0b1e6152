"""The walk of an ONNX model: control flow, functions, folding and names, against ONNX Runtime."""

import itertools

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from kerneldbg import ops
from kerneldbg.check.execute import execute
from kerneldbg.check.settings import Settings
from kerneldbg.errors import InputError, InvalidError, NotRunnableError
from kerneldbg.evaluate.evaluator import Evaluator
from kerneldbg.native.runner import Runner
from kerneldbg.trace.stage import Stage
from kerneldbg.translate.onnx import graph_of
from onnx_nodes import assert_same

X = np.random.default_rng(0).normal(size=(3, 4)).astype(np.float32)


@pytest.fixture(scope="module")
def runner():
    yield (shared := Runner())
    shared.close()


def parsed(body, ports="(float[3,4] x) => (float y)", opset=18, functions=""):
    header = f'<ir_version: 10, opset_import: ["": {opset}, "own": 1]>'
    model = onnx.parser.parse_model(f"{header} main {ports} {{ {body} }} {functions}")
    for each in model.graph.output:
        each.type.tensor_type.ClearField("shape")
    return model


def ints(**lists):
    return " ".join(f"{name} = Constant<value_ints={list(each)}>()" for name, each in lists.items())


def assert_as_runtime(model, runner=None, **inputs):
    """The reader is not shown the inputs, so nothing that depends on them folds."""
    runtime = pytest.importorskip("onnxruntime")
    inputs = {name: np.asarray(each) for name, each in ({"x": X} | inputs).items()}
    options = runtime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    expected = runtime.InferenceSession(model.SerializeToString(), options).run(None, inputs)
    program = ops.expand(graph := graph_of(model))
    evaluator = Evaluator(program, {name: each[np.newaxis] for name, each in inputs.items()})
    assert_same([evaluator.whole(name)[0] for name in program.outputs], expected)
    if runner:
        made = execute(Stage.of("model", program), Settings(inputs=inputs), runner).outputs
        assert_same([np.asarray(made[name].array[0]) for name in program.outputs], expected)
    return graph


def has(graph, operator):
    return any(isinstance(node.operator, operator) for node in graph.pruned().nodes)


BRANCHES = """y = If(c) <
    then_branch = a () => (float[3,4] t) { t = Add(x, x) },
    else_branch = b () => (float[3,4] e) <float w = {3}> { e = Mul(x, w) }>"""


@pytest.mark.parametrize("condition", [True, False])
def test_an_if_on_data_keeps_both_branches(condition, runner):
    model = parsed(BRANCHES, "(float[3,4] x, bool[1] c) => (float y)")
    assert has(assert_as_runtime(model, runner, c=[condition]), ops.Case)


def test_an_if_on_a_size_reads_only_its_branch():
    model = parsed("""n = Size(x) k = Constant<value_int=12>() c = Equal(n, k)
        y = If(c) <then_branch = a () => (float[3,4] y) { y = Neg(x) },
                   else_branch = b () => (float[3,4] e) { e = own.Missing(x) }>""")
    graph = graph_of(model)
    assert [each.name for each in graph.outputs] == ["y"]
    assert not has(graph, ops.Case)


def loop(head, step, ports="(float[3,4] x) => (float y, float z)", before="", rows=True):
    z, row = (", z", ", float row") if rows else ("", "")
    body = f"b (int64 i, bool go, float s) => (bool more, float next{row}) {{ {step} }}"
    model = parsed(f"{before} y{z} = Loop({head}, x) <body = {body}>", ports)
    inner = model.graph.node[-1].attribute[0].g
    for each in (*inner.input[2:], *inner.output[1:]):
        each.type.tensor_type.ClearField("shape")
    return model


@pytest.mark.parametrize("trips", [1, 5, 700])
def test_a_counted_loop_stays_a_loop_and_collects_rows(trips, runner):
    step = "more = Identity(go) f = Cast<to=1>(i) next = Add(s, x) row = Mul(x, f)"
    model = loop('n, ""', step, before=f"n = Constant<value_int={trips}>()")
    assert has(assert_as_runtime(model, runner), ops.While)


@pytest.mark.parametrize(("n", "c"), [(0, True), (2, True), (99, True), (99, False)])
def test_a_loop_may_end_on_data(n, c, runner):
    step = """next = Add(s, s) top = ReduceMax<keepdims=0>(next)
        limit = Constant<value_float=50.0>() more = Less(top, limit)"""
    model = loop("n, c", step, "(float[3,4] x, int64 n, bool c) => (float y)", rows=False)
    assert_as_runtime(model, runner, n=np.int64(n), c=c)


def test_a_loop_with_no_condition_of_its_own_heeds_its_body():
    step = "two = Constant<value_int=2>() more = Less(i, two) next = Add(s, x) row = Neg(s)"
    assert_as_runtime(loop('n, ""', step, before="n = Constant<value_int=9>()"))


def test_a_loop_whose_state_grows_is_written_out():
    step = "more = Identity(go) next = Concat<axis=0>(s, x) row = ReduceSum(s)"
    model = loop('n, ""', step, before="n = Constant<value_int=3>()")
    assert not has(assert_as_runtime(model), ops.While)


def test_rows_whose_number_depends_on_data_are_refused():
    step = "more = Identity(go) next = Neg(s) row = Abs(s)"
    model = loop('n, ""', step, "(float[3,4] x, int64 n) => (float y, float z)")
    with pytest.raises(NotRunnableError, match=r"^Loop \(y\): the length of its outputs"):
        graph_of(model)
    assert graph_of(model, given={"n": np.array(4)}).outputs[1].shape == (4, 3, 4)


@pytest.mark.parametrize(("way_in", "way_out", "axis"), [(0, 0, 0), (1, 0, -1), (0, 1, 1)])
def test_a_scan_takes_any_axis_and_direction(way_in, way_out, axis, runner):
    body = f"""start = Constant<value_floats=[1.0, 2.0, 3.0]>()
        y, z = Scan(start, x) <num_scan_inputs=1, scan_input_axes=[1], scan_output_axes=[{axis}],
          scan_input_directions=[{way_in}], scan_output_directions=[{way_out}],
          body = b (float[3] s, float[3] e) => (float[3] t, float[3] r) {{
            t = Sub(e, s) r = Mul(t, start) }}>"""
    assert_as_runtime(parsed(body, "(float[3,4] x) => (float y, float z)"), runner)


def test_sequences_are_built_and_taken_apart():
    body = """parts = SplitToSequence<axis=1, keepdims=0>(x) back = Constant<value_int=-2>()
        one = SequenceAt(parts, back) fewer = SequenceErase(parts)
        more = SequenceInsert(fewer, one, back) y = ConcatFromSequence<axis=-1, new_axis=1>(more)"""
    assert_as_runtime(parsed(body))


def test_functions_pass_on_attributes_and_have_defaults():
    header = '<domain: "own", opset_import: ["": 18, "own": 1]>'
    functions = f"""{header} Leak <slope: float = 0.5> (a) => (b) {{
            b = LeakyRelu<alpha: float = @slope>(a) }}
        {header} Twice <first> (a) => (y) {{
            x = own.Leak<slope: float = @first>(a) y = own.Leak(x) }}"""
    assert_as_runtime(parsed("y = own.Twice<first=0.25>(x)", functions=functions))


@pytest.mark.parametrize("opset", [9, 10, 11, 12, 13, 18, 23])
def test_each_opset_has_its_own_spelling(opset):
    body = ints(a=[0], s=[1], e=[99], k=[1], p=[0, 1, 0, 0, 2, 1], cut=[1, 5])
    body += (
        " t = Slice<starts=[1], ends=[99], axes=[1]>(x)" if opset < 10 else " t = Slice(x,s,e,k)"
    )
    body += " u = Unsqueeze<axes=[0]>(t)" if opset < 13 else " u = Unsqueeze(t, a)"
    body += " v = Pad<pads=[0,1,0,0,2,1], value=0.5>(u)" if opset < 11 else " v = Pad(u, p)"
    body += " w = Squeeze(v) m = Transpose(w) q, r = Split<axis=1"
    body += ", split=[1,5]>(m)" if opset < 13 else ">(m, cut)"
    assert_as_runtime(parsed(body + " y = Dropout(r)", opset=opset))


def test_slices_clamp_as_the_runtime_does():
    ends = [-(2**63), -5, -1, 0, 2, 4]
    forms = list(itertools.product(ends, ends, [-3, -1, 1, 2]))
    body = ints(a=[-1])
    for n, (start, end, step) in enumerate(forms):
        body += " " + ints(**{f"s{n}": [start], f"e{n}": [end], f"d{n}": [step]})
        body += f" y{n} = Slice(x, s{n}, e{n}, a, d{n})"
    parts = ", ".join(f"y{n}" for n in range(len(forms)))
    assert_as_runtime(parsed(f"{body} y = Concat<axis=1>({parts})"))


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "wrap"])
@pytest.mark.parametrize("pads", [[2, 1, 0, 3], [0, -1, 1, 2]])
def test_padding_may_also_cut(mode, pads, runner):
    assert_as_runtime(parsed(f'{ints(p=pads)} y = Pad<mode="{mode}">(x, p)', opset=19), runner)


def test_any_arithmetic_on_sizes_folds():
    body = f"""s = Shape(x) f = Cast<to=1>(s) l = Log(f) e = Exp(l) r = Round(e) n = Cast<to=7>(r)
        {ints(two=[2])} sorted, order = TopK(n, two) y = Reshape(x, sorted)"""
    assert assert_as_runtime(parsed(body)).outputs[0].shape == (4, 3)


def test_an_input_that_decides_a_shape_must_be_given():
    model = parsed("y = Reshape(x, s)", "(float[N,4] x, int64[2] s) => (float y)")
    with pytest.raises(NotRunnableError, match=r"Reshape \(y\): it needs the value of s.*--input"):
        graph_of(model, {"N": 3})
    assert graph_of(model, given={"x": X, "s": np.array([-1, 2])}).outputs[0].shape == (6, 2)


def test_an_initializer_that_is_listed_as_an_input_is_a_weight():
    model = parsed("y = Add(x, w)", "(float[3,4] x, float[4] w) => (float y)")
    model.graph.initializer.append(numpy_helper.from_array(X[0], "w"))
    assert [each.name for each in assert_as_runtime(model).inputs] == ["x"]
    assert len(graph_of(model, given={"w": X[1]}).inputs) == 2


@pytest.mark.parametrize("indexes", [[1, 11], [[0, 1], [2, 3]]])
def test_a_sparse_weight_is_filled_in(indexes):
    model = parsed("y = Add(x, w)")
    parts = numpy_helper.from_array(X[0, :2], "w"), numpy_helper.from_array(np.array(indexes))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, X.shape))
    assert_as_runtime(model)


def test_values_keep_their_names_whatever_is_made_before_them():
    body = "y_reshape = Neg(y) y = Flatten(x) same = Identity(y)"
    graph = assert_as_runtime(parsed(body, "(float[3,4] x) => (float y_reshape, float same)"))
    assert [each.name for each in graph.outputs] == ["y_reshape", "same"]


def test_a_node_has_the_innermost_line_of_the_users_source():
    model = parsed("y = Neg(x)")
    frames = [("net.py", 7), ("block.py", 21), ("/lib/site-packages/torch/nn/linear.py", 125)]
    trace = "".join(f'File "{path}", line {line}, in forward\n    f(x)\n' for path, line in frames)
    model.graph.node[0].metadata_props.add(key="pkg.torch.onnx.stack_trace", value=trace)
    assert graph_of(model).producers["y"].location == "block.py:21"


@pytest.mark.parametrize(
    ("body", "kind", "message"),
    [
        ("a = Neg(y) y = Abs(a)", InputError, r"cycle: \w+ \(.\) needs \w+ \(.\) needs"),
        ("y = Add(x, lost)", InputError, r"Add \(y\) uses lost, which nothing defines"),
        ("y = Neg(x) y = Abs(x)", InputError, "two nodes give y"),
        ("z = Neg(x)", InputError, "it returns y, which nothing defines"),
        ("y = own.Magic(x)", NotRunnableError, r"own.Magic \(y\): not an op that we can run"),
        ("y = Transpose<twist=1>(x)", NotRunnableError, "cannot run it with that `twist`"),
        ("y = Transpose(x, x)", NotRunnableError, "cannot run it with input 1"),
        (f"{ints(s=[2, 2])} y = CenterCropPad<twist=1>(x, s)", NotRunnableError, "`twist`"),
        ("y = SequenceConstruct(x)", NotRunnableError, "its output y is a sequence"),
        (f"{ints(s=[5, -1])} y = Reshape(x, s)", InvalidError, r"Reshape \(y\): \[3, 4\] does not"),
    ],
)
def test_what_stops_the_reader_is_named(body, kind, message):
    with pytest.raises(kind, match=message):
        graph_of(parsed(body))


def test_a_node_that_no_output_needs_may_be_unknown():
    assert graph_of(parsed("unused = own.Magic(x) y = Neg(x)")).outputs[0].name == "y"


def compared(cli, folder, models, **arrays):
    paths = [folder / f"{number}.onnx" for number in range(2)]
    for model, path in zip(models, paths, strict=True):
        onnx.save(model, path)
    np.savez(folder / "given.npz", x=X, **arrays)
    return cli("check", paths[0], "--against", paths[1], "--input", folder / "given.npz").stdout


def test_a_given_condition_does_not_hide_the_other_branch(cli, tmp_path):
    bodies = BRANCHES, BRANCHES.replace("{3}", "{4}")
    models = [parsed(each, "(float[3,4] x, bool[1] c) => (float y)") for each in bodies]
    assert "first wrong stage: 1" in compared(cli, tmp_path, models, c=[True])


def test_an_input_that_decides_a_shape_keeps_its_value_in_every_set(cli, tmp_path):
    sized = "r = Range(zero, n, one) k = Size(r) f = Cast<to=1>(k) y = Mul(x, f)"
    start = "zero = Constant<value_int=0>() one = Constant<value_int=1>()"
    bodies = "f = Cast<to=1>(n) y = Mul(x, f)", f"{start} {sized}"
    models = [parsed(each, "(float[3,4] x, int64 n) => (float y)") for each in bodies]
    report = compared(cli, tmp_path, models, n=5)
    assert ": pass" in report
    assert "n decides a shape" in report
