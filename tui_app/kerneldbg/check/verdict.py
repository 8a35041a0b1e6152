"""From the results of its stages to the verdict on a trace."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from kerneldbg.check.blame import Blame
from kerneldbg.check.findings import remarks, verified
from kerneldbg.check.result import PENDING, SKIPPED, Result
from kerneldbg.check.spans import unspanned
from kerneldbg.errors import Suggestion
from kerneldbg.phrases import counted
from kerneldbg.trace.stage import Stage
from kerneldbg.trace.trace import Trace

Verdict = Literal["pass", "fail", "unknown"]
VERDICTS = ("fail", "unknown", "pass")


def overall(trace: Trace, stage: Stage, own: Result, results: Mapping[Stage, Result]) -> Result:
    """The result of a stage that changed several functions: its own, unless another's says more."""
    for part in stage.parts:
        if (result := results[part]).fails and not own.fails:
            return replace(result, reason=f"@{part.function}: {result.reason}")
    for caller in stage.parts if own.status == "not_run" else ():
        if (result := results[caller]).status == "match" and stage in trace.includes(caller):
            return replace(result, reason=f"as called by @{caller.function}: {result.reason}")
    return own


@dataclass(frozen=True)
class Report(Blame):
    @property
    def unchecked(self) -> list[Stage]:
        """The stages with a step that no comparison spans, in any function that they changed."""
        steps = set(unspanned(self.trace, self.own))
        return [each for each in self.trace.stages if not steps.isdisjoint((each, *each.parts))]

    @property
    def doubt(self) -> str:
        """Why the trace cannot pass although nothing fails, if it cannot."""
        if self.interrupted:
            return "the check was interrupted"
        if not self.trace.complete:
            return "the rest of the file has not been read"
        if self.trace.doubt:
            return self.trace.doubt
        if found := self.gaps:
            return found[0].cause
        forms = [each for each in self.trace.forms() if each.level != "asm" and not each.host]
        compared = any(self.own(each).status == "match" for each in forms)
        # Each stage of a manifest's case answers a question that no later one does.
        for stage in self.trace.given if self.trace.case else () if compared else forms:
            if (result := self.own(stage)).status == "not_run":
                return f"stage {self.trace.title(stage)} was not run: {result.reason}"
        if not compared:
            repeats = self.trace.stages[1:]
            if repeats and all(each.same_as and not each.parts for each in repeats):
                return "no later stage changes the code"
            return "there was nothing to compare"
        return "the result rests on a guess" if self.trace.guesses else ""

    @property
    def suggestions(self) -> list[Suggestion]:
        """What might make an unknown verdict known, the likeliest first."""
        if self.verdict != "unknown":
            return []
        found = [cure for gap in self.gaps for cure in gap.suggestions]
        # A first stage is no step, and so lies in no gap.
        found = found or [cure for e in self.trace.forms() for cure in self.own(e).suggestions]
        return list(dict.fromkeys([*found, *self.trace.suggestions]))

    @property
    def verdict(self) -> Verdict:
        if self.first_bad:
            return "fail"
        return "unknown" if self.doubt else "pass"

    @property
    def headline(self) -> str:
        if bad := self.first_bad:
            if self.interrupted and PENDING in map(self.own, self._before(bad)):
                wrong = f"{self.trace.title(bad)}{self.place(bad)}"
                return f"stage {wrong} is wrong; interrupted before all earlier ones were checked"
            cure = f"; {cure}" if (cure := self.trace.undumped.get(bad)) else ""
            cure += f", by {remedy.names[0]}" if (remedy := self.remedy) else ""
            return f"first wrong stage: {self.trace.title(bad)}{self.place(bad)}{cure}"
        return f"unknown: {doubt}" if (doubt := self.doubt) else "every stage that ran matches"

    def _before(self, stage: Stage) -> list[Stage]:
        position = self.trace.position
        return [each for each in self.trace.forms() if position(each) < position(stage)]

    @property
    def skipping(self) -> str:
        """What the verdict leaves open, if stages were skipped."""
        skipped = {self.trace.position(e) for e in self.trace.forms() if self.own(e) is SKIPPED}
        return bool(skipped) * (
            f"--bisect skipped code in {counted(len(skipped), 'stage')}, so it can miss a fault "
            "that a later pass hides. Without it, every stage is run."
        )

    @property
    def findings(self) -> list[str]:
        found = [*verified(self), *filter(None, [self.skipping]), *remarks(self)]
        return list(dict.fromkeys(found))

    @property
    def has_effects(self) -> bool:
        return any(self.own(stage).examples for stage in self.stages_and_parts)


def worst_first(reports: Iterable[Report]) -> Iterator[Report]:
    """A dump's modules that fail come first, then the unknown. All else keeps its order."""
    for are_modules, group in itertools.groupby(reports, lambda each: each.trace.is_module):
        if are_modules:
            yield from sorted(group, key=lambda each: VERDICTS.index(each.verdict))
        else:
            yield from group


def unread(reports: Sequence[Report]) -> list[str]:
    """The lines of their files that could not be read. The traces of one file share a list."""
    by_file = {report.trace.path: report.trace.unread for report in reports}
    return [message for messages in by_file.values() for message in messages]


def exit_status(reports: Sequence[Report]) -> int:
    if unread(reports):
        return 2
    verdicts = {report.verdict for report in reports}
    if "fail" in verdicts:
        return 1
    return 3 if "unknown" in verdicts else 0
