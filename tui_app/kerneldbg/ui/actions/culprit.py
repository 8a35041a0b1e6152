"""The walk to the culprit: the first wrong stage, its first wrong value, and why it is wrong."""

from kerneldbg.errors import CancelledError, InputError, KerneldbgError
from kerneldbg.session import Session, explaining
from kerneldbg.session.heading import is_held
from kerneldbg.session.remote import Work
from kerneldbg.session.shown import Culprit, Explanation, Listing, Site, Stage
from kerneldbg.session.source_lines import excerpt
from kerneldbg.ui.actions.switcher import wrong_module
from kerneldbg.ui.bench import Bench, Follower
from kerneldbg.ui.panes.culprit_pane import Inquiry


def first_bad(bench: Bench) -> None:
    bench.follower(Inquiries).seek()


class Inquiries(Follower):
    def __init__(self, bench: Bench) -> None:
        super().__init__(bench)
        self._known = bench.inquiries
        # Whether a culprit's pane takes the place of the output and the linked pane.
        self.wanted = False
        # The user has asked for the first wrong stage, and the checks have yet to find it.
        self._seeking = False

    def seek(self) -> None:
        bench, self._seeking = self._bench, True
        if bench.checking.paused and not bench.report.first_bad:
            bench.checking.resume()
        self.go_on()
        if self._seeking and is_held(bench.report):
            bench.app.tell("r runs this file's code, and then goes to the first wrong stage.")

    def stop_seeking(self) -> None:
        self._seeking = False
        self._bench.activity.end("seek")

    def forget(self) -> None:
        self.stop_seeking()

    def go_on(self) -> None:
        bench = self._bench
        if bench.app.is_untouched and (wrong := wrong_module(bench)):
            bench.switch_to(wrong.trace, wrong.first_bad)
        if not self._seeking:
            return
        report = wrong_module(bench) or bench.report
        traces = bench.traces if bench.trace.is_module else [bench.trace]
        if stage := report.first_bad:
            self.stop_seeking()
            if report.trace is not bench.trace:
                bench.switch_to(report.trace, stage)
            self._inquire(stage)
        elif not all(map(bench.session.finished, traces)):
            if not bench.activity.is_doing("seek"):
                bench.activity.begin("seek", "No stage is wrong so far. Waiting to go to the first")
        elif is_held(report):
            bench.activity.end("seek")
        else:
            self.stop_seeking()
            doubt = f"No stage is known to be wrong. Verdict {report.headline}."
            bench.app.tell(doubt if report.verdict == "unknown" else "No stage is wrong.")

    def _inquire(self, stage: Stage) -> None:
        bench, trace, self.wanted = self._bench, self._bench.trace, True
        bench.select(stage)

        def found(culprit: Culprit | KerneldbgError | None) -> None:
            if isinstance(culprit, Culprit):
                inquiry = self._known[stage] = Inquiry(culprit)
                try:
                    inquiry.source = excerpt(trace, culprit.source) if culprit.source else None
                except InputError as error:
                    inquiry.source = error
                if bench.stage is stage:
                    bench.select(stage)
                self._explain(stage, inquiry)
            elif culprit and not isinstance(culprit, CancelledError):
                bench.activity.conclude(f"The first wrong value was not found: {culprit}.")
            elif not culprit and stage.level != "expr" and bench.report[stage].witness:
                bench.activity.conclude("No one value was found at fault. e explains the witness.")

        if known := self._known.get(stage):
            self._explain(stage, known)
        elif bench.report[stage].status != "invalid" and not trace.case:
            find = Work(Session.culprit, trace, stage)
            bench.in_background("culprit", "Looking for the first wrong value", find, found)

    def _explain(self, stage: Stage, inquiry: Inquiry) -> None:
        bench = self._bench

        def explained(outcome: Explanation | KerneldbgError) -> None:
            inquiry.explanation = outcome
            self.show()

        if inquiry.explanation is None or isinstance(inquiry.explanation, CancelledError):
            inquiry.explanation = None
            work = Work(explaining.explain, bench.trace, stage)
            bench.checking.ask("why", work, explained)
            self.show()

    def show(self) -> None:
        bench, view = self._bench, self._bench.panes.view
        inquiry = self._known.get(view.right) if view else None
        if inquiry and self.wanted:
            bench.why.show(inquiry)
        elif bench.why.has_focus:
            bench.panes.right.focus()
        if (shown := bool(inquiry and self.wanted)) != bench.screen.has_class("why"):
            bench.screen.set_class(shown, "why")
        if view and inquiry:
            culprit, (left, right) = inquiry.culprit, view.comparison.listings
            is_before = view.left and culprit.before in (view.left, *view.left.parts)
            partner = _line(culprit.partner, culprit.before, left) if is_before else None
            bench.panes.blame(partner, _line(culprit, culprit.stage, right))

    def hide(self) -> None:
        self.wanted = False
        self._bench.update()


def _line(site: Site | None, stage: Stage, shown: Listing) -> int | None:
    """Its index in what a pane shows of `stage`."""
    if not site:
        return None
    if shown.language != "tree":
        number = site.line - shown.first_line
        return number if 0 <= number < len(shown.lines) else None
    if site.name in shown.definitions:
        return shown.definitions[site.name]
    # A value within a region has no row of its own.
    if (written := _line(site, stage, stage.listing)) is None:
        return None
    origins = stage.listing.lines[written].origins
    return next((n for n, line in enumerate(shown.lines) if line.origins & origins), None)
