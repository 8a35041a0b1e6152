"""`kerneldbg open`: the app, on a terminal or without one."""

from __future__ import annotations

import contextlib
import os
import re
import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from kerneldbg import files
from kerneldbg.cli import opening, options
from kerneldbg.cli.check import conclude
from kerneldbg.cli.terminal import say_text
from kerneldbg.errors import InputError
from kerneldbg.faults import FAULT

if TYPE_CHECKING:
    from kerneldbg.session import Session
    from kerneldbg.session.remedies import Reopened
    from kerneldbg.session.watching import Watch
    from kerneldbg.trace.trace import Trace
    from kerneldbg.ui.app import Debugger

# The options that the app spells for itself, or that have no bearing on what it shows.
NOT_COPIED = (
    "stage",
    "pin",
    "lower",
    "pipeline",
    "skip_pass",
    "headless",
    "keys",
    "size",
    "screenshot",
)


@click.command("open")
@click.argument("paths", metavar="[PATH]...", nargs=-1, type=options.PATH)
@click.option("--stage", metavar="STAGE", help="Open on this stage.")
@click.option("--pin", metavar="STAGE", help="Pin this stage on the left.")
@click.option(
    "--headless",
    is_flag=True,
    help="Run with no terminal, print the screen, and exit as `check` does.",
)
@click.option(
    "--keys", default="", metavar="K,K,...", help="With --headless: keys to press, as in n,n,b."
)
@click.option(
    "--size",
    default="160x48",
    metavar="WxH",
    show_default=True,
    help="With --headless: the screen's size.",
)
@click.option(
    "--screenshot",
    type=options.NEW_FILE,
    metavar="FILE.svg",
    help="With --headless: save the screen.",
)
@click.option("--watch", is_flag=True, help="Read and check the files again when they change.")
@options.lowering
@options.checking
@options.reading
@options.running
@click.pass_context
def open_app(
    context: click.Context,
    /,
    paths: tuple[str, ...],
    stage: str | None,
    pin: str | None,
    headless: bool,
    watch: bool,
    keys: str,
    size: str,
    screenshot: Path | None,
    **given: Any,
) -> None:
    """Open the app. With no PATH, pick a sample or a file."""
    if not headless and (keys or screenshot):
        raise InputError("--keys and --screenshot go with --headless")
    if watch and any(path == "-" or Path(path).is_fifo() for path in paths):
        raise InputError("--watch needs files or folders; a pipe can be read only once")
    placed = stage is not None or pin is not None
    if placed and not paths:
        raise InputError("--stage and --pin need a PATH")
    if not headless:
        _take_terminal(paths)
    from kerneldbg.ui.app import Debugger
    from kerneldbg.ui.call import Call

    def start() -> tuple[Session, Sequence[Trace]]:
        session = opening.new_session(given)
        app.watched = _watch(paths, given) if watch else None
        traces = opening.open_traces(session, paths, given, lazily=not placed) if paths else []
        if screenshot:
            files.admit(screenshot, overwrite=True)
        if placed:
            trace = opening.only(traces, " ".join(paths))
            app.opening = [
                None if key is None else session.find(trace, key) for key in (stage, pin)
            ]
        return session, traces

    app = Debugger(start, Call(paths, options.typed(context, without=NOT_COPIED), reopened))
    app.signals = signal.SIGINT, signal.SIGTERM, signal.SIGHUP
    if headless:
        context.exit(_headless(app, keys, size, screenshot))
    app.run()
    if app.failure:
        raise app.failure
    context.exit(app.return_code or (FAULT if app.fault else 0))


def _watch(paths: Sequence[str], given: options.Options) -> Watch:
    from kerneldbg.session.watching import Watch

    watched = [*paths, *filter(None, map(given.get, ("against", "source")))]
    return Watch(watched, lambda each: opening.open_traces(each, paths, given))


def reopened(words: Sequence[str]) -> Reopened:
    """The app's own call with other options. It is parsed as if typed, so `C` can repeat it."""
    from kerneldbg.session.remedies import Reopened, is_pipe, try_options

    try:
        given = open_app.make_context("open", [*words]).params
    except click.UsageError as error:
        raise InputError(error.format_message()) from None
    paths = given["paths"]
    for path in filter(None, [*paths, given["against"], given["source"]]):
        if is_pipe(path):
            raise InputError(f"{path}: a pipe can be read only once, so save it to a file first")
    watch = _watch(paths, given) if given["watch"] else None
    with contextlib.ExitStack() as undo:
        session = undo.enter_context(opening.new_session(given))
        try_options(session, traces := opening.open_traces(session, paths, given))
        undo.pop_all()
    return Reopened(session, traces, watch)


def _take_terminal(paths: Sequence[str]) -> None:
    """Keys come from descriptor 0, so piped input moves aside for the terminal."""
    try:
        if os.isatty(1) and "-" in paths and not os.isatty(0):
            sys.stdin = os.fdopen(os.dup(0))
            os.dup2(os.open("/dev/tty", os.O_RDWR), 0)
    except OSError:
        pass
    if not (sys.stdin and sys.stdout and sys.stdout.isatty() and os.isatty(0)):
        path = " ".join(paths) or "PATH"
        raise InputError(
            f"the app needs a terminal. Use `kerneldbg check {path}` for the verdict, "
            f"or `kerneldbg {path} --headless` for the screen as text"
        )


def _headless(app: Debugger, keys: str, size: str, screenshot: Path | None) -> int:
    from kerneldbg.ui.headless import drive

    if not (found := re.fullmatch(r"([1-9][0-9]{0,2})[xX]([1-9][0-9]{0,2})", size)):
        raise InputError(f"--size {size}: expected WIDTHxHEIGHT, as in 160x48")
    capture = drive(
        app, [key.strip() for key in keys.split(",") if key.strip()], (int(found[1]), int(found[2]))
    )
    if app.failure:
        raise app.failure
    if app.return_code:
        return app.return_code
    say_text(capture.text)
    if screenshot:
        files.save({screenshot: capture.svg}, overwrite=True)
    if app.fault:
        raise app.fault
    bench = app.workbench.bench if app.workbench else None
    reports = [bench.session.report(trace) for trace in bench.traces] if bench else []
    return conclude(reports)
