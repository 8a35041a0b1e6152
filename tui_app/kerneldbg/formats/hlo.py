"""A file of XLA's HLO text, as a trace of one stage that shows the file's own text."""

import re
from collections.abc import Callable
from dataclasses import replace

from kerneldbg import limits
from kerneldbg.errors import InputError, InvalidError, KerneldbgError, NotRunnableError
from kerneldbg.formats.outline import graph_stage
from kerneldbg.formats.source import ReadOptions, Source
from kerneldbg.hlo.model import Computation, Module
from kerneldbg.hlo.parser import parse
from kerneldbg.ir.graph import Graph
from kerneldbg.ir.listing import Line, Listing
from kerneldbg.ops import expand
from kerneldbg.trace.stage import Stage, failing
from kerneldbg.trace.trace import Trace
from kerneldbg.translate.hlo import graph_of

Translate = Callable[[Module, Computation | None], Graph]
_OPENING = re.compile(r"(?:\s|//[^\n]*+|/\*(?s:.*?)\*/)*+(?:HloModule\s|ENTRY\s+%?[\w.-]+\s*[({])")


def recognises(head: str) -> bool:
    return bool(_OPENING.match(head))


def read(source: Source, options: ReadOptions, translate: Translate = graph_of) -> list[Trace]:
    text = source.text(limits.MODEL_FILE_BYTES)
    try:
        module = parse(text)
    except InputError as error:
        raise error.at(source.name) from None
    trace = Trace(source.stem, source.name)
    trace.add(module_stage(module.name, module, text, translate=translate))
    return [trace]


def module_stage(
    name: str,
    module: Module,
    text: str,
    computation: Computation | None = None,
    translate: Translate = graph_of,
) -> Stage:
    """Of the entry, with all the text, or of one computation, with its own lines."""
    listing = listing_of(text, computation)
    try:
        return expanded_stage(name, translate(module, computation), listing)
    except (InvalidError, NotRunnableError) as error:
        return without_code(name, listing, error)


def listing_of(text: str, computation: Computation | None = None) -> Listing:
    first, last = (computation.line, computation.last_line) if computation else (1, None)
    return Listing("hlo", [*map(Line, text.rstrip().split("\n")[first - 1 : last])], first)


def expanded_stage(name: str, graph: Graph, listing: Listing) -> Stage:
    try:
        return replace(graph_stage(name, graph, expand(graph), listing), level="hlo")
    except (InputError, NotRunnableError) as error:
        return without_code(name, listing, NotRunnableError(str(error)))


def without_code(name: str, listing: Listing, error: KerneldbgError) -> Stage:
    if isinstance(error, InvalidError):
        shown = (line + 1 - listing.first_line for line in error.lines)
        error = InvalidError(str(error), tuple(n for n in shown if 0 <= n < len(listing.lines)))
    return Stage(name, "hlo", lambda: listing, failing(error))
