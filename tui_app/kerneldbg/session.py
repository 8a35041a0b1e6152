"""All that a user can do, with no terminal attached."""

from collections.abc import Callable, Iterator, Sequence

from kerneldbg.check.checker import Checker
from kerneldbg.check.execute import Execution, execute
from kerneldbg.check.given import fit_all
from kerneldbg.check.result import Result
from kerneldbg.check.settings import Settings
from kerneldbg.check.trial import Observer
from kerneldbg.check.verdict import Report
from kerneldbg.errors import InputError
from kerneldbg.formats.load import load
from kerneldbg.formats.source import ReadOptions
from kerneldbg.ir.program import Layout
from kerneldbg.lower.driver import lower
from kerneldbg.native.target import host
from kerneldbg.trace.stage import Stage
from kerneldbg.trace.trace import Trace

LOWERED_FORMS = ("llvm", "llvm-opt", "asm")


class Session:
    """Lowering may go on in one thread while checking goes on in another."""

    def __init__(
        self, settings: Settings | None = None, options: ReadOptions | None = None
    ) -> None:
        self.options = options or ReadOptions()
        self.checker = Checker(settings or Settings())
        self.results: dict[Stage, Result] = {}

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

    def lowered(self, stage: Stage) -> list[Stage]:
        """The stages that lower `stage`, not yet part of any trace."""
        if not stage.program or stage.source:
            raise InputError(
                f"stage {stage.name} cannot be lowered: it is not one of the file's expressions"
            )
        return list(lower(stage, self.settings.pipeline, host()))

    def lower(self, trace: Trace, stage: Stage) -> list[Stage]:
        if not trace.lowering(stage):
            trace.extend(self.lowered(stage), stage)
        return trace.lowering(stage)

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
            stages = self.lower(trace, source)
            llvm = [stage for stage in stages if stage.level == "llvm"] or stages[-1:]
            return {"llvm": llvm[0], "llvm-opt": llvm[-1], "asm": stages[-1]}[key]
        if key in self.settings.pipeline.names or (self.lone_kernel(trace) and key != "0"):
            self.lower(trace, source)
        return trace.find(key)

    def check(
        self, trace: Trace, stage: Stage, run: bool = False, observer: Observer | None = None
    ) -> Result:
        result = self.results[stage] = self.checker.check(trace, stage, run, observer)
        return result

    def unchecked(self, trace: Trace) -> Iterator[Stage]:
        return (stage for stage in list(trace.stages) if stage not in self.results)

    def check_all(self, trace: Trace, on_stage: Callable[[Stage], None] = lambda _: None) -> Report:
        if kernel := self.lone_kernel(trace):
            self.checker.runner.start()
            if not self.check(trace, kernel).fails:
                self.lower(trace, kernel)
        for stage in self.unchecked(trace):
            on_stage(stage)
            self.check(trace, stage)
        return self.report(trace)

    def report(self, trace: Trace) -> Report:
        return Report(trace, self.results)

    def run(self, stage: Stage, repeat: int = 1) -> Execution:
        return execute(stage, self.settings, self.checker.runner, repeat)
