"""From the results of its stages to the verdict on a trace."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from kerneldbg.check.result import Remedy, Result, Unreached
from kerneldbg.check.spans import Gap, gaps, unspanned
from kerneldbg.errors import Suggestion
from kerneldbg.phrases import counted, listed
from kerneldbg.trace.stage import Stage
from kerneldbg.trace.trace import Trace

Verdict = Literal["pass", "fail", "unknown"]
VERDICTS = ("fail", "unknown", "pass")
MOST_NAMED = 8
# More kernels than this share one line that says what was verified.
FEW_KERNELS = 3
PENDING = Result("not_run", "it has not been checked")
SKIPPED = Result("not_run", "--bisect skipped it")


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
class Report:
    trace: Trace
    results: Mapping[Stage, Result]
    # For a stage with parts, the result of its own function.
    own_results: Mapping[Stage, Result] = field(default_factory=dict)
    interrupted: bool = False

    def __getitem__(self, stage: Stage) -> Result:
        return self.results.get(stage, PENDING)

    def own(self, stage: Stage) -> Result:
        return self.own_results.get(stage) or self[stage]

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
    def _all(self) -> list[Stage]:
        return [each for stage in self.trace.stages for each in (stage, *stage.parts)]

    @property
    def suspects(self) -> list[Stage]:
        """The first bad stage, after those since the last good one that could not be run."""
        if not (bad := self.first_bad):
            return []
        found = [stage := self.culprit(bad)]
        if joined := self.trace.joined(stage):
            return list(joined)
        # An invalid stage of a log is known to be the first: the compiler accepted the others.
        if _is_dumped(stage) and self[bad].status != "invalid":
            while (before := self.trace.earlier(stage)) and self.own(before).status == "not_run":
                found.append(stage := before)
        return found[::-1]

    @property
    def first_bad(self) -> Stage | None:
        return next((stage for stage in self.trace.stages if self[stage].fails), None)

    @property
    def remedy(self) -> Remedy | None:
        return self[bad].remedy if (bad := self.first_bad) else None

    @property
    def unchecked(self) -> list[Stage]:
        """The stages with a step that no comparison spans, in any function that they changed."""
        steps = set(unspanned(self.trace, self.own))
        return [each for each in self.trace.stages if not steps.isdisjoint((each, *each.parts))]

    @property
    def gaps(self) -> list[Gap]:
        return gaps(self.trace, self.own)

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
        news = (stage for stage in self._all if not self._inherits(stage))
        found = (finding for stage in news for finding in self.own(stage).findings)
        return list(
            dict.fromkeys(
                [
                    *self._verified(),
                    *filter(None, [self.skipping]),
                    *self._blame(),
                    *self._undumped(),
                    *self._recovery(),
                    *self._other_faults(),
                    *self._gaps(),
                    *self.trace.findings,
                    *found,
                    *self._effects(),
                    *self._unreached(),
                ]
            )
        )

    def _undumped(self) -> Iterator[str]:
        for stage in self.suspects:
            if (cure := self.trace.undumped.get(stage)) and (before := self.trace.earlier(stage)):
                yield (
                    f"Suspects: any pass between stages {self.trace.title(before)} and "
                    f"{self.trace.title(stage)}, since not all of them were dumped; {cure}."
                )

    def _recovery(self) -> Iterator[str]:
        trace, bad = self.trace, self.first_bad
        is_pass = trace.is_module and bad and trace.position(bad) < trace.position(trace.last)
        if is_pass and self[trace.last].status == "match":
            yield (
                f"Stage {trace.title(trace.last)} matches again. Either a later pass undid the "
                "change, or the folder holds files of two runs, which a fresh dump would show."
            )

    def _other_faults(self) -> Iterator[str]:
        first = (bad := self.first_bad) and self.culprit(bad)
        for form in self.faults if first else ():
            if form is not first:
                yield (
                    f"Also wrong: @{form.function}, from stage {self.trace.title(form)}: "
                    f"{self.own(form).reason.rstrip('.')}."
                )

    def _gaps(self) -> Iterator[str]:
        """One that ends in a stage still to be checked may yet close. With no run there is none."""
        if all(self.own(each).status == "not_run" for each in self.trace.forms()):
            return
        found = [each for each in self.gaps if self.own(each.steps[-1]) is not PENDING]
        yield from map(str, found[:MOST_NAMED])
        if rest := [each.steps[0].function for each in found[MOST_NAMED:]]:
            names = [f"@{each}" for each in dict.fromkeys(rest)]
            yield f"Unchecked: further steps of {listed(names)}."

    @property
    def has_effects(self) -> bool:
        return any(self.own(stage).examples for stage in self._all)

    def _effects(self) -> Iterator[str]:
        """Each allowed change that shows in the outputs, with the stages that made it."""
        makers: dict[tuple[Stage, str], list[Stage]] = {}
        for stage in self._all:
            if effects := {} if stage.same_as else self.own(stage).examples:
                before = self._last_run(stage)
                # Our own stages are sampled, each at as many elements as it can afford.
                new = effects.keys() - before.examples.keys()
                made = new if stage.source else self.own(stage).effects_since(before)
                for effect in filter(made.__contains__, effects):
                    makers.setdefault((self.trace.reference(stage), effect), []).append(stage)
        for (reference, effect), (first, *later) in makers.items():
            example = self.own(first).examples[effect]
            if (namer := self.trace.namer(reference)).file_names:
                example = namer.respelled(example)
            earlier = self.trace.earlier(first)
            hedge = ", or a skipped one before it," * bool(earlier and self.own(earlier) is SKIPPED)
            yield f"{self._named(first)}{hedge} {effect}: {example}.{self._too(later)}"

    def _unreached(self) -> Iterator[str]:
        makers: dict[Stage, dict[Stage, Unreached]] = {}
        for stage in self._all:
            if (code := self.own(stage).unreached) and code != self._last_run(stage).unreached:
                makers.setdefault(self.trace.reference(stage), {})[stage] = code
        for found in makers.values():
            first, *later = found
            lines = [str(each) for each in found[first].lines]
            titles = [self.trace.title(each) for each in later]
            changes = f"Such code changes in {listed(titles)}. " if later else ""
            yield (
                f"{self._named(first)} has code that no input reached, so it was not tested: "
                f"line{'s' * bool(lines[1:])} {listed(lines, 4)}. {changes}"
                "Other sizes (--arg, --shape) or --input may reach it."
            )

    def _last_run(self, stage: Stage) -> Result:
        """The result of the last form of its code that ran."""
        before = self.trace.earlier(stage)
        while before and self.own(before).status == "not_run":
            before = self.trace.earlier(before)
        return self.own(before) if before and before is not stage.source else PENDING

    def _named(self, stage: Stage) -> str:
        return f"Stage {self._title(stage)}"

    def _title(self, stage: Stage) -> str:
        if stage.name == stage.function:
            return f"{self.trace.position(stage)} @{stage.function}"
        return self.trace.title(stage) + f" of @{stage.function}" * bool(stage.function)

    def _too(self, stages: list[Stage]) -> str:
        titles = [self.trace.title(each) for each in stages]
        return f" So {'do' if stages[1:] else 'does'} {listed(titles)}." if stages else ""

    def _inherits(self, stage: Stage) -> bool:
        """Whether a log's stage is wrong in the very way that its function already was."""
        before = self.trace.earlier(stage) if _is_dumped(stage) else None
        while before and self.own(before) is SKIPPED:
            before = self.trace.earlier(before)
        return before is not None and self.own(stage).repeats(self.own(before))

    def _blame(self) -> list[str]:
        bad = self.first_bad
        if bad and bad.level == "recorded" and self[self.trace.stages[1]].status == "match":
            return ["Our kernel and the reference agree. The recorded digest disagrees with both."]
        if bad and (joined := self.trace.joined(model := self.culprit(bad))):
            named = [f"{self.trace.title(each)} of @{each.function}" for each in joined]
            return [
                f"Suspects: @{model.function} is wrong once its dispatches have their new layouts, "
                f"which they get in stage{'s' * bool(joined[1:])} {listed(named, MOST_NAMED)}."
            ]
        if len(suspects := self.suspects) > 1 and not self.interrupted:
            titles = [self.trace.title(each) for each in suspects]
            named = titles if len(titles) <= MOST_NAMED else [*titles[:3], "...", *titles[-3:]]
            broken = f"@{suspects[-1].function}" if suspects[-1].function else "the program"
            return [
                f"Suspects: any of stages {titles[0]} to {titles[-1]} may have broken "
                f"{broken}, since only the last of the {len(titles)} that changed "
                f"it could be run ({', '.join(named)})."
            ]
        if bad and bad.name.startswith("before ") and (last := self.trace.parent(bad)):
            return [
                f"Stage {self.trace.title(bad)} was printed before its pass ran, "
                f"so the fault arose between stage {self.trace.title(last)} and it."
            ]
        return []

    def _verified(self) -> list[str]:
        """Says what the matches amount to, reference by reference."""
        groups: dict[tuple[Stage, bool], list[Result]] = {}
        for stage in self._all:
            if self.own(stage).status == "match" and not stage.same_as:
                key = self.trace.reference(stage), bool(stage.source)
                groups.setdefault(key, []).append(self.own(stage))
        kernels = [key for key in groups if key[0].function and not key[1]]
        merged = [groups.pop(key) for key in kernels] if len(kernels) > FEW_KERNELS else []
        claims = [self._claim(*key, results) for key, results in groups.items()]
        return [*claims, _joint_claim(merged)] if merged else claims

    def _claim(self, reference: Stage, lowered: bool, matches: list[Result]) -> str:
        kind = "lowering stage" if lowered else "stage"
        subject = f"{len(matches)} {kind}s match" if matches[1:] else f"1 {kind} matches"
        least = min(matches, key=lambda result: result.checked)
        coverage = least.coverage if least.checked == least.total else f"at least {least.coverage}"
        return f"Verified: {subject} stage {self._title(reference)}, on {coverage}."


def _joint_claim(kernels: Sequence[Sequence[Result]]) -> str:
    matches = [*itertools.chain(*kernels)]
    sampled = [each for each in matches if each.checked < each.total]
    least = min(sampled, key=lambda each: each.checked, default=None)
    coverage = f"all elements or at least {least.coverage}" if least else "all elements"
    subject = f"{len(matches)} stages of {len(kernels)} kernels"
    return f"Verified: {subject} match their references, on {coverage}."


def _is_dumped(stage: Stage) -> bool:
    """Whether a compiler's pass made it, in a log or in a folder of graphs."""
    return bool(stage.function or (stage.graph and stage.file))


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
