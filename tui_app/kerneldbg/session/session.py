"""Opening traces, running their stages, and inquiring into a wrong one."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Self

from kerneldbg.analyse.culprit.found import Culprit, ValueErrors
from kerneldbg.check.execute import Execution, execute
from kerneldbg.check.inputs.given import fit_all
from kerneldbg.check.settings import Settings
from kerneldbg.errors import InputError, KerneldbgError
from kerneldbg.formats.load import load
from kerneldbg.formats.npz import Archive
from kerneldbg.formats.source import ReadOptions
from kerneldbg.ir.program import Layout
from kerneldbg.native.child import Child
from kerneldbg.phrases import listed
from kerneldbg.session.arrays import kernels, ordered_for
from kerneldbg.session.checks import HELD
from kerneldbg.session.culprits import Inquiry
from kerneldbg.session.optimisers import levels_of
from kerneldbg.session.ordering import Ordering
from kerneldbg.session.values import giving
from kerneldbg.trace.case import Case
from kerneldbg.trace.stage import Stage
from kerneldbg.trace.trace import Trace


class Session(Ordering):
    """Lowering may go on in one thread while checking goes on in another."""

    def __init__(
        self, settings: Settings | None = None, options: ReadOptions | None = None
    ) -> None:
        super().__init__(settings or Settings())
        self.options = options or ReadOptions()
        # What else `close` has to end.
        self.closing = ExitStack()
        self.culprits: dict[Stage, Culprit | None] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @staticmethod
    def lower_priority(niceness: int) -> None:
        """Of the processes that are started from now on."""
        Child.niceness = niceness

    def close(self) -> None:
        self.closing.close()
        self.stop_sharing()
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

    def culprit(self, trace: Trace, stage: Stage | None = None) -> Culprit | None:
        """The first wrong value of that stage, or of the first wrong one."""
        if not (stage := stage or self.first_bad(trace)) or not self.result(trace, stage).fails:
            return None
        if stage not in self.culprits:
            report = self.report(trace)
            self._check_back(trace, form := report.culprit(stage))
            self.culprits[stage] = Inquiry(self.checker, report, form).culprit()
        return self.culprits[stage]

    def errors(self, trace: Trace, stage: Stage) -> ValueErrors:
        """Of each value of a graph. Raises KerneldbgError if it is none, or cannot run."""
        trace.settle(stage)
        if self.must_hold(trace, stage):
            raise KerneldbgError(HELD.reason)
        self.result(trace, stage)
        self._check_back(trace, stage)
        return Inquiry(self.checker, self.report(trace), stage).errors()

    def _check_back(self, trace: Trace, form: Stage) -> None:
        """As far as the last form before it that is right, with which it is to be compared."""
        report, reference = self.report(trace), trace.reference(form)
        while form is not reference and (earlier := trace.earlier(form)):
            if (form := earlier) not in self.own_results:
                self.result(trace, form)
            if report.own(form).status in ("match", "reference"):
                return

    def run(
        self, stage: Stage, repeat: int = 1, case: Case | None = None, values: Sequence[str] = ()
    ) -> Execution:
        """`values` name what is to be computed in place of its outputs."""
        stage = giving(stage, values) if values else stage
        if not self.settings.target.is_host:
            raise InputError(f"--cpu {self.settings.target.cpu} is view only, so it cannot be run")
        return execute(stage, self.settings.on(case), self.checker.runner, repeat)
