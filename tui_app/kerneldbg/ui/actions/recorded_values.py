"""Puts the values that a wrong stage computes for its failing input beside its lines."""

from functools import partial

from kerneldbg.errors import CancelledError, KerneldbgError
from kerneldbg.session.line_values import LineValues, line_values
from kerneldbg.session.remote import Work
from kerneldbg.session.shown import Stage, Witness
from kerneldbg.ui.bench import Bench, Follower


class RecordedValues(Follower):
    def __init__(self, bench: Bench) -> None:
        super().__init__(bench)
        self._known: dict[Stage, tuple[Witness, LineValues]] = {}
        self._asked: Witness | None = None

    def show(self) -> None:
        bench, view = self._bench, self._bench.panes.view
        is_shown = view and view.right in bench.trace.graph
        if not (view and is_shown and (witness := bench.report.own(view.right).witness)):
            return
        known, found = self._known.get(view.right, (None, None))
        if found and known is witness:
            if found.values and bench.panes.right.recorded is not found.values:
                bench.panes.right.caption = f"values for {found.input}"
                bench.panes.right.record(found.values)
                bench.panes.right.follow(bench.panes.right.value)
        elif witness is not self._asked:
            self._asked = witness
            work = Work(line_values, bench.trace, view.right)
            bench.checking.ask("values", work, partial(self._learn, view.right, witness))

    def _learn(self, stage: Stage, witness: Witness, found: LineValues | KerneldbgError) -> None:
        if not isinstance(found, KerneldbgError):
            self._known[stage] = witness, found
            self.show()
        elif not isinstance(found, CancelledError):
            raise found
