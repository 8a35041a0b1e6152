"""The part of a session that lowers stages, and changes the passes that do so."""

import threading
from collections.abc import Sequence
from dataclasses import replace

from kerneldbg.check.result import Result
from kerneldbg.check.settings import Settings
from kerneldbg.errors import InputError, KerneldbgError
from kerneldbg.ir.listing import Listing
from kerneldbg.lower.base import Pass
from kerneldbg.lower.driver import lower
from kerneldbg.lower.pipeline import Pipeline
from kerneldbg.session.checker import Checker
from kerneldbg.trace.stage import Stage
from kerneldbg.trace.trace import Trace

_FORM_TITLES = {"llvm": "LLVM IR", "llvm-opt": "Optimised LLVM IR", "asm": "Assembly"}
LOWERED_FORMS = tuple(_FORM_TITLES)


class Lowerings:
    """It holds the checker and the results too, since a change of pipeline reaches both."""

    def __init__(self, settings: Settings) -> None:
        self.checker = Checker(settings)
        self.results: dict[Stage, Result] = {}
        # Results that come out of turn wait here, lest a late failure be taken for the first.
        self._early: dict[Stage, Result] = {}
        self._lowerings: dict[Stage, list[Stage]] = {}
        self._lowering = threading.RLock()
        # Every pass that could be on, and the positions of those that are off.
        self.passes, self.skipped = _with_defaults(self.settings.pipeline)

    @property
    def settings(self) -> Settings:
        return self.checker.settings

    @property
    def own_pipeline(self) -> str:
        """As `--pipeline` spells it, if it is not the default."""
        return "" if self.settings.pipeline == Pipeline() else str(self.settings.pipeline)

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
        """Turns one of `passes` off or on, as `set_passes` does."""
        return self.set_passes(self.passes, self.skipped ^ {number}, traces)

    def configured(self, number: int, options: str) -> Pass:
        """One of `passes`, given `name=value name=value`. Other options take their defaults."""
        if "{" in options or "}" in options:
            raise InputError(f"cannot read {options!r}: expected name=value name=value")
        items = [each.name for each in self.passes]
        items[number] += f"{{{options}}}"
        try:
            parsed = Pipeline.parse(",".join(items)).passes[number]
        except InputError as error:
            raise InputError(str(error).removeprefix("--pipeline: ")) from None
        return replace(self.passes[number], **parsed.options)

    def set_passes(
        self, passes: list[Pass], skipped: set[int], traces: Sequence[Trace]
    ) -> list[tuple[Trace, Stage]]:
        """Changes the pipeline, while no check is under way.

        Every lowering is forgotten. Returns the stages of `traces` that had one.
        """
        pipeline = Pipeline(tuple(p for n, p in enumerate(passes) if n not in skipped))
        with self._lowering:
            self.passes, self.skipped = passes, skipped
            self.checker.settings = replace(self.settings, pipeline=pipeline)
            lowered = [(t, s) for t in traces for s in self._lowerings if t.lowering(s)]
            stale = {stage for stages in self._lowerings.values() for stage in stages}
            for trace in traces:
                trace.remove(stale)
            self._lowerings.clear()
        # Expressions run through the pipeline, so their results go too.
        for stage in [each for each in self.results if each in stale or each.program]:
            del self.results[stage]
        self._early.clear()
        return lowered

    def linked(self, trace: Trace, stage: Stage, form: str) -> tuple[str, Listing]:
        """A title and a listing to show beside `stage`: where it came from, or what it becomes."""
        if stage.source:
            return f"Source: {trace.title(stage.source)}", stage.source.tree
        kernel = trace.reference(stage)
        if not stage.program and (trace.case or (stage.level, kernel.level) == ("llvm", "hlo")):
            return f"Source: {trace.title(kernel)}", kernel.tree
        if not stage.program:
            return "", Listing("text")
        if form in ("text", "outline"):
            listing = stage.listing if form == "text" else stage.tree
            return f"{form.capitalize()} of {trace.title(stage)}", listing
        title = f"{_FORM_TITLES[form]} of {trace.title(stage)}"
        if form != "llvm":
            return title, _form(self._lowered(stage), form).listing
        try:
            return title, Stage.of(
                form, self.settings.pipeline.compile(stage.program, shared=False)
            ).listing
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
