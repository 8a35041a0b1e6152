"""Reports as JSON, for programs. Fields may be added to a schema, but never changed."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from kerneldbg.analyse.culprit.found import Culprit
from kerneldbg.check.result import Witness
from kerneldbg.check.spans import coverage
from kerneldbg.check.verdict import Report, unread
from kerneldbg.report.culprit import site_json
from kerneldbg.trace.stage import Stage
from kerneldbg.trace.trace import Trace

SCHEMA = 1
Culprits = Mapping[Stage, Culprit | None]


def as_json(reports: Sequence[Report], culprits: Culprits | None = None) -> dict[str, Any]:
    return {
        "schema": SCHEMA,
        "traces": [_trace(report, culprits or {}) for report in reports],
        "unread": unread(reports),
    }


def _trace(report: Report, culprits: Culprits) -> dict[str, Any]:
    trace, first_bad = report.trace, report.first_bad
    verdict, culprit = report.verdict, culprits.get(first_bad) if first_bad else None
    closing = {"unknown": [f"Unknown: {report.doubt}."], "pass": [coverage(trace)], "fail": []}
    return {
        "name": trace.name,
        "verdict": verdict,
        "first_bad": trace.position(first_bad) if first_bad else None,
        "culprit": site_json(culprit, culprit.stage) if culprit else None,
        "findings": report.findings + closing[verdict],
        "suspects": [trace.position(stage) for stage in report.suspects],
        "wrong_functions": [
            {"function": each.function, "first_bad": trace.position(each)} for each in report.faults
        ],
        "optimiser": asdict(remedy) if (remedy := report.remedy) else None,
        "unchecked": [trace.position(stage) for stage in report.unchecked],
        "stages": [_stage(number, stage, report) for number, stage in enumerate(trace.stages)],
    }


def _stage(number: int, stage: Stage, report: Report) -> dict[str, Any]:
    result, trace = report[stage], report.trace
    is_own = not stage.source and stage not in trace.sources.values()
    return {
        "index": number,
        "name": stage.name,
        "level": stage.level,
        "file": (is_own and (stage.file or trace.file)) or None,
        "function": report.culprit(stage).function or None,
        "group": stage.group or None,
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
        "witness": _witness(result.witness, trace, stage) if result.witness else None,
        "error": _error(*result.error) if result.error else None,
    }


def _witness(witness: Witness, trace: Trace, stage: Stage) -> dict[str, Any]:
    return {
        "index": list(witness.index),
        "expected": strict(witness.expected),
        "actual": strict(witness.actual),
        "output": trace.file_name(trace.reference(stage), witness.output),
        "inputs": witness.inputs.kind,
        "edge": witness.probed or None,
    }


def _error(stage: float, reference: float) -> dict[str, Any]:
    return {"stage": strict(stage), "reference": strict(reference)}


def strict(number: float) -> float | str:
    return number if math.isfinite(number) else str(number)
