"""What the code panes show of a stage. A replica does the slow part."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import starmap

from kerneldbg.errors import KilledError
from kerneldbg.ir.listing import Listing
from kerneldbg.session.comparison import Comparison
from kerneldbg.session.lowering import LOWERED_FORMS
from kerneldbg.session.remote import Replica, Work
from kerneldbg.session.session import Session
from kerneldbg.trace.diff import Pair, align
from kerneldbg.trace.stage import Stage
from kerneldbg.trace.trace import Trace
from kerneldbg.trace.values import Value, values_by_line

# Fewer lines than this, on both sides together, do not repay the journey.
MANY_LINES = 300

# A `Pair`, in the form that is quickest to unpickle.
Row = tuple[int | None, int | None, bool]


@dataclass(frozen=True)
class Wanted:
    left: Stage | None
    right: Stage
    tree: bool
    metadata: bool

    @property
    def listings(self) -> tuple[Listing | None, Listing]:
        left, right = self.left, self.right
        if self.tree and right.program is not None:
            return left.tree if left else None, right.tree
        return left.listing if left else None, right.listing


def lined_up(wanted: Wanted, replica: Replica, traces: Sequence[Trace]) -> Comparison:
    left, right = wanted.listings
    # A replica would wait for the whole index, and knows only the stages of `traces`.
    is_known = all(each.complete for each in traces) and any(
        wanted.left in each.graph and wanted.right in each.graph for each in traces
    )
    if left and is_known and len(left.lines) + len(right.lines) >= MANY_LINES:
        with contextlib.suppress(KilledError):
            rows, values = replica.call(traces, Work(_slow_part, wanted))
            for listing, each in zip((left, right), values, strict=True):
                listing.learn(values_by_line, each)
            return Comparison.of(left, right, wanted.metadata, [*starmap(Pair, rows)])
    return Comparison.of(left, right, wanted.metadata)


def _slow_part(_: Session, wanted: Wanted) -> tuple[list[Row], list[list[list[Value]]]]:
    left, right = wanted.listings
    assert left
    rows = [(each.left, each.right, each.changed) for each in align(left, right)]
    return rows, [each.derived(values_by_line) for each in (left, right)]


def linked(
    session: Session, replica: Replica, trace: Trace, stage: Stage, form: str
) -> tuple[str, Listing]:
    """As `Session.linked`, but whatever has to be compiled is compiled by the replica."""
    compiles = stage.program and not stage.source and form in LOWERED_FORMS
    if compiles and trace.complete and stage in trace.graph:
        return replica.call([trace], Work(_compiled, trace, stage, form))
    return session.linked(trace, stage, form)


def _compiled(session: Session, trace: Trace, stage: Stage, form: str) -> tuple[str, Listing]:
    """A listing travels with what has been derived from it."""
    name, listing = session.linked(trace, stage, form)
    listing.derived(values_by_line)
    return name, listing
