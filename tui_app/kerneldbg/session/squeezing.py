"""Brings the change in a long line into view, by leaving out some of what did not change."""

import re
from collections.abc import Sequence

from kerneldbg.trace.diff import Span

# What stays on either side of a cut.
CONTEXT = 4
_REMARK = re.compile(r"  # |, metadata=\{| loc\(|, !dbg ")


def cuts(line: str, changes: Sequence[Span], room: int) -> list[Span]:
    """The stretches that an ellipsis replaces, so that the first change out of sight fits."""
    code = remark.start() if (remark := _REMARK.search(line)) else len(line)
    hidden = next((each for each in changes if each[1] > room and each[0] < code), None)
    if not hidden:
        return []
    excess = min(hidden[1] + 1, hidden[0] + room // 3) - room
    # The line stays known by its start: its result, and its op if there is room.
    opening = line.find("(") + 1
    indent = len(line) - len(line.lstrip())
    head = opening if indent < opening < room * 2 // 3 else min(indent + room // 4, room // 2)
    found, start = [], head
    for change in changes[: changes.index(hidden) + 1]:
        stop = min(change[0] - CONTEXT, start + excess + 1)
        if stop - start > 1:
            found.append((start, stop))
            excess -= stop - start - 1
        start = max(change[1] + CONTEXT, head)
    return found if excess <= 0 else []
