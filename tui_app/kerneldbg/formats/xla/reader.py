"""XLA's dump folder as a trace for each module, from `module.mlir` to the kernels."""

import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from kerneldbg import files
from kerneldbg.compilers.xla import names
from kerneldbg.compilers.xla.names import AS_TEXT, EVERY_PASS, Dumped
from kerneldbg.errors import InputError
from kerneldbg.formats import hlo, hlo_elided, mlir
from kerneldbg.formats.series import Series
from kerneldbg.formats.source import ReadOptions, Source
from kerneldbg.formats.xla.kernels import add_kernels
from kerneldbg.formats.xla.runs import Run, runs_among
from kerneldbg.formats.xla.source import as_xla_runs
from kerneldbg.phrases import counted
from kerneldbg.trace.stage import Phase, Stage
from kerneldbg.trace.trace import Trace

NOT_TEXT = f"kerneldbg reads HLO as text, not as a protobuf or a picture; dump with {AS_TEXT}"
ONE_FILE = "This file is one stage of an XLA dump. Name its folder to check every pass."
START_AFRESH = "Empty the folder and dump again."


def read_dumps(
    folder: Path, paths: Sequence[Path], options: ReadOptions
) -> tuple[list[Trace], list[Path]]:
    """A trace for each module, the largest first, and the files that are of no module."""
    runs, rest = runs_among(folder, paths)
    if runs and not any(run.dumps for run in runs):
        raise InputError(f"{folder}: no module of this XLA dump has its HLO in text; {NOT_TEXT}")
    files.inputs.update(set(paths) - set(rest))
    namesakes = Counter(names.module_name(run.prefix) for run in runs)

    def name(run: Run) -> str:
        if namesakes[short := names.module_name(run.prefix)] == 1:
            return short
        return str(run.folder.relative_to(folder) / f"{run.stamp}.{run.prefix}".lstrip("."))

    runs.sort(key=_size, reverse=True)
    return [Dump(name(run), str(folder), run, options) for run in runs], rest


def is_one_file(path: Path) -> bool:
    """Whether it is a stage of a dump whose other stages lie beside it."""
    if names.is_source(path):
        folder, prefix = path.parent.parent, path.parent.name
    elif dump := names.dumped(path):
        folder, prefix = path.parent, dump.prefix
    else:
        return False
    others = (names.dumped(each) for each in folder.iterdir() if each != path)
    return any(each and each.prefix == prefix for each in others)


def _size(run: Run) -> int:
    """Instructions, roughly. In bytes, a tiny module's source tables would outweigh them."""
    try:
        return Source.at(run.dumps[0].path).head.count(" = ") if run.dumps else 0
    except InputError:
        return 0


class Dump(Series):
    """A folder may hold hundreds of modules, so each is read a file at a time."""

    is_module = True

    def __init__(self, name: str, path: str, run: Run, options: ReadOptions) -> None:
        super().__init__(name, path, options)
        self._run, self._reading = run, threading.Lock()
        self._optimised: Stage | None = None
        self._constants = hlo_elided.ElidedConstants()
        self._unread = self._stages()
        self.complete = False
        while len(self.stages) < 2 and self.more():
            pass

    @property
    def last(self) -> Stage:
        return self._optimised or super().last

    def phase(self, stage: Stage) -> Phase:
        is_kernel = stage.function or stage.level == "llvm"
        return Phase(1, "kernels") if is_kernel else Phase(0, "HLO passes")

    def more(self) -> bool:
        with self._reading:
            if self.complete:
                return False
            self.complete = next(self._unread, None) is None
            return True

    def _stages(self) -> Iterator[Stage]:
        run, dumps = self._run, self._trusted()
        if run.source:
            source = as_xla_runs(self.read(run.source, mlir.read, "mlir", names.SOURCE))
            self._constants.follow(source.graph)
            yield self.append(source)
        else:
            self.out_of_scope.append("what ran before the first dump")
        for previous, dump in zip([None, *dumps], dumps, strict=False):
            stage = replace(
                self.read(dump.path, self._hlo, "hlo", dump.title),
                group=dump.pipeline,
                note=dump.step,
            )
            if stage.unchanged or not self.stages or run.follows(previous, dump):
                yield self.append(stage)
                continue
            # It may be wrong through no fault of the pass that its file is named for.
            stage = self.append(replace(stage, name=dump.end or f"passes up to {dump.title}"))
            is_gap = run.has_every_pass and run.steps and not run.clash
            cure = "the missing files" if is_gap else f"a fresh dump with {EVERY_PASS}"
            self.undumped[stage] = f"{cure} would name the pass"
            yield stage
        yield from self._finish(dumps)

    def _hlo(self, source: Source, options: ReadOptions) -> list[Trace]:
        traces = hlo.read(source, options, self._constants.graph_of)
        if self._constants.are_present:
            self.note(hlo_elided.FINDING)
        return traces

    def append(self, stage: Stage) -> Stage:
        stage = super().append(stage)
        if self._constants.were_guessed(stage.graph) and not stage.unchanged:
            self.guessed_constants[stage] = f"Dump with {hlo_elided.FLAG}."
        return stage

    def restart(self, stage: Stage) -> None:
        with self._reading:
            old = self.reference(stage)
            super().restart(stage)
            self.references = {k: stage if v is old else v for k, v in self.references.items()}

    def _trusted(self) -> list[Dumped]:
        run = self._run
        if run.stale:
            self.note(
                f"The folder holds files of two runs. Left out, as of the earlier run: "
                f"{counted(len(run.stale), 'file')}, such as {run.stale[0].name}."
            )
        if clash := run.clash:
            self.guess(
                f"The folder holds files of two runs, which cannot be told apart: both "
                f"{clash[0].path.name} and {clash[1].path.name}. Only the ends, which the later "
                f"run overwrote, were checked. {START_AFRESH}",
                "the folder holds files of two runs",
            )
            return [each for each in run.dumps if each.end]
        if run.dumps and not run.steps:
            self.note(f"Only the ends of the compile were dumped. {EVERY_PASS} dumps each pass.")
        elif run.steps and not run.has_every_pass:
            self.note(f"Only some passes were dumped. {EVERY_PASS} dumps each pass.")
        numbers = {each.number for each in run.steps}
        if absent := len(numbers) and max(numbers) + 1 - len(numbers):
            first = next(n for n in range(len(numbers) + 1) if n not in numbers)
            self.note(f"The numbering lacks {counted(absent, 'file')}, from {first:04}.")
        return run.dumps

    def misfit(self, stage: Stage) -> None:
        self.guess(
            f"The inputs or outputs in {stage.file} are not those of the stages before it. Either "
            f"XLA split the module across devices, or the folder holds files of two runs. In that "
            f"case, {START_AFRESH.lower()}",
            f"the signature changes at stage {self.title(stage)}, as if in files of two runs",
        )

    def _finish(self, dumps: Sequence[Dumped]) -> Iterator[Stage]:
        run = self._run
        if not dumps:
            self.guess(f"This module has no HLO to check: {NOT_TEXT}.", "it has no HLO in text")
            return
        self._optimised = self.stages[-1]
        if not dumps[-1].is_last:
            self.guess(
                f"The dump ends at {dumps[-1].path.name}, before the optimised HLO, so the later "
                "passes are unchecked. The compile may have failed, or may still be running.",
                "the dump ends before the optimised HLO",
            )
        elif dumps[-1].backend not in ("", "cpu") or run.named(".ptx"):
            self.out_of_scope.append("the kernels of a GPU or another accelerator")
        elif not run.clash:
            yield from add_kernels(self, dumps[-1].path, run)
