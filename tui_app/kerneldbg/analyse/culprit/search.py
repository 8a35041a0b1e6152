"""Finds the first wrong value of a graph, by mending it.

A value with no partner need not be wrong: it may be a new constant, or a step of a correct rewrite.
It is wrong if the values after it come right when it takes the elements of one from the graph
before. That one is then its partner, whatever the two are called.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

from kerneldbg.analyse.culprit.computed import Computed
from kerneldbg.analyse.culprit.walking import Pair, Partner, Walk, is_copy
from kerneldbg.errors import CrashError, NotRunnableError
from kerneldbg.evaluate.calls import EndlessError
from kerneldbg.native.shared import Array
from kerneldbg.ops.expansion import Operator
from kerneldbg.trace.pairing import NAMES_AND_PLACES, paired

# A mending is followed through so many tensors, and is believed once so many have come right.
HORIZON, ENOUGH = 48, 3
# How many partners are tried for a value, of those with its op, the nearest and the earliest.
TRIED = 4
# How many tensors all the mendings together may compute.
MOST_STEPS = 20_000
# The first tolerance is so many units in the last place, and each is this share of the last.
MOST_ULP, LOOSEST, TIGHTER = 1024, 1 / 16, 1 / 16


@dataclass(frozen=True)
class Fault:
    name: str
    partner: Partner
    # In which it was computed, from operands that are right.
    walk: Walk


def tolerances(pair: Pair) -> Iterator[float]:
    """From more than rounding usually does, down to none."""
    formats = (each.type for each in pair.before.program.tensors)
    units = [2.0**-each.mantissa for each in formats if each.is_float]
    tolerance = min(MOST_ULP * max(units, default=0), LOOSEST)
    while tolerance > min(units, default=0):
        yield tolerance
        tolerance *= TIGHTER
    yield 0


def first_fault(pair: Pair, output: str, theirs: str, among: Array) -> Fault | None:
    """`output` should equal `theirs`, and some element `among` these positions does not.

    The tolerance is the loosest that does not forgive that, so rounding elsewhere is not blamed.
    """
    partner = Partner(theirs)
    expected = pair.expected(partner, pair.after.tensors[output])
    for tolerance in tolerances(pair):
        pair.tolerance = tolerance
        walk = pair.walked()
        if pair.off(pair.after.array(output, walk.values), expected)[among].any():
            return _Search(pair, walk).within(Fault(output, partner, walk))
    return None


class _Search:
    def __init__(self, pair: Pair, walk: Walk) -> None:
        self._pair, self._walk, self._steps = pair, walk, 0
        self._before, self._after = pair.before, pair.after
        self._hints = paired(pair.after.graph, pair.before.graph, NAMES_AND_PLACES)
        self._taken = {each.name for each in walk.partners.values()}

    def within(self, output: Fault) -> Fault | None:
        """None if the search is too long, since a later value would be no answer."""
        fault = self._first_varying(output)
        while (earlier := self._behind(fault)) and self._steps <= MOST_STEPS:
            fault = earlier
        if self._steps > MOST_STEPS:
            return None
        return replace(fault, partner=self._unmoved(fault))

    def _unmoved(self, fault: Fault) -> Partner:
        """Of a value and its reshapes, any of which mends the fault, the one that is computed."""
        before, partner, name = self._before, fault.partner, fault.partner.name
        while not (partner.axes or moves(self._after, fault.name)) and moves(before, name):
            name = next(iter(before.stated[name]), "")
            if not (
                name in before.values and is_copy(before.array(name), before.array(partner.name))
            ):
                break
            if before.tensors[name].shape == self._after.tensors[fault.name].shape:
                partner = Partner(name)
        return partner

    def _first_varying(self, output: Fault) -> Fault:
        """Later faults may keep the output wrong, so a stretch that comes right is enough."""
        before, after, walk = self._before, self._after, self._walk
        lost = before.leading(output.partner.name, lambda name: name not in self._taken)
        lost = [name for name in lost if name in before.varying]
        for name in after.leading(output.name, lambda name: name not in walk.partners)[:-1]:
            if name not in after.stated or name not in after.varying or name in after.bits:
                continue
            tensor, op = after.tensors[name], after.site(name).op
            alike = [e for e in lost if e in before.stated and before.site(e).op == op]
            hints = [each for each in [self._hints.get(name, "")] if each in before.tensors]
            hints += [each for each in alike if self._has_operands_of(name, each)]
            groups = (
                self._pair.fitting(tensor, hints),
                self._pair.fitting(tensor, alike),
                (partner for partner, _ in self._pair.ranked(tensor, walk.values[name])),
                self._pair.fitting(tensor, lost),
            )
            firsts = (itertools.islice(self._stated(each), TRIED) for each in groups)
            for partner in dict.fromkeys(itertools.chain(*firsts)):
                if self._mends(name, partner, output, 1 if partner.name in hints else ENOUGH):
                    return Fault(name, partner, walk)
        return output

    def _has_operands_of(self, name: str, theirs: str) -> bool:
        """Whether the two take the same values, in any order. Constants are left aside."""
        before, after, first = self._before, self._after, self._pair.twins.first
        ours = (self._walk.same.get(e, "") for e in after.stated[name] if e in after.varying)
        others = (each for each in before.stated[theirs] if each in before.varying)
        return {first.get(each, each) for each in ours} == {first.get(e, e) for e in others}

    def _behind(self, fault: Fault) -> Fault | None:
        """A constant that it is computed from, or a value that agrees with another by chance."""
        before, after, walk = self._before, self._after, self._walk
        sure = {walk.partners[name].name for name in walk.sure & after.varying}
        theirs = before.leading(fault.partner.name, lambda name: name not in sure)
        # A compiler may compute a value twice, and get only one of them wrong.
        ends = (name for each in theirs for name in before.tensors[each].operands if name in sure)
        theirs = [*dict.fromkeys(ends), *theirs[:-1]]
        # A constant that is the twin of one elsewhere may still be the wrong one here.
        ours = after.leading(fault.name, lambda n: n not in walk.sure or n not in after.varying)
        for name in ours[:-1]:
            is_varying = name in after.varying
            if name not in after.stated or name in after.bits:
                continue
            alike = [each for each in theirs[::-1] if (each in before.varying) == is_varying]
            alike.sort(key=lambda each: each != self._hints.get(name))
            partners = self._stated(self._pair.fitting(after.tensors[name], alike))
            for partner in itertools.islice(partners, 3 * TRIED):
                if self._mends(name, partner, fault):
                    return Fault(name, partner, walk)
        return None

    def _stated(self, partners: Iterator[Partner]) -> Iterator[Partner]:
        return (each for each in partners if each.name in self._before.stated)

    def _mends(self, name: str, partner: Partner, goal: Fault, enough: int | None = None) -> bool:
        """Whether `goal` comes right if `name` is `partner`, or else `enough` other values do."""
        pair, after, walk = self._pair, self._after, self._walk
        expected = pair.expected(partner, after.tensors[name])
        if self._steps > MOST_STEPS or pair.agrees(after.array(name, walk.values), expected):
            return False
        pinned, trial, mended = together(pair, name, partner), walk.copy(), 0
        pair.pin(trial, pinned)
        needed = set(after.leading(goal.name, lambda _: True))
        following = (each for each in after.following(pinned) if each.name in needed)
        wanted = pair.expected(goal.partner, after.tensors[goal.name])
        try:
            for tensor in pair.walking(trial, itertools.islice(following, HORIZON)):
                self._steps += 1
                if tensor.name == goal.name:
                    return pair.agrees(trial.values[goal.name], wanted)
                if tensor.name in trial.sure and tensor.name not in walk.partners:
                    mended += not moves(after, tensor.name)
                if mended == enough:
                    return True
        except (EndlessError, CrashError, NotRunnableError):
            # Values from elsewhere may be an index out of range, or the bound of an endless loop.
            pass
        return False


def moves(side: Computed, name: str) -> bool:
    """Whether that value only rearranges the elements of another."""
    node = side.graph.producers.get(name)
    return node is not None and isinstance(node.operator, Operator) and node.operator.inlined


def together(pair: Pair, name: str, partner: Partner) -> dict[str, Partner]:
    """An op with several results, such as a loop, may have them all wrong."""
    pinned = {name: partner}
    ours, theirs = pair.after.graph.producers[name], pair.before.graph.producers.get(partner.name)
    free = [each for each in (theirs.results if theirs else ()) if each.name != partner.name]
    free = [each for each in free if each.name in pair.before.tensors]
    for value in ours.results:
        alike = [each for each in free if each.tensor_type == value.tensor_type]
        if alike and value.name != name and value.name in pair.after.tensors:
            pinned[value.name] = Partner(alike[0].name)
            free.remove(alike[0])
    return pinned
