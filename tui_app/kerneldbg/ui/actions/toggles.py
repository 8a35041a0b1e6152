"""The keys that change how the selected stage is shown."""

from __future__ import annotations

from kerneldbg.ui.actions.culprit import Inquiries
from kerneldbg.ui.bench import Bench


def unchanged(bench: Bench) -> None:
    bench.stage_list.hide_unchanged ^= True
    bench.update()


def host(bench: Bench) -> None:
    bench.stage_list.hide_host ^= True
    bench.update()


def rows(bench: Bench) -> None:
    bench.screen.set_class(bool(bench.trace.case) and not bench.screen.has_class("rows"), "rows")


def tree(bench: Bench) -> None:
    bench.as_tree ^= True
    bench.select(bench.stage)


def pin(bench: Bench) -> None:
    bench.pinned = None if bench.pinned else bench.stage
    bench.select(bench.stage)


def metadata(bench: Bench) -> None:
    bench.metadata ^= True
    bench.select(bench.stage)


def linked(bench: Bench) -> None:
    """On a narrow screen the linked pane takes the output's place, until the cycle ends."""
    if bench.screen.has_class("why"):
        bench.follower(Inquiries).hide()
        return
    bench.screen.remove_class("rows")
    if bench.screen.has_class("narrow") and not bench.screen.has_class("linking"):
        bench.screen.add_class("linking")
        return
    if bench.stage.source or not bench.linking.next_form(bench.stage):
        bench.screen.remove_class("linking")
    bench.relink()


def zoom(bench: Bench) -> None:
    if bench.screen.maximized:
        bench.screen.minimize()
    elif bench.screen.focused:
        bench.screen.maximize(bench.screen.focused, container=False)


def map_axis(bench: Bench, which: int) -> None:
    bench.output.next_axis(which)
