"""`kerneldbg record`: a manifest for a set of cases."""

from pathlib import Path

import click

from kerneldbg import files
from kerneldbg.cli import options
from kerneldbg.cli.terminal import say_text


@click.command()
@click.argument("path", metavar="CASES", type=options.PATH)
@click.option(
    "--output", type=options.NEW_FILE, metavar="FILE.jsonl", help="By default, standard output."
)
@options.force
def record(path: str, output: Path | None, force: bool) -> None:
    """Write a manifest with the right digests.

    CASES is a manifest, with or without digests.
    """
    from kerneldbg.session.recording import manifest_for

    if output:
        files.admit(output, force)
    manifest = manifest_for(path, output.parent if output else Path())
    if output:
        files.save({output: manifest}, force)
    else:
        say_text(manifest.removesuffix("\n"))
