"""From the results of its stages to the verdict on a trace."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from kerneldbg.check.result import Result
from kerneldbg.trace.stage import Stage
from kerneldbg.trace.trace import Trace

Verdict = Literal["pass", "fail", "unknown"]
PENDING = Result("not_run", "it has not been checked")


@dataclass(frozen=True)
class Report:
    trace: Trace
    results: Mapping[Stage, Result]

    def __getitem__(self, stage: Stage) -> Result:
        return self.results.get(stage, PENDING)

    @property
    def first_bad(self) -> Stage | None:
        return next((stage for stage in self.trace.stages if self[stage].fails), None)

    @property
    def doubt(self) -> str:
        """Why the trace cannot pass although nothing fails, if it cannot."""
        stages = [stage for stage in self.trace.stages if stage.level != "asm"]
        last = {self.trace.reference(stage): stage for stage in stages}.values()
        # Each stage of a manifest's case answers a question that no later one does.
        needed = [*self.trace.given, *last] if self.trace.case else last
        if stopped := next((stage for stage in needed if self[stage].status == "not_run"), None):
            return f"stage {self.trace.title(stopped)} was not run: {self[stopped].reason}"
        if not any(self[stage].status == "match" for stage in stages):
            return "there was nothing to compare"
        return "the result rests on a guess" if self.trace.guesses else ""

    @property
    def verdict(self) -> Verdict:
        return "fail" if self.first_bad else "unknown" if self.doubt else "pass"

    @property
    def headline(self) -> str:
        if self.first_bad:
            return f"first wrong stage: {self.trace.title(self.first_bad)}"
        return f"unknown: {self.doubt}" if self.doubt else "every stage that ran matches"

    @property
    def findings(self) -> list[str]:
        found = (finding for stage in self.trace.stages for finding in self[stage].findings)
        return list(
            dict.fromkeys([*self._verified(), *self._blame(), *self.trace.findings, *found])
        )

    def _blame(self) -> list[str]:
        bad = self.first_bad
        if bad and bad.level == "recorded" and self[self.trace.stages[1]].status == "match":
            return ["Our kernel and the reference agree. The recorded digest disagrees with both."]
        return []

    def _verified(self) -> list[str]:
        """Says what the matches amount to, reference by reference."""
        groups: dict[tuple[Stage, bool], list[Result]] = {}
        for stage in self.trace.stages:
            if self[stage].status == "match":
                groups.setdefault((self.trace.reference(stage), bool(stage.source)), []).append(
                    self[stage]
                )
        sentences = []
        for (reference, lowered), results in groups.items():
            least = min(results, key=lambda result: result.checked)
            claim = "stages match" if len(results) > 1 else "stage matches"
            count = f"{len(results)} {'lowering ' * lowered}{claim}"
            coverage = (
                least.coverage if least.checked == least.total else f"at least {least.coverage}"
            )
            sentences.append(
                f"Verified: {count} stage {self.trace.title(reference)}, on {coverage}."
            )
        return sentences
