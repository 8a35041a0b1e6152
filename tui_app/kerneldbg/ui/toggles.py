"""The keys that change how the selected stage is shown."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kerneldbg.ui.workbench import Workbench


def unchanged(bench: Workbench) -> None:
    bench.stage_list.hide_unchanged ^= True
    bench.update()


def host(bench: Workbench) -> None:
    bench.stage_list.hide_host ^= True
    bench.update()


def rows(bench: Workbench) -> None:
    bench.set_class(bool(bench.trace.case) and not bench.has_class("rows"), "rows")


def tree(bench: Workbench) -> None:
    bench.as_tree ^= True
    bench.select(bench.stage)


def pin(bench: Workbench) -> None:
    bench.pinned = None if bench.pinned else bench.stage
    bench.select(bench.stage)


def metadata(bench: Workbench) -> None:
    bench.metadata ^= True
    bench.select(bench.stage)


def linked(bench: Workbench) -> None:
    """On a narrow screen the linked pane takes the output's place, until the cycle ends."""
    if bench.has_class("why"):
        bench.inquiries.hide()
        return
    bench.remove_class("rows")
    if bench.has_class("narrow") and not bench.has_class("linking"):
        bench.add_class("linking")
        return
    if bench.stage.source or not bench.linking.next_form():
        bench.remove_class("linking")


def zoom(bench: Workbench) -> None:
    if bench.maximized:
        bench.minimize()
    elif bench.focused:
        bench.maximize(bench.focused, container=False)
