"""The way from a kernel to the line of the model that launches it, and from that line to it."""

import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from kerneldbg.check.verdict import Report
from kerneldbg.errors import KerneldbgError
from kerneldbg.ir.listing import Listing
from kerneldbg.trace.diff import Sectioned
from kerneldbg.trace.stage import Stage
from kerneldbg.trace.trace import Trace
from kerneldbg.trace.values import SYMBOL


class Place(NamedTuple):
    stage: Stage
    # In its text, from 0. None stands for wherever the stage opens.
    line: int | None
    # The names that the kernel in question has had.
    kernel: frozenset[str]
    is_launch: bool


def across(report: Report, stage: Stage, line: int | None, in_outline: bool) -> Place:
    """The kernel that this line launches or, failing that, where this stage's own is launched."""
    trace = report.trace
    line = text_line(stage, line) if line is not None and in_outline else line
    named = [*_launched(stage.listing, line)] if line is not None else []
    for name in named:
        forms = _forms(trace, name)
        names = frozenset(each.function for each in forms)
        if stage.function not in names and (own := [e for e in forms if e in trace.given]):
            later = [each for each in own if trace.position(each) > trace.position(stage)] or own
            wrong = (each for each in own if report.own(each).fails)
            changed = (each for each in later if not each.unchanged)
            return Place(next(wrong, None) or next(changed, later[0]), None, names, False)
    if stage.function and (place := _launch(trace, stage)):
        return place
    if stage.function:
        raise KerneldbgError(
            f"No stage calls @{stage.function}, and this line launches no kernel that has a stage."
        )
    raise KerneldbgError("This line is no dispatch, call or fusion whose kernel has a stage.")


def _forms(trace: Trace, name: str) -> list[Stage]:
    """Of one function, under all its names."""
    every = [form for stage in [*trace.given] for form in (stage, *stage.parts) if form.function]
    names = {name}
    for form in (*reversed(every), *every):
        both = {form.function, (trace.earlier(form) or form).function} - {""}
        if not names.isdisjoint(both):
            names |= both
    return [each for each in every if each.function in names]


def _launch(trace: Trace, kernel: Stage) -> Place | None:
    """The first stage to show it, in which the model is nearest to what the user wrote."""
    forms = _forms(trace, kernel.function)
    names, own = frozenset(each.function for each in forms), set(forms)
    callers = (
        stage
        for stage in [*trace.given]
        if any(not own.isdisjoint(trace.includes(each)) for each in (stage, *stage.parts))
    )
    for stage in [trace.last] if trace.is_module else callers:
        if (line := _launching_line(stage.listing, names)) is not None:
            return Place(stage, line, names, True)
    return None


def _launching_line(listing: Listing, names: Collection[str]) -> int | None:
    if listing.language == "hlo":
        lines = range(len(listing.lines))
        return next((n for n in lines if _instruction(listing, n) in names), None)
    bodies = listing.functions.values() if isinstance(listing, Sectioned) else ()
    calls = (n for body in bodies for n in body[1:] if "@" in listing.lines[n].text)
    return next((n for n in calls if any(e in names for e in _launched(listing, n))), None)


def _launched(listing: Listing, line: int) -> Iterator[str]:
    """The names that may be a kernel's, the likeliest first."""
    if listing.language != "hlo":
        yield from reversed(SYMBOL.findall(listing.lines[line].text))
        return
    yield _instruction(listing, line)
    # An instruction of a fused computation is in the kernel of the fusion that calls that.
    heading = next((n for n in range(line, -1, -1) if not listing.lines[n].indent), 0)
    if name := "".join(listing.lines[heading].text.split()[:1]):
        call = re.compile(rf"calls={re.escape(name)}(?![-\w.])")
        callers = (n for n, each in enumerate(listing.lines) if call.search(each.text))
        yield from (_instruction(listing, n) for n in callers)


def _instruction(listing: Listing, line: int) -> str:
    """XLA names a kernel for its instruction. Older dumps print that without a `%`."""
    name, equals, _ = listing.lines[line].text.partition(" = ")
    return name.split()[-1].lstrip("%") if equals and name.strip() else ""


def text_line(stage: Stage, row: int) -> int | None:
    """The line of a stage's text for a row of its outline, if it has one."""
    rows = stage.tree.definitions.items()
    _, name = max(((number, name) for name, number in rows if number <= row), default=(0, ""))
    return stage.listing.definitions.get(name)


def outline_line(stage: Stage, line: int) -> int | None:
    """The row of a stage's outline for a line of its text, if there is one."""
    names = (name for name, number in stage.listing.definitions.items() if number == line)
    return next((stage.tree.definitions[e] for e in names if e in stage.tree.definitions), None)
