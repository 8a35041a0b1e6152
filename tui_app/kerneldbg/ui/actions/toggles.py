"""The keys that change how the selected stage is shown."""

from kerneldbg.session.roster import Showing
from kerneldbg.ui.actions.culprit import Inquiries
from kerneldbg.ui.bench import Bench

# Each filter of the stage list, with the next, and the words for that one.
NEXT_FILTER: dict[Showing, tuple[Showing, str]] = {
    "code": ("values", "the stages that changed a value, and those that were not run"),
    "values": ("all", "all stages"),
    "all": ("code", "the stages that changed the code"),
}


def filter_stages(bench: Bench) -> None:
    bench.stage_list.showing, words = NEXT_FILTER[bench.stage_list.showing]
    bench.app.clear_notifications()
    bench.app.tell(f"Listing {words}.")
    bench.relist()


def host(bench: Bench) -> None:
    bench.stage_list.hide_host ^= True
    bench.relist()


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
