"""Our faults, and the machine's, are not the user's. Nor do we cost them a file."""

import json
import os
import signal
import subprocess
import sys

import numpy as np
import pytest

from kerneldbg.lower.tuning.vectorise import Vectorise
from kerneldbg.native.child import Child, WorkerError
from kerneldbg.native.runner import Runner
from kerneldbg.ui.workbench import FUNCTIONS
from specimens import LOOPS

KERNEL = """X: f32[4]
with stage("first"):
    Y[i:4] = X[i] + X[i]
with stage("second"):
    Y[i:4] = X[i] * 2.0
"""


@pytest.fixture
def kernel(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (path := tmp_path / "v.kd").write_text(KERNEL)
    return path


@pytest.mark.parametrize(
    "call",
    [
        "check v.kd --junit v.kd",
        "check v.kd --junit soft",
        "check v.kd --junit hard",
        "check v.kd --junit missing/../v.kd",
        "check . --junit v.kd",
        "check w.kd --against v.kd --junit v.kd",
        "run v.kd --output v.kd",
        "run v.kd --input X=x.npy --output x.npy",
        "v.kd --headless --screenshot v.kd",
        "show v.kd --output v.kd --force",
        "reduce v.kd --output v.kd --force",
    ],
)
def test_no_command_writes_over_its_input(cli, kernel, tmp_path, call):
    os.symlink(kernel, "soft")
    os.link(kernel, "hard")
    (tmp_path / "w.kd").write_text(KERNEL)
    np.save("x.npy", np.ones(4, np.float32))
    before = {each: each.read_bytes() for each in tmp_path.iterdir()}
    result = cli(*call.split())
    assert (result.exit_code, result.stdout) == (2, "")
    assert "it is an input of this command" in result.stderr
    assert {each: each.read_bytes() for each in tmp_path.iterdir()} == before


@pytest.mark.parametrize("report", ["locked.xml", ".", "v.kd/report.xml", "loop", "x" * 300])
def test_a_report_that_cannot_be_written_stops_the_work(cli, kernel, tmp_path, report):
    (tmp_path / "locked.xml").touch(0o444)
    os.symlink("loop", "loop")
    result = cli("check", kernel, "--junit", report)
    assert (result.exit_code, result.stdout) == (2, "")
    assert f"{report}: cannot write it" in result.stderr


def test_a_report_may_lie_in_the_folder_that_is_checked(cli, kernel):
    assert [cli("check", ".", "--junit", "report.xml").exit_code for _ in range(2)] == [0, 0]


def test_a_closed_standard_input_is_unusable():
    call = ["sh", "-c", '"$0" -m kerneldbg check - <&-', sys.executable]
    done = subprocess.run(call, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (2, "kerneldbg: stdin: it is closed\n")


@pytest.mark.parametrize("call", ["check", "show --list", "show --diff", "run", "explain"])
def test_a_name_cannot_forge_a_line(cli, kernel, call):
    kernel.write_text(KERNEL.replace("second", r"x\nFORGED\rFORGED").replace("2.0", "3.0"))
    lines = cli(*call.split(), kernel).stdout.splitlines()
    assert any("FORGED" in line for line in lines)
    assert not any(line.lstrip().startswith("FORGED") for line in lines)


def test_a_name_keeps_to_its_row_in_the_app(cli, kernel):
    kernel.write_text(KERNEL.replace("second", r"x\nFORGED"))
    assert len(cli(kernel, "--headless", "--size", "100x24").stdout.splitlines()) == 24


@pytest.mark.parametrize(
    ("number", "kills", "status"),
    [(signal.SIGKILL, 1, 0), (signal.SIGKILL, 99, 3), (signal.SIGTERM, 99, 3)],
)
def test_a_worker_killed_from_outside_blames_no_stage(
    cli, tmp_path, monkeypatch, number, kills, status
):
    (path := tmp_path / "k.mlir").write_text(LOOPS)
    wait, turns = Runner._await, iter(range(kills))

    def killed(runner, child, *rest):
        if next(turns, None) is not None:
            child._process.send_signal(number)
        return wait(runner, child, *rest)

    monkeypatch.setattr(Runner, "_await", killed)
    result = cli("check", path, "--against", path, "--json")
    last = json.loads(result.stdout)["traces"][0]["stages"][-1]
    assert (result.exit_code, last["status"]) == (status, "not_run" if status else "match")
    assert (f"killed from outside by {number.name}" in last["reason"]) == bool(status)


def test_an_exception_in_a_worker_is_ours(tmp_path, monkeypatch):
    (tmp_path / "faulty.py").write_text("{}['key']")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(WorkerError, match="KeyError"):
        Child("faulty").receive(float("inf"))


def test_a_pass_of_ours_that_raises_exits_70(cli, kernel, monkeypatch):
    monkeypatch.setattr(Vectorise, "apply", lambda *_: 1 // 0)
    result = cli("check", kernel, "--lower", "0")
    assert result.exit_code == 70
    assert "A fault in kerneldbg: vectorise raised ZeroDivisionError" in result.stderr


def test_a_fault_that_the_app_survives_still_ends_a_headless_run(cli, kernel, monkeypatch):
    monkeypatch.setitem(FUNCTIONS, "toggles.tree", lambda _: 1 // 0)
    with pytest.raises(ZeroDivisionError):
        cli(kernel, "--headless", "--keys", "t")
