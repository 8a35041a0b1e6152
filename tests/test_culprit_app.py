"""The walk in the app: from opening a file, to the culprit, to a reduced case."""

import multiprocessing
import os
import re
import time

import pytest

from kerneldbg import limits
from kerneldbg.analyse.culprit.found import ValueReport
from kerneldbg.errors import InputError
from kerneldbg.ir.location import Location
from kerneldbg.session import Session
from kerneldbg.session.error_points import Point, caption, glyph
from kerneldbg.session.source_lines import excerpt
from kerneldbg.trace.trace import Trace
from kerneldbg.ui.app import Debugger
from kerneldbg.ui.headless import screen_text, settle
from test_app import opened

SMALL = (80, 24)
HLO = """HloModule m

ENTRY main {{
  a = f32[4] parameter(0)
  b = f32[4] parameter(1)
  early = f32[4] {early}
  {name} = f32[4] {op}(early, {operand}), metadata={{source_file="{source}" source_line=2}}
  ROOT out = f32[4] negate({name})
}}
"""
DUMP = """// -----// IR Dump After {} (pass) //----- //
func.func @f(%a: i32, %b: i32) -> i32 {{
  %0 = arith.{} %a, %b : i32
  return %0 : i32
}}

"""


def module(op="add", operand="b", early="abs(a)", name="mixed", source="/elsewhere/layer.py"):
    return HLO.format(op=op, operand=operand, early=early, name=name, source=source)


def series(tmp_path, *texts):
    (folder := tmp_path / "dump").mkdir()
    for number, text in enumerate(texts):
        (folder / f"{number}-step.hlo").write_text(text)
    return folder


def row(screen, *words):
    return next((each for each in screen.splitlines() if all(w in each for w in words)), None)


@pytest.mark.parametrize("size", [SMALL, (160, 48)])
async def test_b_lands_on_the_culprit(tmp_path, size):
    ran = tmp_path / "ran"
    (tmp_path / "layer.py").write_text(f"open({str(ran)!r}, 'w')\r\ny = abs(a) + b  # [b]\x1b\r\n")
    dump = series(tmp_path, module(), module("subtract"))
    async with opened(tmp_path, size=size, path=dump) as (_, press, _):
        assert "Stage 1 1-step differs" in await press("p")
        screen = await press("b")
        assert "First wrong value: %mixed (subtract), line 7" in screen
        assert row(screen, "✓", "mixed", "add(early, b)")
        assert row(screen, "›✗", "mixed", "subtract(early, b)")
        assert row(screen, "▌layer.py:2", "y = abs(a) + b  # [b]\N{REPLACEMENT CHARACTER}")
        assert row(screen, "Stage 0 0-step", "Stage 1 1-step")
        assert len(re.findall(r"≠ +-?\d", screen)) == 2
        assert row(screen, "0 ·┃", "early")
        assert row(screen, "error against 0", "at %mixed")
        assert "X reduce" in screen
        assert row(await press("t"), "›✗", " 7 ", "mixed = ")
        assert "expected" in (screen := await press("v"))
        assert "First wrong value" not in screen
    assert not ran.exists()


async def test_one_key_reduces_to_a_folder_that_still_fails(tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a").write_text("mine")
    async with opened(tmp_path, size=SMALL, path="sample:onnx-fusion") as (_, press, _):
        assert "First wrong value" in await press("b")
        assert "onnx_fusion-reduced" in await press("X")
        assert "Not a directory" in " ".join(re.findall(r"\w+", await press("a", "enter")))
        screen = await press("b", "enter")
        assert f"Wrote{tmp_path / 'b'}" in "".join(screen.split())
        assert "Wrote" not in await press("escape")
    assert (tmp_path / "a").read_text() == "mine"
    assert cli("check", tmp_path / "b").exit_code == 1


async def test_b_during_a_check_goes_there_once_it_is_found(tmp_path, monkeypatch):
    dump = series(tmp_path, module(), module(early="abs(a) "), module("subtract"))
    gate, advance, session = multiprocessing.Event(), Session.advance, Session()
    monkeypatch.setattr(Session, "advance", lambda *each: gate.wait(30) and advance(*each))
    app = Debugger(lambda: (session, session.open([str(dump)])))
    async with app.run_test(size=SMALL) as pilot:
        while not (app.workbench and app.workbench.ready):
            await pilot.pause(0.02)
        await pilot.press("b")
        assert row(screen_text(app), "No stage is wrong so far", "c cancels")
        gate.set()
        await settle(pilot)
        assert app.workbench.bench.stage is app.workbench.bench.trace.stages[2]
        assert "First wrong value: %mixed" in screen_text(app)
        assert "c cancels" not in screen_text(app)


def endless(*_, **__):
    time.sleep(300)


def refuse(*_):
    raise InputError("it is too long")


@pytest.mark.parametrize(
    ("slow", "keys"),
    [("session.Session.culprit", ["b"]), ("session.extracts.extract", ["X", "enter"])],
)
async def test_slow_work_leaves_the_keys_free_and_is_cancelled(tmp_path, monkeypatch, slow, keys):
    monkeypatch.chdir(tmp_path)
    dump = series(tmp_path, module(), module("subtract"))
    async with opened(tmp_path, size=SMALL, path=dump) as (bench, press, pilot):
        with monkeypatch.context() as patch:
            patch.setattr(f"kerneldbg.{slow}", endless)
            # The next fork has the patch.
            await press("c", "escape")
            await pilot.press(*keys, "p")
            assert bench.stage is bench.trace.stages[0]
            assert "c cancels" in screen_text(bench.app)
            assert "c cancels" not in await press("c")
        assert "First wrong value" in await press("b")
    assert os.listdir(tmp_path) == ["dump"]


async def test_the_culprit_shows_even_if_it_cannot_be_explained(tmp_path, monkeypatch):
    monkeypatch.setattr("kerneldbg.session.explaining.explain", refuse)
    dump = series(tmp_path, module(), module("subtract"))
    async with opened(tmp_path, size=SMALL, path=dump) as (_, press, _):
        screen = await press("b")
        assert row(screen, "layer.py:2", "put layer.py beside the dump")
        assert "Cannot explain it: it is too long." in screen


@pytest.mark.slow
async def test_an_expression_reduces_to_a_file_in_the_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    async with opened(tmp_path) as (_, press, _):
        assert "Wrote" in await press("X", "enter")
    assert "shifted" in (tmp_path / "kernel-reduced" / "reduced.kd").read_text()


async def test_a_single_model_has_its_first_nan_marked(tmp_path, monkeypatch):
    monkeypatch.setattr(Session, "_needs_lowering", lambda *_: None)
    text = module("divide", "early", early="subtract(a, a)")
    (path := tmp_path / "model.hlo").write_text(text)
    async with opened(tmp_path, size=SMALL, path=path) as (_, press, _):
        screen = await press()
        assert row(screen, "NaN !┃", "mixed")
        assert screen.count("NaN !") == 1
        assert "first NaN at %mixed" in screen


async def test_a_long_line_shows_its_change_and_an_outline_its_op(tmp_path):
    name = "a_name_that_takes_up_most_of_a_narrow_pane"
    dump = series(tmp_path, module(name=name), module(name=name, operand="a"))
    async with opened(tmp_path, size=SMALL, path=dump) as (_, press, _):
        assert row(await press(), "+", "a_name", "add(early, a)")
        screen = await press("t")
        assert row(screen, "-", "a_name", "…", ", b)")
        assert row(screen, "+", "a_name", "…", ", a)")


async def test_passes_that_repeat_a_failure_stay_hidden(tmp_path):
    steps = {"Start": "addi", "Breaks": "subi", "Idle": "subi", "AlsoIdle": "subi"}
    (path := tmp_path / "passes.log").write_text("".join(DUMP.format(*e) for e in steps.items()))
    async with opened(tmp_path, size=SMALL, path=path) as (bench, press, _):
        assert "r runs this file's code" in await press("b")
        await press("r")
        assert bench.stage.name == "Breaks"
        assert [each.name for each in bench.stage_list.stages] == ["Start", "Breaks"]


def test_the_plot_tells_a_step_from_a_drift():
    def drawn(errors):
        points = [Point(n, f"v{n}", ValueReport("p", e)) for n, e in enumerate(errors)]
        return "".join(glyph([each.report]) for each in points), caption(points)

    assert drawn([0, 1e-7, None, 1e-7, 0.1, 0.2]) == ("·▁ ▁▇▇", "1e-7 → 1e-1 at v4")
    assert drawn([1e-7, 1e-6, 1e-5, 1e-4, float("nan")])[0] == "▁▂▃▄█"


def test_source_is_found_at_its_path_or_beside_the_dump(tmp_path):
    trace = Trace("dump", str(tmp_path / "dumps" / "a.hlo"))
    for path in ("dumps/net.py", "dumps/pkg/net.py", "src/net.py"):
        (tmp_path / path).parent.mkdir(exist_ok=True)
        (tmp_path / path).write_text(f"\ufeff{path}\f\n")
    for written, found in {
        f"{tmp_path}/src/net.py": "src/net.py",
        "/gone/pkg/net.py": "dumps/pkg/net.py",
        "C:\\gone\\net.py": "dumps/net.py",
    }.items():
        assert excerpt(trace, Location.of(f"{written}:1")).lines == {1: f"{found}\f"}


@pytest.mark.parametrize(
    ("make", "why"),
    [
        (os.mkfifo, "beside the dump"),
        (os.mkdir, "beside the dump"),
        (lambda path: path.write_text("one line\n"), "has no line 2"),
        (lambda path: path.write_bytes(b"\n" * (limits.SHOWN_SOURCE_BYTES + 1)), "too large"),
    ],
)
def test_only_a_modest_regular_file_is_shown(tmp_path, make, why):
    make(tmp_path / "net.py")
    with pytest.raises(InputError, match=why):
        excerpt(Trace("dump", str(tmp_path / "a.hlo")), "net.py:2")
