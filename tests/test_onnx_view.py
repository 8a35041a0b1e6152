"""A model's text and outline, and how two graphs line up."""

import itertools
import runpy

import numpy as np
import onnx
import pytest
from onnx import helper

from kerneldbg.formats.load import load
from kerneldbg.formats.source import ReadOptions
from kerneldbg.samples import locate
from kerneldbg.session import Session
from kerneldbg.trace.diff import align
from kerneldbg.trace.pairing import paired
from kerneldbg.trace.values import values_by_line
from test_app import lit, opened

SAMPLE = "sample:onnx-fusion"
ODD_NAMES = ["/layer.0/Relu_output_0", "[b]a\x1b[2J\nb", ' "} // {', "7", "in", "a.b", "a_b"]


def saved(path, body, signature="(float[4] x) => (float[4] y)", names=None):
    header = '<ir_version: 10, opset_import: ["" : 17, "own" : 1]>'
    model = onnx.parser.parse_model(f"{header} g {signature} {{{body}}}")
    for old, new in (names or {}).items():
        for each in (*model.graph.input, *model.graph.output):
            each.name = new if each.name == old else each.name
        for ports in (ports for node in model.graph.node for ports in (node.input, node.output)):
            ports[:] = [new if each == old else each for each in ports]
    onnx.save(model, path)
    return str(path)


def stages(*paths):
    return [stage for path in paths for stage in load(path, ReadOptions())[0].stages]


def changes(left, right):
    """The first words of the lines that face each other, trees aside."""

    def word(listing, number):
        line = None if number is None else listing.lines[number]
        return line and not (listing.folded and line.indent) and line.text.split()[0].lstrip("%")

    rows = (row for row in align(left, right) if row.changed)
    pairs = [(word(left, row.left), word(right, row.right)) for row in rows]
    return [each for each in pairs if any(each)]


def test_the_sample_is_what_its_script_makes(tmp_path):
    runpy.run_path(str(locate(SAMPLE).with_suffix(".py")))["save"](tmp_path)
    for path in locate(SAMPLE).iterdir():
        assert onnx.load(path) == onnx.load(tmp_path / path.name)


@pytest.mark.parametrize("form", ["listing", "tree"])
def test_a_fusion_is_many_nodes_against_one(form):
    found = changes(*(getattr(each, form) for each in stages(SAMPLE)))
    assert [pair for pair in found if pair[1]] == [("hidden", "hidden"), ("normed", "normed")]
    assert len(found) == 11


@pytest.mark.parametrize("form", ["listing", "tree"])
def test_only_a_real_change_is_marked(tmp_path, form):
    """The second file has another order, and states a default."""
    first = "a = Elu(x) b = LeakyRelu<alpha = 0.5>(x) y = Sub(a, b)"
    second = "b = LeakyRelu<alpha = 0.25>(x) a = Elu<alpha = 1.0>(x) y = Sub(a, b)"
    both = stages(saved(tmp_path / "a.onnx", first), saved(tmp_path / "b.onnx", second))
    assert changes(*(getattr(each, form) for each in both)) == [("b", "b")]


def test_a_weight_that_differs_far_from_its_start_is_marked(tmp_path):
    model = onnx.load(locate(SAMPLE) / "1-fused.onnx")
    weight = onnx.numpy_helper.to_array(model.graph.initializer[0]).copy()
    weight[-1, -1] = np.nextafter(weight[-1, -1], np.float32(1))
    model.graph.initializer[0].raw_data = weight.tobytes()
    onnx.save(model, tmp_path / "b.onnx", save_as_external_data=True, size_threshold=0)
    _, before, after = stages(SAMPLE, str(tmp_path / "b.onnx"))
    assert changes(before.tree, after.tree) == [("w", "w")]


def test_renumbered_values_pair_by_their_operands(tmp_path):
    def graph(*ops):
        lines = [f"%{n} = stablehlo.{op} : tensor<4xf32>" for n, op in enumerate(ops)]
        (path := tmp_path / "a.mlir").write_text(
            "func.func @main(%arg0: tensor<4xf32>) -> tensor<4xf32> {\n"
            + "\n".join([*lines, "return %2 : tensor<4xf32>", "}"])
        )
        return stages(str(path))[0].graph

    left = graph("abs %arg0", "sine %arg0", "add %0, %1")
    right = graph("sine %arg0", "abs %arg0", "multiply %1, %0")
    assert paired(left, right) == {"arg0": "arg0", "v0": "v1", "v1": "v0", "v2": "v2"}


def test_subgraphs_are_indented_and_have_shapes(tmp_path):
    body = """y = If(c) <then_branch = t () => (float[N] r) { r = Neg(x) },
                         else_branch = e () => (float[N] r) { r = Abs(x) }>"""
    [stage] = stages(saved(tmp_path / "a.onnx", body, "(bool c, float[4] x) => (float[4] y)"))
    assert stage.listing.text.splitlines()[3:-2] == [
        "  %y = If(%c) : f32[4] then_branch {",
        "    %r = Neg(%x) : f32[4]",
        "    return %r",
        "  } else_branch {",
        "    %r = Abs(%x) : f32[4]",
        "    return %r",
        "  }",
    ]


def test_a_model_that_cannot_run_has_text_that_lines_up(tmp_path):
    known = saved(tmp_path / "a.onnx", "a = Abs(x) b = Neg(a) y = Relu(b)")
    unknown = saved(tmp_path / "b.onnx", "a = Abs(x) y = own.NegRelu(a)")
    before, after = stages(known, unknown)
    assert not after.graph
    assert "  %y = own.NegRelu(%a) : f32[4]\n" in after.listing.text
    assert changes(before.listing, after.listing) == [("b", None), ("y", "y")]


def test_any_name_stays_one_value_on_one_line(tmp_path):
    names = ["x", *ODD_NAMES, "y"]
    model = onnx.load(path := saved(tmp_path / "a.onnx", "y = Neg(x)"))
    del model.graph.node[:]
    pairs = itertools.pairwise(names)
    model.graph.node.extend(helper.make_node("Sin", [old], [new]) for old, new in pairs)
    onnx.save(model, path)
    [stage] = stages(path)
    assert all(line.text.isprintable() for line in (*stage.listing.lines, *stage.tree.lines))
    assert stage.listing.text.count("f32[4]") == len(names)
    defined = [each[0] for each in values_by_line(stage.listing)[1 : len(names) + 1]]
    assert [each.uses for each in defined] == [[n + 2] for n in range(len(names))]
    assert sum(not line.indent for line in stage.tree.lines) == len(names)
    for name in ("/layer.0/Relu_output_0", "7", "in", "a.b", "a_b"):
        assert f" {name}[i0]\n" in stage.tree.text


def test_reports_spell_names_as_the_file_does(cli, tmp_path):
    names = {"x": "input.1", "y": "/fc/Add"}
    first = saved(tmp_path / "a.onnx", "y = Abs(x)", names=names)
    second = saved(tmp_path / "b.onnx", "y = Relu(x)", names=names)
    for output in (cli("run", first).stdout, cli("check", first, "--against", second).stdout):
        assert "/fc/Add" in output
        assert "input.1" in output
        assert "_fc_Add" not in output
        assert "input_1" not in output


@pytest.mark.parametrize("size", [(160, 48), (80, 24)])
async def test_the_app_shows_the_wrong_fusion(tmp_path, size):
    async with opened(tmp_path, size=size, path=SAMPLE) as (bench, press, _):
        assert "first wrong stage: 1" in await press("b")
        for _form in ("outline", "text"):
            pane = bench.panes.right
            pane.jump(next(n for n, e in enumerate(pane.listing.lines) if "LayerNorm" in e.text))
            screen = await press("escape")
            assert "LayerNorm" in screen
            assert "Mul(" in screen
            await press("t")


async def test_long_names_are_shortened_and_lowering_leads_back(tmp_path, monkeypatch):
    monkeypatch.setattr("kerneldbg.lower.driver._optimise", lambda *_: [])
    monkeypatch.setattr(Session, "advance", lambda *_: False)
    name = "/encoder/layer.3/attention/query/Sqrt_output_0"
    path = saved(tmp_path / "a.onnx", "a = Sqrt(x) y = Neg(a)", names={"a": name, "y": "[b]y"})
    async with opened(tmp_path, path=path) as (bench, press, _):
        screen = await press("escape")
        assert "%…3…query/Sqrt = " in screen
        assert "[b]y" in screen
        assert name not in screen
        assert name in await press("m")
        await press("l")
        bench.select(next(each for each in bench.trace.stages if each.level == "llvm"))
        await press("escape")
        code = bench.panes.right
        code.jump(
            next(
                n
                for n, e in enumerate(code.listing.lines)
                if "= call" in e.text and "sqrt" in e.text
            )
        )
        await press("escape")
        assert lit(bench.panes.linked)[0].startswith(name)
