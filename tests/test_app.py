import asyncio
import contextlib

import pytest
from pygments.token import Error

from kerneldbg.session import Session
from kerneldbg.ui.app import Debugger
from kerneldbg.ui.drawing.lexers import lexer
from kerneldbg.ui.headless import screen_text, settle

DERIVATION = """
A: f32[6, 5]
with stage("start"):
    C[i:6] = sum(A.pad(1, 0)[i - 1, k] * 2 for k in range(5))
with stage("scaled"):
    C[i:6] = 2 * sum(A.pad(1, 0)[i - 1, k] for k in range(5))
with stage("[b]shifted[/2]"):
    C[i:6] = 2 * sum(A[i, k] for k in range(5))
"""


@contextlib.asynccontextmanager
async def opened(tmp_path, text=DERIVATION, size=(160, 48), path=None):
    if not path:
        (path := tmp_path / "kernel.kd").write_text(text)
    session = Session()
    app = Debugger(lambda: (session, session.open([str(path)])))
    async with app.run_test(size=size, notifications=True) as pilot:

        async def press(*keys):
            for key in keys:
                await pilot.press(key)
                await settle(pilot)
            return screen_text(app)

        await settle(pilot)
        yield app.workbench.bench, press, pilot


def lit(pane):
    return [pane.listing.lines[number].text.strip() for number in sorted(pane.lit)]


@pytest.mark.parametrize("size", [(160, 48), (80, 24)])
async def test_stepping_reaches_the_first_wrong_stage(tmp_path, size):
    async with opened(tmp_path, size=size) as (bench, press, _):
        await press("p")
        assert bench.stage.name == "start"
        await press("n")
        assert (bench.panes.view.left.name, bench.panes.view.right.name) == ("start", "scaled")
        screen = await press("b")
        assert "first wrong stage: 2 [b]shifted[/2]" in screen
        assert "C[0]: expected 0, got" in screen
        changed = [row for row in bench.panes.right.comparison.rows if row.changed]
        assert [bench.panes.right.listing.lines[row.right].text.strip() for row in changed] == [
            "A[i, k]"
        ]


async def test_pinning_searching_and_folding(tmp_path):
    async with opened(tmp_path) as (bench, press, _):
        await press("p", "P", "n", "n")
        assert bench.panes.view.left.name == "start"
        screen = await press("P", "/", *"pad", "enter")
        assert "first appears in stage 0 start" in screen
        assert bench.stage.name == "start"
        await press(";")
        assert bench.stage.name == "scaled"
        await press("home", "space")
        assert len(bench.panes.right.comparison.rows) == 2


async def test_lowering_and_linked_selection(tmp_path):
    async with opened(tmp_path) as (bench, press, _):
        await press("p", "down", "down")
        assert lit(bench.panes.right) == ["×"]
        assert any("fmul" in line or "fma" in line for line in lit(bench.panes.linked))
        assert not any("load" in line for line in lit(bench.panes.linked))

        await press("l")
        lowering = bench.trace.lowering(bench.trace.stages[0])
        assert bench.stage in lowering
        assert {bench.report[stage].status for stage in lowering[:-1]} == {"match"}

        bench.select(lowering[-1])
        bench.panes.linked.focus()
        await press("home", "down", "down", "down")
        assert lit(bench.panes.linked) == ["A.pad(1, 0)[i - 1, k]"]
        assert lit(bench.panes.right)

        for stage in lowering:
            tokens = lexer(stage.listing.language).get_tokens(stage.listing.text)
            assert not [text for token, text in tokens if token is Error]


async def test_cancelling_a_run_leaves_the_next_one_working(tmp_path):
    quick = """
A: f32[64]
with stage("small"):
    C[i:64] = A[i]
with stage("copy"):
    C[i:64] = A[i] * 1
"""
    huge = tmp_path / "huge.kd"
    huge.write_text("A: f32[64]\nC[i:30000, j:300] = sum(A[(i + j*k)%64] for k in range(30000))")
    async with opened(tmp_path, quick) as (bench, press, pilot):
        (slow,) = bench.session.open([str(huge)])
        bench.traces, small = [slow], bench.trace
        bench.trace, bench.checking.traces = slow, [slow]
        bench.select(slow.stages[0])
        await pilot.press("r")
        while not (bench.output.progress and bench.output.progress.done):
            await asyncio.sleep(0.02)
        assert "c cancels" in screen_text(pilot.app)
        await press("c")
        assert slow.stages[0] not in bench.session.results

        bench.open([small])
        assert "all 64 elements agree" in await press("r")
        assert bench.report[bench.stage].speed.seconds > 0


async def test_a_bad_file_is_a_message_and_the_trace_stays(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "b.kd").write_text("A: f32[4]\nC[i:4] = B[i]\n")
    async with opened(tmp_path) as (bench, press, _):
        screen = await press("o", *"b.kd", "enter")
        assert "b.kd: line 2: no tensor B" in screen
        assert bench.trace.name == "kernel"


def test_headless_prints_the_screen_and_exits_as_check_does(cli, tmp_path):
    picture = tmp_path / "screen.svg"
    result = cli("sample:banded-matmul", "--headless", "--keys", "b", "--screenshot", picture)
    assert result.exit_code == 1
    assert "first wrong stage: 3 regroup-k" in result.stdout
    assert "regroup-k" in picture.read_text()
    assert cli(tmp_path / "absent.kd", "--headless").exit_code == 2


def test_without_a_terminal_the_app_says_what_to_use(cli):
    result = cli("sample:banded-matmul")
    assert result.exit_code == 2
    assert "kerneldbg check sample:banded-matmul" in result.stderr
