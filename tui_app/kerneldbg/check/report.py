"""A report as text for people, and as JSON for programs."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from kerneldbg.check.result import Result, Witness
from kerneldbg.check.verdict import Report
from kerneldbg.trace.stage import Stage

SCHEMA = 1
MARKS = {
    "reference": "●", "match": "✓", "differs": "✗", "invalid": "!", "crashed": "‼", "not_run": "–",
    "pass": "✓", "fail": "✗", "unknown": "?",
}  # fmt: skip
# A longer run of stages with nothing to say takes one line.
LONGEST_RUN = 30
WIDEST_NAME = 32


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


def as_json(reports: Sequence[Report]) -> dict[str, Any]:
    return {
        "schema": SCHEMA,
        "traces": [_trace(report) for report in reports],
        "unread": unread(reports),
    }


def _trace(report: Report) -> dict[str, Any]:
    trace, first_bad = report.trace, report.first_bad
    doubts = [f"Unknown: {report.doubt}."] if report.verdict == "unknown" else []
    return {
        "name": trace.name,
        "verdict": report.verdict,
        "first_bad": trace.position(first_bad) if first_bad else None,
        "findings": report.findings + doubts,
        "suspects": [trace.position(stage) for stage in report.suspects],
        "stages": [_stage(number, stage, report) for number, stage in enumerate(trace.stages)],
    }


def _stage(number: int, stage: Stage, report: Report) -> dict[str, Any]:
    result = report[stage]
    return {
        "index": number,
        "name": stage.name,
        "level": stage.level,
        "function": report.culprit(stage).function or None,
        "unchanged": stage.unchanged,
        "parts": [
            {
                "function": each.function,
                "status": report[each].status,
                "reason": report[each].reason,
            }
            for each in stage.parts
        ],
        "status": result.status,
        "reason": result.reason,
        "checked": result.checked,
        "total": result.total,
        "mismatches": result.mismatches,
        "proved": result.proved,
        "proof": result.proof or None,
        "seconds": result.speed and result.speed.seconds,
        "gflops": result.speed and result.speed.gflops,
        "witness": _witness(result.witness) if result.witness else None,
        "error": _error(*result.error) if result.error else None,
    }


def _witness(witness: Witness) -> dict[str, Any]:
    return {
        "index": list(witness.index),
        "expected": strict(witness.expected),
        "actual": strict(witness.actual),
        "output": witness.output,
        "inputs": witness.inputs.kind,
        "edge": witness.probed or None,
    }


def _error(stage: float, reference: float) -> dict[str, Any]:
    return {"stage": strict(stage), "reference": strict(reference)}


def strict(number: float) -> float | str:
    return number if math.isfinite(number) else str(number)


def summary(result: Result) -> str:
    parts = [result.reason]
    if result.status == "differs" and result.checked:
        parts.append(f"{result.mismatches:,} wrong in {result.coverage}")
    parts.append(result.proof)
    if result.error:
        parts.append("error {:.2g} (reference {:.2g})".format(*result.error))
    if result.speed:
        parts.append(str(result.speed))
    return "; ".join(filter(None, parts))


def closing_lines(reports: Sequence[Report]) -> Iterator[str]:
    """What the one-line cases left unsaid, and the count."""
    cases = [report for report in reports if report.trace.case]
    if len(cases) > 1:
        passed = (report for report in cases if report.verdict == "pass")
        yield from dict.fromkeys(f"* {each}" for r in passed for each in r.trace.findings)
        counts = Counter(report.verdict for report in cases)
        parts = [f"{counts[each]} {each}" for each in ("pass", "fail", "unknown") if counts[each]]
        parts += [f"{len(lines)} not read"] if (lines := unread(reports)) else []
        yield f"{len(cases)} cases: {', '.join(parts)}"


def as_lines(report: Report, brief: bool = False) -> Iterator[tuple[str, str]]:
    """Each line, with the status or verdict that colours it. `brief` gives a passing case one."""
    trace = report.trace
    if brief and trace.case and report.verdict == "pass":
        yield f"{MARKS['pass']} {trace.name}: pass, {trace.case.description}", "pass"
        return
    verdict, headline = report.verdict, report.headline.removeprefix("unknown: ")
    yield f"{MARKS[verdict]} {trace.name}: {verdict}, {headline}", verdict
    first_bad = report.first_bad
    listed = [each for each in trace.stages if each is first_bad or not (each.host or each.same_as)]
    yield from _table(report, listed)
    if unlisted := len(trace.stages) - len(listed):
        yield f"  Not listed: {unlisted:,} stages that change no kernel.", ""
    for finding in report.findings:
        yield f"  * {finding}", ""


def _table(report: Report, stages: Sequence[Stage]) -> Iterator[tuple[str, str]]:
    """A row for each stage, under the name of its function."""
    trace = report.trace
    names = min(max((len(stage.name) for stage in trace.stages), default=0), WIDEST_NAME)
    levels = max([5, *(len(stage.level) for stage in trace.stages)])
    heading = ""
    for status, group in itertools.groupby(stages, lambda stage: report[stage].status):
        run, mark = list(group), MARKS[status]
        hidden = len(run) - LONGEST_RUN // 2 - 1 if len(run) > LONGEST_RUN else 0
        for stage in [*run[: LONGEST_RUN // 2], run[-1]] if hidden else run:
            if hidden and stage is run[-1]:
                yield f"  {mark}     ... {hidden} more, all {status}", status
            function = report.culprit(stage).function
            if function and function != heading:
                yield f"  @{function}", ""
            heading = function
            title = f"{trace.position(stage):3} {stage.name:{names}}"
            row = f"{title} {stage.level:{levels}} {status:9}"
            yield f"  {mark} {row} {summary(report[stage])}".rstrip(), status
