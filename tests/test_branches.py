import shlex
import sys
from pathlib import Path

import pytest

from kerneldbg.session import Session
from kerneldbg.session.watching import Watch
from kerneldbg.ui.actions.reloading import Reloader
from test_app import DERIVATION, opened


@pytest.fixture
def editor(monkeypatch, tmp_path):
    def replacing(old, new):
        script = (
            "import sys, pathlib; p = pathlib.Path(sys.argv[1]);"
            f"pathlib.Path({str(tmp_path / 'edited')!r}).write_text(str(p));"
            f"p.write_text(p.read_text().replace({old!r}, {new!r}))"
        )
        monkeypatch.setenv("VISUAL", shlex.join([sys.executable, "-c", script]))

    return replacing


async def test_an_unreadable_edit_is_kept_and_then_checked(tmp_path, editor):
    async with opened(tmp_path) as (bench, press, pilot):
        editor("sum(", "3 * sum((")
        assert "edit.kd: line" in await press("E")
        assert not bench.trace.branches
        editor("sum((", "sum(")
        await press("E")
        assert bench.report[bench.stage].status == "differs"
        assert not Path((tmp_path / "edited").read_text()).parent.exists()
        for key in ("q", "ctrl+c", "ctrl+q", "o"):
            assert "1 branch is not saved" in await press(key)
            await press("enter")
        await press("Z")
        assert (bench.stage.name, bench.trace.branches) == ("scaled", {})
        await pilot.press("q")
        assert pilot.app.return_code == 0


async def test_a_rule_is_previewed_applied_and_saved(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    target = tmp_path / "kernel-branch.kd"
    target.write_text("mine")
    async with opened(tmp_path, "A: f32[8, 4]\nC[i:8] = sum(A[i, k] for k in range(4))") as app:
        bench, press, _ = app
        assert "+ " in await press("a")
        await press("enter")
        assert bench.stage in bench.trace.branches
        assert bench.report[bench.stage].status == "match"
        assert "exists already" in await press("ctrl+s", "enter")
        assert target.read_text() == "mine"
        await press("down", "enter")
        assert not bench.branches.unsaved
        bench.branches.save(bench.stage, tmp_path / "steps")
    with Session() as session:
        for trace in session.open([str(target), str(tmp_path / "steps")]):
            assert (len(trace.given), session.check_all(trace).verdict) == (2, "pass")


async def test_a_reload_keeps_the_place_and_the_branches(tmp_path, editor):
    path = tmp_path / "kernel.kd"
    async with opened(tmp_path) as (bench, press, pilot):
        pilot.app.watched = Watch([str(path)], lambda session: session.open([str(path)]))

        async def rewrite(text):
            path.write_text(text)
            bench.follower(Reloader).poll()
            return await press("escape")

        editor("sum(", "1 * sum(")
        await press("E", "down")
        line = bench.panes.right.line_number
        assert bench.report[bench.stage].status == "match"
        assert "last trace that could be read" in await rewrite(DERIVATION[:-9])
        assert "last trace" not in await rewrite(DERIVATION.replace("* 2 for", "* 4 for"))
        assert bench.trace.branches[bench.stage].name == "scaled"
        assert bench.report[bench.stage].status == "differs"
        assert (bench.panes.right.line_number, bench.branches.unsaved) == (line, 1)


def test_siblings_and_folders_are_watched(tmp_path):
    watches = [Watch([str(each)], list) for each in (tmp_path, tmp_path / "a_0.expr")]
    assert not any(each.changed() for each in watches)
    (tmp_path / "a_1.expr").write_text("{}")
    assert all(each.changed() for each in watches)
