"""Puts the values that a wrong stage computes for its failing input beside its lines."""

from __future__ import annotations

from functools import partial

from kerneldbg.session.line_values import LineValues, line_values
from kerneldbg.session.shown import Stage, Witness
from kerneldbg.ui.bench import Bench, Follower


class RecordedValues(Follower):
    def __init__(self, bench: Bench) -> None:
        super().__init__(bench)
        self._known: dict[Stage, tuple[Witness, LineValues]] = {}
        self._asked: Witness | None = None

    def show(self) -> None:
        bench, view = self._bench, self._bench.panes.view
        if not (view and (witness := bench.report.own(view.right).witness)):
            return
        known, found = self._known.get(view.right, (None, None))
        if found and known is witness:
            if found.values and bench.panes.right.recorded is not found.values:
                bench.panes.right.caption = f"values for {found.input}"
                bench.panes.right.record(found.values)
                bench.panes.right.follow(bench.panes.right.value)
        elif witness is not self._asked:
            self._asked = witness
            trace, stage = bench.trace, view.right

            def work() -> LineValues:
                bench.session.resume()
                return line_values(bench.session, trace, stage)

            # It runs code, which only the checking thread does.
            bench.app.checks.submit("values", work, partial(self._learn, stage, witness))

    def _learn(self, stage: Stage, witness: Witness, found: LineValues) -> None:
        self._known[stage] = witness, found
        self.show()
