"""Completion, the copied command, and the ways in which a run can be cut short."""

import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from kerneldbg import files
from kerneldbg.cli import completion, main, opening
from kerneldbg.errors import KerneldbgError
from kerneldbg.lower.pipeline import Pipeline
from kerneldbg.ui.call import Call
from test_app import DERIVATION, opened

KERNELDBG = [sys.executable, "-m", "kerneldbg"]
FULL = Path("/dev/full")


def complete(monkeypatch, *words):
    monkeypatch.setenv("COMP_WORDS", "\n".join(["kerneldbg", *words]))
    monkeypatch.setenv("COMP_CWORD", str(len(words)))
    return completion.Bash(main.commands, {}, "kerneldbg", "_").complete().splitlines()


@pytest.mark.parametrize(
    ("words", "offered"),
    [
        (["chec"], "plain,check"),
        (["sample:qu"], "plain,quantise"),
        (["check", "sample", ":", "qu"], "plain,quantise"),
        (["check", "sample", ":"], "plain,quantise"),
        (["check", "samp"], "plain,sample:quantise"),
        (["check", "./"], "file,./"),
        (["sample", ":", "quantise", "--head"], "plain,--headless"),
        (["run", "x", "--pipeline", "materialise,vec"], "plain,materialise,vectorise"),
    ],
)
def test_completion(monkeypatch, tmp_path, words, offered):
    monkeypatch.chdir(tmp_path)
    assert offered in complete(monkeypatch, *words)


def test_completion_knows_every_pass():
    assert list(completion.PASSES) == Pipeline().names


@pytest.mark.parametrize("variables", [{}, {"_KERNELDBG_COMPLETE": "zsh_complete"}])
def test_help_and_completion_leave_the_engine_alone(variables):
    words = {"COMP_WORDS": "kerneldbg check x --skip-pass v", "COMP_CWORD": "4"}
    env = {**os.environ, **words, **variables, "PYTHONPROFILEIMPORTTIME": "1"}
    done = subprocess.run([*KERNELDBG, "--help"], env=env, capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert ("vectorise" if variables else "Usage") in done.stdout
    assert imported & {"click", "numpy", "llvmlite", "textual"} == {"click"}


async def test_the_copied_command_finds_the_same_stages(tmp_path):
    async with opened(tmp_path, size=(40, 10)) as (bench, press, pilot):
        pilot.app.call = Call([str(tmp_path / "kernel.kd")], {"seed": ["--seed", "3"]})
        await press("P", "l", "C")
        command, shown = pilot.app.clipboard, (bench.stage.name, bench.pinned.name)
    given = main.app.open_app.make_context("open", shlex.split(command)[1:]).params
    with opening.new_session(given) as session:
        trace = opening.open_one(session, *given["paths"], given)
        assert tuple(session.find(trace, given[key]).name for key in ("stage", "pin")) == shown
    assert given["seed"] == 3


def test_the_app_opens_on_a_stage(cli, tmp_path):
    (path := tmp_path / "kernel.kd").write_text(DERIVATION)
    screen = cli(path, "--headless", "--stage", "2", "--pin", "start").stdout
    assert "─ 0 start ● (pinned)" in screen
    assert "─ 2 [b]shifted" in screen


async def test_a_faulty_key_is_one_message_and_the_app_goes_on(tmp_path, monkeypatch):
    async with opened(tmp_path) as (bench, press, _):
        with monkeypatch.context() as patch:
            patch.setattr(bench, "select", lambda _: 1 // 0)
            assert "ZeroDivisionError" in await press("t")
        await press("n")
        assert bench.trace.position(bench.stage) == 2


def test_a_fault_is_one_line():
    code = "from kerneldbg.cli import main; main.SAMPLES = None; main.main()"
    done = subprocess.run([sys.executable, "-c", code, "samples"], capture_output=True, text=True)
    (line,) = done.stderr.splitlines()
    assert line.startswith("kerneldbg: A fault in kerneldbg: TypeError")
    assert done.returncode == 70


def test_a_closed_pipe_is_silent():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*KERNELDBG, "samples"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (128 + signal.SIGPIPE, b"")


@pytest.mark.skipif(not FULL.exists(), reason="this system has no /dev/full")
def test_a_full_disk_is_one_line_and_leaves_no_file(tmp_path):
    with FULL.open("w") as full:
        done = subprocess.run([*KERNELDBG, "samples"], stdout=full, stderr=subprocess.PIPE)
    assert done.stderr == b"kerneldbg: standard output: cannot write it: No space left on device\n"
    with pytest.raises(KerneldbgError, match="No space"):
        files.save({tmp_path / "first": "text", FULL: "text"}, overwrite=True)
    assert not list(tmp_path.iterdir())
