"""HLO text means to us what it means to XLA."""

import json
import os
import re

import numpy as np
import pytest

from hlo_peers import as_xla_prints, assert_gives, optimised, run_by_xla, stage_of
from kerneldbg.errors import InputError, InvalidError, NotRunnableError
from kerneldbg.formats.source import ReadOptions
from kerneldbg.hlo.parser import parse
from kerneldbg.native.runner import Runner
from kerneldbg.session import editing
from kerneldbg.translate.hlo import graph_of
from kerneldbg.ui.drawing.lexers import tokens
from random_stablehlo import DRAWS, Function
from specimens import HLO
from stablehlo_peers import compiled_by_xla

jax = pytest.importorskip("jax")
ROUNDS = int(os.environ.get("KERNELDBG_ROUNDS", "1"))
X = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.fixture(scope="module")
def runner():
    yield (shared := Runner())
    shared.close()


def entry(*lines, before=""):
    return f"HloModule m\n{before}ENTRY main {{\n" + "".join(f"  {e}\n" for e in lines) + "}\n"


def values(*shapes):
    random = np.random.default_rng(0)
    return [random.integers(-3, 4, each).astype(np.float32) for each in shapes]


def parameters(arrays):
    return [f"p{n} = f32{list(each.shape)} parameter({n})" for n, each in enumerate(arrays)]


@pytest.mark.parametrize("seed", range(ROUNDS))
@pytest.mark.parametrize("name", DRAWS)
def test_an_op_with_random_attributes_gives_what_xla_does(name, seed, runner):
    function = Function(seed)
    for _ in range(3):
        DRAWS[name](function)
    expected = compiled_by_xla(function, function.inputs)
    printed = optimised if (seed + [*DRAWS].index(name)) % 3 == 1 else as_xla_prints
    assert_gives(printed(function), function.inputs, expected, runner)


def test_a_loop_a_fusion_and_a_bitcast_of_columns(runner):
    looped = np.append(X.T.ravel() * np.array([1, -2, 0.5, 0.4, 5, 6]) ** 2, 0)
    assert_gives(HLO, [X], [[looped[n : n + 3].sum() for n in (0, 2, 4)], 2], runner, 1e-6)


def test_other_spellings_give_the_same_graph():
    from jaxlib.xla_client import hlo

    graph, options = graph_of(parse(HLO)), hlo.HloPrintOptions()
    options.print_operand_shape = options.print_large_constants = True
    bare = re.sub(r"(?s)FileNames.*?(?=%sum)|, metadata=\{.*?\}", "", HLO)
    typed = hlo.hlo_module_from_text(bare).to_string(options)
    assert "add(f32[] %a" in typed
    written = str(parse(bare))
    hlo.hlo_module_from_text(written)
    for text in (written, HLO.replace("%", ""), HLO.replace("), ", "), // why\n    ")):
        assert graph_of(parse(text)).values == graph.values
    assert graph_of(parse(typed)).outputs == graph.outputs


def test_a_value_knows_its_line_and_its_place_in_the_source():
    older = HLO.replace("stack_frame_id=1", 'source_file="/a b/model.py" source_line=12')
    for text in (HLO, older):
        node = graph_of(parse(text)).producers["flat"]
        assert node.location == "model.py:12"
        assert "bitcast(" in text.split("\n")[node.line - 1]


BRANCHES = """yes {
  t = ((f32[2,3]), f32[]) parameter(0)
  inner = (f32[2,3]) get-tuple-element(t), index=0
  v = f32[2,3] get-tuple-element(inner), index=0
  ROOT n = f32[2,3] negate(v)
}
no {
  u = f32[2,3] parameter(0)
  ROOT s = f32[2,3] add(u, u)
}
"""


@pytest.mark.parametrize("chooser", [True, False, np.int32(0), np.int32(1), np.int32(-4)])
def test_each_branch_takes_its_own_nested_operand(chooser, runner):
    is_pred = isinstance(chooser, bool)
    text = entry(
        "x = f32[2,3] parameter(0)",
        f"c = {'pred' if is_pred else 's32'}[] parameter(1)",
        "k = f32[] constant(-inf)",
        "a = (f32[2,3]) tuple(x)",
        "b = ((f32[2,3]), f32[]) tuple(a, k)",
        "ROOT r = f32[2,3] conditional(c, b, x), "
        + (
            "false_computation=no, true_computation=yes"
            if is_pred
            else "branch_computations={yes, no}"
        ),
        before=BRANCHES,
    )
    arrays = [X, np.array(chooser)]
    assert_gives(text, arrays, run_by_xla(text, arrays), runner)


def test_what_stablehlo_leaves_open_is_as_xla_has_it(runner):
    names = ["divide", "remainder", "shift-left", "shift-right-logical", "shift-right-arithmetic"]
    text = entry(
        *("a = s32[4] parameter(0)", "b = s32[4] parameter(1)", "f = f32[4] parameter(2)"),
        *(f"r{n} = s32[4] {name}(a, b)" for n, name in enumerate(names)),
        "r5 = s32[4] convert(f)",
        "at = s32[2,1] constant({{1}, {3}})",
        "parts = s32[2,2] constant({{10, 20}, {30, 40}})",
        "r6 = s32[4] scatter(b, at, parts), update_window_dims={1}, inserted_window_dims={},",
        "  scatter_dims_to_operand_dims={0}, index_vector_dim=1, to_apply=second",
        f"ROOT t = ({', '.join(['s32[4]'] * 7)}) tuple(r0, r1, r2, r3, r4, r5, r6)",
        before="second {\n p = s32[] parameter(0)\n ROOT q = s32[] parameter(1)\n}\n",
    )
    arrays = [np.int32([7, -(2**31), -9, -9]), np.int32([0, -1, 32, 40])]
    arrays.append(np.float32([np.nan, 3e9, -np.inf, -1.9]))
    assert_gives(text, arrays, run_by_xla(text, arrays), runner)


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ("f32[3,2]{1,0}", X.T),
        ("f32[3,2]{0,1}", X.T.reshape(2, 3).T),
        ("s32[6]{0}", X.T.ravel().view(np.int32)),
        ("u16[4,3]{0,1}", X.T.ravel().view(np.uint16).reshape(3, 4).T),
        ("f64[3]{0}", X.T.ravel().view(np.float64)),
    ],
)
def test_a_bitcast_keeps_the_bytes(shape, expected, runner):
    text = entry("x = f32[2,3]{0,1} parameter(0)", f"ROOT y = {shape} bitcast(x)")
    assert_gives(text, [X], [expected], runner)


def test_every_form_of_literal(runner):
    text = entry(
        "a = f32[2,2]{0,1} constant(f32[2,2] { /*i0=0*/ { 1, -inf }, { -nan(0x1), 1e-3 } })",
        "t = (pred[2], s8[]) constant((pred[2] {true, false}, s8[] -3))",
        "p = pred[2] get-tuple-element(t), index=0",
        "b = s8[2] bitcast(p)",
        "x = f32[2,3] parameter(0)",
        "ROOT r = (f32[2,2], (pred[2], s8[]), s8[2]) tuple(a, t, b)",
    )
    expected = [np.float32([[1, -np.inf], [np.nan, 1e-3]]), [True, False], -3, [1, 0]]
    assert_gives(text, [X], expected, runner)


def test_a_stage_is_edited_as_hlo():
    stage = stage_of(HLO)
    edited = editing.stage_from(
        editing.text_of(stage).replace("add.1", "sum.1"), stage, ReadOptions()
    )
    assert (edited.level, edited.graph.outputs) == ("hlo", stage.graph.outputs)
    assert "%sum.1 = " in edited.listing.text


def test_work_in_flight_and_collectives_on_one_device(runner):
    text = entry(
        "x = f32[2,3] parameter(0)",
        "s = (f32[2,3], f32[2,3], u32[]) copy-start(x)",
        "c = f32[2,3] copy-done(s)",
        "a = ((f32[2,3]), f32[2,3], s32[]) async-start(c), calls=no",
        "d = f32[2,3] async-done(a)",
        "n = ((f32[2,3]), f32[2,3]) negate-start(d)",
        "e = f32[2,3] negate-done(n)",
        "g = f32[2,3] all-gather(e), dimensions={0}, replica_groups={{0}}",
        "ROOT o = f32[2,3] opt-barrier(g)",
        before=BRANCHES,
    )
    assert_gives(text, [X], [-2 * X], runner)
    with pytest.raises(NotRunnableError, match="all-gather: it needs several devices"):
        stage_of(text.replace("{{0}}", "{{0,1}}")).build()


def library_call(target, arrays, results, attributes):
    shapes = ", ".join(f"f32{list(each.shape)}" for each in results)
    operands = ", ".join(f"p{n}" for n in range(len(arrays)))
    return entry(
        *parameters(arrays),
        f'c = ({shapes}, u8[64]) custom-call({operands}), custom_call_target="{target}",',
        attributes,
        *(
            f"r{n} = f32{list(e.shape)} get-tuple-element(c), index={n}"
            for n, e in enumerate(results)
        ),
        f"ROOT t = ({shapes}) tuple({', '.join(f'r{n}' for n in range(len(results)))})",
    )


def test_cublas_scales_adds_and_activates(runner):
    arrays = a, b, c, bias = values((4, 3), (4, 3), (3, 3), (3,))
    numbers = {"lhs_contracting_dimensions": ["0"], "rhs_contracting_dimensions": ["0"]}
    settings = {"alpha_real": 0.25, "beta": 2, "dot_dimension_numbers": numbers}
    before = 0.25 * a.T @ b + 2 * c + bias
    config = json.dumps({"gemm_backend_config": settings | {"epilogue": "BIAS_GELU_AUX"}})
    expected = [jax.nn.gelu(before), before]
    text = library_call("__cublas$lt$matmul", arrays, expected, f"backend_config={config}")
    assert_gives(text, arrays, expected, runner, 1e-5)
    quoted = json.dumps(json.dumps(settings))
    text = library_call("__cublas$gemm", arrays[:3], [before], f"backend_config={quoted}")
    assert_gives(text, arrays[:3], [before - bias], runner)


def test_onednn_takes_its_fused_steps_in_turn(runner):
    arrays = a, b, bias = values((2, 3, 4), (2, 5, 4), (1, 1, 5))
    config = {"onednn_matmul_config": {"transpose_b": True, "fusions": {"ops": ["BIAS", "RELU"]}}}
    expected = [np.maximum(a @ b.transpose(0, 2, 1) + bias, 0)]
    text = library_call("__onednn$matmul", arrays, expected, f"backend_config={json.dumps(config)}")
    assert_gives(text, arrays, expected, runner)


def test_cudnn_convolves_and_gives_both_gradients(runner):
    def convolve(x, w):
        numbers = ("NHWC", "OIHW", "NCHW")
        return jax.lax.conv_general_dilated(
            x, w, (2, 1), ((1, 1), (2, 0)), None, (1, 2), numbers, 2
        )

    x, w, dy, bias = values((2, 6, 5, 4), (6, 2, 3, 2), (2, 6, 3, 5), (6,))
    y, backward = jax.vjp(convolve, x, w)
    dx, dw = backward(dy)
    window = "window={size=3x2 stride=2x1 pad=1_1x2_0 rhs_dilate=1x2}, "
    window += "dim_labels=b01f_oi01->bf01, feature_group_count=2"
    fused = {"conv_result_scale": 2, "side_input_scale": 0.5, "activation_mode": "kRelu"}
    activated = np.maximum(2 * y + 0.5 * dy + bias[:, None, None], 0)
    for kind, arrays, expected, settings in [
        ("Forward", [x, w], y, {}),
        ("BackwardInput", [dy, w], dx, {}),
        ("BackwardFilter", [x, dy], dw, {}),
        ("BiasActivationForward", [x, w, bias, dy], activated, fused),
    ]:
        rest = f"{window}, backend_config={json.dumps({'cudnn_conv_backend_config': settings})}"
        text = library_call(f"__cudnn$conv{kind}", arrays, [expected], rest)
        assert_gives(text, arrays, [expected], runner)


@pytest.mark.parametrize(
    ("line", "error", "message"),
    [
        (
            "y = f32[3,2] negate(x)",
            InvalidError,
            "line 4: negate: it gives f32[2, 3], not f32[3, 2]",
        ),
        ("y = f32[5] bitcast(x)", InvalidError, "line 4: bitcast: it makes 20 bytes of 24"),
        ("y = s8[] constant(200)", InvalidError, "line 4: constant: 200 is not a literal of i8"),
        ("y = f32[2,3] call(x), to_apply=f", InvalidError, "line 4: call: %f is not defined"),
        ("y = f32[2,3] call(x), to_apply=main", InvalidError, "line 4: call: it calls itself"),
        ("y = f32[] sine(x)\nROOT z = f32[2,3] sine(x)", InvalidError, "line 4: sine: it gives"),
        ("y = f32[20] constant({...})", NotRunnableError, "--xla_dump_large_constants"),
        ('y = f32[] custom-call(x), custom_call_target="mine"', NotRunnableError, "mine is not a"),
        ("y = f32[2,3] negate(z)", InputError, "model.hlo: line 4: %z is not defined"),
        ("y = f32[2,3]{0,0} negate(x)", InputError, "line 4: f32[2,3]{0,0} is not a shape"),
        ("y = f32[2,3] add(x x)", InputError, "line 4: expected `,` or `)`, not 'x)'"),
        ("y = f32[2,3] negate(y)", InputError, "line 4: %y depends on itself"),
    ],
)
def test_a_fault_is_named_with_its_line(line, error, message):
    with pytest.raises(error, match=re.escape(message)):
        stage_of(entry("x = f32[2,3] parameter(0)", line)).build()


def test_mixed_precision_is_invalid_but_on_a_tpu():
    text = entry("x = f32[2] parameter(0)", "y = bf16[2] negate(x)")
    with pytest.raises(InvalidError):
        stage_of(text).build()
    tiled = "HloModule m, entry_computation_layout={(f32[2]{0:T(128)})->bf16[2]{0:T(256)}}"
    with pytest.raises(NotRunnableError, match="only a TPU"):
        stage_of(text.replace("HloModule m", tiled)).build()


def test_a_file_runs_lowers_and_is_compared(cli, tmp_path):
    lowered = jax.jit(lambda x, y: jax.numpy.tanh(x @ y.T) * 3).lower(X, X)
    source, right, wrong = (tmp_path / name for name in ("f.mlir", "right.txt", "wrong.txt"))
    source.write_text(lowered.as_text())
    right.write_bytes(
        ("\ufeff" + (text := lowered.compile().as_text())).replace("\n", "\r\n").encode()
    )
    wrong.write_text(text.replace("constant(3)", "constant(3.01)"))
    assert cli("check", right, "--source", source).exit_code == 0
    assert cli("check", right, "--lower", 0).exit_code == 0
    assert cli("check", right, "--against", wrong).exit_code == 1


def test_the_lexer_tells_ops_types_and_names_apart():
    line = 'ROOT %a.1 = f32[2]{0} get-tuple-element(%t), index=1, metadata={op_name="f(x)}"}'
    tones = {line[start:end]: tone for start, end, tone in tokens(line, "hlo")}
    assert (tones["f32"], tones["get-tuple-element"], tones["1"]) == ("type", "keyword", "number")
    assert tones['metadata={op_name="f(x)}"}'] == "dim"
