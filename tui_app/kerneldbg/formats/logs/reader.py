"""A pass log as one trace, with a stage for each dump."""

import itertools
import re
import threading
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NoReturn

from kerneldbg.compilers.phases import DIALECTS, phase_of
from kerneldbg.errors import InputError, NotRunnableError, Suggestion
from kerneldbg.formats.logs import elided, excerpt, faults
from kerneldbg.formats.logs.calls import Calls
from kerneldbg.formats.logs.dumps import Dump, Splitter
from kerneldbg.formats.logs.headers import HEADER, OPENING, Header
from kerneldbg.formats.logs.history import History
from kerneldbg.formats.logs.launches import ModelLauncher
from kerneldbg.formats.logs.lineage import Lineages
from kerneldbg.formats.logs.listing import listing_of
from kerneldbg.formats.logs.machine import MachineCode
from kerneldbg.formats.logs.translation import Translator, elided_footprint
from kerneldbg.formats.logs.versions import Sighting, Version
from kerneldbg.formats.npz import Archive
from kerneldbg.formats.prefixes import without_prefixes
from kerneldbg.formats.source import ReadOptions, Source
from kerneldbg.trace.stage import Phase, Stage, failing
from kerneldbg.trace.trace import Trace
from kerneldbg.translate.running.routines import ROUTINES

# One call of `more` ends after this many dumps, or this many characters.
BATCH_DUMPS, BATCH_CHARACTERS = 40, 1 << 19
_TREE_FILE = re.compile(r"((?:\d+[_-])+).*\.(?:mlir|ll)")
_HOST = NotRunnableError("it is host code, which launches kernels")
_ASSEMBLY = NotRunnableError("it is machine code, which is out of scope as assembly is")
_ASIDE = NotRunnableError("it is of a module that a pass compiles to work out constants")
_NO_FUNCTION = NotRunnableError("it shows no function")
HUGE_BYTES = 150_000_000
# Reading and compiling so many lines takes as long as all the rest of a check.
LINES_A_CHECK = 150


def recognises(head: str) -> bool:
    return "IR Dump" in head and bool(HEADER.search("".join(without_prefixes([head], OPENING))))


def read(source: Source, options: ReadOptions) -> list[Trace]:
    return [Log(source.stem, source.name, [source], options)]


def tree_files(files: Sequence[Path]) -> list[Path]:
    """The files that hold one dump each, in the order in which the compiler numbered them."""
    numbered = sorted(
        ([int(each) for each in re.findall(r"\d+", name[1])], file)
        for file in files
        if (name := _TREE_FILE.fullmatch(file.name)) and HEADER.match(Source.at(file).head)
    )
    return [file for _, file in numbered]


def read_tree(folder: Path, files: Sequence[Path], options: ReadOptions) -> "Log":
    return Log(folder.resolve().name, str(folder), files, options)


class Log(Trace):
    """It grows as the file is indexed, and learns a stage's reference when that is asked for."""

    def __init__(
        self, name: str, path: str, sources: Sequence[Source | Path], options: ReadOptions
    ) -> None:
        super().__init__(name, path)
        # As for a series, those that were saved with a reduced step.
        self.inputs: Archive | None = None
        self._splitter = Splitter()
        self._history = History()
        self._calls = Calls()
        self._machine_code = MachineCode()
        self._dumps = self._splitter.dumps(sources)
        self._lineages = Lineages(Translator(options, self._history, self.more))
        self.constants = self._lineages.translator.constants
        self._indexing = threading.Lock()
        self._showing: dict[Sighting, Stage] = {}
        self._stage_of: dict[Version, Stage] = {}
        self._version_of: dict[Stage, Version] = {}
        # For a function's first reference in the log, the source that takes its place.
        self._replaced: dict[Stage, Stage] = {}
        self._launchers: dict[Version, ModelLauncher] = {}
        self._phases: dict[Stage, Phase] = {}
        self.complete = False
        self.more()
        if not self.stages:
            raise InputError(f"{path}: line 1: no header in this log is followed by a dump")
        first = next(iter(self._showing)).dump.header
        self._unchecked_start = _unchecked_start(first) if first.follows_a_pass else None
        if self._unchecked_start:
            self.findings.insert(0, self._unchecked_start)
            self.suggestions.append(Suggestion("source"))

    @property
    def bytes(self) -> int:
        """Of the dumps that have been indexed."""
        return self._splitter.bytes

    @property
    def is_huge(self) -> bool:
        return self.bytes >= HUGE_BYTES

    def effort(self, form: Stage) -> float:
        version = self._version_of.get(form)
        return 1 + (len(version.symbol.lines) / LINES_A_CHECK if version else 0)

    @property
    def kernels(self) -> list[str]:
        """The names of its functions that are not host code, in order of appearance."""
        return list(dict.fromkeys(each.function for each in self._version_of if not each.host))

    def first_reference(self, kernel: str) -> Stage | None:
        """The earliest stage in which that function has code to run."""
        versions = (each for each in self._stage_of if each.symbol.name == kernel)
        references = (self._lineages.of(each).reference for each in versions)
        return next((self._stage_of[each] for each in references if each), None)

    def beginnings(self) -> Iterator[Stage]:
        yield from (each for each in self.sources.values() if each.level != "recorded")
        yield from filter(None, map(self.first_reference, self.kernels))

    def update(self, first: Stage, updated: Collection[int]) -> None:
        """Makes outputs of the arguments at these positions, in `first` and its later forms."""
        self._lineages.updated[self._version_of[first]] = updated

    def precede(self, first: Stage, source: Stage) -> None:
        self._replaced[first] = source
        super().precede(first, source)

    def vouch(self, first: Stage, source: Stage) -> None:
        super().vouch(first, source)
        self.findings = [each for each in self.findings if each != self._unchecked_start]
        self.suggestions = [each for each in self.suggestions if each.option != "source"]

    def more(self) -> bool:
        with self._indexing:
            if self.complete:
                return False
            size = 0
            try:
                for count, (dump, text) in enumerate(self._dumps, 1):
                    if self._machine_code.shown_by(dump.header, text):
                        self._add_unread(dump, _ASSEMBLY, is_assembly=True)
                    elif dump.tear:
                        self._add_unread(dump, NotRunnableError(dump.tear))
                    else:
                        self._add(self._history.add(dump, text), text)
                    if elided.MARK in text:
                        self.constants.learn_blobs(text)
                        self.note(elided.FINDING)
                    for name, routine in ROUTINES.items():
                        if dump.header.language == "mlir" and name in text:
                            self.note(routine.finding)
                    if count == BATCH_DUMPS or (size := size + len(text)) > BATCH_CHARACTERS:
                        return True
            except InputError as error:
                if not self.stages:
                    raise
                self.unread.append(str(error))
            self._finish()
            return True

    def _finish(self) -> None:
        errors = [each for each in self._splitter.pending if each.severity == "error"]
        if errors and not any(each.dump.header.failed for each in self._showing):
            self.guess(f"After the last dump, {faults.reported(errors[0])}")
        for finding in self._splitter.damage.findings.values():
            self.guess(finding)
        self.complete = True

    def _add(self, sighting: Sighting, text: str) -> None:
        header, subject = sighting.dump.header, sighting.subject
        parts = tuple(
            self._shows(self._stage(sighting, each), each)
            for each in sighting.changed
            if each is not subject and each.symbol.kind == "kernel"
        )
        stage = self._stage(sighting, subject)
        stage = replace(stage, unchanged=sighting.unchanged, parts=parts, file=sighting.dump.file)
        if header.failed:
            fail = partial(self._fail, sighting)
            stage = replace(stage, build=fail, same_as=None, host=False, note="The pass failed")
        if subject:
            self._shows(stage, subject)
        self._calls.add(sighting.changed, self._history.functions)
        for diagnostic in sighting.dump.diagnostics:
            if diagnostic.severity == "error" and not header.failed:
                self.note(f"In {header.title}, {faults.reported(diagnostic)}")
        parent = self._showing[sighting.parent] if sighting.parent else None
        # A dump with no new code cannot be in a new dialect, and is spared the search for one.
        self._place(
            stage,
            parent,
            Header(header.language, "") if sighting.aside else header,
            text * bool(sighting.changed),
        )
        self._showing[sighting] = self.add(stage, parent, stage)

    def _place(self, stage: Stage, parent: Stage | None, header: Header, text: str) -> None:
        """A function that is new to the log has come as far as the compile has."""
        if not parent and self.given and self.phase(self.given[-1]).rank >= len(DIALECTS):
            parent = self.given[-1]
        before = self.phase(parent) if parent else Phase()
        self._phases[stage] = phase_of(header.language, header.name, text, before)

    def phase(self, stage: Stage) -> Phase:
        return self._phases.get(stage, Phase())

    def _add_unread(self, dump: Dump, why: NotRunnableError, is_assembly: bool = False) -> None:
        """A stage that is shown, but takes no place in any function's history."""
        sighting = Sighting(dump, "")
        stage = replace(
            self._stage(sighting, None),
            level="asm" if is_assembly else dump.header.language,
            build=failing(why),
            host=is_assembly,
            unchanged=dump.header.omitted,
            file=dump.file,
        )
        self._place(stage, self.given[-1] if self.given else None, dump.header, "")
        self._showing[sighting] = self.add(stage, self.given[-1] if self.given else None, stage)

    def _stage(self, sighting: Sighting, version: Version | None) -> Stage:
        header = sighting.dump.header
        render = partial(listing_of, sighting, version)
        if not version:
            why = _ASIDE if sighting.aside else _NO_FUNCTION
            return Stage(header.title, header.language, render, failing(why), host=True)
        host = version.symbol.kind == "host"
        runs_mlir = header.language == "mlir" and not (host or header.failed)
        return Stage(
            header.title,
            header.language,
            render,
            failing(_HOST) if host else partial(self._lineages.code, version),
            note=version.symbol.name,
            function=version.symbol.name,
            host=host,
            foreign=not host,
            same_as=self._stage_of.get(version),
            with_poison=partial(self._lineages.with_poison, version) if runs_mlir else None,
            updating=partial(self._updating, sighting, version) if runs_mlir else None,
            read_graph=partial(self._lineages.graph, version) if runs_mlir else None,
            excerpt=partial(self._excerpt, version),
        )

    def _excerpt(self, version: Version) -> str:
        if version.dump.header.language == "llvm":
            return excerpt.llvm_alone(version)
        # What it calls, and its workgroup counts, may first be shown in a later dump.
        self.drain()
        return excerpt.mlir_alone(version, self._lineages.translator, [*self._showing])

    def _updating(self, sighting: Sighting, version: Version, updated: Collection[int]) -> Stage:
        build = partial(self._lineages.code, version, updated)
        with_poison = partial(self._lineages.with_poison, version, updated)
        stage = self._stage(sighting, version)
        return replace(stage, build=build, with_poison=with_poison, same_as=None)

    def _shows(self, stage: Stage, version: Version) -> Stage:
        self._stage_of.setdefault(version, stage)
        self._version_of[stage] = version
        return stage

    def _fail(self, sighting: Sighting) -> NoReturn:
        """A failure is dumped again for each enclosing pass, but only the first has the error."""
        sightings = [*self._showing]
        backwards = sightings[sightings.index(sighting) :: -1]
        failures = itertools.takewhile(lambda each: each.dump.header.failed, backwards)
        reports = (report for each in failures for report in each.dump.diagnostics)
        errors = (each for each in reports if each.severity == "error")
        raise faults.invalid(sighting.dump, next(errors, None))

    def settle(self, stage: Stage) -> None:
        if not (version := self._version_of.get(stage)) or stage.host:
            return
        if version.dump.header.failed or stage in self._adopted:
            return
        for launcher in [*self._launchers.values()]:
            if launched := launcher.sole_reference(version):
                self.graph.nodes[stage]["reference"] = launched
                return
        lineage = self._lineages.of(version)
        if not lineage.reference:
            return
        reference = self._stage_of[lineage.reference]
        own = self.sources.get(stage) or self._replaced.get(reference, reference)
        self.graph.nodes[stage]["reference"] = own
        if lineage.restart:
            self.note(
                f"Stage {self.title(reference)} {lineage.restart} @{reference.function}, so "
                "it is a new reference, which only a caller can tie to the stages before it."
            )

    @property
    def lacks_constants(self) -> bool:
        return elided.FINDING in self.findings

    def restart_if_folded(self, before: Stage, stage: Stage) -> None:
        old, new = self._version_of[before], self._version_of[stage]
        if new.dump.header.language == "mlir" and elided_footprint(old) != elided_footprint(new):
            self._lineages.restart_after_fold(new)
            self._adopted.clear()

    def launcher(self, stage: Stage) -> ModelLauncher | None:
        version = self._version_of.get(stage)
        if not (version and any(each.symbol.detached for each in version.history())):
            return None
        while self._history.awaits_layouts and self.more():
            pass
        for model in [*self._history.models.values()]:
            if model not in self._launchers:
                stages = self._stage_of, self._version_of
                included = self._calls.included(model)
                self._launchers[model] = ModelLauncher(
                    model, included, self._lineages, *stages, self.note
                )
            if self._launchers[model].serves(version):
                return self._launchers[model]
        return None

    def joined(self, stage: Stage) -> Sequence[Stage]:
        version = self._version_of.get(stage)
        included = self._calls.included(version) if version and version.printed else ()
        new = [
            each
            for each in included
            if each.previous and each.previous.symbol.awaits_layout > each.symbol.awaits_layout
        ]
        # A comparison through layouts that have no padding leaves nothing unseen.
        of = self._lineages.of
        doubtful = [each for each in new if of(each).is_padded or not of(each).layouts]
        return sorted((self._stage_of[each] for each in doubtful or new), key=self.position)

    def earlier(self, stage: Stage) -> Stage | None:
        if not (version := self._version_of.get(stage)):
            return super().earlier(stage)
        return self._stage_of.get(version.previous) if version.previous else None

    def first_unplaced(self, form: Stage) -> Stage | None:
        version = self._version_of.get(form)
        first = version and self._lineages.first_unplaced(version)
        return self._stage_of.get(first) if first else None

    def includes(self, stage: Stage) -> Sequence[Stage]:
        version = self._version_of.get(stage)
        included = self._calls.included(version) if version else ()
        return [self._stage_of[each] for each in included if each in self._stage_of]

    def _is_step(self, form: Stage) -> bool:
        version = self._version_of.get(form)
        return self._calls.is_step(version) if version else super()._is_step(form)


def _unchecked_start(first: Header) -> str:
    flag = "-print-before-all" if first.language == "llvm" else "--mlir-print-ir-before-all"
    return (
        f"The first dump comes after {first.name}, so that pass and any before it are unchecked. "
        f"Make the log with {flag} too, or give the compiler's input with --source."
    )
