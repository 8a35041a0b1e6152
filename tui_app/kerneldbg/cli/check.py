"""`kerneldbg check`: a verdict on every stage."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any

import click

from kerneldbg.cli import options
from kerneldbg.cli.terminal import progress, say

if TYPE_CHECKING:
    from kerneldbg.check.verdict import Report
    from kerneldbg.session import Session
    from kerneldbg.trace.trace import Trace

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
    with options.new_session(given) as session:
        for trace in options.open_traces(session, paths, given):
            reports.append(_checked(session, trace))
            for line, status in () if as_json else report.as_lines(reports[-1]):
                say(line, COLOURS.get(status))
    if as_json:
        say(json.dumps(report.as_json(reports), indent=1, allow_nan=False))
    context.exit(report.exit_status(reports))


def _checked(session: Session, trace: Trace) -> Report:
    with progress() as update:
        return session.check_all(
            trace, lambda stage: update(f"checking {trace.name}: {trace.title(stage)}")
        )
