"""Results to stdout, progress to a terminal's stderr."""

import contextlib
import os
import sys
from collections.abc import Callable, Iterator

import click

from kerneldbg.text import printable


def say(text: str = "", colour: str | None = None, err: bool = False) -> None:
    text = printable(text)
    encoding = (sys.stderr if err else sys.stdout).encoding or "utf-8"
    text = text.encode(encoding, "replace").decode(encoding)
    click.secho(
        text,
        fg=None if os.environ.get("NO_COLOR") else colour,
        err=err,
        reset=bool(colour) and not os.environ.get("NO_COLOR"),
    )


@contextlib.contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    def update(text: str) -> None:
        if sys.stderr.isatty():
            width = os.get_terminal_size(sys.stderr.fileno()).columns or 80
            click.echo(
                f"\r\x1b[K{printable(' '.join(text.split()))[: width - 1]}", nl=False, err=True
            )

    try:
        yield update
    finally:
        update("")
