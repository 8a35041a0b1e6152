"""Where error enters a graph: a figure for each of its values, and words for them all."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from kerneldbg.analyse.culprit.found import ValueErrors, ValueReport
from kerneldbg.ir.listing import Listing
from kerneldbg.session.comparison import with_short_paths

# A bar grows with each power of ten, from an error of 1e-7 to one of 1.
BARS, LEAST_POWER = "▁▂▃▄▅▆▇█", -7
EXACT, UNPAIRED, NOT_FINITE = "·", " ", "!"
LONGEST_NAME = 24


class Point(NamedTuple):
    line: int
    name: str
    report: ValueReport


def glyph(reports: Sequence[ValueReport]) -> str:
    """The worst of them."""
    if any(each.makes for each in reports):
        return NOT_FINITE
    if not (worst := max((size(e) for e in reports if e.error is not None), default=None)):
        return UNPAIRED if worst is None else EXACT
    return BARS[max(round(math.log10(min(worst, 1))) - LEAST_POWER, 0)]


def size(report: ValueReport) -> float:
    return math.inf if math.isnan(error := report.error or 0) else error


def _figure(error: float) -> str:
    return f"{error:.0e}".replace("e-0", "e-").replace("e+0", "e") if error else "0"


def note(report: ValueReport) -> str:
    if report.makes:
        return f"{report.makes[:3]} {NOT_FINITE}"
    return "" if report.error is None else f"{_figure(size(report))} {glyph([report])}"


def caption(points: Sequence[Point]) -> str:
    """Names the first NaN or infinity, or else the value that most outgrows all before it."""
    if first := next((each for each in points if each.report.makes), None):
        return f"first {first.report.makes} at {_tail(first.name)}"
    worst, steepest, words = 0.0, 0.0, "no value differs"
    for each in points:
        error = size(each.report)
        if error > worst and (rise := error / max(worst, 10.0 ** (LEAST_POWER - 1))) > steepest:
            steepest, words = rise, f"{_figure(worst)} → {_figure(error)} at {_tail(each.name)}"
        worst = max(worst, error)
    return words if any(each.report.error is not None for each in points) else "no value pairs"


def _tail(name: str) -> str:
    name = with_short_paths(name)
    return name if len(name) <= LONGEST_NAME else f"…{name[1 - LONGEST_NAME :]}"


def points_of(errors: ValueErrors, listing: Listing) -> list[Point]:
    """In the order of the graph. A step within one of the file's ops lends that op its NaN."""
    lines = {name: site.line for name, site in errors.sites.items()}
    rows = listing.definitions or {name: n - listing.first_line for name, n in lines.items()}
    last = {lines[name]: name for name in lines if name in rows}
    points: dict[int, Point] = {}
    for name, report in errors.values.items():
        shown = name if name in rows else last.get(lines.get(name, -1)) if report.makes else None
        if shown and not ((held := points.get(rows[shown])) and held.report.makes):
            points[rows[shown]] = Point(rows[shown], errors.sites[shown].value, report)
    return list(points.values())
