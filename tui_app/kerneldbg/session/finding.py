"""Finding one's place in the text of a trace: by searching it, or from its outline."""

from collections.abc import Sequence
from typing import NamedTuple

from kerneldbg.trace.outline import Block, outline
from kerneldbg.trace.search import Match, first, search
from kerneldbg.trace.stage import Stage
from kerneldbg.trace.trace import Trace

__all__ = ["Block", "Match", "Query", "outline"]


class Query(NamedTuple):
    text: str
    # The one function to search, if the user chose one.
    only: str | None
    tree: bool
    metadata: bool

    def first(self, trace: Trace) -> Match | None:
        """Among all its stages, listed or not."""
        return first(trace, self.only, self.text, self.tree, self.metadata)

    def next(self, trace: Trace, listed: Sequence[Stage], stage: Stage, line: int) -> Match | None:
        """The match after that line. If no listed stage has one, a hidden stage may."""
        return search(listed, stage, line, self.text, self.tree, self.metadata) or self.first(trace)
