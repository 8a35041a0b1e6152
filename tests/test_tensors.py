"""Browsing the numbers of a stage's tensors."""

import numpy as np
import pytest

from kerneldbg.check.settings import Settings
from kerneldbg.errors import InputError
from kerneldbg.ir.numbers import F32
from kerneldbg.ir.program import axes_of
from kerneldbg.session import Session, tensors
from kerneldbg.session.elements import Elements
from test_culprit_app import DUMP, module, row, series
from test_gaps import called

DERIVATION = """
A: f32[2, 3, 4]
with stage("start"):
    T[i:2, j:3, k:4] = A[i, j, k] * 2
    C[i:2, j:3] = sum(T[i, j, k] for k in range(4))
with stage("wrong"):
    T[i:2, j:3, k:4] = A[i, j, k] * 3
    C[i:2, j:3] = sum(T[i, j, k] for k in range(4))
"""
TURNED = """HloModule m
ENTRY main {{
  a = f32[2,3] parameter(0)
  {}
}}
"""


def sides(path, kind, **given):
    """Those of each tensor of the last stage."""
    with Session(Settings(inputs=given)) as session:
        (trace,) = session.open([str(path)])
        found = tensors.catalogue(session, trace, trace.last)
        asked = ((e.label, tensors.Wanted(e, kind)) for e in found.entries)
        return {
            name.lstrip("%"): tensors.contents(
                session, trace, found.stage, found.before, wanted
            ).elements.sides
            for name, wanted in asked
        }


@pytest.mark.parametrize("compiled", [False, True])
def test_an_expression_gives_what_numpy_does(tmp_path, monkeypatch, compiled):
    monkeypatch.setattr(tensors, "is_small", lambda _: not compiled)
    (path := tmp_path / "k.kd").write_text(DERIVATION)
    a = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
    found = sides(path, "yours", A=a)
    np.testing.assert_array_equal(found["A"], [a])
    np.testing.assert_array_equal(found["T"], [a * 3, a * 2])
    np.testing.assert_array_equal(found["C"], [(a * 3).sum(2), (a * 2).sum(2)])


def test_a_graph_gives_each_value_beside_its_partner(tmp_path):
    found = sides(series(tmp_path, module(), module("subtract", name="renamed")), "witness")
    (a,), (b,) = found["a"], found["b"]
    np.testing.assert_array_equal(found["early"], [abs(a), abs(a)])
    np.testing.assert_array_equal(found["renamed"], [abs(a) - b, abs(a) + b])


def test_a_transposed_partner_is_turned_to_fit(tmp_path):
    before = "e = f32[2,3] exponential(a)\n ROOT r = f32[3,2] transpose(e), dimensions={1,0}"
    after = "t = f32[3,2] transpose(a), dimensions={1,0}\n ROOT s = f32[3,2] exponential(t)"
    found = sides(series(tmp_path, TURNED.format(before), TURNED.format(after)), "realistic")
    np.testing.assert_array_equal(found["t"], [found["a"][0].T] * 2)


def test_code_gives_its_inputs_and_outputs(tmp_path):
    text = "define i32 @f(i32 %a) {{\n  %r = xor i32 %a, {}\n  ret i32 %r\n}}\n"
    dumps = (f"*** IR Dump After P{n} on f ***\n{text.format(n)}" for n in (1, 2))
    (path := tmp_path / "k.log").write_text("".join(dumps))
    (a,), outputs = sides(path, "edge").values()
    assert outputs == (a ^ 2, a ^ 1)


def test_statistics_leave_out_what_is_not_finite():
    ours, theirs = np.float32([1, 3, np.nan, np.inf, 0]), np.float32([1, 2, np.nan, np.inf, -0.0])
    elements = Elements.of(F32, axes_of([5]), ours, theirs)
    assert elements.statistics[0] == "1 NaN, 1 infinite, 0 to 3, mean 1.33, std 1.25, 1 zero"
    assert (elements.differing, elements.furthest) == (1, (1,))
    for text in ("5", "1, 1", "x"):
        with pytest.raises(InputError, match=r"not an index within \[0..4\]"):
            elements.index(text)


@pytest.mark.parametrize("size", [(80, 24), pytest.param((160, 48), marks=pytest.mark.slow)])
async def test_the_browser_turns_through_tensors_axes_and_inputs(tmp_path, size):
    (path := tmp_path / "k.kd").write_text(DERIVATION)
    np.save(tmp_path / "a.npy", np.arange(24, dtype=np.float32).reshape(2, 3, 4))
    async with called(path, size, input=[f"A={tmp_path}/a.npy"]) as (bench, press):
        screen = await press("T")
        assert row(screen, "[witness]", "your inputs")
        assert "C: f32[2, 3]" in screen
        screen = await press("p", "+")
        assert "[i=1 j↓0 k→0] 36, was 24" in screen
        assert row(screen, "36≠", "39≠", "42≠", "45≠")
        assert row(await press("y"), "36≠", "48≠", "60≠")
        assert "[i=1 j→2 k↓3] 69, was 46" in await press("w")
        assert "[i=0 j→1 k↓2] 18, was 12" in await press("g", typing="0, 1, 2")
        assert row(await press("i", "i", "]"), "[exact]", "exact inputs, call 2 of")
        assert "A: f32[2, 3, 4]" in await press("/", typing="a")
        await press("q")
        assert bench.app.screen is bench.screen


async def test_browsing_never_runs_code_unasked(tmp_path):
    (path := tmp_path / "k.log").write_text(DUMP.format("Only", "addi"))
    async with called(path, (160, 48)) as (bench, press):
        assert "has no tensors to show" in await press("T")
        assert bench.app.screen is bench.screen
