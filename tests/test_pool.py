"""The pool of processes: what it is dealt, what it survives, and that no verdict turns on it."""

import json
import os
import signal
import subprocess
import sys

import numpy as np
import pytest

from kerneldbg.session.shelf import Shelf
from test_bisect import RIGHT, UNRUNNABLE, WRONG, function
from test_launched_dispatches import NEGATE, SUBTRACT, dispatch, launch, module
from test_small_graphs import graph, padded

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")

# It lists each check in a file, and runs `meddle` before it.
WATCHED = """
import os, signal, sys, time
from kerneldbg.cli import waiting
from kerneldbg.cli.main import main
from kerneldbg.formats.logs import reader
from kerneldbg.session import dealing, pool
from kerneldbg.session.checker import Checker
from kerneldbg.session.launches import Launches

dealing.FORMS_A_PROCESS, pool.LEAST_SHARE = 2, 1
{first}
check, parent = Checker.check, os.getpid()

def watched(self, trace, stage, *rest):
    position, in_pool = trace.position(stage), os.getpid() != parent
    with open({listing!r}, "a+") as listing:
        listing.seek(0)
        again = f" {{position}}\\n" in listing.read()
        if not stage.host:
            print(os.getpid() * in_pool, position, file=listing)
    {meddle}
    return check(self, trace, stage, *rest)

def record(*arguments, make=Launches._record):
    print("the model runs", file=sys.stderr)
    return make(*arguments)

Checker.check, Launches._record = watched, record
main()
"""
DIE = "os.kill(os.getpid(), signal.SIGKILL)"


class Run:
    def __init__(self, folder, *words, meddle="pass", first=""):
        (listing := folder / "checks.txt").write_text("")
        script = WATCHED.format(listing=str(listing), meddle=meddle, first=first)
        command = [sys.executable, "-c", script, "check", "--json", *map(str, words)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=300)
        self.status, self.stderr = done.returncode, done.stderr
        assert done.stdout, done.stderr
        self.report = json.loads(done.stdout, object_hook=lambda e: e | {"seconds": 0, "gflops": 0})
        self.trace = self.report["traces"][0]
        self.statuses = [each["status"] for each in self.trace["stages"]]
        # Each check's process, which is 0 for the first, and its position.
        self.checks = [tuple(map(int, each.split())) for each in listing.read_text().splitlines()]
        self.processes = {process for process, _ in self.checks}


def written(folder, **functions):
    dumps = (function(f, n, op) for f, ops in functions.items() for n, op in enumerate(ops))
    (path := folder / "passes.log").write_text("".join(dumps))
    return path


@pytest.mark.parametrize("flags", [[], ["--bisect"]], ids=["all", "bisect"])
def test_a_log_gives_the_same_report_from_any_number_of_processes(tmp_path, flags):
    log = written(tmp_path, f=[RIGHT] * 5 + [WRONG] * 3, g=[RIGHT, UNRUNNABLE, RIGHT, WRONG])
    alone, shared = (Run(tmp_path, log, *flags, f"--threads={n}") for n in (1, 2))
    assert shared.report == alone.report
    assert [each["first_bad"] for each in shared.trace["wrong_functions"]] == [5, 11]
    assert (alone.processes, len(shared.processes - {0})) == ({0}, 2)
    assert sorted(n for _, n in shared.checks) == sorted(n for _, n in alone.checks)


def test_a_model_runs_once_for_what_it_passes_to_the_kernels_of_every_process(tmp_path):
    calls = [launch(f, "%a", "%r", f"(%{n} : i32)") for f in "fg" for n in ("first", "second")]
    dumps = [module([dispatch(f, "4", "4", NEGATE, "%n") for f in "fg"], calls, 4, 8)]
    # Only the second call shows this fault.
    dumps += [dispatch(f, "4", "4", SUBTRACT, offset) for f in "fg" for offset in ("%n", "%c0")]
    header = "// -----// IR Dump After P (p) //----- //\n"
    (log := tmp_path / "passes.log").write_text("".join(f"{header}{each}\n" for each in dumps))
    run = Run(tmp_path, log, "--threads=3")
    assert len({process for process, position in run.checks if position}) == 2
    assert [each["first_bad"] for each in run.trace["wrong_functions"]] == [2, 4]
    assert run.stderr.count("the model runs") == 1


@pytest.mark.parametrize("flags", [[], ["--bisect"]], ids=["all", "bisect"])
def test_a_huge_log_gets_the_processes_that_its_size_affords_unless_the_user_insists(
    tmp_path, flags
):
    log = written(tmp_path, f=[RIGHT] * 3 + [WRONG], g=[RIGHT] * 3)
    first = "reader.HUGE_BYTES = 1; os.sched_getaffinity = lambda _: (0, 1)"
    usual, insisted = (
        Run(tmp_path, log, *flags, *each, first=first) for each in ([], ["--threads=2"])
    )
    assert usual.report == insisted.report
    assert (usual.processes, len(insisted.processes - {0})) == ({0}, 2)


@pytest.mark.parametrize("flags", [[], ["--threads=1"]], ids=["usual", "one"])
def test_a_huge_log_is_checked_a_function_at_a_time_though_its_functions_take_turns(
    tmp_path, flags
):
    dumps = (
        function(f, n, WRONG if f == "g" and n == 2 else RIGHT) for n in range(3) for f in "fg"
    )
    (log := tmp_path / "passes.log").write_text("".join(dumps))
    small = Run(tmp_path, log, "--threads=1")
    huge = Run(tmp_path, log, *flags, first="reader.HUGE_BYTES = 1")
    assert [n for _, n in small.checks] == [0, 1, 2, 3, 4, 5]
    assert [n for _, n in huge.checks] == [0, 2, 4, 1, 3, 5]
    assert (huge.report, huge.trace["first_bad"]) == (small.report, 5)


def test_the_shelf_gives_back_each_value_with_arrays_that_cannot_be_changed():
    shelf = Shelf()
    values = [[np.zeros(0)], [np.arange(3, dtype="u1"), np.arange(5.0), np.zeros(0)], [np.ones(7)]]
    for value, parcel in [(each, shelf.put(each)) for each in values]:
        found = shelf.get(parcel)
        assert [each.tolist() for each in found] == [each.tolist() for each in value]
        assert not any(each.flags.writeable for each in found)
    shelf.close()


def test_one_long_history_is_split(tmp_path):
    (folder := tmp_path / "dump").mkdir()
    for number in range(14):
        (folder / f"{number}.hlo").write_text(graph(last=5) if number == 11 else padded(number))
    alone, shared = (Run(tmp_path, folder, f"--threads={n}") for n in (1, 2))
    assert (shared.trace["first_bad"], len(shared.processes - {0})) == (11, 2)
    assert shared.report == alone.report


@pytest.mark.parametrize(
    ("when", "third"), [("not again", "match"), ("True", "not_run")], ids=["once", "always"]
)
def test_the_check_outlives_its_processes(tmp_path, when, third):
    log = written(tmp_path, f=[RIGHT] * 4 + [WRONG], g=[RIGHT] * 2)
    run = Run(tmp_path, log, "--threads=2", meddle=f"if position == 2 and {when}: {DIE}")
    assert run.statuses == ["reference", "match", third, "match", "differs", "reference", "match"]


def test_a_stage_beyond_a_share_of_the_memory_is_checked_alone(tmp_path):
    log = written(tmp_path, f=[RIGHT] * 3, g=[RIGHT] * 3)
    meddle = "if position == 1: self.runner.resources.admit(3 << 28)"
    run = Run(tmp_path, log, "--threads=2", "--max-memory=1", meddle=meddle)
    assert run.trace["verdict"] == "pass"
    assert run.checks[-2:] == [(0, 1), (0, 2)]


def test_a_long_stage_holds_up_neither_news_nor_the_verdicts_at_ctrl_c(tmp_path):
    log = written(tmp_path, f=[RIGHT, WRONG], g=[RIGHT] * 2)
    meddle = "position == 3 and time.sleep(300)"
    script = WATCHED.format(
        listing=str(listing := tmp_path / "checks.txt"), meddle=meddle, first=""
    )
    script = script.replace("main()", "waiting.PIPE_SECONDS = 0.1; main()")
    command = [sys.executable, "-c", script, "check", "--json", "--threads=2", log]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, process_group=0, **pipes) as process:
        awaited = ["first wrong stage: 1 Pass1", "3 of 4 checks", "3 of 4 checks"]
        for words in awaited:
            assert any(words in line for line in process.stderr)
        os.killpg(process.pid, signal.SIGINT)
        report, said = process.communicate(timeout=60)
    stages = json.loads(report)["traces"][0]["stages"]
    assert [each["status"] for each in stages] == ["reference", "differs", "reference", "not_run"]
    assert (process.returncode, "Traceback" in said) == (130, False)
    for line in listing.read_text().splitlines():
        assert not os.path.exists(f"/proc/{line.split()[0]}")


@pytest.mark.slow
@pytest.mark.parametrize("flags", [[], ["--bisect"]], ids=["all", "bisect"])
def test_a_compilers_log_gives_the_same_report_from_any_number_of_processes(tmp_path, flags):
    alone, shared = (Run(tmp_path, "sample:pass-log", *flags, f"--threads={n}") for n in (1, 3))
    assert (shared.trace["first_bad"], 0 in shared.processes) == (75, False)
    assert shared.report == alone.report
