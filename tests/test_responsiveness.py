"""What keeps a step quick: work done ahead, and partial repaints."""

import pytest
from rich.console import Console
from rich.style import Style
from rich.text import Text
from textual._compositor import ChopsUpdate, LayoutUpdate

from kerneldbg.ui.drawing.frame import _segments
from kerneldbg.ui.drawing.row_view import thumb
from kerneldbg.ui.headless import settle
from test_app import opened


def log(stages, lines=80):
    def dump(number):
        changed = 7 * number % lines
        ops = ("addi" if n == changed else "muli" for n in range(lines))
        body = "".join(f"  %{n + 1} = arith.{op} %{n}, %0 : i32\n" for n, op in enumerate(ops))
        head = f"// -----// IR Dump After P{number} (p) //----- //\nfunc.func @f(%0: i32) -> i32 {{"
        return f"{head}\n{body}  return %{lines} : i32\n}}\n"

    return "".join(map(dump, range(stages)))


def cells(segments):
    return [(character, each.style) for each in segments for character in each.text]


def test_overlapping_spans_are_styled_as_rich_styles_them():
    text, base = Text("abcdefgh", "italic"), Style(color="white", bgcolor="black")
    for style, start, end in (("red", 1, 5), ("bold on blue", 3, 20), ("green", 4, 6)):
        text.stylize(style, start, end)
    ours = cells(_segments(text, base, 7))
    text.stylize_before(base + Style(italic=True))
    assert ours == cells(text.render(Console()))[:7]


@pytest.mark.parametrize(("top", "lines"), [(0, range(2)), (40, range(8, 10)), (20, range(4, 6))])
def test_the_thumb_goes_from_end_to_end(top, lines):
    assert thumb(top, 50, 10) == lines


def follow(app):
    """The cells of a terminal that gets only the app's updates."""
    screen, display = [[] for _ in range(app.size.height)], app._display

    def apply(target, update):
        if isinstance(update, LayoutUpdate):
            screen[:] = [[c for strip in line for c in cells(strip)] for line in update.strips]
        for y, start, end in update.spans if isinstance(update, ChopsUpdate) else ():
            for x, strip in update.chops[y].items():
                if start <= x < end:
                    screen[y][x : x + strip.cell_length] = cells(strip)
        display(target, update)

    app._display = apply
    app.screen.refresh()
    return screen


async def test_sending_only_the_changed_lines_leaves_the_screen_right(tmp_path):
    async with opened(tmp_path, log(8)) as (_, press, pilot):
        screen = follow(pilot.app)
        for key in ("n", "n", "down", "pagedown", "right", "w", "P", "n", "tab", "p", "r"):
            await press(key)
            whole = pilot.app.screen._compositor.render_strips()
            assert screen == [cells(strip) for strip in whole], key


async def test_the_next_stage_is_ready_before_the_key(tmp_path):
    async with opened(tmp_path, log(12)) as (bench, _, pilot):
        bench.step(1)
        assert bench.panes.view.right is bench.stage is bench.trace.stages[2]
        bench.select(bench.trace.stages[-1])
        assert bench.panes.view.right is not bench.stage
        bench.select(bench.trace.stages[1])
        await settle(pilot)
        assert bench.panes.view.right is bench.trace.stages[1]


async def test_the_right_border_scrolls_a_pane(tmp_path):
    async with opened(tmp_path, log(2)) as (bench, _, pilot):
        pane = bench.panes.right
        await pilot.click(pane, (pane.region.width - 1, pane.region.height - 2))
        assert pane.scroll_y == bench.panes.left.scroll_y == pane.max_scroll_y > 0
