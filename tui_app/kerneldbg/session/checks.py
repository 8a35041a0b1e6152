"""The part of a session that gives a stage its result, and keeps that."""

import time
from typing import Any

from kerneldbg.check.live import Observer
from kerneldbg.check.result import Result
from kerneldbg.check.settings import Settings
from kerneldbg.check.verdict import Report, overall
from kerneldbg.errors import InputError, KerneldbgError
from kerneldbg.formats.onnx.levels import Levels
from kerneldbg.session.evidence import EvidenceBudget
from kerneldbg.session.lowering import Lowerings
from kerneldbg.session.optimisers import narrowed
from kerneldbg.trace.stage import Stage
from kerneldbg.trace.trace import Trace

HELD = Result(
    "not_run",
    "it is code from a file, which opening never runs; r runs it",
    findings=("Some code in this file has not been run. It is someone else's: r runs it.",),
)


class Checks(Lowerings):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        # A wary session runs a trace's foreign code only once the user has run one of its stages.
        self.wary = False
        self._trusted: set[Trace] = set()
        # For a stage with parts, the result of its own function.
        self.own_results: dict[Stage, Result] = {}
        # How long each check took.
        self.seconds: dict[Stage, float] = {}
        # How forms seemed at a glance, which steers halving but is never reported.
        self.glimpses: dict[Stage, Result] = {}
        # Each stage that became a new reference, with its trace and its form before the fold.
        self.restarts: dict[Stage, tuple[Trace, Stage]] = {}
        self._evidence = EvidenceBudget()

    @property
    def tables(self) -> list[dict[Stage, Any]]:
        """All that checks leave behind for a stage."""
        return [self.restarts, self.seconds, self._early, self.own_results, self.results]

    def check(
        self, trace: Trace, stage: Stage, run: bool = False, observer: Observer | None = None
    ) -> Result:
        if run:
            self.trust(trace)
        for part in stage.parts:
            if part not in self.results:
                self.results[part] = self._check_own(trace, part)
        result = self._check_own(trace, stage, run, observer)
        if stage.parts:
            self.own_results[stage] = result
        self.results[stage] = overall(trace, stage, result, self.results)
        return self.results[stage]

    def result(self, trace: Trace, stage: Stage) -> Result:
        """It is checked only if it has not been."""
        return self.results.get(stage) or self.check(trace, stage)

    def _check_own(
        self,
        trace: Trace,
        stage: Stage,
        run: bool = False,
        observer: Observer | None = None,
        glance: bool = False,
    ) -> Result:
        """The result of the stage's own function, whatever became of its parts."""
        if (early := self._early.pop(stage, None)) and not run:
            return early
        trace.settle(stage)
        if self.must_hold(trace, stage):
            return refusal(stage) or HELD
        if (original := stage.same_as) and not run:
            result = self.result(trace, original)
            return self.own_results.get(original) or result
        started = time.monotonic()
        result = self.checker.check(trace, stage, run, observer, glance)
        self.seconds[stage] = time.monotonic() - started
        if result.fails and isinstance(trace, Levels) and self._is_first_fault(trace, stage):
            return narrowed(self.checker, trace, stage, result)
        is_dumped = stage.function or trace.guessed_constants
        is_wrong = result.status in ("differs", "crashed") and is_dumped
        if is_wrong and trace.lacks_constants and self._restarts(trace, stage):
            return self._check_own(trace, stage, run, observer)
        return result if run else self._lightened(trace, stage, result)

    def _lightened(self, trace: Trace, form: Stage, result: Result) -> Result:
        if not form.function:
            return result
        earlier = trace.earlier(form)
        return self._evidence.lightened(result, self.known(earlier) if earlier else None)

    def known(self, form: Stage) -> Result | None:
        """The result of its own function, if that has been checked."""
        if result := self.results.get(form):
            return self.own_results.get(form) or result
        return self._early.get(form)

    def take(self, trace: Trace, form: Stage, result: Result, seconds: float) -> None:
        """A result from another process, which waits for its turn."""
        self._early[form], self.seconds[form] = self._lightened(trace, form, result), seconds

    def forget_after(self, trace: Trace, form: Stage) -> None:
        """Drops the waiting results of the later forms that share its reference."""
        for each in trace.forms():
            is_later = trace.position(each) > trace.position(form)
            if is_later and trace.reference(each) is trace.reference(form):
                self._early.pop(each, None)

    def _is_first_fault(self, trace: Trace, stage: Stage) -> bool:
        before = trace.stages[: trace.position(stage)]
        return not any(self.result(trace, each).fails for each in before)

    def _restarts(self, trace: Trace, stage: Stage) -> bool:
        """Whether it has a new reference, once the steps that fold an unknown constant are seen."""
        reference, before = trace.reference(stage), trace.earlier(stage)
        while before:
            result = self.result(trace, before)
            if self.own_results.get(before, result).status != "not_run":
                trace.restart_if_folded(before, stage)
                break
            before = trace.earlier(before)
        trace.settle(stage)
        if before and trace.reference(stage) is not reference:
            self.restarts[stage] = trace, before
        return trace.reference(stage) is not reference

    def must_hold(self, trace: Trace, stage: Stage) -> bool:
        foreign = stage.foreign or trace.reference(stage).foreign
        return foreign and self.wary and trace not in self._trusted

    def holds(self, trace: Trace) -> bool:
        """Whether it has code that waits for the user's word."""
        return self.wary and trace not in self._trusted and any(e.foreign for e in trace.stages)

    def trusts(self, trace: Trace) -> bool:
        return trace in self._trusted

    def trust(self, trace: Trace) -> None:
        self._trusted.add(trace)
        for stage in trace.stages:
            together = (stage, *stage.parts)
            if HELD in (self.own_results.get(stage), *map(self.results.get, together)):
                for each in together:
                    self.results.pop(each, None)
                    self.own_results.pop(each, None)

    def cancel(self) -> None:
        """Stops the check in hand, from any thread. Checks raise CancelledError until `resume`."""
        self.checker.runner.cancel.set()

    def resume(self) -> None:
        self.checker.runner.cancel.clear()

    def report(self, trace: Trace) -> Report:
        return Report(trace, self.results, self.own_results)


def refusal(stage: Stage) -> Result | None:
    """The status of a stage that has no code."""
    try:
        stage.build()
    except InputError:
        raise
    except KerneldbgError as error:
        return Result.of(error)
    return None
