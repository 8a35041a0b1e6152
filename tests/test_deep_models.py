"""The judge's short cuts for a model in which each output needs everything."""

import numpy as np
import pytest

from kerneldbg.check import spread
from kerneldbg.evaluate.arrays import typical, unwritten
from kerneldbg.instrument.rounding import coarse
from kerneldbg.instrument.rounding.disturbed import CONTROL, Noise, disturbed
from kerneldbg.ir.nodes import Axis, Reduce
from kerneldbg.ir.numbers import F32
from kerneldbg.ir.program import Compute, Input, Program, axes_of
from kerneldbg.lower.pipeline import legalise
from kerneldbg.native.runner import Runner
from kerneldbg.native.shared import SharedArray

LAYERS = """x: f32[32, 256]
u: f32[256, 256]
v: f32[256, 256]
with stage("first"):
    h[i:32, j:256] = max(sum(x[i, k] * u[k, j] for k in range(256)), 0.0)
    y[i:32, j:256] = sum(h[i, k] * v[k, j] for k in range(256))
with stage("second"):
    h[i:32, j:256] = max(sum({term} for k in range(256)), 0.0)
    y[i:32, j:256] = sum(h[i, k] * v[k, j] for k in range(256))
"""


@pytest.mark.parametrize("signed", [True, False])
def test_a_sum_that_is_disturbed_once_moves_about_as_far(signed):
    a, b = Input("a", F32, axes_of([64, 1024])), Input("b", F32, axes_of([1024, 32]))
    (i, j), k = axes_of([64, 32]), Axis("k", 0, 1024)
    c = Compute("c", F32, (i, j), Reduce(F32, "sum", (k,), a[i.var, k.var] * b[k.var, j.var]))
    program, random, runner = Program((a, b, c), ("c",)), np.random.default_rng(0), Runner()
    drawn = {each.name: random.standard_normal((1, *each.shape)) for each in (a, b)}
    inputs = {n: SharedArray.holding(F32, v if signed else abs(v)) for n, v in drawn.items()}

    def moved(module):
        runs = [unwritten([c]) for _ in range(2)]
        for number, outputs in enumerate(runs):
            runner.run(module, inputs | outputs | {CONTROL.name: Noise().control(number, 1)})
        return typical(runs[1]["c"].array - runs[0]["c"].array)

    try:
        ratio = moved(coarse.coarsely_disturbed(program)) / moved(disturbed(legalise(program)))
    finally:
        runner.close()
    assert 1 / 2 < ratio < 2


@pytest.mark.parametrize(
    ("term", "status"),
    [("x[i, 255 - k] * u[255 - k, j]", 0), ("f32(f16(x[i, k])) * u[k, j]", 1)],
    ids=["reversed", "narrowed"],
)
def test_the_coarse_bound_allows_another_order_but_no_fewer_bits(
    term, status, cli, tmp_path, monkeypatch
):
    monkeypatch.setattr(spread, "FINE_SECONDS", 0)
    (path := tmp_path / "layers.kd").write_text(LAYERS.format(term=term))
    assert cli("check", path).exit_code == status
