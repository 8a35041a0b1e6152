"""Finds text and margin labels across a trace. Case is ignored, and no listing is kept."""

from collections.abc import Sequence
from dataclasses import dataclass

from kerneldbg.trace.stage import Stage
from kerneldbg.trace.trace import Trace


@dataclass(frozen=True)
class Match:
    stage: Stage
    line: int
    # The first stage of all that has the text.
    earliest: Stage


def _lines(stage: Stage, query: str, tree: bool, metadata: bool) -> list[int]:
    query = query.casefold()
    listing = stage.tree if tree and stage.program else stage.render()
    shown = ((n, line) for n, line in enumerate(listing.lines) if metadata or not line.metadata)
    return [number for number, line in shown if query in f"{line.note}\n{line.text}".casefold()]


def first(
    trace: Trace, function: str | None, query: str, tree: bool, metadata: bool
) -> Match | None:
    """The first match in the trace, or in one of its functions. It indexes as far as it must."""
    position = 0
    while position < len(trace.stages) or not trace.complete:
        if position == len(trace.stages):
            trace.more()
            continue
        stage = trace.stages[position]
        position += 1
        wanted = function is None or function == stage.function
        if wanted and not stage.unchanged and (lines := _lines(stage, query, tree, metadata)):
            return Match(stage, lines[0], stage)
    return None


def search(
    stages: Sequence[Stage], start: Stage, after: int, query: str, tree: bool, metadata: bool
) -> Match | None:
    """The next match after line `after` of `start`, going round the end."""

    def lines(stage: Stage) -> list[int]:
        return _lines(stage, query, tree, metadata)

    earliest = next((stage for stage in stages if lines(stage)), None)
    if earliest is None:
        return None
    if later := [number for number in lines(start) if number > after]:
        return Match(start, later[0], earliest)
    following = stages[max(stages.index(start) + 1, stages.index(earliest)) :]
    stage = next((each for each in following if lines(each)), earliest)
    return Match(stage, lines(stage)[0], earliest)
