"""`kerneldbg reduce`: a small file that fails in the same way."""

from pathlib import Path
from typing import Any

import click

from kerneldbg import files
from kerneldbg.cli import opening, options
from kerneldbg.cli.terminal import progress, say, say_text
from kerneldbg.errors import InputError

# The options that a failure may depend on, and that the file cannot hold.
REPLAYED = ("pipeline", "skip_pass", "cpu", "seed", "threads", "timeout", "rtol", "atol", "ulp")


@options.unlisted("input")
@click.command()
@click.argument("path", type=options.PATH)
@click.option(
    "--output", type=options.NEW_FILE, metavar="FILE.kd", help="By default, standard output."
)
@click.option("--stage", metavar="STAGE", help="By default, the first wrong one.")
@options.force
@options.lowering
@options.checking
@options.reading
@options.running
def reduce(path: str, output: Path | None, stage: str | None, force: bool, **given: Any) -> None:
    """Shrink a wrong step to a small file that fails alike."""
    from kerneldbg.session import reduction

    if given["input"]:
        raise InputError("--input: a reduced file stands alone, so it cannot rest on your data")
    with opening.new_session(given) as session, progress() as update:
        trace = opening.open_one(session, path, given)
        if output:
            files.admit(output, force)
        update(f"reducing {trace.name}")
        chosen = None if stage is None else session.find(trace, stage)
        small = reduction.reduce(session, trace, chosen, _flags(given))
    if not output:
        say_text(small.text.removesuffix("\n"))
        return
    files.save({output: small.text}, force)
    say(
        f"{output}: stage {trace.title(small.stage)}, "
        f"from {small.outputs_before:,} output elements to {small.outputs_after:,}"
    )
    say(f"Replayed in a fresh process: {small.status}: {small.reason}")


def _flags(given: options.Options) -> list[str]:
    flags = ["--full"] if given["full"] else []
    for name in REPLAYED:
        for value in given[name] if isinstance(given[name], tuple) else [given[name]]:
            if value is not None and (name, value) != ("seed", 0):
                flags += [f"--{name.replace('_', '-')}", str(value)]
    return flags
