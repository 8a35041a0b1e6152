"""The part of a session that chooses which stage to check next, here or in the pool."""

import itertools
import re
from collections.abc import Callable, Iterator, Sequence

from kerneldbg.check.boxes import GLIMPSES
from kerneldbg.check.result import PENDING, SKIPPED, Result
from kerneldbg.check.settings import Settings
from kerneldbg.check.verdict import Report, overall
from kerneldbg.errors import CancelledError
from kerneldbg.session.checks import Checks, refusal
from kerneldbg.session.dealing import Dealer
from kerneldbg.session.halving import Halving, with_code
from kerneldbg.trace.stage import Stage
from kerneldbg.trace.trace import Trace

# `advance` takes no more stages than this in order, since halving would save only moments.
FEW_STAGES = 24

# Told of each check as it begins.
OnStage = Callable[[Trace, Stage], None]


def _silent(_trace: Trace, _stage: Stage) -> None:
    pass


class Ordering(Checks):
    """Results come in any order, but enter the report in that of the stages."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        # Whether the stages that halving does not need are skipped.
        self.bisects = False
        # A replica has its process to itself, so it may fork a pool. It adds no stages.
        self.is_replica = False
        # For each trace, a number of leading stages that had results when last looked at.
        self._checked: dict[Trace, int] = {}
        self._halvings: dict[Trace, Halving] = {}
        self._dealer: Dealer | None = None
        # How many findings each trace had before the pool began on it.
        self._noted: dict[Trace, int] = {}

    def share(self, traces: Sequence[Trace]) -> None:
        """Starts a pool for their checks, if they would repay one. It forks the caller."""
        self.stop_sharing()
        self._noted = {each: len(each.findings) for each in traces if each.complete}
        self._dealer = Dealer(self, traces, self.bisects, halves=self.bisects or self.is_replica)

    def take(self, trace: Trace, form: Stage, result: Result, seconds: float) -> None:
        super().take(trace, form, result, seconds)
        # Someone is watching a replica's results. One that a restart may void has to wait.
        if self.is_replica and not (trace.lacks_constants or form in self.results):
            self._enter_if_right(trace, form, self._early[form])

    def _enter_if_right(self, trace: Trace, form: Stage, result: Result) -> None:
        """Only a failure could mislead by coming out of turn."""
        if not result.fails and form.parts:
            self.own_results[form] = result
        elif not result.fails:
            self.check(trace, form)

    def stop_sharing(self) -> None:
        if self._dealer:
            self._dealer.close()

    def trust(self, trace: Trace) -> None:
        if trace not in self._trusted:
            self._halvings.pop(trace, None)
        self._checked.pop(trace, None)
        super().trust(trace)

    def _unchecked(self, trace: Trace) -> Stage | None:
        """Goes on from the last one found. Results can be dropped, so it then looks at the rest."""
        stages, start = trace.stages, self._checked.get(trace, 0)
        for number in itertools.chain(range(start, len(stages)), range(min(start, len(stages)))):
            if stages[number] not in self.results:
                self._checked[trace] = number
                return stages[number]
        return None

    def _needs_lowering(self, trace: Trace) -> Stage | None:
        kernel = self.lone_kernel(trace)
        sound = kernel in self.results and not self.results[kernel].fails
        return kernel if sound and len(trace.stages) == 1 else None

    def finished(self, trace: Trace) -> bool:
        return trace.complete and not self._unchecked(trace) and not self._needs_lowering(trace)

    def check_next(self, trace: Trace, on_stage: OnStage = _silent, halves: bool = False) -> bool:
        """Takes one step towards the verdict on `trace`. False if there is none left to take."""
        opening = None if any(each in self.results for each in trace.stages) else trace.selected
        if opening and (refused := refusal(opening)):
            # The stage that a trace opens on need not wait its turn if it has nothing to run.
            self.results[opening] = refused
        elif kernel := self._needs_lowering(trace):
            self.checker.runner.start()
            self.lower(trace, kernel)
        elif (halves or self.bisects) and self._halve(trace, on_stage):
            pass
        elif stage := self._unchecked(trace):
            forms = (each for each in (stage, *stage.parts) if not (each.host or each.same_as))
            if not all(map(self.known, forms)):
                if self._waits(trace, on_stage):
                    return True
                on_stage(trace, stage)
            self.check(trace, stage)
        else:
            return self._waits(trace, on_stage) or trace.more()
        return True

    def _waits(self, trace: Trace, on_stage: OnStage) -> bool:
        """Keeps the pool going for a moment, if that is at work on `trace`."""
        if not (self._dealer and self._dealer.is_at_work_on(trace)):
            return False
        if self.checker.runner.cancel.is_set():
            raise CancelledError("cancelled")
        self._dealer.step(on_stage)
        return True

    def _halve(self, trace: Trace, on_stage: OnStage) -> bool:
        """Takes one step in the order of halving, if there is one left."""
        if trace.case or not trace.complete:
            return self.bisects and trace.more()
        if not (halving := self._halvings.get(trace)) or not halving.is_current:
            forms = [each for each in with_code(trace) if not self.must_hold(trace, each)]
            halving = self._halvings[trace] = Halving(trace, forms, self.known, self.glimpses)
        form = halving.next()
        if (bad := halving.first_bad) and not self.bisects and bad not in self.results:
            self.check(trace, bad)
            return True
        if (form or self.bisects) and self._waits(trace, on_stage):
            return True
        if form:
            on_stage(trace, form)
            result = self._check_own(trace, form, glance=self.bisects and halving.glances)
            if result in GLIMPSES:
                self.glimpses[form] = result
                return True
            self._early[form] = result
            self._enter_if_right(trace, form, result)
        elif self.bisects:
            self._early |= {each: SKIPPED for each in halving.skipped() if not self.known(each)}
        return form is not None

    def certain_first_bad(self, trace: Trace) -> Stage | None:
        """The first wrong stage, once no check that is still to come could name another."""
        if self.bisects and (halving := self._halvings.get(trace)):
            return halving.first_bad
        leading = itertools.takewhile(self.results.__contains__, trace.stages)
        return next((each for each in leading if self.results[each].fails), None)

    def checks_left(self, trace: Trace) -> list[Stage]:
        """The forms to come, as far as can be told. It runs nothing, and any thread may ask."""
        halving = self._halvings.get(trace) if self.bisects else None
        return [e for e in (halving.left if halving else with_code(trace)) if not self.known(e)]

    def report_so_far(self, trace: Trace) -> Report:
        """For a check that was interrupted. It runs nothing."""
        if self.finished(trace):
            return self.report(trace)
        results, own = self._early | self.results, {}
        for stage in (each for each in trace.stages if each.parts):
            own[stage] = self.known(stage) or PENDING
            parts = {each: results.get(each, PENDING) for each in stage.parts}
            results[stage] = overall(trace, stage, own[stage], parts)
        return Report(trace, results, own, interrupted=True)

    def check_all(self, trace: Trace, on_stage: OnStage = _silent) -> Report:
        trace.drain()
        noted = self._noted.pop(trace, len(trace.findings))
        while self.check_next(trace, on_stage):
            pass
        # They were made in the order of checking, which varies with the pool.
        trace.findings[noted:] = sorted(trace.findings[noted:], key=_numerically)
        return self.report(trace)

    def check_each(self, traces: Sequence[Trace], on_stage: OnStage = _silent) -> Iterator[Report]:
        return (self.check_all(each, on_stage) for each in traces)

    def first_bad(self, trace: Trace) -> Stage | None:
        """Checks no further than it takes to find it."""
        while not (bad := self.report(trace).first_bad) and self.check_next(trace):
            pass
        return bad

    def advance(self, traces: Sequence[Trace]) -> bool:
        """Takes one short step towards their verdicts. False if there is none left to take."""
        if not (trace := self._in_turn(traces)) or (
            self.is_replica and self._needs_lowering(trace)
        ):
            return False
        if self.is_replica and not self._dealer:
            self.share(traces)
        return self.check_next(trace, halves=len(trace.stages) > FEW_STAGES)

    def lower_in_turn(self, traces: Sequence[Trace]) -> bool:
        """Takes the step that a replica stops at, if that is the next one."""
        if (trace := self._in_turn(traces)) and (kernel := self._needs_lowering(trace)):
            return bool(self.lower(trace, kernel))
        return False

    def _in_turn(self, traces: Sequence[Trace]) -> Trace | None:
        return next((each for each in traces if not self.finished(each)), None)


def _numerically(text: str) -> str:
    return re.sub("[0-9]+", lambda number: number[0].zfill(12), text)
