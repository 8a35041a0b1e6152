"""`kerneldbg explain`: why one element has its value."""

from __future__ import annotations

import json
import re
from typing import Any

import click

from kerneldbg.cli import opening, options
from kerneldbg.cli.terminal import say, say_text
from kerneldbg.errors import InputError


@options.unlisted("cpu")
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
@options.judging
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
    """Show one element's value in two stages, with their trees and where those part."""
    from kerneldbg.report import explanation as wording
    from kerneldbg.session import explaining
    from kerneldbg.session.line_values import LineValues, line_values

    index = None if at is None else _index(at)
    with opening.new_session(given) as session:
        open_trace = opening.open_wrong if key is None else opening.open_one
        trace = open_trace(session, path, given)
        if kernel := session.lone_kernel(trace):
            session.lower(trace, kernel)
        stage, other = (None if k is None else session.find(trace, k) for k in (key, against))
        stage = stage or explaining.first_wrong(session, trace)
        session.result(trace, stage)
        culprit = session.report(trace).culprit(stage)
        at_witness = index is None and tensor is None
        recorded = line_values(session, trace, culprit) if at_witness else LineValues()
        listing = culprit.listing
        found = explaining.explain(session, trace, stage, index, other, tensor, for_scripts=as_json)
        if as_json:
            data = wording.as_json(found) | {"culprit": None}
            data["output"] = trace.file_name(stage, found.place.output.name)
            if witness := session.report(trace).own(culprit).witness:
                data["witness"] = str(witness)
                if (
                    at_witness
                    and not other
                    and (first := explaining.of_culprit(session, trace, stage))
                ):
                    data["culprit"] = wording.as_json(first) | {"output": first.place.spelling}
            if recorded.values:
                data["values"] = recorded.as_json(listing)
            say_text(json.dumps(data, indent=1, allow_nan=False))
        else:
            lines = list(wording.as_lines(found, terms))
            values = recorded.as_lines(listing)
            for line in [*lines, "", *values] if values else lines:
                say(line)


def _index(text: str) -> list[int]:
    parts = text.strip("[]() ").replace(",", " ").split()
    if not all(re.fullmatch("-?[0-9]{1,18}", part) for part in parts):
        raise InputError(f"--at {text}: expected whole numbers, such as 0,1,0")
    return list(map(int, parts))
