"""All that a user can do, with no terminal attached."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import replace

from kerneldbg.check.checker import Checker
from kerneldbg.check.execute import Execution, execute
from kerneldbg.check.given import fit_all
from kerneldbg.check.result import Result
from kerneldbg.check.settings import Settings
from kerneldbg.check.trial import Observer
from kerneldbg.check.verdict import Report
from kerneldbg.errors import InputError, KerneldbgError
from kerneldbg.formats.load import load
from kerneldbg.formats.source import ReadOptions
from kerneldbg.ir.listing import Listing
from kerneldbg.ir.program import Layout
from kerneldbg.lower.base import Pass
from kerneldbg.lower.driver import lower
from kerneldbg.lower.pipeline import Pipeline
from kerneldbg.trace.stage import Stage
from kerneldbg.trace.trace import Trace

_FORM_TITLES = {"llvm": "LLVM IR", "llvm-opt": "Optimised LLVM IR", "asm": "Assembly"}
LOWERED_FORMS = tuple(_FORM_TITLES)
HELD = Result(
    "not_run",
    "it is code from a file, which opening never runs; r runs it",
    findings=("Code from this file has not been run. It is someone else's program: r runs it.",),
)


class Session:
    """Lowering may go on in one thread while checking goes on in another."""

    def __init__(
        self, settings: Settings | None = None, options: ReadOptions | None = None
    ) -> None:
        self.options = options or ReadOptions()
        self.checker = Checker(settings or Settings())
        self.results: dict[Stage, Result] = {}
        self._lowerings: dict[Stage, list[Stage]] = {}
        self._lowering = threading.RLock()
        # Every pass that could be on, and the positions of those that are off.
        self.passes, self.skipped = _with_defaults(self.settings.pipeline)
        # A wary session runs a trace's foreign code only once the user has run one of its stages.
        self.wary = False
        self._trusted: set[Trace] = set()

    def __enter__(self) -> "Session":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.checker.runner.close()

    @property
    def settings(self) -> Settings:
        return self.checker.settings

    def open(self, paths: Sequence[str], name: str | None = None) -> list[Trace]:
        """The traces in `paths`, or the one called `name`."""
        traces = [trace for path in paths for trace in load(path, self.options)]
        if name is not None:
            names = [trace.name for trace in traces]
            if name not in names:
                listed = ", ".join(names[:12]) + ", ..." * (len(names) > 12)
                raise InputError(f"{' '.join(paths)}: no trace {name!r}; there are {listed}")
            traces = [traces[names.index(name)]]
        return traces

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
        for trace in traces:
            if trace.stages and (program := trace.stages[0].program):
                try:
                    fit_all(self.settings.inputs, program.inputs)
                except InputError as error:
                    raise error.at(trace.path) from None

    def _lowered(self, stage: Stage) -> list[Stage]:
        """The stages that lower `stage`, whether or not they are part of its trace yet."""
        if not stage.program or stage.source:
            raise InputError(
                f"stage {stage.name} cannot be lowered: it is not one of the file's expressions"
            )
        with self._lowering:
            if stage not in self._lowerings:
                self._lowerings[stage] = lower(stage, self.settings.pipeline, self.settings.target)
            return self._lowerings[stage]

    def lower(self, trace: Trace, stage: Stage) -> list[Stage]:
        with self._lowering:
            if not trace.lowering(stage):
                trace.extend(self._lowered(stage), stage)
            return trace.lowering(stage)

    def toggle_pass(self, number: int, traces: Sequence[Trace]) -> list[tuple[Trace, Stage]]:
        """Turns one of `passes` off or on, while no check is under way.

        Every lowering is forgotten. Returns the stages of `traces` that had one.
        """
        skipped = self.skipped ^ {number}
        pipeline = Pipeline(tuple(p for n, p in enumerate(self.passes) if n not in skipped))
        with self._lowering:
            self.skipped, self.checker.settings = skipped, replace(self.settings, pipeline=pipeline)
            lowered = [(t, s) for t in traces for s in self._lowerings if t.lowering(s)]
            stale = {stage for stages in self._lowerings.values() for stage in stages}
            for trace in traces:
                trace.remove(stale)
            self._lowerings.clear()
        # Expressions run through the pipeline, so their results go too.
        for stage in [each for each in self.results if each in stale or each.program]:
            del self.results[stage]
        return lowered

    def linked(self, trace: Trace, stage: Stage, form: str) -> tuple[str, Listing]:
        """A title and a listing to show beside `stage`: where it came from, or what it becomes."""
        if stage.source:
            return f"Source: {trace.title(stage.source)}", stage.source.tree
        if not stage.program:
            return "", Listing("text")
        title = f"{_FORM_TITLES[form]} of {trace.title(stage)}"
        if form != "llvm":
            return title, _form(self._lowered(stage), form).listing
        try:
            return title, Stage.of(form, self.settings.pipeline.compile(stage.program)).listing
        except KerneldbgError as error:
            return title, Listing.of("text", str(error))

    @staticmethod
    def lone_kernel(trace: Trace) -> Stage | None:
        """A kernel with nothing to be compared with but its own lowering."""
        return trace.given[0] if len(trace.given) == 1 and trace.given[0].program else None

    def find(self, trace: Trace, key: str) -> Stage:
        """Also finds the stages of a lowering that has yet to be made."""
        sources = [stage for stage in trace.given if stage.program]
        if not sources or any(key == stage.name for stage in trace.given):
            return trace.find(key)
        lowered = [stage.source for stage in trace.stages if stage.source]
        source = (
            next((each for each in (*lowered, trace.selected) if each in sources), None)
            or sources[-1]
        )
        if key in LOWERED_FORMS:
            return _form(self.lower(trace, source), key)
        if key in self.settings.pipeline.names or (self.lone_kernel(trace) and key != "0"):
            self.lower(trace, source)
        return trace.find(key)

    def check(
        self, trace: Trace, stage: Stage, run: bool = False, observer: Observer | None = None
    ) -> Result:
        if run:
            self._trust(trace)
        if self._must_hold(trace, stage):
            result = _refusal(stage) or HELD
        else:
            result = self.checker.check(trace, stage, run, observer)
        self.results[stage] = result
        return result

    def _must_hold(self, trace: Trace, stage: Stage) -> bool:
        foreign = stage.foreign or trace.reference(stage).foreign
        return foreign and self.wary and trace not in self._trusted

    def _trust(self, trace: Trace) -> None:
        self._trusted.add(trace)
        for stage in trace.stages:
            if self.results.get(stage) is HELD:
                del self.results[stage]

    def _needs_lowering(self, trace: Trace) -> Stage | None:
        kernel = self.lone_kernel(trace)
        sound = kernel in self.results and not self.results[kernel].fails
        return kernel if sound and len(trace.stages) == 1 else None

    def finished(self, trace: Trace) -> bool:
        return all(s in self.results for s in trace.stages) and not self._needs_lowering(trace)

    def check_next(self, trace: Trace, on_stage: Callable[[Stage], None] = lambda _: None) -> bool:
        """Takes one step towards the verdict on `trace`. False if there is none left to take."""
        opening = None if any(each in self.results for each in trace.stages) else trace.selected
        if opening and (refusal := _refusal(opening)):
            # The stage that a trace opens on need not wait its turn if it has nothing to run.
            self.results[opening] = refusal
        elif kernel := self._needs_lowering(trace):
            self.checker.runner.start()
            self.lower(trace, kernel)
        elif stage := next((each for each in trace.stages if each not in self.results), None):
            on_stage(stage)
            self.check(trace, stage)
        else:
            return False
        return True

    def check_all(self, trace: Trace, on_stage: Callable[[Stage], None] = lambda _: None) -> Report:
        while self.check_next(trace, on_stage):
            pass
        return self.report(trace)

    def cancel(self) -> None:
        """Stops the check in hand, from any thread. Checks raise CancelledError until `resume`."""
        self.checker.runner.cancel.set()

    def resume(self) -> None:
        self.checker.runner.cancel.clear()

    def report(self, trace: Trace) -> Report:
        return Report(trace, self.results)

    def run(self, stage: Stage, repeat: int = 1) -> Execution:
        if not self.settings.target.is_host:
            raise InputError(f"--cpu {self.settings.target.cpu} is view only, so it cannot be run")
        return execute(stage, self.settings, self.checker.runner, repeat)


def _refusal(stage: Stage) -> Result | None:
    """The status of a stage that has no code."""
    try:
        stage.build()
    except InputError:
        raise
    except KerneldbgError as error:
        return Result.of(error)
    return None


def _with_defaults(pipeline: Pipeline) -> tuple[list[Pass], set[int]]:
    """Its passes, with each default one that it lacks in its usual place, and those places."""
    passes, place = list(pipeline.passes), 0
    for each in Pipeline().passes:
        if each.name not in pipeline.names:
            passes.insert(place, each)
        place = max(place, 1 + [other.name for other in passes].index(each.name))
    return passes, {n for n, each in enumerate(passes) if each.name not in pipeline.names}


def _form(lowering: list[Stage], form: str) -> Stage:
    llvm = [stage for stage in lowering if stage.level == "llvm"] or lowering[-1:]
    return {"llvm": llvm[0], "llvm-opt": llvm[-1], "asm": lowering[-1]}[form]
