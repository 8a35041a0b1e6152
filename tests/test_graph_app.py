"""A graph in the app: its outline, its text and its lowering."""

import ml_dtypes
import numpy as np
import pytest
from pygments.token import Number

import kerneldbg
from kerneldbg.samples import locate
from kerneldbg.session import Session
from kerneldbg.ui.drawing.lexers import lexer
from test_app import lit, opened

SAMPLE = "sample:fp8-layer"
TEXT = locate(SAMPLE).read_text()
LINES = TEXT.splitlines()


@pytest.fixture(autouse=True)
def no_verdicts(monkeypatch):
    """O3 and the checks of its stages take long, and the panes need neither."""
    monkeypatch.setattr("kerneldbg.lower.driver._optimise", lambda *_: [])
    monkeypatch.setattr(Session, "advance", lambda *_: False)


def go(pane, words):
    pane.jump(next(n for n, line in enumerate(pane.listing.lines) if words in line.text))


def test_show_prints_a_row_for_each_value(cli):
    rows = [each.split() for each in cli("show", SAMPLE, "--tree").stdout.splitlines()]
    line = next(n for n, text in enumerate(LINES, 1) if "stablehlo.dot_general" in text)
    row = f"v7 f32[8, 16] dot_general(v6, arg1) # line {line}, fp8_layer.py:12"
    assert row.split() in rows


@pytest.mark.parametrize("size", [(160, 48), (80, 24)])
async def test_a_value_opens_and_lights_its_line(tmp_path, size):
    async with opened(tmp_path, TEXT, size) as (bench, press, _):
        outline, text = bench.panes.right, bench.panes.linked
        assert len(outline.comparison.rows) == len(bench.stage.graph.values)
        outline.focus()
        # The broadcast is read in place, so it has no tensor of its own.
        for op, name in (("broadcast_in_dim(arg2)", "%10"), ("dot_general", "%7")):
            go(outline, op)
            assert "Σ" not in await press("v" if size[0] < 120 and name == "%10" else "escape")
            assert [each.split()[0] for each in lit(text)] == [name]
        await press("space", "down", "down")
        assert lit(outline)[-1].startswith("Σ")
        assert [each.split()[0] for each in lit(text)] == ["%7"]
        go(text, "stablehlo.abs")
        await press("escape")
        assert lit(outline)[0].startswith("v0 ")


async def test_its_lowering_leads_back_to_the_values(tmp_path):
    async with opened(tmp_path, TEXT) as (bench, press, _):
        await press("l")
        bench.select(next(each for each in bench.trace.stages if each.level == "llvm"))
        await press("escape")
        code = bench.panes.right
        noted = [n for n, line in enumerate(code.listing.lines) if line.note == "subnormal"]
        rows = set()
        for number in (noted[0], noted[-1]):
            code.jump(number)
            await press("escape")
            rows.add(lit(bench.panes.linked)[0].split()[0])
        assert rows == {"v6", "v7"}


def test_values_of_a_graph_are_outputs():
    x = np.linspace(-2, 2, 256, dtype=np.float32).reshape(8, 32)
    bias = np.arange(16, dtype=np.float32)
    trace = kerneldbg.load(SAMPLE, inputs=[x, np.ones((32, 16), ml_dtypes.float8_e4m3fn), bias])
    values = trace.run(values=["%1", "%11", "%6"])
    assert values["v1"] == 2
    np.testing.assert_array_equal(values["v11"], np.broadcast_to(bias, (8, 16)))
    assert float(values["v6"][0, 0]) == -256


def test_a_hex_constant_is_one_token_even_if_cut_short():
    line = '%0 = stablehlo.constant dense<"0x' + "3F80" * 400
    *_, (_, token, text) = lexer("mlir").get_tokens_unprocessed(line)
    assert (token, len(text)) == (Number, 1603)
