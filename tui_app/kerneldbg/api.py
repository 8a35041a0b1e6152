"""The Python API: a thin face on a session, which hands out none of the session's own objects."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from kerneldbg import files, limits
from kerneldbg.check.result import Status
from kerneldbg.check.settings import Settings
from kerneldbg.check.verdict import Verdict
from kerneldbg.errors import InputError, InvalidError
from kerneldbg.formats.kd import reader as kd
from kerneldbg.formats.npz import Archive, load_archive
from kerneldbg.formats.source import ReadOptions, Source
from kerneldbg.ir.program import Program
from kerneldbg.ir.steps import Step
from kerneldbg.lower.base import Pass
from kerneldbg.lower.pipeline import Pipeline
from kerneldbg.lower.rewriting import parse_rewrites, rewritten
from kerneldbg.lower.user_passes import as_pass, verified
from kerneldbg.native.shared import Array, exact_dtype
from kerneldbg.phrases import listed
from kerneldbg.report import explanation
from kerneldbg.report.culprit import site_json
from kerneldbg.report.text import as_lines
from kerneldbg.session import Session, extracts, reduction
from kerneldbg.session.explaining import explain
from kerneldbg.session.failure import failure_report, raise_own_fault
from kerneldbg.session.opening import opened
from kerneldbg.text import one_line
from kerneldbg.trace import stage as inner
from kerneldbg.trace import trace as traces

File = str | os.PathLike[str]
Arrays = File | Mapping[str, ArrayLike] | Sequence[ArrayLike]


@contextlib.contextmanager
def _deep_recursion() -> Iterator[None]:
    """Trees are walked recursively. The limit is the caller's, so it is put back."""
    before = sys.getrecursionlimit()
    sys.setrecursionlimit(max(before, limits.RECURSION))
    try:
        yield
    finally:
        sys.setrecursionlimit(before)


@dataclass(frozen=True)
class Stage:
    """One step of a trace."""

    index: int
    name: str
    level: inner.Level
    _stage: inner.Stage = field(repr=False)

    @property
    def program(self) -> Program | None:
        """Its expressions, if its level is `expr`."""
        return self._stage.program

    @property
    def text(self) -> str:
        """What `kerneldbg show` prints."""
        with _deep_recursion():
            return self._stage.listing.text


@dataclass(frozen=True)
class Culprit:
    """The first wrong value of the first wrong stage, as `check --json` gives it."""

    value: str
    op: str
    line: int | None
    source: str | None


@dataclass(frozen=True)
class Report:
    """What a check found. It prints as `kerneldbg check` does."""

    verdict: Verdict
    first_bad: Stage | None
    # Those of the trace, then those of any lowering. `statuses` has one entry for each.
    stages: tuple[Stage, ...]
    statuses: tuple[Status, ...]
    findings: tuple[str, ...]
    # Why the verdict is not `pass`, or "" if it is.
    explanation: str
    _text: str = field(repr=False)
    # The optimisers of ONNX Runtime that are at fault, as its `disabled_optimizers` takes them.
    optimisers: tuple[str, ...] = ()
    culprit: Culprit | None = None

    def __str__(self) -> str:
        return self._text


class Trace:
    """The stages of one compilation, from `load` or `parse`. It holds no process and no file."""

    def __init__(self, trace: traces.Trace, inputs: Archive | None = None) -> None:
        self._trace, self._inputs = trace, inputs

    @property
    def name(self) -> str:
        return self._trace.name

    @property
    def stages(self) -> tuple[Stage, ...]:
        return tuple(map(self._public, self._trace.stages))

    def __getitem__(self, key: int | str) -> Stage:
        """The stage with this index or name."""
        return self._public(self._trace.find(str(key)))

    def __iter__(self) -> Iterator[Stage]:
        return iter(self.stages)

    @_deep_recursion()
    def add(self, kernel: Program | str, name: str = "added", *, after: int | str = -1) -> Stage:
        """Adds a program, or the last stage of `.kd` text, which should equal the stage `after`."""
        stage = inner.Stage.of(name, _program(kernel))
        return self._public(self._trace.add(stage, self._trace.find(str(after))))

    @_deep_recursion()
    def apply(
        self, rule: str | Callable[[Program], Program] | Pass | type[Pass], *, after: int | str = -1
    ) -> Stage:
        """Adds a stage for each rule in a string, or for a pass of one's own. Returns the last.

        If one of them refuses or raises, so does this, and nothing is added.
        """
        name = getattr(rule, "__name__", type(rule).__name__)
        steps: list[Step] = (
            parse_rewrites(rule) if isinstance(rule, str) else [as_pass(rule, name, Program)]
        )
        parent = self._trace.find(str(after))
        self._trace.extend(rewritten(self._trace, parent, steps), parent)
        return self[-1]

    @_deep_recursion()
    def check(
        self,
        *,
        pipeline: str | None = None,
        full: bool = False,
        seed: int = 0,
        bisect: bool = False,
    ) -> Report:
        """As `kerneldbg check`. With a `pipeline`, the last stage's lowering is checked too."""
        trace = self._trace
        with self._session(pipeline, full, seed) as session:
            session.bisects = bisect
            report = session.check_all(trace)
            raise_own_fault(report)
            bad = report.first_bad
            culprit = session.culprit(trace, bad) if bad else None
            return Report(
                report.verdict,
                self._public(bad) if bad else None,
                self.stages,
                tuple(report[each].status for each in trace.stages),
                tuple(report.findings),
                failure_report(session, trace, bad) if bad else report.doubt,
                "\n".join(one_line(line) for line, _ in as_lines(report)),
                report.remedy.names if report.remedy else (),
                Culprit(**site_json(culprit, culprit.stage)) if culprit else None,
            )

    @_deep_recursion()
    def explain(
        self, stage: int | str | None = None, *, at: Sequence[int] | None = None, seed: int = 0
    ) -> str:
        """What `kerneldbg explain` prints. By default it is of the first wrong stage."""
        chosen = None if stage is None else self._trace.find(str(stage))
        with self._session(None, seed=seed) as session:
            found = explain(session, self._trace, chosen, at)
        return "\n".join(map(one_line, explanation.as_lines(found)))

    @_deep_recursion()
    def run(
        self, stage: int | str = -1, *, values: Sequence[str] = (), seed: int = 0
    ) -> dict[str, Array]:
        """As `kerneldbg run`: the outputs of a stage, or else these `values`, by name."""
        chosen = self._trace.find(str(stage))
        names = [values] if isinstance(values, str) else values
        with self._session(None, seed=seed) as session:
            execution = session.run(chosen, case=self._trace.case, values=names)
        outputs = execution.named(self._trace.namer(chosen).file_names).outputs
        return {n: np.array(e.array[0]).view(exact_dtype(e.type)) for n, e in outputs.items()}

    @_deep_recursion()
    def reduce(
        self, output: File, stage: int | str | None = None, *, force: bool = False, seed: int = 0
    ) -> str:
        """As `kerneldbg reduce --output`. Returns the report, or the text of a `.kd` file."""
        trace, path, flags = self._trace, Path(output), ["--seed", str(seed)] * bool(seed)
        with self._session(None, seed=seed) as session:
            chosen = None if stage is None else trace.find(str(stage))
            chosen = reduction.failing_stage(session, trace, chosen)
            if extracts.applies(chosen) and path.suffix != ".kd":
                extracts.admit(path, force)
                made = extracts.extract(session, trace, chosen, flags=flags)
                made.save(path, force)
                return made.report
            text = reduction.reduce(session, trace, chosen, flags).text
        files.save({path: text}, force)
        return text

    @_deep_recursion()
    def open(self, *, pipeline: str | None = None) -> None:
        """Opens the app on it, and returns when the user quits."""
        if not (sys.stdout.isatty() and os.isatty(0)):
            raise InputError("the app needs a terminal; under pytest, pass -s")
        from kerneldbg.ui.app import Debugger

        with self._session(pipeline) as session:
            app = Debugger(lambda: (session, [self._trace]))
            app.run()
        if app.failure:
            raise app.failure

    @contextlib.contextmanager
    def _session(
        self, pipeline: str | None, full: bool = False, seed: int = 0
    ) -> Iterator[Session]:
        """Its workers end with it, and so do the lowerings that it hung on the trace."""
        trace = self._trace
        passes = Pipeline() if pipeline is None else Pipeline.parse(pipeline)
        with Session(
            Settings(seed=seed, full=full, pipeline=passes, archive=self._inputs)
        ) as session:
            own = set(trace.stages)
            try:
                if pipeline is not None:
                    session.lower(trace, trace.last)
                yield session
            finally:
                if lowered := [each for each in trace.stages if each.source and each not in own]:
                    trace.remove(lowered)

    def _public(self, stage: inner.Stage) -> Stage:
        return Stage(self._trace.position(stage), stage.name, stage.level, stage)


@_deep_recursion()
def load(
    path: File,
    trace: str | None = None,
    *,
    source: File | None = None,
    inputs: Arrays | None = None,
    dims: Mapping[str, int] | None = None,
    onnxruntime: bool = False,
    keep_models: File | None = None,
) -> Trace:
    """Reads any PATH that the commands take. `trace` picks one of several by name.

    `source` is as `--source`. `inputs` is an `.npz`, or arrays by name or in order.
    `dims` sizes named dimensions, as `--dim` does. `onnxruntime` and `keep_models` are as
    the options of those names.
    """
    archive = None if inputs is None else _archive(inputs)
    for name, size in (dims := dims or {}).items():
        if not isinstance(size, int | np.integer) or size < 0:
            raise InputError(f"dims: the size of {name} is {size!r}, which is no count")
    options = ReadOptions(archive=archive, dims={name: int(size) for name, size in dims.items()})
    with Session(Settings(archive=archive), options) as session:
        found = opened(
            session,
            [os.fspath(path)],
            trace,
            source=None if source is None else os.fspath(source),
            onnxruntime=onnxruntime,
            keep_models=None if keep_models is None else Path(keep_models),
        )
        found = list(session.taking_inputs(found))
    if found[1:]:
        names = listed([each.name for each in found])
        raise InputError(f"{path}: it holds {len(found)} traces; trace= picks one of {names}")
    if found[0].unread:
        raise InputError(found[0].unread[0])
    return Trace(found[0], session.settings.archive)


def _archive(inputs: Arrays) -> Archive:
    if isinstance(inputs, str | os.PathLike):
        return load_archive(Path(inputs), limits.MEMORY_BYTES)
    named = inputs if isinstance(inputs, Mapping) else {f"arr_{n}": a for n, a in enumerate(inputs)}
    return Archive("inputs", {name: np.array(each) for name, each in named.items()})


@_deep_recursion()
def parse(text: str, name: str = "kernel") -> Trace:
    """Reads `.kd` text."""
    return Trace(kd.read(Source(name, data=text.encode()), ReadOptions())[0])


def assert_equivalent(
    first: Trace | Program | str,
    *others: Program | str,
    pipeline: str | None = None,
    full: bool = False,
    seed: int = 0,
    bisect: bool = False,
) -> None:
    """Raises AssertionError, with the explanation, unless the verdict is `pass`.

    It takes one trace, or programs and `.kd` texts that should all equal the first.
    """
    __tracebackhide__ = True
    if isinstance(first, Trace):
        if others:
            raise InputError("a trace is checked alone; Trace.add gives it another stage")
        trace = first
    elif isinstance(first, str):
        trace = parse(first)
    else:
        trace = Trace(traces.Trace("kernel"))
        with _deep_recursion():
            trace._trace.add(inner.Stage.of("expected", _program(first)))
    for other in others:
        trace.add(other, "actual")
    report = trace.check(pipeline=pipeline, full=full, seed=seed, bisect=bisect)
    if report.verdict == "unknown":
        raise AssertionError(f"{trace.name} is not shown to be right: {report.explanation}")
    if report.verdict == "fail":
        raise AssertionError(report.explanation)


def _program(kernel: Program | str) -> Program:
    if not isinstance(kernel, Program | str):
        raise InputError(f"expected a Program or .kd text, not {type(kernel).__name__}")
    code = parse(kernel)[-1].program if isinstance(kernel, str) else kernel
    try:
        program: Program = verified(code, Program, "the program")
    except InvalidError as error:
        raise InputError(str(error)) from None
    return program
