"""`kerneldbg check`: a verdict on every stage."""

from __future__ import annotations

import json
import signal
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from kerneldbg import files
from kerneldbg.cli import opening, options
from kerneldbg.cli.terminal import progress, say, say_text
from kerneldbg.cli.waiting import Waiting
from kerneldbg.faults import SIGNALLED

if TYPE_CHECKING:
    from kerneldbg.check.verdict import Report
    from kerneldbg.trace.trace import Trace

# These say where the report goes, which has no bearing on the failure.
PRESENTATION = ("as_json", "junit")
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
@click.option(
    "--bisect", is_flag=True, help="Compare the ends, then halve. It can miss a hidden fault."
)
@options.as_json
@click.option("--junit", type=options.NEW_FILE, metavar="FILE", help="Write JUnit XML too.")
@click.pass_context
def check(
    context: click.Context,
    /,
    paths: tuple[str, ...],
    bisect: bool,
    as_json: bool,
    junit: Path | None,
    **given: Any,
) -> None:
    """Run every stage and name the first wrong one.

    Exits 0 if every trace passes, 1 if one fails, 3 if one is unknown, 2 for unusable input,
    and 70 for a fault in kerneldbg.
    """
    from kerneldbg.check.verdict import worst_first
    from kerneldbg.report import json as json_report
    from kerneldbg.report.junit import as_junit
    from kerneldbg.report.text import as_lines, closing_lines
    from kerneldbg.session.failure import failure_report
    from kerneldbg.session.pace import Pace

    reports: list[Report] = []
    failures, interrupted = {}, False
    with opening.new_session(given) as session, progress() as update:
        session.bisects = bisect
        # The worker starts up while the files are read.
        session.checker.runner.start()
        traces = opening.open_traces(session, paths, given)
        if junit:
            files.admit(junit, overwrite=True)
        brief = sum(trace.case is not None for trace in traces) > 1

        waiting = Waiting(session, Pace(session, traces), update)

        def tell(report: Report) -> None:
            waiting.hush()
            reports.append(report)
            is_brief = brief or (report.trace.is_module and reports[1:] != [])
            for line, status in () if as_json else as_lines(report, is_brief):
                say(line, COLOURS.get(status))

        try:
            session.share(traces)
            for each in worst_first(session.check_each(traces, waiting.announce)):
                tell(each)
                if bad := each.first_bad:
                    session.culprit(each.trace, bad)
                if bad and (junit or not as_json):
                    command = _command(context, paths, _picking(each.trace, traces))
                    failures[bad] = failure_report(session, each.trace, bad, list(command))
                    if not as_json:
                        say_text(f"\n{failures[bad]}\n" if traces[1:] else f"\n{failures[bad]}")
        except KeyboardInterrupt:
            interrupted, told = True, {each.trace for each in reports}
            session.cancel()
            session.stop_sharing()
            for each in worst_first(session.report_so_far(t) for t in traces if t not in told):
                tell(each)
        finally:
            waiting.close()
    if junit:
        files.save({junit: as_junit(reports, failures)}, overwrite=True)
    if as_json:
        say_text(
            json.dumps(json_report.as_json(reports, session.culprits), indent=1, allow_nan=False)
        )
    else:
        for line in closing_lines(reports):
            say(line)
    context.exit(SIGNALLED + signal.SIGINT if interrupted else conclude(reports))


def conclude(reports: Sequence[Report]) -> int:
    """Tells of what was not read, and gives the exit status."""
    from kerneldbg.check.verdict import exit_status, unread
    from kerneldbg.session.failure import raise_own_fault

    for message in unread(reports):
        say(f"kerneldbg: {message}", err=True)
    for report in reports:
        raise_own_fault(report)
    return exit_status(reports)


def _picking(trace: Trace, traces: Sequence[Trace]) -> str | None:
    """The name by which --trace tells it from the others, if it needs one and has one."""
    namesakes = sum(each.name == trace.name for each in traces)
    return trace.name if traces[1:] and namesakes == 1 else None


def _command(context: click.Context, paths: tuple[str, ...], trace: str | None) -> Iterator[str]:
    """The words of this call, narrowed to `trace`."""
    yield from ("kerneldbg", "check")
    yield from (f"./{path}" if path.startswith("-") and path != "-" else path for path in paths)
    for words in options.typed(context, without=PRESENTATION).values():
        yield from words
    if trace:
        yield from ("--trace", trace)
