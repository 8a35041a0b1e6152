"""The text of a dump, with its functions marked and its diagnostics in the margin."""

from kerneldbg.formats.logs import faults
from kerneldbg.formats.logs.versions import Sighting, Version
from kerneldbg.ir.listing import Line, Listing
from kerneldbg.trace.diff import Sectioned


def listing_of(sighting: Sighting, version: Version | None) -> Listing:
    dump, functions = sighting.dump, dict(sighting.functions)
    if dump.header.omitted and version:
        # The log leaves out text that it has printed before.
        dump, span = version.dump, version.symbol.lines
        lines = dump.lines(span)
        rows = [Line(each) for each in lines]
        first = dump.line + span.start
        functions = {version.function: range(len(rows))}
    else:
        lines, first = dump.text.split("\n"), dump.line
        notes = faults.margin_notes(dump, lines)
        rows = [Line(text, note=notes.get(number, "")) for number, text in enumerate(lines)]
    subject = version and (version.function if version.function in functions else sighting.focus)
    return Sectioned(dump.header.language, rows, first, functions, subject, sighting.scope)
