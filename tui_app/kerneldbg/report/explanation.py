"""An explanation as text for people, and as JSON for programs."""

from collections.abc import Iterator
from typing import Any

from kerneldbg.analyse.explain.explanation import Explanation, Side
from kerneldbg.analyse.explain.terms import Term
from kerneldbg.check.inputs.sets import LABELS
from kerneldbg.report.json import SCHEMA, strict

SHOWN_TERMS = 6


def headline(found: Explanation) -> str:
    before, after = (f"{found.shown(s)} in stage {s.title}" for s in (found.before, found.after))
    joint = "and" if found.equal else "but"
    place = found.before.respelled(str(found.place))
    return f"{place} is {before} {joint} {after}, on {LABELS[found.place.inputs.kind]}"


def causes(found: Explanation) -> list[str]:
    sentences = [
        f"{name.capitalize()}: {found.before.respelled(text)}." for name, text in found.patterns
    ]
    if found.lineup and not found.lineup.rows:
        cause = ", so the cause is in the arithmetic: its types, its order or its operations"
        sentences.insert(0, f"Both stages read the same terms here{'' if found.equal else cause}.")
    return [*sentences, *found.notes]


def tally(found: Explanation) -> str:
    if not (lineup := found.lineup):
        return ""
    kinds = {"changed": lineup.changed, "missing": lineup.missing, "extra": lineup.extra}
    counts = [f"{len(terms):,} {kind}" for kind, terms in kinds.items() if terms]
    return f"Terms: {', '.join([f'{lineup.same:,} the same', *counts])}"


def term_rows(found: Explanation, most: int) -> list[tuple[str, str]]:
    rows = found.lineup.rows if found.lineup else []
    before, after = found.before.respelled, found.after.respelled
    shown = [
        (before(str(old or "(none)")), after(str(new or "(none)"))) for old, new in rows[:most]
    ]
    if len(rows) > most:
        shown.append((f"... {len(rows) - most:,} more", ""))
    return shown


def tree_rows(found: Explanation, side: Side) -> list[tuple[str, str]]:
    """Each node's value and its indented text."""
    rows = [(row.value, "  " * row.depth + side.respelled(row.text)) for row in side.tree]
    return rows or [(found.shown(side), f"{found.place}, as the compiled code wrote it")]


def as_lines(found: Explanation, most: int = SHOWN_TERMS) -> Iterator[str]:
    yield headline(found)
    yield from (f"  {each}" for each in causes(found))
    for side in (found.before, found.after):
        rows = tree_rows(found, side)
        width = max(len(value) for value, _ in rows)
        yield from ("", f"Stage {side.title}")
        yield from (f"  {value:>{width}}  {text}" for value, text in rows)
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
