"""`kerneldbg reduce`: a small file that fails in the same way."""

from pathlib import Path
from typing import Any

import click

from kerneldbg import files
from kerneldbg.cli import opening, options
from kerneldbg.cli.terminal import progress, say, say_text
from kerneldbg.errors import InputError

NO_INPUT = "--input: a reduced file stands alone, so it cannot rest on your data"


@click.command()
@click.argument("path", type=options.PATH)
@click.option(
    "--output",
    type=options.NEW_FILE,
    metavar="FILE.kd|FOLDER",
    help="A compiler's files need a folder. By default, standard output.",
)
@click.option("--stage", metavar="STAGE", help="By default, the first wrong one.")
@options.force
@options.lowering
@options.checking
@options.reading
@options.running
def reduce(path: str, output: Path | None, stage: str | None, force: bool, **given: Any) -> None:
    """Shrink a wrong step to small files that fail alike."""
    from kerneldbg.session import extracts, reduction

    folder = output if output and output.suffix != ".kd" else None
    if given["input"] and not folder:
        raise InputError(NO_INPUT)
    with opening.new_session(given) as session, progress() as update:
        open_trace = opening.open_wrong if stage is None else opening.open_one
        trace = open_trace(session, path, given)
        is_cut = any(map(extracts.applies, trace.given))
        if output:
            (extracts.admit if folder and is_cut else files.admit)(output, force)
        update(f"checking {trace.name}")
        chosen = None if stage is None else session.find(trace, stage)
        chosen = reduction.failing_stage(session, trace, chosen)
        if folder and extracts.applies(chosen):
            made = extracts.extract(session, trace, chosen, update, _flags(given))
            made.save(folder, force)
            update("")
            say(f"{folder}: {made.summary}")
            say(f"Read back and checked: {made.account.failure}")
            say(made.account.privacy)
            return
        if given["input"]:
            raise InputError(NO_INPUT)
        update(f"reducing {trace.name}")
        try:
            small = reduction.reduce(session, trace, chosen, _flags(given))
        except InputError as error:
            hint = "; --output FOLDER cuts it in its own format" * extracts.applies(chosen)
            raise InputError(f"{error}{hint}") from None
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
    from kerneldbg.session.reduction import REPLAYED

    flags = ["--full"] if given["full"] else []
    for name in REPLAYED:
        for value in given[name] if isinstance(given[name], tuple) else [given[name]]:
            if value is not None and (name, value) != ("seed", 0):
                flags += [f"--{name.replace('_', '-')}", str(value)]
    return flags
