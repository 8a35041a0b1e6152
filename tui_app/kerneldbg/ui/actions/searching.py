"""The search across stages."""

from functools import partial

from kerneldbg.session.finding import Match, Query
from kerneldbg.ui.bench import Bench
from kerneldbg.ui.screens.dialogs import Question


def ask(bench: Bench) -> None:
    def asked(query: str | None) -> None:
        if query is not None:
            for pane in bench.panes.all:
                pane.query_text = query
                pane.refresh()
            _search(bench, -1, fresh=True)

    bench.app.push_screen(Question("Search", bench.panes.right.query_text), asked)


def again(bench: Bench) -> None:
    row = bench.panes.right.current
    _search(bench, -1 if row is None or row.right is None else row.right, fresh=False)


def _search(bench: Bench, after: int, fresh: bool) -> None:
    """In a log, a fresh search goes to the pass that first has the text, hidden or not."""
    trace, stage, query = bench.trace, bench.stage, bench.panes.right.query_text
    only, listed = bench.stage_list.only, list(bench.stage_list.stages)
    wanted = Query(query, only, bench.as_tree, bench.metadata)
    work = partial(wanted.next, trace, listed, stage, after)
    if fresh and any(bench.stage_list.functions):
        work = partial(wanted.first, trace)

    def found(match: Match | None) -> None:
        if bench.trace is not trace:
            return
        if not match:
            bench.app.tell(f"No stage{f' of @{only}' if only else ''} has {query!r}.")
            return
        if fresh:
            where = f", in @{match.earliest.function}" if match.earliest.function else ""
            bench.app.tell(
                f"{query!r} first appears in stage {trace.title(match.earliest)}{where}."
            )
        bench.select(match.stage, match.line)

    if query:
        bench.app.views.submit("search", work, found)
