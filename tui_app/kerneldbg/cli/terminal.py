"""Results to stdout, progress to a terminal's stderr."""

import codecs
import contextlib
import os
import signal
import sys
from collections.abc import Callable, Iterator
from typing import TextIO

import click

from kerneldbg.errors import InputError
from kerneldbg.faults import SIGNALLED
from kerneldbg.text import one_line, printable

# For a stream that lacks them. `?` would not do for a mark, since it is the one for unknown.
STAND_INS = {
    "✓": "+", "✗": "x", "●": "=", "‼": "#", "–": "-", "◌": ".", "○": "o",
    "→": ">", "×": "*", "Σ": "S", "…": "~", "·": ".", "▸": ">", "▾": "v",
    **dict.fromkeys(map(chr, range(0x2500, 0x2580)), "+"),
    **dict.fromkeys(map(chr, range(0x2580, 0x25A0)), "#"),
    **dict.fromkeys("─━═", "-"),
    **dict.fromkeys("│┃║", "|"),
}  # fmt: skip
PLAINER = "kerneldbg.plainer"


def _plainer(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    lacking = error.object[error.start : error.end]
    return "".join(STAND_INS.get(each, "?") for each in lacking), error.end


codecs.register_error(PLAINER, _plainer)


def say(text: str = "", colour: str | None = None, err: bool = False) -> None:
    """Prints one line, whatever the names in it hold."""
    say_text(one_line(text), colour, err)


def say_text(text: str, colour: str | None = None, err: bool = False) -> None:
    stream = sys.stderr if err else sys.stdout
    if stream is None:
        return
    encoding = stream.encoding or "utf-8"
    text = printable(text).encode(encoding, PLAINER).decode(encoding)
    colour = None if os.environ.get("NO_COLOR") else colour
    try:
        click.secho(text, fg=colour, err=err, reset=bool(colour))
    except OSError as error:
        abandon(stream)
        if isinstance(error, BrokenPipeError):
            sys.exit(SIGNALLED + signal.SIGPIPE)
        name = "standard error" if err else "standard output"
        raise InputError(f"{name}: cannot write it: {error.strerror}") from None


def abandon(stream: TextIO | None) -> None:
    """Python flushes it once more on the way out, and would complain of the same failure."""
    if stream:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


@contextlib.contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    def update(text: str) -> None:
        if sys.stderr and sys.stderr.isatty():
            width = os.get_terminal_size(sys.stderr.fileno()).columns or 80
            click.echo(
                f"\r\x1b[K{printable(' '.join(text.split()))[: width - 1]}", nl=False, err=True
            )

    try:
        yield update
    finally:
        update("")
