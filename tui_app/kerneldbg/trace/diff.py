"""Lines up two listings. Names that a compiler numbers afresh do not count as changes."""

import itertools
import re
from bisect import bisect_left
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import SequenceMatcher
from typing import Any

from kerneldbg.ir.listing import Listing
from kerneldbg.trace.matching import equal_lines, in_order
from kerneldbg.trace.pairing import paired
from kerneldbg.trace.values import values_by_line

_TOKEN = re.compile(r"[%!#^]?[\w.]+|\S")
_RENUMBERED = {
    "tree": re.compile(r"\bS\d+\b|(?<=\] )(?:Constant value=|weight )"),
    # ONNX Runtime saves a Constant node as a weight.
    "onnx": re.compile(r"(?<== )(?:Constant\(\) value=|weight )"),
    "llvm": re.compile(r", !dbg !\d+|[%!#]\d+\b|^\d+:|; preds = .*"),
    "hlo": re.compile(r", metadata=\{.*?\}(?=,|$)|(?<=[A-Za-z_])(?:\.\d+)+\b"),
    "mlir": re.compile(r"(?<=%)(?:arg)?\d+\b|(?<=\^bb)\d+|(?<=#map)\d*|(?<=#loc)\d*|  // .*"),
}
# MLIR makes a name unique with a suffix, as in %cst_3.
_SUFFIXED = re.compile(r"(%[A-Za-z][\w-]*?)(?:_\d+)+\b")
_VALUE = re.compile(r"%[\w$.-]+")
# Pairing changed lines by likeness is quadratic, so large blocks pair in order.
MOST_PAIRINGS = 2500
LEAST_LIKENESS = 0.4

Span = tuple[int, int]


@dataclass(frozen=True, slots=True)
class Pair:
    """A line number on each side, or None opposite a line that was added or removed."""

    left: int | None
    right: int | None
    changed: bool


@dataclass(frozen=True)
class Sectioned(Listing):
    """A dump of any number of functions, which knows the one that it is about."""

    functions: Mapping[Any, range] = field(default_factory=dict)
    subject: Hashable = None
    # The op that encloses them, if any does.
    scope: str = ""


def _key(text: str, language: str) -> str:
    if language == "mlir":
        text = _SUFFIXED.sub(r"\1", text)
    if language == "tree":
        # An outline's columns and line numbers move with its other rows.
        text = " ".join(text.partition("  # ")[0].split())
    pattern = _RENUMBERED.get(language)
    return (pattern.sub("_", text) if pattern else text).strip()


def _keys(listing: Listing) -> list[str]:
    return [_key(line.text, listing.language) for line in listing.lines]


def _untyped(listing: Listing) -> list[str]:
    return [key if " = input : " in key else key.rsplit(" : ", 1)[0] for key in _keys(listing)]


def align(left: Listing, right: Listing) -> list[Pair]:
    """Depth is ignored, so a subtree that gains a parent still lines up with itself."""
    if left.language != right.language:
        return _beside(range(len(left.lines)), range(len(right.lines)))
    before, after = _comparable(left, right)
    # The text of a model that cannot run lacks the shapes that running it would find.
    keys = _untyped if left.language == "onnx" and not (left.graph and right.graph) else _keys
    old, new = left.derived(keys), right.derived(keys)
    shared = [(i, j) for i, j in _shared_values(left, right) if i in before and j in after]
    if left.folded and right.folded:
        return list(_match_outlines(left, right, shared))
    rows = list(_match_around(shared, before, after, old, new))
    if left.language in ("mlir", "hlo", "llvm"):
        rows = _with_rewiring(rows, left, right)
    return [
        *_beside(range(before.start), range(after.start)),
        *rows,
        *_beside(range(before.stop, len(old)), range(after.stop, len(new))),
    ]


def _beside(before: range, after: range) -> list[Pair]:
    return [Pair(*pair, False) for pair in itertools.zip_longest(before, after)]


def _comparable(left: Listing, right: Listing) -> tuple[range, range]:
    """A function printed alone is compared with that function, not with the module round it."""
    whole = range(len(left.lines)), range(len(right.lines))
    if not (isinstance(left, Sectioned) and isinstance(right, Sectioned)):
        return whole
    if not _same_scope(left, right):
        for subject in (right.subject, left.subject):
            if subject in left.functions and subject in right.functions:
                return left.functions[subject], right.functions[subject]
    return whole


def _same_scope(left: Sectioned, right: Sectioned) -> bool:
    ours, theirs = left.functions.keys(), right.functions.keys()
    return left.scope == right.scope and (ours == theirs or len(ours & theirs) > 1)


def _shared_values(left: Listing, right: Listing) -> Iterator[tuple[int, int]]:
    """The two lines of each value that both graphs have."""
    if left.graph and right.graph:
        for ours, theirs in paired(left.graph, right.graph).items():
            if ours in left.definitions and theirs in right.definitions:
                yield left.definitions[ours], right.definitions[theirs]
    elif left.language == "onnx":
        # A model that cannot run has no graph, but its names are still its own.
        old, new = (
            {
                value.name: n
                for n, line in enumerate(each.derived(values_by_line))
                for value in line
                if value.definition == n
            }
            for each in (left, right)
        )
        yield from ((old[name], new[name]) for name in old if name in new)


def _match_around(
    shared: Iterable[tuple[int, int]],
    before: range,
    after: range,
    old: Sequence[str],
    new: Sequence[str],
) -> Iterator[Pair]:
    """The `shared` lines face each other however unlike they are, so a fusion faces its last op."""
    i, j = before.start, after.start
    for start, new_start in in_order(shared):
        yield from _match(range(i, start), range(j, new_start), old, new)
        yield Pair(start, new_start, old[start] != new[new_start])
        i, j = start + 1, new_start + 1
    yield from _match(range(i, before.stop), range(j, after.stop), old, new)


def _match_outlines(
    left: Listing, right: Listing, shared: Iterable[tuple[int, int]]
) -> Iterator[Pair]:
    """Values are lined up first, and then the trees of those that face each other."""
    old, new = left.derived(_keys), right.derived(_keys)
    ours, theirs = sorted(left.definitions.values()), sorted(right.definitions.values())
    places = ((bisect_left(ours, i), bisect_left(theirs, j)) for i, j in shared)
    headings = [old[i] for i in ours], [new[j] for j in theirs]
    for row in _match_around(places, range(len(ours)), range(len(theirs)), *headings):
        before = range(0) if row.left is None else left.block(ours[row.left])
        after = range(0) if row.right is None else right.block(theirs[row.right])
        yield Pair(next(iter(before), None), next(iter(after), None), row.changed)
        yield from _match(before[1:], after[1:], old, new)


def _match(before: range, after: range, old: Sequence[str], new: Sequence[str]) -> Iterator[Pair]:
    i, j = before.start, after.start
    for start, new_start in equal_lines(before, after, old, new):
        if start > i or new_start > j:
            yield from _pair(range(i, start), range(j, new_start), old, new)
        yield Pair(start, new_start, False)
        i, j = start + 1, new_start + 1
    yield from _pair(range(i, before.stop), range(j, after.stop), old, new)


def _with_rewiring(rows: list[Pair], left: Listing, right: Listing) -> list[Pair]:
    """Two lines that are alike but for numbers still differ if one uses another value."""
    partners: dict[str, str] = {}
    checked = []
    old_values, new_values = left.derived(_all_values), right.derived(_all_values)
    for row in rows:
        if row.left is not None and row.right is not None:
            old = left.lines[row.left].text
            if "func" in old or old.startswith("define"):
                partners.clear()
            (defined, used), (new_defined, new_used) = old_values[row.left], new_values[row.right]
            pairs = zip(used, new_used, strict=False)
            if not row.changed and any(partners.get(a, b) != b for a, b in pairs):
                row = Pair(row.left, row.right, True)
            partners.update(zip(defined, new_defined, strict=False))
        elif row.left is not None:
            for name in old_values[row.left][0]:
                partners.pop(name, None)
        checked.append(row)
    return checked


def _all_values(listing: Listing) -> list[tuple[list[str], list[str]]]:
    return [_values(line.text) for line in listing.lines]


def _values(line: str) -> tuple[list[str], list[str]]:
    """Those that it may define, and those that it surely uses."""
    code = line.partition(";")[0].strip()
    if code.endswith(("{", ":")) or code.startswith("^") or " phi " in code:
        return _VALUE.findall(code), []
    results, _, rest = code.partition(" = ") if code.startswith("%") else ("", "", code)
    return _VALUE.findall(results), _VALUE.findall(rest)


def _pair(before: range, after: range, old: Sequence[str], new: Sequence[str]) -> Iterator[Pair]:
    """Sets the most alike two lines side by side, then does the same above and below them."""
    if 1 < len(before) * len(after) <= MOST_PAIRINGS:
        likeness, i, j = _most_alike(before, after, old, new)
        if likeness >= LEAST_LIKENESS:
            yield from _pair(range(before.start, i), range(after.start, j), old, new)
            yield Pair(i, j, True)
            yield from _pair(range(i + 1, before.stop), range(j + 1, after.stop), old, new)
            return
    yield from (Pair(*pair, True) for pair in itertools.zip_longest(before, after))


def _most_alike(
    before: range, after: range, old: Sequence[str], new: Sequence[str]
) -> tuple[float, int, int]:
    """The largest share of tokens that two lines have in common, and the first two that do."""
    old_tokens = {i: set(_TOKEN.findall(old[i])) for i in before}
    new_tokens = {j: set(_TOKEN.findall(new[j])) for j in after}
    scored = (
        (len(ours & theirs) / (len(ours | theirs) or 1), i, j)
        for i, ours in old_tokens.items()
        for j, theirs in new_tokens.items()
    )
    return max(scored, key=lambda each: each[0])


def changed_spans(text: str, other: str, language: str) -> list[Span]:
    """The parts of a changed line that its counterpart lacks."""
    tokens = list(_TOKEN.finditer(text))
    own = [_key(token[0], language) for token in tokens]
    theirs = [_key(token, language) for token in _TOKEN.findall(other)]
    return [
        (tokens[start].start(), tokens[stop - 1].end())
        for kind, start, stop, _, _ in SequenceMatcher(None, own, theirs).get_opcodes()
        if kind != "equal" and stop > start
    ]


def unified(left: Listing, right: Listing, context: int = 3) -> list[str]:
    """The change as text. Across a change of language, all of both."""
    if left.language != right.language:
        removed = [f"- {line.text}" for line in left.lines]
        return removed + [f"+ {line.text}" for line in right.lines]
    left, right = _without_metadata(left), _without_metadata(right)
    rows = align(left, right)
    near = {
        n + d for n, row in enumerate(rows) if row.changed for d in range(-context, context + 1)
    }
    if not near:
        return []
    lines: list[str] = []
    for (shown, changed), group in itertools.groupby(
        enumerate(rows), lambda item: (item[0] in near, item[1].changed)
    ):
        block = [row for _, row in group]
        if not shown:
            lines.append("  ...")
            continue
        if changed:
            lines += [f"- {left.lines[row.left].text}" for row in block if row.left is not None]
        sign = "+" if changed else " "
        lines += [f"{sign} {right.lines[row.right].text}" for row in block if row.right is not None]
    return lines


def _without_metadata(listing: Listing) -> Listing:
    kept = [line for line in listing.lines if not line.metadata]
    return listing if len(kept) == len(listing.lines) else replace(listing, lines=kept, graph=None)
