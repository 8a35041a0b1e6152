"""`kerneldbg check`: a verdict on every stage."""

from __future__ import annotations

import json
from typing import Any

import click

from kerneldbg.cli import options
from kerneldbg.cli.terminal import progress, say

COLOURS = {
    "pass": "green",
    "unknown": "yellow",
    **dict.fromkeys(("fail", "differs", "invalid", "crashed"), "red"),
}


@click.command()
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=options.PATH)
@options.lowering
@options.checking
@options.reading
@options.running
@options.as_json
@click.pass_context
def check(context: click.Context, /, paths: tuple[str, ...], as_json: bool, **given: Any) -> None:
    """Run every stage and name the first wrong one.

    Exits 0 if every trace passes, 1 if one fails, 3 if one is unknown, and 2 for unusable input.
    """
    from kerneldbg.check import report

    reports = []
    with options.new_session(given) as session, progress() as update:
        traces = options.open_traces(session, paths, given)
        brief = sum(trace.case is not None for trace in traces) > 1
        for each in session.check_each(
            traces, lambda trace, stage: update(f"checking {trace.name}: {trace.title(stage)}")
        ):
            update("")
            reports.append(each)
            for line, status in () if as_json else report.as_lines(each, brief):
                say(line, COLOURS.get(status))
    if as_json:
        say(json.dumps(report.as_json(reports), indent=1, allow_nan=False))
    for line in () if as_json else report.closing_lines(reports):
        say(line)
    for message in report.unread(reports):
        say(f"kerneldbg: {message}", err=True)
    context.exit(report.exit_status(reports))
