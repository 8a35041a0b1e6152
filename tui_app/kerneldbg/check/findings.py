"""What a report says besides its verdict, a sentence or two for each matter."""

import itertools
from collections.abc import Iterator, Sequence

from kerneldbg.check.blame import Blame, is_dumped
from kerneldbg.check.result import PENDING, SKIPPED, Result, Unreached
from kerneldbg.phrases import listed
from kerneldbg.trace.stage import Stage

MOST_NAMED = 8
# More kernels than this share one line that says what was verified.
FEW_KERNELS = 3


def remarks(blame: Blame) -> Iterator[str]:
    """On what is wrong and what is unchecked, and then on what was allowed or untested."""
    for matter in (_suspects, _undumped, _recovery, _other_faults, _gaps):
        yield from matter(blame)
    yield from blame.trace.findings
    for stage in blame.stages_and_parts:
        if not _inherits(blame, stage):
            yield from blame.own(stage).findings
    yield from _effects(blame)
    yield from _unreached(blame)


def verified(blame: Blame) -> list[str]:
    """Says what the matches amount to, reference by reference."""
    groups: dict[tuple[Stage, bool], list[Result]] = {}
    for stage in blame.stages_and_parts:
        if blame.own(stage).status == "match" and not stage.same_as:
            key = blame.trace.reference(stage), bool(stage.source)
            groups.setdefault(key, []).append(blame.own(stage))
    kernels = [key for key in groups if key[0].function and not key[1]]
    merged = [groups.pop(key) for key in kernels] if len(kernels) > FEW_KERNELS else []
    claims = [_claim(blame, *key, results) for key, results in groups.items()]
    return [*claims, _joint_claim(merged)] if merged else claims


def _claim(blame: Blame, reference: Stage, lowered: bool, matches: list[Result]) -> str:
    kind = "lowering stage" if lowered else "stage"
    subject = f"{len(matches)} {kind}s match" if matches[1:] else f"1 {kind} matches"
    least = min(matches, key=lambda result: result.checked)
    coverage = least.coverage if least.checked == least.total else f"at least {least.coverage}"
    return f"Verified: {subject} stage {_title(blame, reference)}, on {coverage}."


def _suspects(blame: Blame) -> list[str]:
    bad = blame.first_bad
    if bad and bad.level == "recorded" and blame[blame.trace.stages[1]].status == "match":
        return ["Our kernel and the reference agree. The recorded digest disagrees with both."]
    if bad and (joined := blame.trace.joined(model := blame.culprit(bad))):
        named = [f"{blame.trace.title(each)} of @{each.function}" for each in joined]
        return [
            f"Suspects: @{model.function} is wrong once its dispatches have their new layouts, "
            f"which they get in stage{'s' * bool(joined[1:])} {listed(named, MOST_NAMED)}."
        ]
    if len(suspects := blame.suspects) > 1 and not blame.interrupted:
        titles = [blame.trace.title(each) for each in suspects]
        named = titles if len(titles) <= MOST_NAMED else [*titles[:3], "...", *titles[-3:]]
        broken = f"@{suspects[-1].function}" if suspects[-1].function else "the program"
        return [
            f"Suspects: any of stages {titles[0]} to {titles[-1]} may have broken "
            f"{broken}, since only the last of the {len(titles)} that changed "
            f"it could be run ({', '.join(named)})."
        ]
    if bad and bad.name.startswith("before ") and (last := blame.trace.parent(bad)):
        return [
            f"Stage {blame.trace.title(bad)} was printed before its pass ran, "
            f"so the fault arose between stage {blame.trace.title(last)} and it."
        ]
    return []


def _undumped(blame: Blame) -> Iterator[str]:
    for stage in blame.suspects:
        if (cure := blame.trace.undumped.get(stage)) and (before := blame.trace.earlier(stage)):
            yield (
                f"Suspects: any pass between stages {blame.trace.title(before)} and "
                f"{blame.trace.title(stage)}, since not all of them were dumped; {cure}."
            )


def _recovery(blame: Blame) -> Iterator[str]:
    trace, bad = blame.trace, blame.first_bad
    is_pass = trace.is_module and bad and trace.position(bad) < trace.position(trace.last)
    if is_pass and blame[trace.last].status == "match":
        yield (
            f"Stage {trace.title(trace.last)} matches again. Either a later pass undid the "
            "change, or the folder holds files of two runs, which a fresh dump would show."
        )


def _other_faults(blame: Blame) -> Iterator[str]:
    first = (bad := blame.first_bad) and blame.culprit(bad)
    for form in blame.faults if first else ():
        if form is not first:
            yield (
                f"Also wrong: @{form.function}, from stage {blame.trace.title(form)}: "
                f"{blame.own(form).reason.rstrip('.')}."
            )


def _gaps(blame: Blame) -> Iterator[str]:
    """One that ends in a stage still to be checked may yet close. With no run there is none."""
    if all(blame.own(each).status == "not_run" for each in blame.trace.forms()):
        return
    found = [each for each in blame.gaps if blame.own(each.steps[-1]) is not PENDING]
    yield from map(str, found[:MOST_NAMED])
    if rest := [each.steps[0].function for each in found[MOST_NAMED:]]:
        names = [f"@{each}" for each in dict.fromkeys(rest)]
        yield f"Unchecked: further steps of {listed(names)}."


def _effects(blame: Blame) -> Iterator[str]:
    """Each allowed change that shows in the outputs, with the stages that made it."""
    makers: dict[tuple[Stage, str], list[Stage]] = {}
    for stage in blame.stages_and_parts:
        if effects := {} if stage.same_as else blame.own(stage).examples:
            before = _last_run(blame, stage)
            # Our own stages are sampled, each at as many elements as it can afford.
            new = effects.keys() - before.examples.keys()
            made = new if stage.source else blame.own(stage).effects_since(before)
            for effect in filter(made.__contains__, effects):
                makers.setdefault((blame.trace.reference(stage), effect), []).append(stage)
    for (reference, effect), (first, *later) in makers.items():
        example = blame.own(first).examples[effect]
        if (namer := blame.trace.namer(reference)).file_names:
            example = namer.respelled(example)
        earlier = blame.trace.earlier(first)
        hedge = _hedge(blame.own(earlier)) if earlier else ""
        titles = [blame.trace.title(each) for each in later]
        too = f" So {'do' if later[1:] else 'does'} {listed(titles)}." if later else ""
        yield f"Stage {_title(blame, first)}{hedge} {effect}: {example}.{too}"


def _hedge(earlier: Result) -> str:
    """A change shows at the first stage to run after it, which need not be the one that made it."""
    if earlier is SKIPPED:
        return ", or a skipped one before it,"
    return ", or one before it that has not run," * (earlier.status == "not_run")


def _unreached(blame: Blame) -> Iterator[str]:
    makers: dict[Stage, dict[Stage, Unreached]] = {}
    for stage in blame.stages_and_parts:
        if (code := blame.own(stage).unreached) and code != _last_run(blame, stage).unreached:
            makers.setdefault(blame.trace.reference(stage), {})[stage] = code
    for found in makers.values():
        first, *later = found
        lines = [str(each) for each in found[first].lines]
        titles = [blame.trace.title(each) for each in later]
        changes = f"Such code changes in {listed(titles)}. " if later else ""
        yield (
            f"Stage {_title(blame, first)} has code that no input reached, so it was not tested: "
            f"line{'s' * bool(lines[1:])} {listed(lines, 4)}. {changes}"
            "Other sizes (--arg, --shape) or --input may reach it."
        )


def _inherits(blame: Blame, stage: Stage) -> bool:
    """Whether a log's stage is wrong in the very way that its function already was."""
    before = blame.trace.earlier(stage) if is_dumped(stage) else None
    while before and blame.own(before) is SKIPPED:
        before = blame.trace.earlier(before)
    return before is not None and blame.own(stage).repeats(blame.own(before))


def _last_run(blame: Blame, stage: Stage) -> Result:
    """The result of the last form of its code that ran."""
    before = blame.trace.earlier(stage)
    while before and blame.own(before).status == "not_run":
        before = blame.trace.earlier(before)
    return blame.own(before) if before and before is not stage.source else PENDING


def _title(blame: Blame, stage: Stage) -> str:
    if stage.name == stage.function:
        return f"{blame.trace.position(stage)} @{stage.function}"
    return blame.trace.title(stage) + f" of @{stage.function}" * bool(stage.function)


def _joint_claim(kernels: Sequence[Sequence[Result]]) -> str:
    matches = [*itertools.chain(*kernels)]
    sampled = [each for each in matches if each.checked < each.total]
    least = min(sampled, key=lambda each: each.checked, default=None)
    coverage = f"all elements or at least {least.coverage}" if least else "all elements"
    subject = f"{len(matches)} stages of {len(kernels)} kernels"
    return f"Verified: {subject} match their references, on {coverage}."
