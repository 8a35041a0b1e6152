"""Measures the error of a graph's values, for the plot and for the margin beside them."""

from kerneldbg.errors import CancelledError, KerneldbgError
from kerneldbg.session import Session
from kerneldbg.session.error_points import caption, note, points_of
from kerneldbg.session.remote import Work
from kerneldbg.session.shown import Listing, Stage, ValueErrors
from kerneldbg.ui.bench import Bench, Follower


class Measuring(Follower):
    def __init__(self, bench: Bench) -> None:
        super().__init__(bench)
        self._known: dict[Stage, ValueErrors | KerneldbgError] = {}
        self._asked: Stage | None = None
        self._notes: dict[int, str] = {}
        # What the plot and the notes were made from.
        self._made_of: tuple[object, object] = None, None

    def forget(self) -> None:
        self._known.clear()

    def show(self) -> None:
        bench, view = self._bench, self._bench.panes.view
        if not view:
            return
        stage, pane = view.right, bench.panes.right
        culprit = bench.inquiries[stage].culprit if stage in bench.inquiries else None
        subject = culprit.stage if culprit and culprit.name else stage if stage.graph else None
        if subject not in bench.trace.graph:
            # After a switch of traces, the panes show the old one until the new view is ready.
            subject = None
        found = self._known.get(subject) if subject else None
        if subject and not found:
            self._ask(subject)
        if found is not self._made_of[0] or pane.listing is not self._made_of[1]:
            self._made_of = found, pane.listing
            self._plot(found, pane.listing)
        if self._notes and not pane.recorded:
            pane.record(self._notes)
        is_compared = stage in bench.trace.graph and bench.trace.parent(stage) is not None
        # Runs alternate with graphs, and to take the row away would resize every pane at each step.
        if is_run := not subject and stage.level == "runtime":
            bench.plot.show("error", (), "a run gives only its outputs")
        bench.plot.display = is_run or bool(subject and (is_compared or self._notes))
        bench.plot.point_at(pane.line_number)

    def _plot(self, found: ValueErrors | KerneldbgError | None, listing: Listing) -> None:
        points, title, words = [], "error", "not measured yet"
        if isinstance(found, KerneldbgError):
            words = str(found)
        elif found:
            points = points_of(found, listing)
            before = found.before and self._bench.trace.title(found.before).split()[0]
            title, words = f"error against {before}" if before else "values", caption(points)
        self._notes = {each.line: text for each in points if (text := note(each.report))}
        self._bench.plot.show(title, points, words)

    def _ask(self, stage: Stage) -> None:
        """Verdicts come first, unless this is the stage that failed."""
        bench = self._bench
        result = bench.report[bench.stage]
        if stage is self._asked or bench.checking.paused or result.status == "not_run":
            return
        if not (result.fails or bench.session.finished(bench.trace)):
            return

        def measured(outcome: ValueErrors | KerneldbgError) -> None:
            self._asked = None if self._asked is stage else self._asked
            if not isinstance(outcome, CancelledError):
                self._known[stage] = outcome
                self.show()

        self._asked = stage
        bench.checking.ask("errors", Work(Session.errors, bench.trace, stage), measured)
