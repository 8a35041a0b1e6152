"""Opening, checking and running traces."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Self

from kerneldbg.analyse.culprit.found import Culprit, ValueErrors
from kerneldbg.check.execute import Execution, execute
from kerneldbg.check.inputs.given import fit_all
from kerneldbg.check.live import Observer
from kerneldbg.check.result import Result
from kerneldbg.check.settings import Settings
from kerneldbg.check.verdict import PENDING, SKIPPED, Report, overall
from kerneldbg.errors import InputError, KerneldbgError
from kerneldbg.formats.load import load
from kerneldbg.formats.npz import Archive
from kerneldbg.formats.onnx.levels import Levels
from kerneldbg.formats.source import ReadOptions
from kerneldbg.ir.program import Layout
from kerneldbg.phrases import listed
from kerneldbg.session.arrays import kernels, ordered_for
from kerneldbg.session.checker import Checker
from kerneldbg.session.culprits import Inquiry
from kerneldbg.session.evidence import EvidenceBudget
from kerneldbg.session.forks import check_together
from kerneldbg.session.halving import Halving
from kerneldbg.session.lowering import Lowerings
from kerneldbg.session.optimisers import levels_of, narrowed
from kerneldbg.session.pool import CheckerPool
from kerneldbg.session.values import giving
from kerneldbg.trace.case import Case
from kerneldbg.trace.stage import Stage
from kerneldbg.trace.trace import Trace

# How many cases each checker takes in one step of `advance`.
BATCH = 3
# `advance` takes no more stages than this in order, since halving would save only moments.
FEW_STAGES = 24
HELD = Result(
    "not_run",
    "it is code from a file, which opening never runs; r runs it",
    findings=("Code from this file has not been run. It is someone else's program: r runs it.",),
)


class Session(Lowerings):
    """Lowering may go on in one thread while checking goes on in another."""

    def __init__(
        self, settings: Settings | None = None, options: ReadOptions | None = None
    ) -> None:
        super().__init__(settings or Settings())
        self.options = options or ReadOptions()
        self._pool = CheckerPool(self.settings, self.checker.runner.cancel)
        # A wary session runs a trace's foreign code only once the user has run one of its stages.
        self.wary = False
        self._trusted: set[Trace] = set()
        # For a stage with parts, the result of its own function.
        self.own_results: dict[Stage, Result] = {}
        # For each trace, a number of leading stages that had results when last looked at.
        self._checked: dict[Trace, int] = {}
        # Whether the stages that halving does not need are skipped.
        self.bisects = False
        self._halvings: dict[Trace, Halving] = {}
        self._evidence = EvidenceBudget()
        self.culprits: dict[Stage, Culprit | None] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._pool.close()
        self.checker.close()

    def open(
        self,
        paths: Sequence[str],
        name: str | None = None,
        lazily: bool = False,
        like: Sequence[Trace] = (),
    ) -> list[Trace]:
        """The traces in `paths`, or the one called `name`. `lazily` is as for `load`.

        `like` are those that they will be compared with.
        """
        reference = (like[0].selected or like[0].given[0]) if len(like) == 1 else None
        options = replace(self.options, like=reference.graph if reference else None)
        traces = [trace for path in paths for trace in load(path, options, lazily=True)]
        traces = self._picked(traces, name, paths)
        for trace in () if lazily else traces:
            trace.drain()
        return traces

    def levels(self, paths: Sequence[str], name: str | None, keep: Path | None) -> list[Trace]:
        """Each model as ONNX Runtime optimises it. `keep` is a folder for the models made."""
        traces = [levels_of(each, self.options, self.settings, keep) for each in paths]
        return self._picked(traces, name, paths)

    @staticmethod
    def _picked(traces: Sequence[Trace], name: str | None, paths: Sequence[str]) -> list[Trace]:
        names = [trace.name for trace in traces]
        if name is not None and name not in names:
            known = listed(names, 12)
            raise InputError(f"{' '.join(paths)}: no trace {name!r}; there are {known}")
        return list(traces) if name is None else [traces[names.index(name)]]

    def validate(self, traces: Sequence[Trace]) -> None:
        """Refuses options that name nothing in `traces`, which would otherwise be ignored."""
        programs = [stage.program for trace in traces for stage in trace.stages if stage.program]
        layouts = {
            each.name
            for program in programs
            for each in program.tensors
            if isinstance(each, Layout)
        }
        for name in self.options.layouts.keys() - layouts:
            known = ", ".join(sorted(layouts)) or "none"
            raise InputError(
                f"{traces[0].path}: --layout {name}: the tensors with a layout are: {known}"
            )
        dimensions = {name: None for trace in traces for name in trace.dimensions}
        for name in sorted(self.options.dims.keys() - dimensions):
            known = listed([*dimensions], 24) or "none"
            raise InputError(f"{traces[0].path}: --dim {name}: the named dimensions are: {known}")
        for trace in traces:
            if trace.stages and (program := trace.stages[0].program):
                try:
                    fit_all(self.settings.inputs, program.inputs)
                except InputError as error:
                    first = trace.stages[0]
                    error = InputError(first.respelled(str(error))) if first.file_names else error
                    raise error.at(trace.path) from None
        if archive := self.settings.archive:
            self._settle(archive, traces)

    def _settle(self, archive: Archive, traces: Sequence[Trace]) -> None:
        """Some kernel must take it. It then goes in that one's order, as later stages do."""
        taking = self.taking_inputs(traces)
        ordered = ordered_for(archive, taking)
        self.checker.settings = replace(self.settings, archive=ordered)
        for trace in traces:
            if trace not in taking:
                trace.note(f"{archive.name} does not fit its inputs, so they were all generated.")

    def taking_inputs(self, traces: Sequence[Trace]) -> Sequence[Trace]:
        """Those that the user's archive fits, if it fits any."""
        if not (archive := self.settings.archive):
            return traces
        taking = [t for t in traces if any(archive.fits(i, s.file_names) for s, i in kernels(t))]
        return taking or traces

    def check(
        self, trace: Trace, stage: Stage, run: bool = False, observer: Observer | None = None
    ) -> Result:
        if run:
            self._trust(trace)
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
        self, trace: Trace, stage: Stage, run: bool = False, observer: Observer | None = None
    ) -> Result:
        """The result of the stage's own function, whatever became of its parts."""
        if (early := self._early.pop(stage, None)) and not run:
            return early
        trace.settle(stage)
        if self._must_hold(trace, stage):
            return _refusal(stage) or HELD
        if (original := stage.same_as) and not run:
            result = self.result(trace, original)
            return self.own_results.get(original) or result
        result = self.checker.check(trace, stage, run, observer)
        if result.fails and isinstance(trace, Levels) and self._is_first_fault(trace, stage):
            return narrowed(self.checker, trace, stage, result)
        is_dumped = stage.function or trace.guessed_constants
        is_wrong = result.status in ("differs", "crashed") and is_dumped
        if is_wrong and trace.lacks_constants and self._restarts(trace, stage):
            return self._check_own(trace, stage, run, observer)
        if stage.function and not run:
            return self._evidence.lightened(result, stage, self.report(trace))
        return result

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
        return trace.reference(stage) is not reference

    def _must_hold(self, trace: Trace, stage: Stage) -> bool:
        foreign = stage.foreign or trace.reference(stage).foreign
        return foreign and self.wary and trace not in self._trusted

    def _trust(self, trace: Trace) -> None:
        if trace not in self._trusted:
            self._halvings.pop(trace, None)
        self._trusted.add(trace)
        self._checked.pop(trace, None)
        for stage in trace.stages:
            together = (stage, *stage.parts)
            if HELD in (self.own_results.get(stage), *map(self.results.get, together)):
                for each in together:
                    self.results.pop(each, None)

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

    def check_next(
        self, trace: Trace, on_stage: Callable[[Stage], None] = lambda _: None, halves: bool = False
    ) -> bool:
        """Takes one step towards the verdict on `trace`. False if there is none left to take."""
        opening = None if any(each in self.results for each in trace.stages) else trace.selected
        if opening and (refusal := _refusal(opening)):
            # The stage that a trace opens on need not wait its turn if it has nothing to run.
            self.results[opening] = refusal
        elif kernel := self._needs_lowering(trace):
            self.checker.runner.start()
            self.lower(trace, kernel)
        elif (halves or self.bisects) and self._halve(trace, on_stage):
            pass
        elif stage := self._unchecked(trace):
            on_stage(stage)
            self.check(trace, stage)
        else:
            return trace.more()
        return True

    def _known(self, form: Stage) -> Result | None:
        """The result of its own function."""
        if form in self.results:
            return self.own_results.get(form) or self.results[form]
        return self._early.get(form)

    def _halve(self, trace: Trace, on_stage: Callable[[Stage], None]) -> bool:
        """Takes one step in the order of halving, if there is one left."""
        if trace.case or not trace.complete:
            return self.bisects and trace.more()
        if not (halving := self._halvings.get(trace)) or not halving.is_current:
            forms = [each for each in _with_code(trace) if not self._must_hold(trace, each)]
            halving = self._halvings[trace] = Halving(trace, forms, self._known)
        if form := halving.next():
            on_stage(form)
            self._early[form] = result = self._check_own(trace, form)
            if not result.fails and form.parts:
                self.own_results[form] = result
            elif not result.fails:
                self.check(trace, form)
        elif self.bisects:
            self._early |= {each: SKIPPED for each in halving.spanned if not self._known(each)}
            halving.spanned.clear()
        if (bad := halving.first_bad) and not self.bisects:
            self.result(trace, bad)
        return form is not None

    def certain_first_bad(self, trace: Trace) -> Stage | None:
        """The first wrong stage, once no check that is still to come could name another."""
        if self.bisects and (halving := self._halvings.get(trace)):
            return halving.first_bad
        leading = itertools.takewhile(self.results.__contains__, trace.stages)
        return next((each for each in leading if self.results[each].fails), None)

    def checks_left(self, trace: Trace) -> int:
        if self.bisects and (halving := self._halvings.get(trace)):
            return halving.checks_left
        return sum(not self._known(each) for each in _with_code(trace))

    def report_so_far(self, trace: Trace) -> Report:
        """For a check that was interrupted. It runs nothing."""
        if self.finished(trace):
            return self.report(trace)
        results, own = self._early | self.results, {}
        for stage in (each for each in trace.stages if each.parts):
            own[stage] = self._known(stage) or PENDING
            parts = {each: results.get(each, PENDING) for each in stage.parts}
            results[stage] = overall(trace, stage, own[stage], parts)
        return Report(trace, results, own, interrupted=True)

    def check_all(self, trace: Trace, on_stage: Callable[[Stage], None] = lambda _: None) -> Report:
        while self.check_next(trace, on_stage):
            pass
        return self.report(trace)

    def first_bad(self, trace: Trace) -> Stage | None:
        """Checks no further than it takes to find it."""
        while not (bad := self.report(trace).first_bad) and self.check_next(trace):
            pass
        return bad

    def culprit(self, trace: Trace, stage: Stage | None = None) -> Culprit | None:
        """The first wrong value of that stage, or of the first wrong one."""
        if not (stage := stage or self.first_bad(trace)) or not self.result(trace, stage).fails:
            return None
        if stage not in self.culprits:
            report = self.report(trace)
            self.culprits[stage] = Inquiry(self.checker, report, report.culprit(stage)).culprit()
        return self.culprits[stage]

    def errors(self, trace: Trace, stage: Stage) -> ValueErrors:
        """Of each value of a graph. Raises KerneldbgError if it is none, or cannot run."""
        trace.settle(stage)
        if self._must_hold(trace, stage):
            raise KerneldbgError(HELD.reason)
        before: Stage | None = stage
        while before and self.result(trace, before).status != "reference":
            is_right = before is not stage and self.results[before].status == "match"
            before = None if is_right else trace.earlier(before)
        return Inquiry(self.checker, self.report(trace), stage).errors()

    def check_each(
        self, traces: Sequence[Trace], on_stage: Callable[[Trace, Stage], None] = lambda *_: None
    ) -> Iterator[Report]:
        """Reports in order. A manifest's cases are checked side by side."""
        for small, group in itertools.groupby(traces, _is_small):
            if small:
                yield from map(self.report, self._pool.map(self._check_case, group))
            else:
                yield from (self.check_all(each, partial(on_stage, each)) for each in group)

    def check_ahead(
        self, traces: Sequence[Trace], on_stage: Callable[[Trace, Stage], None]
    ) -> None:
        """Checks the stages that can be shared among processes. It forks the caller's."""

        def check(trace: Trace, stage: Stage) -> None:
            on_stage(trace, stage)
            self.result(trace, stage)

        if not self.bisects:
            self.checker.ahead.update(check_together(traces, self.settings, check))

    def advance(self, traces: Sequence[Trace]) -> bool:
        """Takes one short step towards their verdicts. False if there is none left to take."""
        waiting = (trace for trace in traces if not self.finished(trace))
        if not (batch := list(itertools.islice(waiting, BATCH * self._pool.size))):
            return False
        if cases := list(itertools.takewhile(_is_small, batch)):
            return bool(list(self.check_each(cases)))
        return self.check_next(batch[0], halves=len(batch[0].stages) > FEW_STAGES)

    def _check_case(self, checker: Checker, trace: Trace) -> None:
        for stage in trace.given:
            if stage not in self.results:
                self.results[stage] = checker.check(trace, stage)

    def cancel(self) -> None:
        """Stops the check in hand, from any thread. Checks raise CancelledError until `resume`."""
        self.checker.runner.cancel.set()

    def resume(self) -> None:
        self.checker.runner.cancel.clear()

    def report(self, trace: Trace) -> Report:
        return Report(trace, self.results, self.own_results)

    def run(
        self, stage: Stage, repeat: int = 1, case: Case | None = None, values: Sequence[str] = ()
    ) -> Execution:
        """`values` name what is to be computed in place of its outputs."""
        stage = giving(stage, values) if values else stage
        if not self.settings.target.is_host:
            raise InputError(f"--cpu {self.settings.target.cpu} is view only, so it cannot be run")
        return execute(stage, self.settings.on(case), self.checker.runner, repeat)


def _is_small(trace: Trace) -> bool:
    return trace.case is not None and trace.given == trace.stages


def _with_code(trace: Trace) -> list[Stage]:
    return [each for each in trace.forms() if each.level != "asm" and not each.host]


def _refusal(stage: Stage) -> Result | None:
    """The status of a stage that has no code."""
    try:
        stage.build()
    except InputError:
        raise
    except KerneldbgError as error:
        return Result.of(error)
    return None
