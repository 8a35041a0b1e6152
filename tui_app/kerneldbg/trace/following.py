"""What becomes of one value from a stage to another. It guides the eye, and proves nothing."""

import re
from collections import Counter, deque
from collections.abc import Hashable, Iterator
from itertools import islice
from typing import Literal, NamedTuple

from kerneldbg.errors import KerneldbgError
from kerneldbg.ir.graph import Graph
from kerneldbg.ir.listing import Listing
from kerneldbg.trace.diff import Pair, Sectioned, align
from kerneldbg.trace.pairing import LOOSE_RULES, RULES, paired
from kerneldbg.trace.stage import Stage
from kerneldbg.trace.values import SYMBOL, Value, values_by_line

# It has a line that is known by its name, its text or its op; another seems to have taken its
# place; only something that used it is left; not even that is; or the stage is of other code.
Fate = Literal["kept", "replaced", "fused", "lost", "elsewhere"]
# A value is lost if none of so many that depend on it is left.
MOST_USERS = 8
# MLIR's printer makes up every name afresh, and LLVM's those that are numbers.
_LASTING = {"hlo": re.compile("."), "onnx": re.compile("."), "llvm": re.compile(r"%\D")}


class Spot(NamedTuple):
    """A value's definition. `line` is in the stage's text, from 0."""

    stage: Stage
    line: int
    name: str


def spot_at(stage: Stage, line: int, name: str | None = None) -> Spot | None:
    """Of the value of this name on that line, or else of the line's first."""
    values = [e for e in stage.listing.derived(values_by_line)[line] if name in (None, e.name)]
    is_defined = values and values[0].definition is not None
    return Spot(stage, values[0].definition or 0, values[0].name) if is_defined else None


def followed(spot: Spot, stage: Stage) -> tuple[Fate, Spot | None]:
    """Where the value is in `stage`, which may come before its own or after."""
    old, new = spot.stage.listing, stage.listing
    value = next(each for each in old.derived(values_by_line)[spot.line] if each.name == spot.name)

    def there(found: Value) -> Spot:
        return Spot(stage, found.definition or 0, found.name)

    if (rows := _lined_up(old, new, spot.line)) is None:
        return "elsewhere", None
    facing = {e.left: e.right for e in rows if e.left is not None and e.right is not None}
    facing = {i: j for i, j in facing.items() if _op(old, i) == _op(new, j)}
    changed = {each.left for each in rows if each.changed}
    known = dict(_on_lines(old, new, {i: j for i, j in facing.items() if i not in changed}))
    known |= {a: b for a, b in _on_lines(old, new, facing) if a.name == b.name}
    known |= (named := _by_name(old, new))
    if not isinstance(old, Sectioned) and spot.stage.function != stage.function:
        return ("kept", there(named[value])) if value in named else ("elsewhere", None)
    # A log's graphs take time to read, so they are asked only where the text cannot tell.
    if value in named or (value in known and not stage.graph):
        return "kept", there(known[value])
    surely, loosely = _by_graph(spot.stage, old, stage, new)
    known = known | surely | named
    if value in known:
        return "kept", there(known[value])
    taken = set(known.values())
    guesses = (*loosely.items(), *_on_lines(old, new, facing))
    likely = {ours: theirs for ours, theirs in reversed(guesses) if theirs not in taken}
    # An op that has moved to another function still says what its operands became.
    moved = ((a.definition or 0, b.definition or 0) for a, b in (likely | known).items())
    facing = {i: j for i, j in moved if _op(old, i) == _op(new, j)} | facing
    if found := _in_its_place(value, old, new, facing, taken) or likely.get(value):
        return "replaced", there(found)
    for user in islice(_users(value, old), MOST_USERS):
        found = known.get(user) or _in_its_place(user, old, new, facing, taken) or likely.get(user)
        if found:
            return "fused", there(found)
    return "lost", None


def _lined_up(old: Listing, new: Listing, line: int) -> list[Pair] | None:
    """The rows of the function that holds `line`, or None if `new` is a dump that lacks it."""
    if not (isinstance(old, Sectioned) and isinstance(new, Sectioned)):
        return align(old, new) if old.language == new.language else []
    function = next((key for key, lines in old.functions.items() if line in lines), None)
    if function is None:
        return None
    before, after = old.functions[function], new.functions.get(function)
    callee = SYMBOL.findall(old.lines[before.start].text)[:1]
    if after is None and _calls(old, new.subject, callee) > _calls(new, new.subject, callee):
        # It has been inlined.
        after = new.functions.get(new.subject)
    if after is None:
        return None
    parts = (
        Listing(e.language, e.lines[r.start : r.stop]) for e, r in ((old, before), (new, after))
    )
    return [
        Pair(before[each.left], after[each.right], each.changed)
        for each in align(*parts)
        if each.left is not None and each.right is not None
    ]


def _calls(listing: Sectioned, caller: Hashable, names: list[str]) -> bool:
    body = (listing.lines[n].text for n in listing.functions.get(caller, ()))
    return any(each in names for text in body for each in SYMBOL.findall(text))


def _defined(listing: Listing, line: int) -> list[Value]:
    values = listing.derived(values_by_line)
    return [e for e in values[line] if e.definition == line] if 0 <= line < len(values) else []


def _used(listing: Listing, line: int) -> list[Value]:
    return [each for each in listing.derived(values_by_line)[line] if each.definition != line]


def _op(listing: Listing, line: int) -> str:
    """Its first word that is no value, nor the type that HLO puts first."""
    text = listing.lines[line].text.strip()
    code = text.partition(" = ")[2] if text.startswith(("%", "ROOT ")) else text
    word = re.search(r"[\w.-]+(?=\()" if listing.language == "hlo" else r"[\w.]+", code)
    return word[0] if word else ""


def _on_lines(old: Listing, new: Listing, lines: dict[int, int]) -> Iterator[tuple[Value, Value]]:
    for i, j in lines.items():
        if len(ours := _defined(old, i)) == len(theirs := _defined(new, j)):
            yield from zip(ours, theirs, strict=True)


def _unique(listing: Listing, lines: range | None = None) -> dict[str, Value]:
    """By name, the values that have theirs to themselves."""
    values = [each for n in lines or range(len(listing.lines)) for each in _defined(listing, n)]
    counts = Counter(each.name for each in values)
    return {each.name: each for each in values if counts[each.name] == 1}


def _by_name(old: Listing, new: Listing) -> dict[Value, Value]:
    if old.language != new.language or not (lasting := _LASTING.get(old.language)):
        return {}
    ours, theirs = _unique(old), _unique(new)
    return {ours[name]: theirs[name] for name in ours if name in theirs and lasting.match(name)}


def _by_graph(before: Stage, old: Listing, after: Stage, new: Listing) -> list[dict[Value, Value]]:
    """The pairs that the usual rules give, and those that the loose ones do."""
    subjects = {e.subject if isinstance(e, Sectioned) else None for e in (old, new)}
    is_one = len(subjects) == 1 or before.function == after.function
    try:
        left, right = (before.as_graph(), after.as_graph()) if is_one else (None, None)
    except KerneldbgError:
        left = right = None
    if not (left and right):
        return [{}, {}]
    ours, theirs = _in_text(left, old), _in_text(right, new)
    pairings = (paired(left, right, rules).items() for rules in (RULES, LOOSE_RULES))
    return [{ours[a]: theirs[b] for a, b in e if a in ours and b in theirs} for e in pairings]


def _in_text(graph: Graph, listing: Listing) -> dict[str, Value]:
    """By the names of a graph, the values that its text defines."""
    lines = dict(zip((each.name for each in graph.inputs), graph.input_lines, strict=False))
    lines |= {name: node.line for name, node in graph.producers.items()}
    # The lines may be those of an earlier dump, which had the same function.
    subject = listing.functions.get(listing.subject) if isinstance(listing, Sectioned) else None
    unique, found = _unique(listing, subject) if subject else {}, {}
    for name, line in lines.items():
        own = graph.values[name]
        written = own.written or f"%{own.spelling or name}"
        there = (e for e in _defined(listing, line - listing.first_line) if e.name == written)
        if value := next(there, None) or (own.written and unique.get(written)):
            found[name] = value
    return found


def _in_its_place(
    value: Value, old: Listing, new: Listing, facing: dict[int, int], taken: set[Value]
) -> Value | None:
    """What an op that used it uses instead, if that op's other operands are as many as before."""
    for line in value.uses:
        if line in facing and len(ours := _used(old, line)) == len(
            theirs := _used(new, facing[line])
        ):
            found = theirs[ours.index(value)] if value in ours else None
            if found and found.definition is not None and found not in taken:
                return found
    return None


def _users(value: Value, listing: Listing) -> Iterator[Value]:
    """The values that depend on it, the nearest first. A region's result is that of its op."""
    waiting, seen = deque([value]), {value}
    while waiting:
        for line in waiting.popleft().uses:
            indent = listing.lines[line].indent
            outer = (n for n in range(line, -1, -1) if listing.lines[n].indent < indent)
            heading = next(outer, line)
            is_op = listing.lines[heading].text.lstrip().startswith("%")
            for each in _defined(listing, line) or _defined(listing, heading)[:is_op]:
                if each not in seen:
                    seen.add(each)
                    waiting.append(each)
                    yield each
