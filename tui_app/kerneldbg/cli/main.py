"""The entry point: which command a call means, and how its failures end."""

import atexit
import contextlib
import gc
import os
import signal
import sys
from typing import Any

import click
from click.shell_completion import CompletionItem

from kerneldbg import files, limits
from kerneldbg.cli import app, check, completion, explain, record, reduce, rewrite, run, show, step
from kerneldbg.cli.terminal import abandon, say, say_text
from kerneldbg.errors import InputError, KerneldbgError, OwnPassError
from kerneldbg.faults import FAULT, SIGNALLED, describe
from kerneldbg.samples import PREFIX, SAMPLES


class Commands(click.Group):
    """A call that names no command opens the app."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        named = args and args[0] in (*self.commands, "--help", "-h", "--version")
        # While the first word is being completed, it may yet be either.
        if not named and (args or not ctx.resilient_parsing):
            args = ["open", *args]
        return super().parse_args(ctx, args)

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        if incomplete.startswith("-"):
            return app.open_app.shell_complete(click.Context(app.open_app, ctx), incomplete)
        return [*completion.paths(incomplete), *super().shell_complete(ctx, incomplete)]

    def invoke(self, ctx: click.Context) -> Any:
        files.inputs.clear()
        try:
            return super().invoke(ctx)
        except OwnPassError as error:
            say(f"kerneldbg: A fault in kerneldbg: {error}", err=True)
            ctx.exit(FAULT)
        except KerneldbgError as error:
            say_text(f"kerneldbg: {error}", err=True)
            ctx.exit(2 if isinstance(error, InputError) else 1)
        except KeyboardInterrupt:
            ctx.exit(SIGNALLED + signal.SIGINT)


@click.group(
    cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(package_name="kerneldbg")
def commands() -> None:
    """Finds the step of a tensor compiler that changed the answer.

    `kerneldbg PATH` opens the app, and is short for `kerneldbg open PATH`. PATH is a file, a
    folder, `-` for standard input, or `sample:NAME`.
    """


@commands.command()
def samples() -> None:
    """List the bundled samples."""
    width = len(PREFIX) + max(map(len, SAMPLES))
    for name, (_, description) in SAMPLES.items():
        say(f"{PREFIX + name:{width}}  {description}")


for command in (
    app.open_app,
    check.check,
    explain.explain,
    show.show,
    run.run,
    step.step,
    record.record,
    reduce.reduce,
    rewrite.rewrite,
    rewrite.derive,
):
    commands.add_command(command)


def main() -> None:
    sys.setrecursionlimit(limits.RECURSION)
    gc.set_threshold(limits.YOUNG_OBJECTS)
    atexit.register(gc.freeze)
    # Otherwise idle BLAS threads spin, on the cores that the worker needs.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")
    # Leaving by an exception lets every temporary file and worker be cleared away.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda number, _: sys.exit(SIGNALLED + number))
    try:
        commands(prog_name="kerneldbg")
    except Exception as error:
        if os.environ.get("KERNELDBG_TRACEBACK"):
            raise
        abandon(sys.__stdout__)
        with contextlib.suppress(KerneldbgError):
            say(f"kerneldbg: {describe(error)}", err=True)
        sys.exit(FAULT)
