import numpy as np
import pytest

from kerneldbg.check.stepper.scalars import _fma32
from kerneldbg.check.stepper.state import State
from kerneldbg.errors import CancelledError
from kerneldbg.session import Session, stepping

KERNELS = {
    "fp8": "A: f8E4M3FNUZ[19, 40]\nB: f8E4M3FNUZ[40, 37]\n"
    "C[i:19, j:37] = sum(f32(A[i, k]) * f32(B[k, j]) for k in range(40))",
    "padded": "A: i32[70]\nT[i:70] = A[i] * 3\n"
    "C[i:70] = sum(T.pad(2)[i + k - 2] for k in range(5))",
    "sort": "A: f32[2, 300]\nC = sort(A)",
}


@pytest.fixture
def session():
    with Session() as opened:
        yield opened


def lowered(session, tmp_path, name):
    (path := tmp_path / "k.kd").write_text(KERNELS[name])
    (trace,) = session.open([str(path)])
    return trace, stepping.loops_of(session, trace, trace.stages[0])


@pytest.mark.parametrize("name", KERNELS)
def test_values_equal_compiled_code_on_every_stage(session, tmp_path, name):
    trace, _ = lowered(session, tmp_path, name)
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


def test_going_back_restores_the_state_and_a_run_can_be_cancelled(session, tmp_path):
    stepper = stepping.start(session, *lowered(session, tmp_path, "sort"))
    stepper.machine.seek(3000)
    stepper.step_back()
    before = State.of(stepper), dict(stepper.machine.memory.written)
    stepper.to_last_write()
    stepper.machine.seek(3000)
    stepper.step_back()
    assert (State.of(stepper), stepper.machine.memory.written) == before
    stepper.cancel.set()
    with pytest.raises(CancelledError):
        stepper.resume()


def test_fma_rounds_once():
    assert _fma32(1 + 2**-12, 1 + 2**-12, 2**-80) == 1 + 2**-11 + 2**-23


def test_a_condition_chooses_the_box_and_bad_ones_are_refused(cli, tmp_path):
    (path := tmp_path / "k.kd").write_text(KERNELS["fp8"])
    call = "step", path, "--stage", "generate-loops", "--break"
    assert "i=17  j=30  k=3" in cli(*call, "i == 17 and j == 30 and k == 3").stdout
    assert cli(*call, "k == 99").exit_code == 1
    for bad in ("k ==", "z == 1", "k + 1", "9999", "print(1)"):
        assert cli(*call, bad).exit_code == 2


def test_the_screen_fits_a_small_terminal(cli, tmp_path):
    (path := tmp_path / "k.kd").write_text(KERNELS["padded"])
    screen = cli(path, "--headless", "--size", "80x24", "--keys", "S,s,n,p,w").stdout
    assert "for the last time" in screen
    assert "close" in screen
