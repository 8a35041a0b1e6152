"""Which value of one graph stands for which of another. It guides the eye, and proves nothing."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from functools import reduce
from operator import or_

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


def _by_order(left: Graph, right: Graph, _: Mapping[str, str]) -> Iterator[tuple[Value, Value]]:
    """A lowering changes every op, but leaves as many values of each kind, in the same order.

    Where their number changes, only the last are paired: a fusion gives the last of its ops.
    """
    theirs = _by_kind(right)
    for kind, ours in _by_kind(left).items():
        found = theirs.get(kind, [])
        start = 0 if len(ours) == len(found) else -1
        yield from zip(ours[start:], found[start:], strict=False)


def _by_kind(graph: Graph) -> dict[Hashable, list[Value]]:
    """The values that the file names, by their type and the inputs that they depend on."""
    inputs = {each.name: 1 << place for place, each in enumerate(graph.inputs)}
    kinds: dict[Hashable, list[Value]] = defaultdict(list)
    for node in graph.nodes:
        behind = reduce(or_, (inputs[each.name] for each in node.operands), 0)
        for each in node.results:
            inputs[each.name] = behind
            if behind and each.written:
                kinds[each.tensor_type, behind].append(each)
    return kinds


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
