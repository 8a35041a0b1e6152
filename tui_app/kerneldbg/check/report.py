"""A report as text for people, and as JSON for programs."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from kerneldbg.check.result import Result
from kerneldbg.check.verdict import Report
from kerneldbg.trace.stage import Stage

SCHEMA = 1
MARKS = {
    "reference": "●", "match": "✓", "differs": "✗", "invalid": "!", "crashed": "‼", "not_run": "–",
    "pass": "✓", "fail": "✗", "unknown": "?",
}  # fmt: skip
# A longer run of stages with nothing to say takes one line.
LONGEST_RUN = 30


def unread(reports: Sequence[Report]) -> list[str]:
    """The lines of their files that could not be read. The traces of one file share a list."""
    by_file = {report.trace.path: report.trace.unread for report in reports}
    return [message for messages in by_file.values() for message in messages]


def exit_status(reports: Sequence[Report]) -> int:
    if unread(reports):
        return 2
    verdicts = {report.verdict for report in reports}
    return 1 if "fail" in verdicts else 3 if "unknown" in verdicts else 0


def as_json(reports: Sequence[Report]) -> dict[str, Any]:
    return {
        "schema": SCHEMA,
        "traces": [_trace(report) for report in reports],
        "unread": unread(reports),
    }


def _trace(report: Report) -> dict[str, Any]:
    trace, first_bad = report.trace, report.first_bad
    return {
        "name": trace.name,
        "verdict": report.verdict,
        "first_bad": trace.position(first_bad) if first_bad else None,
        "findings": report.findings + [f"Unknown: {report.doubt}."] * (report.verdict == "unknown"),
        "suspects": [trace.position(stage) for stage in report.suspects],
        "stages": [_stage(number, stage, report) for number, stage in enumerate(trace.stages)],
    }


def _stage(number: int, stage: Stage, report: Report) -> dict[str, Any]:
    result = report[stage]
    witness = result.witness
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
        "witness": witness
        and {
            "index": list(witness.index),
            "expected": strict(witness.expected),
            "actual": strict(witness.actual),
            "output": witness.output,
            "inputs": witness.inputs.kind,
            "edge": witness.probed or None,
        },
        "error": result.error
        and dict(zip(("stage", "reference"), map(strict, result.error), strict=True)),
    }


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
    width = min(max((len(stage.name) for stage in trace.stages), default=0), 32)
    levels = max([5, *(len(stage.level) for stage in trace.stages)])
    first_bad, function = report.first_bad, ""
    listed = [each for each in trace.stages if each is first_bad or not (each.host or each.same_as)]
    for status, group in itertools.groupby(listed, lambda stage: report[stage].status):
        stages = list(group)
        hidden = stages[LONGEST_RUN // 2 : -1] if len(stages) > LONGEST_RUN else []
        skipped = set(hidden)
        for stage in stages:
            if stage not in skipped:
                if function != (function := report.culprit(stage).function) and function:
                    yield f"  @{function}", ""
                name = f"{trace.position(stage):3} {stage.name:{width}}"
                row = f"{name} {stage.level:{levels}} {status:9}"
                yield f"  {MARKS[status]} {row} {summary(report[stage])}".rstrip(), status
            elif stage is hidden[0]:
                yield f"  {MARKS[status]}     ... {len(hidden)} more, all {status}", status
    if unlisted := len(trace.stages) - len(listed):
        yield f"  Not listed: {unlisted:,} stages that change no kernel.", ""
    for finding in report.findings:
        yield f"  * {finding}", ""
