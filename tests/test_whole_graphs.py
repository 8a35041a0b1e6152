"""The passes that tune a model: functions, epilogues, reductions and weights."""

import math
import random
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from kerneldbg.check.settings import Settings
from kerneldbg.formats.kd.reader import parse
from kerneldbg.ir.numbers import F32
from kerneldbg.lower.fuse_epilogues import FuseEpilogues
from kerneldbg.lower.pipeline import Pipeline
from kerneldbg.lower.split_reductions import SplitReductions
from kerneldbg.lower.tuning import expand_functions
from kerneldbg.native.runner import Resources, Runner
from kerneldbg.native.shared import SharedArray
from kerneldbg.native.target import host
from kerneldbg.session.checker import Checker
from kerneldbg.trace.stage import Stage
from random_kernels import program_of, with_constants
from test_tuning import TARGETS, with_options

FUNCTIONS = {"exp": np.exp, "tanh": np.tanh, "erf": np.vectorize(math.erf)}


@pytest.fixture(scope="module")
def checker():
    checker = Checker(Settings())
    yield checker
    checker.runner.close()


def run(runner, module, **inputs):
    arrays = {name: SharedArray.holding(F32, each[None]) for name, each in inputs.items()}
    (output,) = module.outputs
    arrays[output.name] = SharedArray(output.type, output.shape)
    runner.run(module, arrays, optimised=True)
    return arrays[output.name].array[0]


@pytest.mark.parametrize("has_fma", [True, False])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_is_within_two_ulp_over_all_floats(checker, name, has_fma):
    seams = np.float32([0, 1e-45, 0.625, 1, 4, 10, 87.33655, 88.72284, 103.97208, 104, np.inf])
    near = (seams.view(np.int32)[:, None] + np.arange(-40, 41)).ravel().astype(np.uint32)
    spread = np.arange(0, 1 << 31, 8191, dtype=np.uint32)
    x = np.concatenate([near, spread, near ^ (1 << 31), spread ^ (1 << 31)]).view(np.float32)
    program = program_of(f"X: f32[{len(x)}]\nY[i:{len(x)}] = {name}(X[i])")
    module = Pipeline().for_target(replace(host(), has_fma=has_fma)).compile(program)
    assert f"@llvm.{name}" not in module.text
    assert f"@{name}f" not in module.text
    got = run(checker.runner, module, X=x)
    with np.errstate(all="ignore"):
        exact = FUNCTIONS[name](x.astype(np.float64))
        rounded = exact.astype(np.float32)
    finite = np.isfinite(rounded)
    np.testing.assert_array_equal(got[~finite], rounded[~finite])
    assert (np.signbit(got) == np.signbit(rounded))[finite].all()
    assert (abs(got[finite] - exact[finite]) <= 2 * np.spacing(abs(rounded[finite]))).all()


@pytest.mark.parametrize(
    ("name", "fault"),
    [
        ("exp", {}),
        ("erf", {}),
        ("tanh", {}),
        ("exp", {"EXP_MOST": 80.0}),
        ("erf", {"ERF_MOST": 2.5}),
    ],
)
def test_the_expansion_is_checked_like_any_stage(checker, monkeypatch, name, fault):
    for constant, value in fault.items():
        monkeypatch.setattr(expand_functions, constant, value)
    trace = parse(f"X: f32[500]\nY[i:500] = {name}(X[i])")
    source = trace.stages[0]
    stage = Stage.of("expanded", Pipeline().compile(source.program), source=source)
    assert checker.check(trace, trace.add(stage, source)).status == (
        "differs" if fault else "match"
    )


SUM = "A: f32[4, 6]\nT[i:4, j:6] = sum(A[i, k] * A[j % 4, k] for k in range(6))\n"


@pytest.mark.parametrize(
    ("rest", "left"),
    [
        ("C[a:4, b:6] = tanh(T[a, b] + A[0, b])", "C"),
        ("C[a:4, b:1] = T[a, 2] + 1", "C"),
        ("C[a:6, b:4] = T[b, a] + 1", "TC"),
        ("C[a:4, b:6] = T[a, b] * T[a, b]", "TC"),
        ("C[a:4, b:6, c:2] = T[a, b] + 1", "TC"),
        ("C[a:4, k:6] = T[a, k] + 1", "TC"),
        ("C[a:4, b:6] = f16(T[a, b])", "TC"),
        ("C[a:4, b:6] = T[a, b] + 1\nreturn C, T", "TC"),
    ],
)
def test_an_epilogue_is_fused_only_where_the_tile_can_stay_as_it_was(rest, left):
    fused = FuseEpilogues().apply(program_of(SUM + rest))
    assert "".join(each.name for each in fused.definitions) == left


@pytest.mark.parametrize(
    ("formula", "shapes"),
    [
        ("sum(A[i, k] * A[j, k] for k in range(8)) + 1", []),
        ("A[i, j] - max(A[i, k] for k in range(8))", [(8,)]),
        ("sum(A[i, k] for k in range(8)) * sum(A[i, k] for k in range(8))", [(8,)]),
        ("sum(A[i, k] - min(A[m, j] for m in range(8)) for k in range(8))", [(8,)]),
        ("sum(max(A[i, m] * A[j, k] for m in range(8)) for k in range(8))", []),
        ("sum(A[i - 1, k] for k in range(8)) if i > 0 else 0", []),
    ],
)
def test_a_reduction_is_split_off_where_that_is_safe_and_small(formula, shapes):
    split = SplitReductions().apply(program_of(f"A: f32[8, 8]\nC[i:8, j:8] = {formula}"))
    assert [each.shape for each in split.definitions[:-1]] == shapes


LAYERS = [
    "A: f32[{m}, {k}]\nW: f32[{k}, {n}]\nR: f32[{m}, {n}]\n"
    "T[i:{m}, j:{n}] = sum(A[i, k] * W[k, j] for k in range({k}))\n"
    "C[i:{m}, j:{n}] = erf(T[i, j] / 64) + R[i, j]",
    "A: f32[{m}, {k}]\nW: f32[{k}, {n}]\nR: f32[{n}, {m}]\n"
    "T[j:{n}, i:{m}] = sum(A[i, k] * W[k, j] for k in range(1, {k}))\n"
    "C[j:{n}, i:{m}] = T[j, i] + R[j, i] * W[0, j]",
    "X: f32[3, 5, {n}]\nW: f32[{m}, 3, 3, 3]\nT[f:{m}, h:5, w:{n}] = sum("
    "X.pad(0, 1, 1)[c, h + r - 1, w + s - 1] * W[f, c, r, s] "
    "for c in range(3) for r in range(3) for s in range(3))\n"
    "C[f:{m}, h:5, w:{n}] = relu(T[f, h, w] - 1)",
    "A: i8[2, {m}, {k}]\nW: i32[2, {k}, {n}]\n"
    "C[b:2, i:{m}, j:{n}] = max(sum(i32(A[b, i, k]) * W.pad(0, 1, 0)[b, k - 1, j] "
    "for k in range({k})), 3)",
    "A: f32[{m}, {k}]\nW: f32[{k}]\nC[i:{m}, j:{k}] = W[j] * "
    "exp(A[i, j] - max(A[i, k] for k in range({k}))) / "
    "sum(exp(A[i, n] - max(A[i, k] for k in range({k}))) for n in range({k}))",
    "A: {t}[{m}, {k}]\nW: {t}[{k}]\nC[i:{m}] = "
    "max(A[i, k] for k in range({k})) - min(A[i, k] + W[k] for k in range({k}))",
]


@pytest.mark.parametrize(
    "seed", [*range(12), *(pytest.param(n, marks=pytest.mark.slow) for n in range(12, 120))]
)
def test_layers_with_weights_survive_tuning(checker, seed):
    rng = random.Random(seed)
    sizes = {name: rng.choice((17, 33, 48, 70, 97)) for name in "mnk"}
    text = LAYERS[seed % len(LAYERS)].format(t=rng.choice(["f32", "bf16", "i32", "u8"]), **sizes)
    program = with_constants(program_of(text), "W")
    trace = parse(text)
    source = trace.add(Stage.of("weights", program), None)
    blocks = rng.choice(["", "rows=8 columns=32 depth=20"])
    module = with_options(tile_cache=blocks).for_target(rng.choice(TARGETS)).compile(program)
    result = checker.check(trace, trace.add(Stage.of("tuned", module, source=source), source))
    assert result.status == "match", f"{result.reason}\n{text}"


def test_weights_are_packed_once_for_all_runs_and_all_kernels():
    program = with_constants(program_of(LAYERS[0].format(m=64, n=100, k=40)), "W")
    first, second = (Pipeline().compile(program) for _ in range(2))
    (weights,) = (each for each in first.buffers if each.name.startswith("W"))
    assert (weights.name, weights.role) == ("W_packed", "constant")
    assert weights in second.buffers


def test_twin_layers_share_their_code_but_not_their_weights(checker):
    layers = "".join(
        f"W{n}: f32[48, 48]\nT{n + 1}[i:20, j:48] = "
        f"sum(T{n}[i, k] * W{n}[k, j] for k in range(48)) + T{max(n - 1, 0)}[i, j]\n"
        for n in range(3)
    )
    program = with_constants(program_of("T0: f32[20, 48]\n" + layers), "W0", "W1", "W2")
    shared, apart = Pipeline().compile(program), Pipeline().compile(program, shared=False)
    # The first layer reads one tensor twice, where the others read two.
    assert [len({each.symbol for each in e.launches}) for e in (shared, apart)] == [2, 3]
    values = [np.random.default_rng(0).integers(-1, 2, (20, 48))]
    for n in range(3):
        values.append(values[n] @ program[f"W{n}"].array + values[max(n - 1, 0)])
    np.testing.assert_array_equal(run(checker.runner, shared, T0=values[0]), values[-1])


def test_many_short_nests_give_the_same_on_any_number_of_threads():
    layers = "".join(
        f"T{n + 1}[i:90, j:700] = tanh(T{n}[89 - i, j] + T{n}[i, 699 - j])\n" for n in range(30)
    )
    module = Pipeline().compile(program_of("T0: f32[90, 700]\n" + layers))
    x = np.random.default_rng(0).standard_normal((90, 700), np.float32) / 2**28
    results = []
    for threads in (1, 5):
        with closing(Runner(Resources(threads))) as runner:
            results.append(run(runner, module, T0=x))
    np.testing.assert_array_equal(*results)
    assert len(np.unique(results[0])) > 1000
