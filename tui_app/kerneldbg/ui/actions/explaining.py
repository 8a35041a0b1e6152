"""Asks why one element has its value."""

from kerneldbg.errors import CancelledError, KerneldbgError
from kerneldbg.session import explaining
from kerneldbg.session.remote import Work
from kerneldbg.session.shown import Explanation
from kerneldbg.ui.bench import Bench
from kerneldbg.ui.screens.explanation import ExplanationScreen


def explain(bench: Bench, chosen: bool = False) -> None:
    """Explains the witness or, if `chosen`, the element under the output pane's cursor."""
    trace, stage = bench.trace, bench.stage
    output, call, at = (chosen and bench.output.chosen_address()) or (None, None, None)

    def show(found: Explanation | KerneldbgError) -> None:
        if isinstance(found, Explanation):
            if bench.screen.is_current:
                bench.app.push_screen(ExplanationScreen(found))
        elif not isinstance(found, CancelledError):
            bench.app.tell(f"Cannot explain it: {found}.")

    work = Work(explaining.explain, trace, stage, at, None, output, call)
    bench.in_background("explain", "Tracing the element in both stages", work, show)
