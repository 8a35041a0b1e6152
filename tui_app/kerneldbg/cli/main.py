"""The entry point: which command a call means, and how its failures end."""

import sys
from typing import Any

import click

from kerneldbg import limits
from kerneldbg.cli import app, check, explain, record, reduce, rewrite, run, show, step
from kerneldbg.cli.terminal import say
from kerneldbg.errors import InputError, KerneldbgError
from kerneldbg.samples import PREFIX, SAMPLES

INTERRUPTED = 130


class Commands(click.Group):
    """A call that names no command opens the app."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if not ctx.resilient_parsing and (
            not args or args[0] not in (*self.commands, "--help", "-h", "--version")
        ):
            args = ["open", *args]
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KerneldbgError as error:
            say(f"kerneldbg: {error}", err=True)
            ctx.exit(2 if isinstance(error, InputError) else 1)
        except KeyboardInterrupt:
            ctx.exit(INTERRUPTED)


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
    commands(prog_name="kerneldbg")
