"""Which stages of a trace are at fault, by their results."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from kerneldbg.check.result import PENDING, Remedy, Result
from kerneldbg.check.spans import Gap, gaps
from kerneldbg.trace.stage import Stage
from kerneldbg.trace.trace import Trace


@dataclass(frozen=True)
class Blame:
    trace: Trace
    results: Mapping[Stage, Result]
    # For a stage with parts, the result of its own function.
    own_results: Mapping[Stage, Result] = field(default_factory=dict)
    interrupted: bool = False

    def __getitem__(self, stage: Stage) -> Result:
        return self.results.get(stage, PENDING)

    def own(self, stage: Stage) -> Result:
        return self.own_results.get(stage) or self[stage]

    @property
    def stages_and_parts(self) -> list[Stage]:
        return [each for stage in self.trace.stages for each in (stage, *stage.parts)]

    @property
    def first_bad(self) -> Stage | None:
        return next((stage for stage in self.trace.stages if self[stage].fails), None)

    def culprit(self, stage: Stage) -> Stage:
        """The part that makes `stage` fail, a callee before its caller, or else itself."""
        wrong = [each for each in (stage, *stage.parts) if self.own(each).fails]
        innermost = (each for each in wrong if set(wrong).isdisjoint(self.trace.includes(each)))
        return next(innermost, wrong[0] if wrong else stage)

    @property
    def faults(self) -> list[Stage]:
        """The first wrong form of each function in a log, unless a wrong callee explains it."""
        trace, wrong = self.trace, set[Stage | None]()
        firsts = []
        for form in trace.forms():
            if trace.earlier(form) in wrong:
                wrong.add(form)
            elif form.function and self.own(form).fails:
                wrong.add(form)
                firsts.append(form)
        own = [each for each in firsts if wrong.isdisjoint(trace.includes(each))]
        # A pass that fails is reported again by each that encloses it.
        return list({self._fault(each): each for each in reversed(own)}.values())[::-1]

    def _fault(self, form: Stage) -> Stage | str:
        return result.reason if (result := self.own(form)).status == "invalid" else form

    def place(self, stage: Stage) -> str:
        """The function that makes `stage` fail, and the callee that its pass changed, if one."""
        culprit, together = self.culprit(stage), (stage, *stage.parts)
        callees = [each for each in self.trace.includes(culprit) if each in together]
        callee = f" or its callee @{callees[0].function}" if len(callees) == 1 else ""
        return f" in @{culprit.function}{callee}" * bool(culprit.function)

    @property
    def suspects(self) -> list[Stage]:
        """The first bad stage, after those since the last good one that could not be run."""
        if not (bad := self.first_bad):
            return []
        found = [stage := self.culprit(bad)]
        if joined := self.trace.joined(stage):
            return list(joined)
        # An invalid stage of a log is known to be the first: the compiler accepted the others.
        if is_dumped(stage) and self[bad].status != "invalid":
            while (before := self.trace.earlier(stage)) and self.own(before).status == "not_run":
                found.append(stage := before)
        return found[::-1]

    @property
    def remedy(self) -> Remedy | None:
        return self[bad].remedy if (bad := self.first_bad) else None

    @property
    def gaps(self) -> list[Gap]:
        return gaps(self.trace, self.own)


def is_dumped(stage: Stage) -> bool:
    """Whether a compiler's pass made it, in a log or in a folder of graphs."""
    return bool(stage.function or (stage.graph and stage.file))
