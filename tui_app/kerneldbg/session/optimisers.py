"""Finds the optimisers of ONNX Runtime that make a stage wrong, by trying it without them."""

import bisect
import contextlib
import functools
import threading
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from kerneldbg.check.request import Request
from kerneldbg.check.result import Remedy, Result
from kerneldbg.check.settings import Settings
from kerneldbg.compilers.onnxruntime.setting import LEVELS, WORKER, require_installed
from kerneldbg.errors import CancelledError, InputError, KerneldbgError
from kerneldbg.formats import onnx
from kerneldbg.formats.load import load, source_at
from kerneldbg.formats.onnx.levels import Levels
from kerneldbg.formats.source import ReadOptions
from kerneldbg.native.host import Host
from kerneldbg.phrases import listed
from kerneldbg.session.checker import Checker
from kerneldbg.trace.stage import Stage
from kerneldbg.trace.trace import Trace


def levels_of(
    path: str, options: ReadOptions, settings: Settings, keep: Path | None = None
) -> Levels:
    """`keep` is a folder for the models that are made."""
    require_installed()
    source = source_at(path)
    if not source.path or source.path.is_dir():
        raise InputError(f"{source.name}: ONNX Runtime needs one model, in a file of its own")
    if not onnx.recognises(source.start):
        # The usual reading has the best word for what is wrong with it.
        load(path, options, lazily=True)
        raise InputError(f"{source.name}: it is no ONNX model, so ONNX Runtime cannot optimise it")
    if source.path.suffix.lower() in (".gz", ".xz"):
        raise InputError(f"{source.name}: ONNX Runtime cannot open it until it is decompressed")
    resources = settings.resources
    with contextlib.closing(Host(WORKER, threading.Event(), resources.timeout)) as host:
        return Levels(source, options, host, resources.threads, keep)


def model_of(trace: Trace) -> str:
    """The path of its first model."""
    if isinstance(trace, Levels):
        raise InputError("these are ONNX Runtime's levels already")
    if not (stage := next((each for each in trace.given if each.level == "onnx"), None)):
        raise InputError(f"{trace.name} is no ONNX model, so ONNX Runtime cannot optimise it")
    folder = source_at(trace.path).path
    return str(folder / (stage.file or trace.file)) if folder and folder.is_dir() else trace.path


def narrowed(checker: Checker, trace: Levels, stage: Stage, result: Result) -> Result:
    """The result of the first stage that fails, with what to do about it."""
    if stage in trace.settings and trace.settings[stage].level != "exported":
        result = _Search(checker, trace, stage).concluded(result)
    if stage in trace.runs and result.status == "differs":
        result = result.noting(
            f"The fault is in a kernel: stage {trace.title(stage)} does not give what the graph "
            f"of stage {trace.title(trace.reference(stage))} means."
            if (graph := trace.parent(stage)) and graph.graph and stage is not trace.last
            else f"The graph that stage {trace.title(stage)} runs was not read, "
            "so the fault may be in that graph or in a kernel."
        )
    return result


class _Search:
    def __init__(self, checker: Checker, trace: Levels, stage: Stage) -> None:
        self._checker, self._trace, self._stage = checker, trace, stage
        self._host = checker.runner.host(WORKER)
        self._judged = functools.cache(self._judge)
        self._tried = functools.cache(self._try)

    def concluded(self, result: Result) -> Result:
        trace, disabled = self._trace, tuple[str, ...]()
        # A higher level may have another optimiser that makes the same mistake.
        targets = dict.fromkeys(self._targets())
        for target in targets:
            while self._tried(target, disabled).fails and (name := self._culprit(target, disabled)):
                disabled = (*disabled, name)
            if not disabled:
                return result.noting(self._acquittal())
        mended = [each for each in targets if self._tried(each, disabled).status == "match"]
        setting = trace.setting(self._stage, disabled)
        remedy = Remedy(
            disabled, setting.level, setting.argument, tuple(map(trace.position, mended))
        )
        left = [trace.title(each) for each in targets if each not in mended]
        sentences = [
            f"Optimiser: {disabled[0]} makes stage {trace.title(self._stage)} wrong.",
            f"So {'do' if disabled[2:] else 'does'} {listed(disabled[1:])}, once that is off."
            * bool(disabled[1:]),
            f"Pass {setting.argument} to InferenceSession.",
            f"We tried that, and it mends {listed([trace.title(each) for each in mended])}."
            * bool(mended),
            f"It is not shown to mend {listed(left)}." * bool(left),
        ]
        return replace(result, remedy=remedy).noting(" ".join(filter(None, sentences)))

    def _acquittal(self) -> str:
        if (names := self._names(self._stage, ())) and self._tried(self._stage, names).fails:
            return "No optimiser is at fault: it fails with all of them turned off."
        return "The fault could not be narrowed to an optimiser."

    def _names(self, target: Stage, disabled: tuple[str, ...]) -> tuple[str, ...]:
        known = self._trace.optimisers(self._host, self._trace.setting(target, disabled))
        return tuple(each for each in known if each not in disabled)

    def _targets(self) -> Iterator[Stage]:
        """The stage, the graphs of higher levels, and the run that users get by default."""
        trace, order = self._trace, list(LEVELS)
        own = order.index(trace.settings[self._stage].level)
        yield self._stage
        for each, setting in trace.settings.items():
            if each not in trace.runs and order.index(setting.level) > own:
                yield each
        yield trace.last

    def _culprit(self, target: Stage, disabled: tuple[str, ...]) -> str | None:
        """The one that breaks `target`, as they are turned on in order."""
        names = self._names(target, disabled)

        def fails(count: int) -> bool:
            return self._tried(target, (*disabled, *names[count:])).fails

        count = bisect.bisect_left(range(len(names)), True, key=fails)
        return names[count - 1] if count else None

    def _try(self, target: Stage, disabled: tuple[str, ...]) -> Result:
        """A graph that we cannot run is left to ONNX Runtime."""
        trace, setting = self._trace, self._trace.setting(target, disabled)
        if target not in trace.runs:
            result = self._judged(trace.optimised(self._host, setting))
            if result.status != "not_run":
                return result
        return self._judged(trace.run_of(setting))

    def _judge(self, stage: Stage) -> Result:
        try:
            judge = self._checker.judge(self._trace, self._trace.reference(self._trace.exported))
            return judge.judge(stage, stage.build(), Request())[0]
        except CancelledError:
            raise
        except KerneldbgError as error:
            return Result.of(error)
