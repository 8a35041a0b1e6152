"""A culprit, and the errors of a graph's values, as text and as JSON."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from kerneldbg.analyse.culprit.found import Culprit, Site, ValueErrors
from kerneldbg.check.inputs.sets import LABELS
from kerneldbg.phrases import shortened
from kerneldbg.trace.stage import Stage
from kerneldbg.trace.trace import Trace

WIDEST_NAME = 48


def file_line(site: Site, stage: Stage) -> int | None:
    """An ONNX model has no lines but those of our own text."""
    return None if stage.level == "onnx" else site.line or None


def described(site: Site, stage: Stage) -> str:
    line = file_line(site, stage)
    places = f", line {line}" * bool(line) + f", from {site.source}" * bool(site.source)
    return f"{site.value} ({site.op}){places}"


def culprit_lines(trace: Trace, culprit: Culprit) -> Iterator[str]:
    stage, before, whole = culprit.stage, culprit.before, culprit.within or culprit
    if not culprit.witness:
        yield f"What it does is undefined at {described(whole, stage)}."
        if culprit.within:
            yield f"Of all that decides it, the pass changed only {described(culprit, stage)}."
        return
    yield f"The first wrong value is {described(culprit, stage)}."
    if culprit.within:
        yield f"It shows in {described(culprit.within, stage)}."
    if culprit.partner:
        yield f"Compare stage {trace.title(before)}: {described(culprit.partner, before)}."
    yield str(replace(culprit.witness, output=whole.value) if culprit.name else culprit.witness)


def site_json(site: Site, stage: Stage) -> dict[str, Any]:
    line = file_line(site, stage)
    return {"value": site.value, "op": site.op, "line": line, "source": site.source or None}


def error_lines(trace: Trace, errors: ValueErrors) -> Iterator[str]:
    stage, before = errors.stage, errors.before
    against = f" against stage {trace.title(before)}" if before else ""
    yield f"{trace.name}, stage {trace.title(stage)}{against}, on {LABELS[errors.inputs.kind]}"
    rows = [("value", "op", "line", "error", "partner", "")]
    for name, report in errors.values.items():
        site, partner = errors.sites[name], errors.partners.get(report.partner or "")
        error = "" if report.error is None else f"{report.error:.2g}"
        line, theirs = str(file_line(site, stage) or ""), partner.value if partner else ""
        note = f"makes the first {report.makes}" if report.makes else ""
        rows.append((site.value, site.op, line, error, theirs, note))
    columns = [[shortened(cell, WIDEST_NAME) for cell in each] for each in zip(*rows, strict=True)]
    columns = [each for each in columns if any(each[1:])]
    widths = [max(map(len, each)) for each in columns]
    for cells in zip(*columns, strict=True):
        yield "  " + "  ".join(map(str.ljust, cells, widths)).rstrip()


def errors_json(trace: Trace, errors: ValueErrors) -> dict[str, Any]:
    return {
        "trace": trace.name,
        "stage": errors.stage.name,
        "index": trace.position(errors.stage),
        "against": trace.position(errors.before) if errors.before else None,
        "inputs": errors.inputs.kind,
        "values": [
            site_json(errors.sites[name], errors.stage)
            | {
                "partner": errors.partners[each.partner].value if each.partner else None,
                "error": each.error,
                "makes": each.makes or None,
            }
            for name, each in errors.values.items()
        ],
    }
