import functools

import numpy as np
import pytest

from kerneldbg.analyse.stepper.scalars import _fma32
from kerneldbg.analyse.stepper.state import State
from kerneldbg.errors import CancelledError, InputError
from kerneldbg.formats.kd.reader import parse
from kerneldbg.lower.driver import run_passes
from kerneldbg.session import Session, stepping
from kerneldbg.trace.stage import Stage
from random_kernels import with_constants

KERNELS = {
    "fp8": "A: f8E4M3FNUZ[19, 12]\nB: f8E4M3FNUZ[12, 37]\n"
    "C[i:19, j:37] = sum(f32(A[i, k]) * f32(B[k, j]) for k in range(12))",
    "mx": "A: f32[3, 32]\nN: i4[3, 32]\nS = block_scales(A, f4E2M1FN, f8E8M0FNU)\n"
    "Q = quantise(A, S, f4E2M1FN)\nD = dequantise(Q, S)\n"
    "C[i:3, k:32] = D[i, k] + f32(N[i, k] * 3)",
    "padded": "A: i32[70]\nT[i:70] = A[i] * 3\n"
    "C[i:70] = sum(T.pad(2)[i + k - 2] for k in range(5))",
    "conversions": "A: f4E2M1FN[3]\nS: f8E8M0FNU[1]\nN: i4[3]\n"
    "T[i:3] = f6E3M2FN(f32(A[i]) * f32(S[0]))\n"
    "C[i:3] = i4(f32(T[i]) + f32(N[i]) * f32(f8E8M0FNU(f32(u4(N[i])) + 1)))",
    "layer": "A: f32[16, 8]\nW: f32[8, 24]\n"
    "T[i:16, j:24] = sum(A[i, k] * W[k, j] for k in range(8))\nC[i:16, j:24] = erf(T[i, j] / 8)",
    "largest": "A: f32[3, 70]\nC[i:3] = max(A[i, k] for k in range(70))",
    "sort": "A: f32[2, 100]\nC = sort(A)",
}


@pytest.fixture(scope="module")
def session():
    with Session() as opened:
        yield opened


@functools.cache
def lowered(session, name):
    """The trace and its last loops. O3 has none, so it is left out."""
    trace = parse(KERNELS[name])
    kernel, settings = trace.stages[0], session.settings
    if name == "layer":
        kernel = trace.add(Stage.of("weights", with_constants(kernel.program, "W")))
    trace.extend(run_passes(kernel, settings.pipeline, settings.target), kernel)
    return trace, stepping.loops_of(session, trace, kernel)


@pytest.mark.parametrize("name", KERNELS)
def test_values_equal_compiled_code_on_every_stage(session, name):
    trace, _ = lowered(session, name)
    first = [each.name for each in trace.stages].index(
        "expand-sorts" if name == "sort" else "generate-loops"
    )
    stages = [s for s in trace.stages[first:] if s.level == "loops" and not s.unchanged]
    assert stages
    for stage in stages:
        output = session.run(stage).outputs["C"].array[0]
        for at in (0, output.size // 2, output.size - 1):
            element = ",".join(map(str, np.unravel_index(at, output.shape)))
            stepper = stepping.start(session, trace, stage, element)
            assert stepper.to_last_write()
            assert stepper.machine.memory.written["C", at] == output.flat[at], stage.name


def test_going_back_restores_the_state_and_a_run_can_be_cancelled(session):
    stepper = stepping.start(session, *lowered(session, "sort"))
    stepper.machine.seek(1500)
    stepper.step_back()
    before = State.of(stepper), dict(stepper.machine.memory.written)
    stepper.to_last_write()
    stepper.machine.seek(1500)
    stepper.step_back()
    assert (State.of(stepper), stepper.machine.memory.written) == before
    stepper.cancel.set()
    with pytest.raises(CancelledError):
        stepper.resume()


def test_fma_rounds_once():
    assert _fma32(1 + 2**-12, 1 + 2**-12, 2**-80) == 1 + 2**-11 + 2**-23


def test_a_condition_chooses_the_box_and_bad_ones_are_refused(cli):
    def step(condition):
        kernel = "A: f32[9, 5]\nC[i:9] = sum(A[i, k] for k in range(5))"
        return cli("step", "-", "--stage", "generate-loops", "--break", condition, input=kernel)

    assert "i=7  k=3" in step("i == 7 and k == 3").stdout
    assert [step(each).exit_code for each in ("k == 99", "k ==")] == [1, 2]


@pytest.mark.parametrize("text", ["z == 1", "k + 1", "9999", "print(1)"])
def test_a_breakpoint_is_a_line_or_a_comparison_of_loop_variables(session, text):
    stepper = stepping.start(session, *lowered(session, "padded"))
    with pytest.raises(InputError):
        stepper.set_break(text)


def test_the_screen_fits_a_small_terminal(cli, tmp_path):
    (path := tmp_path / "k.kd").write_text("A: i32[4]\nC[i:4] = A[i] * 3")
    screen = cli(path, "--headless", "--size", "80x24", "--keys", "S,s,n,p,w").stdout
    assert "for the last time" in screen
    assert "close" in screen
