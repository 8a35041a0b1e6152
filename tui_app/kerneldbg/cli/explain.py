"""`kerneldbg explain`: why one element has its value."""

from __future__ import annotations

import json
import re
from typing import Any

import click

from kerneldbg.cli import options
from kerneldbg.cli.terminal import say
from kerneldbg.errors import InputError


@click.command()
@click.argument("path", type=options.PATH)
@click.option("--stage", "key", metavar="STAGE", help="By default, the first wrong stage.")
@click.option("--at", metavar="I,J,...", help="The element; by default, the witness.")
@click.option("--against", metavar="STAGE", help="Compare with this stage, not the one before.")
@click.option("--tensor", metavar="NAME", help="The output, where there are several.")
@click.option(
    "--terms", type=click.IntRange(min=0), default=6, metavar="N", help="List N differing terms."
)
@options.lowering
@options.checking
@options.reading
@options.running
@options.as_json
def explain(
    path: str,
    key: str | None,
    at: str | None,
    against: str | None,
    tensor: str | None,
    terms: int,
    as_json: bool,
    **given: Any,
) -> None:
    """Show one element's value in two stages, and the terms in which they differ."""
    from kerneldbg.check.explain import wording
    from kerneldbg.session import explaining

    index = None if at is None else _index(at)
    with options.new_session(given) as session:
        trace = options.open_one(session, path, given)
        if kernel := session.lone_kernel(trace):
            session.lower(trace, kernel)
        stage, other = (None if k is None else session.find(trace, k) for k in (key, against))
        found = explaining.explain(session, trace, stage, index, other, tensor)
        if as_json:
            say(json.dumps(wording.as_json(found), indent=1, allow_nan=False))
        else:
            say("\n".join(wording.as_lines(found, terms)))


def _index(text: str) -> list[int]:
    parts = text.strip("[]() ").replace(",", " ").split()
    if not all(re.fullmatch("-?[0-9]{1,18}", part) for part in parts):
        raise InputError(f"--at {text}: expected whole numbers, such as 0,1,0")
    return list(map(int, parts))
