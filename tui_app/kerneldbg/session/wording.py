"""The sentences about a culprit and its explanation, which are the same as in a report."""

from dataclasses import replace

from kerneldbg.analyse.culprit.found import Culprit
from kerneldbg.report.culprit import described
from kerneldbg.report.explanation import PARTING, causes, headline, tally, term_rows, tree_rows
from kerneldbg.session.comparison import with_short_paths

__all__ = ["PARTING", "causes", "headline", "site", "tally", "term_rows", "tree_rows"]


def site(culprit: Culprit) -> str:
    """Without its source line, which a pane shows by itself."""
    inside = f", inside {culprit.within.value}" if culprit.within else ""
    return with_short_paths(described(replace(culprit, source=""), culprit.stage) + inside)
