"""The optimising passes on awkward shapes, with small tiles, and for other vector widths."""

import random
from dataclasses import replace

import pytest

from kerneldbg.check.settings import Settings
from kerneldbg.errors import InputError
from kerneldbg.formats.kd.reader import parse
from kerneldbg.ir.loops import If
from kerneldbg.ir.nodes import op
from kerneldbg.lower.pipeline import DEFAULT, Pipeline, apply_pass
from kerneldbg.native.cpus import target_named
from kerneldbg.native.target import host
from kerneldbg.session.checker import Checker
from kerneldbg.trace.stage import Stage
from random_kernels import random_kernel

SIZES = (1, 2, 5, 7, 15, 16, 17, 23, 25, 31, 33, 47, 49, 97)
KERNELS = [
    "A: {t}[{m}, {k}]\nB: {t}[{k}, {n}]\n"
    "C[i:{m}, j:{n}] = sum(A[i, k] * B[k, j] for k in range({k}))",
    "A: f8E5M2[2, {m}, {k}]\nB: bf16[2, {n}, {k}]\n"
    "C[b:2, i:{m}, j:{n}] = sum(f32(A[b, i, k]) * f32(B[b, j, k]) for k in range({k}))",
    "A: {t}[{m}, {k}]\nB: {t}[{k}, {n}]\ns: {t}[{n}]\n"
    "C[j:{n}, i:{m}] = relu(sum(A[i, k] * B[k, j] for k in range({k})) + s[j])",
    "X: {t}[3, 5, {n}]\nW: {t}[{m}, 3, 3, 3]\nC[f:{m}, h:5, w:{n}] = sum("
    "X.pad(0, 1, 1)[c, h + r - 1, w + s - 1] * W[f, c, r, s] "
    "for c in range(3) for r in range(3) for s in range(3))",
    "A: {t}[{m}, {k}]\nB: {t}[{m}, {k}]\n"
    "C[i:{m}, w:7] = sum(A[i, k] * B.pad(9, 0)[i + 3*(w - 3), k] for k in range({k}))",
    "A: {t}[{m}, {k}]\nB: {t}[{k}, {n}]\n"
    "C[i:{m}, j:{n}] = min(A[i, k] + B[k, j] for k in range({k}))",
    "A: {t}[{m}, {n}]\n"
    "C[i:{m}, j:{n}] = A.pad(0, 2)[i, j - 2] + A.pad(1, 1)[i + 1, j + 1] * {t}(j)",
    "A: {t}[{m}, {k}]\nB: {t}[{k}, {n}]\n"
    "C[i:{m}, j:{n}] = sum(A[i, k] * B[k, j] + 1 if k <= i + j else 0 for k in range(1, {k}))",
    "A: {t}[{k}]\ntotal = sum(A[k] * A[k] for k in range({k}))",
]
SCALED = (
    "A: f4E2M1FN[{m}, {k}]\nS: f8E8M0FNU[{m}, {k}]\nB: f4E2M1FN[{n}, {k}]\nT: f32[{n}, {k}]\n"
    "C[i:{m}, j:{n}] = sum((f32(A[i, k]) * f32(S[i, {block}])) * (f32(B[j, k]) * T[j, {block}]) "
    "for k in range({first}, {k}))"
)
TUNING = [each.name for each in DEFAULT if "tuning" in type(each).__module__]
TARGETS = [host(), target_named("generic"), replace(host(), vector_bytes=64, vector_registers=32)]


@pytest.fixture(scope="module")
def checker():
    checker = Checker(Settings())
    yield checker
    checker.runner.close()


def with_options(**options):
    names = (each.name for each in DEFAULT)
    return Pipeline.parse(
        ",".join(f"{name}{{{options.get(name.replace('-', '_'), '')}}}" for name in names)
    )


def stages_of(trace, pipeline, every):
    code = source = trace.stages[0].program
    for each in pipeline.passes:
        before, code = code, apply_pass(each, code)
        if code != before and ((every and each.name in TUNING) or each is pipeline.passes[-1]):
            yield trace.add(Stage.of(each.name, code, source=trace.stages[0]), trace.stages[-1])
    assert code is not source


def assert_tuned_matches(checker, text, seed):
    rng = random.Random(seed)
    pipeline = with_options(
        tile_cache=rng.choice(["", "rows=8 columns=32 depth=20", "rows=1 columns=1 depth=3"]),
        tile_registers=rng.choice(["", "", "rows=3 columns=1"]),
    )
    pipeline = pipeline.without(rng.sample(TUNING, rng.choice([0, 0, 1, 2]))).for_target(
        rng.choice(TARGETS)
    )
    trace = parse(text)
    for stage in stages_of(trace, pipeline, every=seed % 4 == 0):
        result = checker.check(trace, stage)
        assert result.status == "match", f"{stage.name}: {result.reason}\n{text}\n{pipeline}"


@pytest.mark.parametrize(
    "seed", [*range(30), *(pytest.param(n, marks=pytest.mark.slow) for n in range(30, 600))]
)
def test_awkward_shapes_survive_tuning(checker, seed):
    rng = random.Random(seed)
    sizes = {name: rng.choice(SIZES) for name in "mnk"}
    text = KERNELS[seed % len(KERNELS)].format(t=rng.choice(["f32", "f32", "f64", "i32"]), **sizes)
    assert_tuned_matches(checker, text, seed)


@pytest.mark.parametrize(
    "seed", [*range(100, 110), *(pytest.param(n, marks=pytest.mark.slow) for n in range(110, 120))]
)
def test_random_kernels_survive_tuning(checker, seed):
    assert_tuned_matches(checker, random_kernel(seed), seed)


def test_each_pass_has_work_to_do_on_an_fp8_matmul():
    trace = parse(KERNELS[1].format(m=301, n=1001, k=2000))
    pipeline = Pipeline().for_target(replace(host(), has_fma=True))
    stages = {stage.name: stage for stage in stages_of(trace, pipeline, every=True)}
    assert list(stages)[:-1] == [
        name for name in TUNING if name not in ("pack-constants", "expand-functions")
    ]
    updates = [
        line.text for line in stages["fuse-multiply-add"].listing.lines if "fma(" in line.text
    ]
    assert updates
    assert not any("f32(" in line for line in updates), "conversions belong in the packing"


@pytest.mark.parametrize(
    ("seed", "block", "first"),
    [
        (1, "k // 32", 0),
        (2, "k // 32", 3),
        (3, "(k + 2) // 32", 0),
        (5, "k // 6", 0),
        (6, "3*k // 32", 0),
        (7, "(k + i % 2) // 16", 0),
    ],
)
def test_a_vector_that_may_cross_a_block_gets_both_scales(checker, seed, block, first):
    text = SCALED.format(m=23, n=33, k=97, block=block, first=first)
    assert_tuned_matches(checker, text, seed)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("depth", [1120, 4096])
def test_blocks_are_scaled_while_they_are_packed(target, depth):
    trace = parse(SCALED.format(m=300, n=1000, k=depth, block="k // 32", first=0))
    stages = {s.name: s for s in stages_of(trace, Pipeline().for_target(target), every=True)}
    scaling = [line.text for line in stages["vectorise"].listing.lines if "//32]" in line.text]
    assert all("_packed" in line and "C_acc" not in line for line in scaling)
    assert sum(":+" in line and "k//32]" in line for line in scaling) == 2, "one load to a vector"


def test_a_sampled_check_reaches_the_second_cache_block(checker):
    trace = parse(KERNELS[0].format(t="f32", m=2000, n=2000, k=500))
    kernel = next(
        s for s in stages_of(trace, Pipeline(), every=True) if s.name == "tile-cache"
    ).build()

    def first_block_only(loop):
        if getattr(loop, "role", "") != "blocks of rows":
            return [loop]
        return [replace(loop, body=(If(op("eq", loop.var, loop.start), loop.body),))]

    stage = Stage.of("broken", kernel.map_statements(first_block_only), source=trace.stages[0])
    result = checker.check(trace, trace.add(stage, trace.stages[0]))
    assert result.status == "differs"
    assert result.checked < result.total


def test_an_option_out_of_range_is_refused():
    with pytest.raises(InputError, match="tile-cache: depth should be from 1"):
        with_options(tile_cache="depth=0")
