"""An explanation as text for people, and as JSON for programs."""

import itertools
from collections.abc import Iterator
from typing import Any

from kerneldbg.analyse.explain.explanation import Explanation, Side
from kerneldbg.analyse.explain.terms import Term
from kerneldbg.check.inputs.sets import LABELS
from kerneldbg.report.json import SCHEMA, strict

SHOWN_TERMS, WIDEST = 6, 114
# It marks the place where two trees part.
PARTING = "≠"


def headline(found: Explanation) -> str:
    before, after = (f"{found.shown(s)} in stage {s.title}" for s in (found.before, found.after))
    joint = "and" if found.equal else "but"
    return f"{found.place} is {before} {joint} {after}, on {LABELS[found.place.inputs.kind]}"


def causes(found: Explanation) -> list[str]:
    sentences = [f"{name[0].upper()}{name[1:]}: {text}." for name, text in found.patterns]
    return [*sentences, *found.notes]


def tally(found: Explanation) -> str:
    if not (lineup := found.lineup):
        return ""
    kinds = {"changed": lineup.changed, "missing": lineup.missing, "extra": lineup.extra}
    counts = [f"{len(terms):,} {kind}" for kind, terms in kinds.items() if terms]
    return f"Terms: {', '.join([f'{lineup.same:,} the same', *counts])}"


def term_rows(found: Explanation, most: int) -> list[tuple[str, str]]:
    rows = found.lineup.rows if found.lineup else []
    shown = [(str(old or "(none)"), str(new or "(none)")) for old, new in rows[:most]]
    if len(rows) > most:
        shown.append((f"... {len(rows) - most:,} more", ""))
    return shown


def tree_rows(found: Explanation, side: Side, narrow: bool = False) -> list[tuple[str, str]]:
    """Each node's value and its indented text."""
    line = " :{}" if narrow else "  (line {})"
    rows = [
        (row.value, "  " * row.depth + row.text + (line.format(row.line) if row.line else ""))
        for row in side.tree
    ]
    return rows or [(found.shown(side), f"{found.place}, as the compiled code wrote it")]


def _tree_lines(found: Explanation, side: Side) -> list[str]:
    rows = tree_rows(found, side)
    width = max(len(value) for value, _ in rows)
    marks = [PARTING if row.parts else " " for row in side.tree] or [" "]
    lines = (f"{m} {value:>{width}}  {text}" for m, (value, text) in zip(marks, rows, strict=True))
    return [f"Stage {side.title}", *lines]


def _trees(found: Explanation) -> list[str]:
    """Side by side if they fit, and else one above the other."""
    left, right = (_tree_lines(found, side) for side in (found.before, found.after))
    width = max(map(len, left))
    if width + max(map(len, right)) > WIDEST:
        return [*left, "", *right]
    pairs = itertools.zip_longest(left, right, fillvalue="")
    return [f"{old:{width}}  │ {new}".rstrip() for old, new in pairs]


def as_lines(found: Explanation, most: int = SHOWN_TERMS) -> Iterator[str]:
    yield headline(found)
    yield from (f"  {each}" for each in causes(found))
    yield from ("", *_trees(found))
    if found.lineup:
        yield from ("", tally(found))
        rows = term_rows(found, most)
        width = max((len(old) for old, _ in rows), default=0)
        yield from (f"  {old:{width}}  →  {new}" if new else f"  {old}" for old, new in rows)


def as_json(found: Explanation) -> dict[str, Any]:
    lineup, place = found.lineup, found.place
    return {
        "schema": SCHEMA,
        "output": place.output.name,
        "index": list(place.index),
        "inputs": place.inputs.kind,
        "equal": found.equal,
        "against": _side(found.before),
        "stage": _side(found.after),
        "patterns": [each._asdict() for each in found.patterns],
        "notes": list(found.notes),
        "terms": lineup
        and {
            "same": lineup.same,
            "changed": [{"against": _term(a), "stage": _term(b)} for a, b in lineup.changed],
            "missing": list(map(_term, lineup.missing)),
            "extra": list(map(_term, lineup.extra)),
        },
    }


def _side(side: Side) -> dict[str, Any]:
    tree = [row._asdict() for row in side.tree]
    return {"title": side.title, "value": strict(side.value), "tree": tree}


def _term(term: Term) -> dict[str, Any]:
    reads = [{"tensor": e.tensor, "index": e.at, "padding": e.padding} for e in term.elements]
    return {"reads": reads, "weight": strict(term.weight), "within": term.within}
