"""A new user's way to a reduced case, on a small screen, by the keys that the footer shows."""

import subprocess
import sys

import pytest

from kerneldbg.session import HELD, Session
from test_app import opened


def footer(screen):
    return [hint.split()[0] for hint in screen.splitlines()[-1].split("  ")]


@pytest.mark.parametrize(
    "sample",
    [
        pytest.param("pass-log", marks=pytest.mark.slow),
        "xla-dump",
        "onnx-fusion",
    ],
)
async def test_the_footer_leads_to_a_reduced_case(tmp_path, monkeypatch, sample):
    monkeypatch.chdir(tmp_path)
    async with opened(tmp_path, path=f"sample:{sample}", size=(80, 24)) as (_, press, _):
        screen = await press("escape")
        if "not run yet" in screen:
            assert "r" in footer(screen)
            screen = await press("r")
        assert "b" in footer(screen)
        screen = await press("b")
        assert "First wrong value" in screen
        assert "b" not in footer(screen)
        assert {"X", "e", "?", "q"} <= set(footer(screen))
        assert "enter reduces" in await press("X")
        assert "Wrote" in await press("enter")
    (folder,) = tmp_path.glob("*-reduced")
    assert any(folder.iterdir())


async def test_the_footer_offers_to_reduce_only_a_wrong_stage(tmp_path):
    async with opened(tmp_path, size=(80, 24)) as (_, press, _):
        assert "X" in footer(await press("b"))
        keys = footer(await press("p"))
        assert "X" not in keys
        assert "b" in keys


def dump(name, op):
    return f"""// -----// IR Dump After {name} //----- //
module {{
  func.func @f(%x: f32) -> f32 {{
    %0 = arith.{op} %x, %x : f32
    return %0 : f32
  }}
  func.func @g(%x: f32) -> f32 {{
    %0 = arith.{op} %x, %x : f32
    return %0 : f32
  }}
}}

"""


def test_once_a_log_may_run_no_finding_says_that_it_waits(tmp_path):
    (log := tmp_path / "two.log").write_text(dump("A", "addf") + dump("B", "mulf"))
    session = Session()
    session.wary = True
    (trace,) = session.open([str(log)])
    while trace.more():
        pass
    for stage in trace.stages:
        session.check(trace, stage)
    (notice,) = HELD.findings
    assert notice in session.report(trace).findings
    session.trust(trace)
    assert notice not in session.report(trace).findings


def test_a_log_whose_passes_change_nothing_says_so(cli, tmp_path):
    (log := tmp_path / "same.log").write_text(dump("A", "addf") + dump("B", "addf"))
    result = cli("check", log)
    assert result.exit_code == 3
    assert "unknown, no later stage changes the code" in result.stdout


def test_the_first_frame_needs_no_engine():
    heavy = {"numpy", "llvmlite", "kerneldbg.session"}
    code = f"import sys, kerneldbg.ui.app; print({heavy} & {{*sys.modules}})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
