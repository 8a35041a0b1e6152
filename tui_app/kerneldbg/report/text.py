"""A report as text, for people."""

import itertools
from collections import Counter
from collections.abc import Container, Iterator, Sequence

from kerneldbg.check.result import PENDING, SKIPPED, UNPROVED, Result
from kerneldbg.check.spans import coverage
from kerneldbg.check.verdict import Report, unread
from kerneldbg.phrases import counted
from kerneldbg.trace.stage import Stage

MARKS = {
    "reference": "●", "match": "✓", "differs": "✗", "invalid": "!", "crashed": "‼", "not_run": "–",
    "pass": "✓", "fail": "✗", "unknown": "?", "unchecked": "○",
}  # fmt: skip
# A longer run of stages with nothing to say takes one line.
LONGEST_RUN = 30
WIDEST_NAME = 32


def summary(result: Result) -> str:
    parts = [result.reason]
    if result.status == "differs" and result.checked:
        parts.append(f"{result.mismatches:,} wrong in {result.coverage}")
    if not result.proof.startswith(UNPROVED):
        parts.append(result.proof)
    if result.error:
        parts.append("error against f64 {:.2g} (reference {:.2g})".format(*result.error))
    if result.speed:
        parts.append(str(result.speed))
    return "; ".join(filter(None, parts))


def closing_lines(reports: Sequence[Report]) -> Iterator[str]:
    """What the one-line cases and modules left unsaid, and the count."""
    yield from _tally([each for each in reports if each.trace.case], "cases", unread(reports))
    yield from _tally([each for each in reports if each.trace.is_module], "modules", [])


def _tally(reports: Sequence[Report], noun: str, not_read: Sequence[str]) -> Iterator[str]:
    if len(reports) > 1:
        passed = (report for report in reports if report.verdict == "pass")
        yield from dict.fromkeys(f"* {each}" for r in passed for each in r.trace.findings)
        counts = Counter(report.verdict for report in reports)
        parts = [f"{counts[each]} {each}" for each in ("pass", "fail", "unknown") if counts[each]]
        parts += [f"{len(not_read)} not read"] if not_read else []
        yield f"{len(reports)} {noun}: {', '.join(parts)}"


def as_lines(report: Report, brief: bool = False) -> Iterator[tuple[str, str]]:
    """Each line, with the status or verdict that colours it. `brief` gives a plain pass one."""
    trace = report.trace
    if brief and trace.case and report.verdict == "pass":
        yield f"{MARKS['pass']} {trace.name}: pass, {trace.case.description}", "pass"
        return
    if brief and trace.is_module and report.verdict == "pass" and not report.has_effects:
        yield (
            f"{MARKS['pass']} {trace.name}: pass. {coverage(trace)} {report.skipping}".rstrip(),
            "pass",
        )
        return
    verdict, headline = report.verdict, report.headline.removeprefix("unknown: ")
    yield f"{MARKS[verdict]} {trace.name}: {verdict}, {headline}", verdict
    unchecked = set(report.unchecked)
    notable = {report.first_bad, *unchecked, trace.last if trace.is_module else None}
    # Each ONNX model is a file that the user asked about.
    notable.update(each for each in trace.stages if each.level == "onnx")
    listed = [each for each in trace.stages if each in notable or not (each.host or each.same_as)]
    unrun = (SKIPPED, "--bisect skipped altogether"), (PENDING, "the check did not reach")
    left_out = {why: {s for s in listed if report[s] is result} for result, why in unrun}
    shown = [each for each in listed if not any(each in out for out in left_out.values())]
    yield from _table(report, shown, unchecked)
    for why, stages in left_out.items():
        if stages:
            yield f"  Not listed: {counted(len(stages), 'stage')} that {why}.", ""
    if unlisted := len(trace.stages) - len(listed):
        which = "stage that changes" if unlisted == 1 else "stages that change"
        yield f"  Not listed: {unlisted:,} {which} no kernel.", ""
    for finding in report.findings:
        yield f"  * {finding}", ""
    if verdict == "pass":
        yield f"  {coverage(trace)}", ""


def standing(report: Report, stage: Stage, unchecked: Container[Stage]) -> str:
    """The key of its mark: its status, unless it has a step that no comparison spans."""
    result = report[stage]
    return "unchecked" if stage in unchecked and not result.fails else result.status


def _table(
    report: Report, stages: Sequence[Stage], unchecked: Container[Stage]
) -> Iterator[tuple[str, str]]:
    """A row for each stage, under the name of its function or its pipeline."""
    trace = report.trace
    names = min(max((len(stage.name) for stage in trace.stages), default=0), WIDEST_NAME)
    levels = max([5, *(len(stage.level) for stage in trace.stages)])
    heading = ""
    for status, group in itertools.groupby(
        stages, lambda stage: standing(report, stage, unchecked)
    ):
        run, mark = list(group), MARKS[status]
        hidden = len(run) - LONGEST_RUN // 2 - 1 if len(run) > LONGEST_RUN else 0
        for stage in [*run[: LONGEST_RUN // 2], run[-1]] if hidden else run:
            if hidden and stage is run[-1]:
                yield f"  {mark}     ... {hidden} more, all {status}", status
            function = report.culprit(stage).function
            above, heading = heading, f"@{function}" if function else stage.group
            if heading and heading != above:
                yield f"  {heading}", ""
            title = f"{trace.position(stage):3} {stage.name:{names}}"
            row = f"{title} {stage.level:{levels}} {report[stage].status:9}"
            yield f"  {mark} {row} {summary(report[stage])}".rstrip(), status
