import pytest

from kerneldbg.check.settings import Settings
from kerneldbg.formats.kd.reader import parse
from kerneldbg.ir.nodes import Op, Read
from kerneldbg.lower.driver import lower, run_passes
from kerneldbg.lower.pipeline import Pipeline
from kerneldbg.native.target import host
from kerneldbg.session.checker import Checker
from random_kernels import random_kernel

AWKWARD = {
    "empty sum": "A: f32[3]\nC[i:3] = A[i] + sum(A[k] for k in range(0))",
    "empty output": "A: f32[3]\nE[i:0] = A[i]\nC[i:3] = A[i]\nreturn E, C",
    "no inputs": "C[i:-2:5, j:3] = f32(i*j - 1)",
    "guarded read": "A: f32[4]\nC[i:8] = A[i] if i < 4 else A[i - 4] * 2",
    "booleans": "A: f32[7]\nM: bool[7]\nC[i:7] = M[i] and A[i] > 0",
    "layout": "A: f32[12, 3]\nT = layout(A, axis=0, factor=4)\nC[i:13] = T.pad(1, 0)[i - 1, 2]",
    "names of ours": "acc: f32[4, 3]\nC[i_lo:3, i_hi:2, i:4] = acc[i, i_lo] * f32(i_hi + 1)",
    "term named as a bound": "A: f32[4, 3]\nC[i:4] = sum(A[i, i_hi] for i_hi in range(3))",
    "padded transpose": "A: f32[3, 5]\nT[i:5, j:3] = A[j, i]\nC[i:7] = T.pad(1, 0)[i - 1, 2]",
    "padded slice": "A: f32[9]\nT[i:4] = A[i + 2]\nC[i:6] = T.pad(1)[i - 1]",
}


@pytest.fixture(scope="module")
def checker():
    checker = Checker(Settings())
    yield checker
    checker.runner.close()


def lowered(text, driver=lower):
    trace = parse(text)
    kernel = trace.stages[0]
    trace.extend(driver(kernel, Pipeline(), host()), kernel)
    assert trace.stages[-1].name == ("asm" if driver is lower else "emit-llvm")
    return trace


def assert_every_stage_matches(checker, text, driver=lower):
    trace = lowered(text, driver)
    first, *later = trace.stages[1:]
    for stage in [first, *(each for each in later if not each.unchanged and each.level != "asm")]:
        result = checker.check(trace, stage)
        assert result.status == "match", f"{stage.name}: {result.reason}\n{text}"
        assert result.checked == result.total


@pytest.mark.parametrize("seed", range(20))
def test_our_passes_keep_the_value_of_a_random_kernel(checker, seed):
    assert_every_stage_matches(checker, random_kernel(seed), run_passes)


@pytest.mark.parametrize("seed", range(40, 42))
def test_llvms_passes_keep_the_value_of_a_random_kernel(checker, seed):
    assert_every_stage_matches(checker, random_kernel(seed))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(20, 500))
def test_many_more_random_kernels(checker, seed):
    assert_every_stage_matches(checker, random_kernel(seed), run_passes if seed % 20 else lower)


@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_kernels(checker, name):
    assert_every_stage_matches(checker, AWKWARD[name], run_passes)


def test_origins_reach_optimised_ir_and_assembly():
    trace = lowered("A: f32[64]\nB: f32[64]\nC[i:64] = A[i] / B[i] + 1")
    nodes = list(trace.stages[0].program.nodes())
    division = next(n.origin for n in nodes if isinstance(n, Op) and n.name == "div")
    read = next(n.origin for n in nodes if isinstance(n, Read))

    def lines(stage, origin):
        return [line.text for line in stage.listing.lines if origin in line.origins]

    assert all(lines(stage, division) for stage in trace.stages)
    optimised, assembly = trace.stages[-2:]
    assert any("fdiv <" in line for line in lines(optimised, division))
    assert any("load" in line for line in lines(optimised, read))
    assert not any("fadd" in line for line in lines(optimised, division))
    assert any("div" in line for line in lines(assembly, division))


@pytest.mark.parametrize("seed", range(500, 520))
def test_partial_runs_compute_all_that_their_positions_need(checker, monkeypatch, seed):
    monkeypatch.setattr("kerneldbg.check.outcomes.BRIEF_SECONDS", -1)
    monkeypatch.setattr("kerneldbg.check.reference.EVALUATED_TERMS", 1)
    monkeypatch.setattr("kerneldbg.check.reference.MOST_POSITIONS", 3)
    text = random_kernel(seed)
    trace = lowered(text, run_passes)
    result = checker.check(trace, trace.stages[-1])
    assert result.status == "match", f"{result.reason}\n{text}"
