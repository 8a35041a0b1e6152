"""Which value of one graph stands for which of another. It guides the eye, and proves nothing."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from difflib import SequenceMatcher

from kerneldbg.ir.graph import Graph, Value

# A rule is given the pairs so far, and proposes more. They are recorded as it goes.
Rule = Callable[[Graph, Graph, Mapping[str, str]], Iterable[tuple[Value, Value]]]
# What MLIR's printer makes up afresh each time, and we for a value that has no name.
_NUMBERED = re.compile(r"(?:v|arg|cst|c)?[\d_]*")


def _by_name(left: Graph, right: Graph, _: Mapping[str, str]) -> Iterator[tuple[Value, Value]]:
    theirs = {spelling: name for name, spelling in right.spellings.items()}
    for name, spelling in left.spellings.items():
        if spelling in theirs and not _NUMBERED.fullmatch(spelling):
            yield left.values[name], right.values[theirs[spelling]]


def _by_place(left: Graph, right: Graph, _: Mapping[str, str]) -> Iterator[tuple[Value, Value]]:
    for ours, theirs in ((left.inputs, right.inputs), (left.outputs, right.outputs)):
        if len(ours) == len(theirs):
            yield from zip(ours, theirs, strict=True)


def _by_operands(
    left: Graph, right: Graph, pairs: Mapping[str, str]
) -> Iterator[tuple[Value, Value]]:
    """The same op on paired operands, if there is only one such."""
    users: dict[Hashable, list[tuple[Value, ...]]] = defaultdict(list)
    for node in right.nodes:
        users[node.spelling, node.operator.name, *(e.name for e in node.operands)].append(
            node.results
        )
    for node in left.nodes:
        found = users[
            node.spelling, node.operator.name, *(pairs.get(e.name) for e in node.operands)
        ]
        if len(found) == 1:
            yield from zip(node.results, found[0], strict=False)


def _by_order(left: Graph, right: Graph, pairs: Mapping[str, str]) -> Iterator[tuple[Value, Value]]:
    """A lowering changes every op, but leaves the same types in the same order."""
    ours, theirs, taken = _computed(left), _computed(right), set(pairs.values())
    old = [pairs.get(each.name, each.tensor_type) for each in ours]
    new = [each.name if each.name in taken else each.tensor_type for each in theirs]
    for i, j, count in SequenceMatcher(None, old, new, autojunk=False).get_matching_blocks():
        yield from zip(ours[i : i + count], theirs[j : j + count], strict=True)


def _computed(graph: Graph) -> list[Value]:
    """The file's values that depend on an input. The last, which a fusion gives, is first."""
    reached = {each.name: each for each in graph.inputs}
    for node in graph.nodes:
        if any(each.name in reached for each in node.operands):
            reached.update((each.name, each) for each in node.results)
    return [each for each in reversed(reached.values()) if each.written]


# The surest come first.
NAMES_AND_PLACES: tuple[Rule, ...] = (_by_name, _by_place)
RULES = (*NAMES_AND_PLACES, _by_operands)
LOOSE_RULES = (*RULES, _by_order)


def paired(left: Graph, right: Graph, rules: Iterable[Rule] = RULES) -> dict[str, str]:
    """From names in `left` to names in `right`. A value has one partner at most, of its shape."""
    pairs: dict[str, str] = {}
    taken: set[str] = set()
    for rule in rules:
        for ours, theirs in rule(left, right, pairs):
            is_free = ours.name not in pairs and theirs.name not in taken
            if is_free and ours.shape == theirs.shape:
                pairs[ours.name] = theirs.name
                taken.add(theirs.name)
    return pairs
