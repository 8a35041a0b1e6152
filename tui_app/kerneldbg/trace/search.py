"""Finds text across the stages of a trace."""

from collections.abc import Sequence
from dataclasses import dataclass

from kerneldbg.trace.stage import Stage


@dataclass(frozen=True)
class Match:
    stage: Stage
    line: int
    # The first stage of all that has the text.
    earliest: Stage


def search(
    stages: Sequence[Stage], start: Stage, after: int, query: str, tree: bool, metadata: bool
) -> Match | None:
    """The next match after line `after` of `start`, going round the end. Case is ignored."""
    query = query.casefold()

    def lines(stage: Stage) -> list[int]:
        listing = stage.tree if tree else stage.listing
        shown = ((n, line) for n, line in enumerate(listing.lines) if metadata or not line.metadata)
        return [number for number, line in shown if query in line.text.casefold()]

    earliest = next((stage for stage in stages if lines(stage)), None)
    if earliest is None:
        return None
    if later := [number for number in lines(start) if number > after]:
        return Match(start, later[0], earliest)
    following = stages[max(stages.index(start) + 1, stages.index(earliest)) :]
    stage = next((each for each in following if lines(each)), earliest)
    return Match(stage, lines(stage)[0], earliest)
