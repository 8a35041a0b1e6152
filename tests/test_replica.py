"""The app's heavy work is done by a fork of its process."""

import asyncio
import contextlib
import os
import signal
import time
from pathlib import Path

import numpy as np
import pytest

from kerneldbg.check.settings import Settings
from kerneldbg.errors import InputError, KilledError
from kerneldbg.faults import DescribedError
from kerneldbg.native.runner import Resources
from kerneldbg.session import Session, background, dealing, remote
from kerneldbg.session.comparison import RIGHT as RIGHT_SIDE
from kerneldbg.session.comparison import Comparison
from kerneldbg.session.lining_up import Wanted, lined_up
from kerneldbg.session.remote import Replica, Work
from kerneldbg.ui.headless import settle
from test_app import DERIVATION, opened
from test_hlo_elided import REGROUPED, dump
from test_pool import RIGHT, WRONG, written
from test_responsiveness import log

pytestmark = pytest.mark.skipif(not remote.CAN_FORK, reason="the work is done in a thread")


class OneThread:
    resting = contextlib.nullcontext

    @staticmethod
    def alone(call, waits):
        call()


def process(_):
    return os.getpid()


def is_gone(number):
    """One whose parent died first may wait to be reaped."""
    try:
        return Path(f"/proc/{number}/stat").read_text().rpartition(") ")[2][0] == "Z"
    except OSError:
        return True


def hang(session, listing):
    listing.with_suffix(".new").write_text(
        f"{os.getpid()} {session.checker.runner.start()._process.pid}"
    )
    listing.with_suffix(".new").rename(listing)
    time.sleep(300)


def refuse(_):
    raise InputError("it is too long")


def divide(_):
    return 1 // 0


def unpicklable(_):
    return lambda: None


def pooled(session):
    return session._dealer._pool is not None


def checked(replica, traces):
    while replica.call(traces, Work(background.check_some, traces), keep=True):
        pass


@pytest.fixture
def copied(tmp_path):
    (path := tmp_path / "kernel.kd").write_text(DERIVATION)
    with Session() as session:
        yield session, session.open([str(path)]), Replica(session, OneThread)


def test_results_come_back_to_the_very_stages_and_outlast_the_fork(copied):
    session, traces, replica = copied
    (trace,), first = traces, replica.call(traces, process)
    checked(replica, traces)
    assert session.report(trace).first_bad is trace.stages[2]
    wrong = session.results[trace.stages[2]]
    assert replica.call(traces, Work(Session.result, trace, trace.stages[2])) is wrong
    here = session.checker.check(trace, trace.stages[2])
    assert wrong == here
    assert np.array_equal(wrong.witness.inputs.bits["A"], here.witness.inputs.bits["A"])

    assert replica.call(traces, process) == first != os.getpid()
    session.lower(trace, trace.stages[0])
    assert replica.call(traces, process) != first
    assert is_gone(first)
    assert replica.call(traces, Work(Session.result, trace, trace.stages[2])) is wrong


def test_errors_are_raised_here_and_faults_keep_their_place(copied):
    _, traces, replica = copied
    with pytest.raises(InputError, match="too long"):
        replica.call(traces, refuse)
    with pytest.raises(DescribedError, match=r"ZeroDivisionError.*test_replica\.py:"):
        replica.call(traces, divide)
    with pytest.raises(DescribedError):
        replica.call(traces, unpicklable)


def test_its_pool_gives_the_report_of_one_process(tmp_path, monkeypatch):
    monkeypatch.setattr(dealing, "FORMS_A_PROCESS", 1)
    monkeypatch.setattr("kerneldbg.session.ordering.FEW_STAGES", 0)
    log = str(written(tmp_path, f=[RIGHT] * 3 + [WRONG] * 2, g=[RIGHT] * 4))
    settings = Settings(resources=Resources(threads=2))
    with Session(settings) as session, Session(settings) as alone:
        traces, replica = session.open([log], lazily=True), Replica(session, OneThread)
        checked(replica, traces)
        assert replica.call(traces, pooled)
        ours, theirs = session.report(traces[0]), alone.check_all(*alone.open([log]))
    assert ours.headline == theirs.headline == "first wrong stage: 3 Pass3 in @f"
    assert ours.findings == theirs.findings


def test_a_fork_whose_exit_is_interrupted_does_not_go_on_as_its_parent(tmp_path, monkeypatch):
    def interrupted(*_):
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        raise SystemExit

    def call(session):
        try:
            Replica(session, OneThread).call([], Work(process))
        except SystemExit:
            (tmp_path / "escaped").touch()
            os._exit(0)

    monkeypatch.setattr(remote, "_live", interrupted)
    with Session() as session, pytest.raises(KilledError):
        call(session)
    assert not (tmp_path / "escaped").exists()


def test_a_fresh_start_holds_for_the_next_fork(tmp_path):
    copying = REGROUPED.replace(
        "q = f32[12] subtract(x", "y = f32[12] copy(x)\n  q = f32[12] subtract(y"
    )
    dump(tmp_path, REGROUPED, copying)
    with Session() as session, Session() as alone:
        traces, replica = session.open([str(tmp_path)]), Replica(session, OneThread)
        while replica.call(traces, Work(Session.advance, traces)):
            if session.restarts:
                replica.close()
        ours, theirs = session.report(traces[0]), alone.check_all(*alone.open([str(tmp_path)]))
    assert session.restarts
    assert (ours.verdict, ours.findings) == ("unknown", theirs.findings)


def test_long_stages_line_up_there_as_they_do_here(tmp_path):
    (path := tmp_path / "passes.log").write_text(log(2, lines=200))
    with Session() as session:
        (trace,), (twin,) = session.open([str(path)]), session.open([str(path)])
        replica = Replica(session, OneThread, urgent=True)
        ours = lined_up(Wanted(*trace.stages, False, False), replica, [trace])
        assert replica._channel
    theirs = Comparison.of(*(each.listing for each in twin.stages), False)
    assert ours.rows == theirs.rows
    assert sum(each.changed for each in ours.rows) > 0
    (defined, _, _), (_, used, _) = ours.values_at(3, RIGHT_SIDE), ours.values_at(4, RIGHT_SIDE)
    assert defined is used


@pytest.mark.parametrize("end", ["cancel", "quit", "death"])
async def test_work_that_never_ends_leaves_no_process(tmp_path, end):
    listing, heard = tmp_path / "processes", []
    async with opened(tmp_path) as (bench, press, pilot):
        bench.in_background("hang", "Hanging", Work(hang, listing), heard.append)
        while not listing.exists():
            await asyncio.sleep(0.02)
        processes = list(map(int, listing.read_text().split()))
        if end == "cancel":
            assert "Hanging" not in await press("c")
        elif end == "death":
            os.kill(processes[0], signal.SIGKILL)
            await settle(pilot)
            assert "died" in str(heard[0])
            assert "all 6 elements agree" in await press("r")
        if end != "quit":
            assert is_gone(processes[0])
    for _ in range(500):
        if not all(map(is_gone, processes)):
            await asyncio.sleep(0.02)
    assert all(map(is_gone, processes))
