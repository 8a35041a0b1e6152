"""Opens the tensors of the selected stage, and computes each one that the user turns to."""

from collections.abc import Callable
from functools import partial

from kerneldbg.errors import CancelledError, KerneldbgError
from kerneldbg.session import tensors
from kerneldbg.session.remote import Work
from kerneldbg.session.tensors import Catalogue, Contents, Entry, Wanted
from kerneldbg.ui.bench import Bench
from kerneldbg.ui.screens.tensors import Tensors


def browse(bench: Bench) -> None:
    trace, stage, pointed = bench.trace, bench.stage, _under_cursor(bench)

    def fetch(
        found: Catalogue, wanted: Wanted, done: Callable[[Contents | KerneldbgError], object]
    ) -> None:
        work = Work(tensors.contents, trace, found.stage, found.before, wanted)
        bench.checking.ask("tensor", work, done)

    def listed(found: Catalogue | KerneldbgError) -> None:
        if isinstance(found, CancelledError) or bench.stage is not stage:
            return
        if isinstance(found, KerneldbgError):
            bench.app.complain(f"Stage {trace.title(stage)} has no tensors to show: {found}.")
            return
        titles = [f"stage {trace.title(each)}" for each in (found.stage, found.before) if each]
        bench.app.push_screen(Tensors(found, titles, _first(found, pointed), partial(fetch, found)))

    work = Work(tensors.catalogue, trace, stage)
    bench.in_background("tensors", "Finding the tensors", work, listed)


def _under_cursor(bench: Bench) -> str:
    """The name of a graph's value, if the cursor is on one."""
    pane = bench.panes.right
    names = (name for name, line in pane.listing.definitions.items() if line == pane.line_number)
    return next(names, "")


def _first(found: Catalogue, pointed: str) -> Entry:
    named = (each for each in found.entries if each.name == pointed)
    return next(named, found.witness[0] if found.witness else found.entries[-1])
