import contextlib
import hashlib
import json

import numpy as np
import pytest

from kerneldbg.session import Session
from kerneldbg.ui.app import Debugger
from kerneldbg.ui.headless import screen_text, settle
from kerneldbg.ui.screens.grid import Grid

# The built-in recipe, as a transposed view of shape [3, 20].
VIEW = ((17 * np.arange(60) + 31) % 257 - 128).reshape(20, 3).T


def case(name, profile, dtype="float32", descending=False):
    order = np.argsort(-VIEW if descending else VIEW, kind="stable")
    outputs = [np.take_along_axis(VIEW, order, -1), order] * 2
    digests = [hashlib.sha256(each.astype("<f4").tobytes()).hexdigest() for each in outputs]
    fields = {"kernel": name, "sha256": digests, "dtype": dtype, "shape": [20, 3], "axis": -1}
    fields |= {"kind": "transpose", "kth": 0, "output_shape": [3, 20]}
    return json.dumps(fields | ({} if profile is None else {"profile": profile}))


CASES = [
    case("first", 0),
    case("[b]twin[/2]", 0),
    case("backwards", 1, descending=True),
    case("loose", None),
    case("whole", 1, "int32"),
]


@contextlib.asynccontextmanager
async def opened(tmp_path, lines, size=(80, 24)):
    path = tmp_path / "cases.jsonl"
    path.write_text("\n".join(lines))
    session = Session()
    app = Debugger(lambda: (session, session.open([str(path)])))
    async with app.run_test(size=size, notifications=True) as pilot:

        async def press(*keys):
            await pilot.press(*keys)
            await settle(pilot)
            return screen_text(app)

        await settle(pilot)
        yield app, press, pilot


def cells(screen, label):
    line = next(each for each in screen.splitlines() if each.startswith(f"│{label}"))
    return line.strip("│").split()[1:]


async def test_every_case_has_a_cell_and_the_filter_keeps_one_status(tmp_path):
    async with opened(tmp_path, [*CASES, "{oops"]) as (app, press, _):
        screen = await press()
        assert cells(screen, "float32") == ["[✓]", "✓", "✗", "✓"]
        assert "✗ 1 fail  ✓ 4 pass  ! 1 malformed" in screen
        assert "Malformed lines: 1" in screen
        assert "[b]twin[/2]" in await press("right")
        assert "loose" in await press("end")
        await press("down")
        assert app.screen.view.chosen.name == "whole"
        screen = await press("f")
        assert cells(screen, "float32") == ["[✗]"]
        assert "│int32" not in screen
        assert "first wrong stage" in screen


@pytest.mark.parametrize("size", [(80, 24), (160, 48)])
async def test_a_case_opens_with_the_fault_beside_the_right_rows(tmp_path, size):
    async with opened(tmp_path, CASES, size) as (app, press, _):
        screen = await press("b", "enter")
        assert app.workbench.bench.stage.level == "recorded"
        ascending = np.sort(VIEW[0])
        assert cells(screen, "  input")[:4] == [str(each) for each in VIEW[0, :4]]
        assert cells(screen, "  sorted")[:4] == [str(each) for each in ascending[:4]]
        assert cells(screen, "  indices")[:4] == [str(each) for each in VIEW[0].argsort()[:4]]
        assert cells(screen, "    recorded")[0] == f"✗{ascending[-1]}"
        assert "Rows:" not in await press("d")
        assert cells(await press("g"), "float32")[2] == "[✗]"


async def test_a_wide_grid_scrolls_and_follows_the_mouse(tmp_path):
    async with opened(tmp_path, [case(f"c{n}", n) for n in range(30)]) as (app, press, pilot):
        screen = await press("end")
        assert cells(screen, "float32")[-1] == "[✓]"
        place = screen.splitlines()[2].index("27"), 3
        await pilot.click(offset=place)
        await press()
        assert isinstance(app.screen, Grid)
        assert app.screen.view.chosen.name == "c27"
        await pilot.click(offset=place)
        await press()
        assert app.screen is app.workbench
        assert app.workbench.bench.trace.name == "c27"
