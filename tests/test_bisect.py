"""`check --bisect`, the app's use of its order, progress and Ctrl-C."""

import json
import time

import pytest

import kerneldbg
from kerneldbg.check.result import Result
from kerneldbg.cli import waiting
from kerneldbg.session import Session
from kerneldbg.session.checker import Checker
from kerneldbg.session.pace import Pace

SKIPPED = "--bisect skipped it"
RIGHT, WRONG, UNRUNNABLE = "arith.addi", "arith.subi", '"other.op"'


def function(name, number, op):
    body = f"{op}(%x, %y) : (i32, i32) -> i32" if op == UNRUNNABLE else f"{op} %x, %y : i32"
    return (
        f"// -----// IR Dump After Pass{number} (pass{number}) //----- //\n"
        f"func.func @{name}(%x: i32, %y: i32) -> i32 {{\n"
        f"  %unused = arith.constant {number} : i32\n  %r = {body}\n  return %r : i32\n}}\n\n"
    )


@pytest.fixture
def log(tmp_path):
    def log(**functions):
        dumps = (function(f, n, op) for f, ops in functions.items() for n, op in enumerate(ops))
        (path := tmp_path / "passes.log").write_text("".join(dumps))
        return str(path)

    return log


@pytest.fixture
def checked(monkeypatch):
    """The positions that were checked. Ctrl-C comes in place of any after `checked.most`."""
    check = Checker.check

    class Positions(list):
        most = None

    def counting(self, trace, stage, *rest):
        if len(positions) == positions.most:
            raise KeyboardInterrupt
        positions.append(trace.position(stage))
        return check(self, trace, stage, *rest)

    positions = Positions()
    monkeypatch.setattr(Checker, "check", counting)
    return positions


def report(cli, *args):
    return json.loads(cli("check", "--json", *args).stdout)["traces"][0]


def test_a_right_log_takes_two_checks_and_says_what_it_can_miss(cli, log, checked):
    found = report(cli, "--bisect", log(f=[RIGHT] * 4 + [WRONG] + [RIGHT] * 4))
    assert (found["verdict"], found["unchecked"], sorted(checked)) == ("pass", [], [0, 8])
    assert {(e["status"], e["reason"]) for e in found["stages"][1:-1]} == {("not_run", SKIPPED)}
    assert any("a later pass hides" in each for each in found["findings"])


@pytest.mark.parametrize("right", [1, 6, 15])
def test_halving_finds_the_first_wrong_stage_of_each_function(cli, log, checked, right):
    path = log(f=[RIGHT] * right + [WRONG] * (16 - right), g=[RIGHT, RIGHT, WRONG, WRONG])
    found = report(cli, "--bisect", path)
    assert [each["first_bad"] for each in found["wrong_functions"]] == [right, 18]
    assert found["suspects"] == [right]
    assert len(checked) <= 10


@pytest.mark.parametrize(
    "ops",
    [
        [RIGHT] * 4 + [UNRUNNABLE] * 2,
        [UNRUNNABLE] + [RIGHT] * 4,
        [RIGHT] * 2 + [UNRUNNABLE] * 2 + [WRONG] * 2 + [UNRUNNABLE],
    ],
)
def test_stages_that_cannot_run_leave_the_same_doubt_as_in_a_full_check(cli, log, ops):
    full, halved = report(cli, log(f=ops)), report(cli, "--bisect", log(f=ops))
    assert halved["verdict"] != "pass"
    for field in ("verdict", "first_bad", "suspects", "unchecked"):
        assert halved[field] == full[field]


def test_the_api_bisects_and_leaves_nothing_behind(log):
    trace = kerneldbg.load(log(f=[RIGHT, WRONG, RIGHT]))
    assert trace.check(bisect=True).statuses == ("reference", "not_run", "match")
    assert "--bisect" not in str(full := trace.check())
    assert full.first_bad.index == 1


def test_the_apps_order_blames_early_and_then_fills_in(log, checked):
    with Session() as session:
        [trace] = traces = session.open([log(f=[RIGHT] * 20 + [WRONG] * 6)])
        while not session.report(trace).first_bad:
            session.advance(traces)
        assert session.report(trace).suspects == [trace.stages[20]]
        assert len(checked) <= 8
        while session.advance(traces):
            pass
    assert sorted(checked) == [*range(26)]


@pytest.mark.parametrize(
    ("last", "flags", "headline"),
    [
        (RIGHT, [], "unknown, the check was interrupted"),
        (WRONG, ["--bisect"], "fail, stage 7 Pass7 in @f is wrong; interrupted"),
    ],
)
def test_ctrl_c_prints_the_verdicts_so_far(cli, log, checked, last, flags, headline):
    checked.most = 2
    result = cli("check", *flags, log(f=[RIGHT] * 7 + [last]))
    assert result.exit_code == 130
    assert headline in result.stdout
    assert "match" in result.stdout


def test_a_pipe_hears_of_progress_only_in_a_long_check(cli, log, monkeypatch):
    path = log(f=[RIGHT] * 2 + [WRONG] * 3)
    assert cli("check", path).stderr == ""
    monkeypatch.setattr(waiting, "PIPE_SECONDS", 0)
    result = cli("check", "--json", path)
    assert json.loads(result.stdout)["traces"][0]["first_bad"] == 2
    assert result.stderr.count("first wrong stage: 2 Pass2") == 1
    assert "4 of 5 checks, about" in result.stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "iree/extend_e4m3fn.log.xz",
        "mlir/fold_bool_cast.log",
        "mlir/fusion_in_place.ci.txt",
        "mlir/fusion_padding.log",
        "mlir/shape_change.log",
        "xla/rounding",
    ],
)
def test_it_blames_what_a_full_check_does(cli, corpus, name):
    full, halved = report(cli, corpus / name), report(cli, "--bisect", corpus / name)
    for field in ("verdict", "first_bad", "suspects", "wrong_functions", "unchecked", "culprit"):
        assert halved[field] == full[field]


def test_the_estimate_forgets_a_slow_start_and_counts_the_processes(log):
    with Session() as session:
        [trace] = traces = session.open([log(f=[RIGHT] * 30)])
        pace, started = Pace(session, traces), time.monotonic()
        for stage, seconds in zip(trace.stages, [9, 9, *[1] * 8], strict=False):
            session.take(trace, stage, Result("match"), seconds)
        # Two processes did those 26 seconds of checks, and have 20 more to share.
        assert pace.at(started + 13) == (10, 30, pytest.approx(10, abs=0.5))


def test_the_estimate_allows_for_stages_that_are_longer(log):
    long = "\n".join([RIGHT, *(f"  %c{n} = arith.constant {n} : i32" for n in range(1500))])
    with Session() as session:
        [trace] = traces = session.open([log(f=[RIGHT] * 10 + [long] * 10)])
        pace, started = Pace(session, traces), time.monotonic()
        for stage in trace.stages[:10]:
            session.take(trace, stage, Result("match"), 1)
        assert pace.at(started + 10) == (10, 20, pytest.approx(105, abs=5))
