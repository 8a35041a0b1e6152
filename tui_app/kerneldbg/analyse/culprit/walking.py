"""Takes a graph through its values beside the one before it, and pairs them by their elements.

As in `check/lockstep.py`, a value that agrees with its partner takes that one's place, so that
rounding does not add up. Here a partner may also have another shape, or its axes in another order.
"""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from kerneldbg.analyse.culprit.computed import Computed
from kerneldbg.check.model import Values
from kerneldbg.check.twins import Twins, differs, shares
from kerneldbg.evaluate.arrays import distance, value_dtype
from kerneldbg.ir.program import Constant, Tensor
from kerneldbg.native.shared import Array

# So many elements rank the partners of a value, and the best few are then compared whole.
GLANCE, FEW = 48, 4
MOST_PERMUTED = 5


@dataclass(frozen=True)
class Partner:
    """A value of the graph before. `axes` is the order that its axes are taken in, if another."""

    name: str
    axes: tuple[int, ...] = ()


@dataclass
class Walk:
    values: Values = field(default_factory=dict)
    partners: dict[str, Partner] = field(default_factory=dict)
    # Those that have their partner's elements in its order.
    same: dict[str, str] = field(default_factory=dict)
    # Those that cannot agree by chance, as a copy of an operand or a tensor of zeros may.
    sure: set[str] = field(default_factory=set)

    def copy(self) -> "Walk":
        return Walk({**self.values}, {**self.partners}, {**self.same}, {*self.sure})


class Pair:
    def __init__(self, before: Computed, after: Computed) -> None:
        self.before, self.after = before, after
        # The share of an element's size by which it may be off, and still agree.
        self.tolerance = 0.0
        self.twins = Twins(before.program)
        self._glances: dict[object, tuple[list[Partner], Array, Array]] = {}

    def fitting(self, tensor: Tensor, names: Iterable[str]) -> Iterator[Partner]:
        """The ways in which `tensor` could stand for each. It may be of a wider format."""
        own = [extent for extent in tensor.shape if extent != 1]
        for theirs in map(self.before.tensors.__getitem__, names):
            floats = tensor.type.is_float and theirs.type.is_float
            is_wider = floats and tensor.type.mantissa > theirs.type.mantissa
            if theirs.size != tensor.size or not (is_wider or tensor.type == theirs.type):
                continue
            yield Partner(theirs.name)
            shape = [extent for extent in theirs.shape if extent != 1]
            if sorted(shape) == sorted(own) and len(shape) <= MOST_PERMUTED:
                for axes in itertools.islice(itertools.permutations(range(len(shape))), 1, None):
                    if [shape[axis] for axis in axes] == own:
                        yield Partner(theirs.name, axes)

    def expected(self, partner: Partner, like: Tensor, values: Values | None = None) -> Array:
        arranged = self._arranged(partner, values)
        return arranged.reshape(-1).astype(value_dtype(like.type), copy=False)

    def _arranged(self, partner: Partner, among: Values | None = None) -> Array:
        values = self.before.array(partner.name, among)
        if not partner.axes:
            return values
        shape = self.before.tensors[partner.name].shape
        return values.reshape(shape).squeeze().transpose(partner.axes)

    def off(self, actual: Array, expected: Array) -> Array:
        """Which elements disagree."""
        if actual.dtype.kind == "f" and self.tolerance:
            return np.asarray(shares(actual, expected) > self.tolerance)
        return np.asarray(distance(actual, expected) > 0)

    def agrees(self, actual: Array, expected: Array) -> bool:
        return not (differs(actual, expected) and self.off(actual, expected).any())

    def ranked(self, tensor: Tensor, values: Array) -> Iterator[tuple[Partner, float]]:
        """The values that it could stand for, nearest first, with a rough measure of how far."""
        if (key := (tensor.type, tensor.shape)) not in self._glances:
            names = [*self.before.bits, *self.before.values]
            partners = [*self.fitting(tensor, names)] if tensor.size else []
            at = np.random.default_rng(0).permutation(values.size)[:GLANCE]
            rows = [self._arranged(each).flat[at] for each in partners]
            self._glances[key] = partners, at, np.array(rows, values.dtype)
        partners, at, glances = self._glances[key]
        if partners:
            errors = shares(glances, values[at]).mean(axis=1)
            is_permuted = [bool(each.axes) for each in partners]
            yield from ((partners[n], errors[n]) for n in np.lexsort((is_permuted, errors)))

    def walked(self, pinned: Mapping[str, Partner] | None = None) -> Walk:
        """The values that are `pinned` take their partners' elements, whatever they compute."""
        walk, pinned = Walk(), pinned or {}
        for name, bits in self.after.bits.items():
            theirs = self.before.bits.items()
            equal = (n for n, each in theirs if is_copy(each, bits))
            if found := next((n for n, each in theirs if each is bits), None) or next(equal, None):
                self._record(walk, name, Partner(found), True)
        for tensor in self.after.program.constants:
            if twin := self.twins.of(tensor, {}):
                self._record(walk, tensor.name, Partner(twin), True)
        self.pin(walk, pinned)
        for _ in self.walking(walk, (e for e in self.after.steps if e.name not in pinned)):
            pass
        return walk

    def pin(self, walk: Walk, partners: Mapping[str, Partner]) -> None:
        for name, partner in partners.items():
            walk.values[name] = self.expected(partner, self.after.tensors[name])
            self._record(walk, name, partner, True)

    def walking(self, walk: Walk, tensors: Iterable[Tensor]) -> Iterator[Tensor]:
        """Computes each of them anew, and yields it when `walk` has it."""
        own, taken = self.after.stepwise(walk.values), {e.name for e in walk.partners.values()}
        walk.values = own.values
        for tensor in tensors:
            assert not isinstance(tensor, Constant)
            twin = self.twins.of(tensor, walk.same)
            partner = Partner(twin) if twin else self._agreeing(tensor, own.step(tensor))
            is_sure = bool(twin)
            if partner:
                values = walk.values[tensor.name] = self.expected(partner, tensor)
                is_sure = is_sure or not (partner.axes or partner.name in taken or _is_flat(values))
                taken.add(partner.name)
            self._record(walk, tensor.name, partner, is_sure)
            yield tensor

    def _agreeing(self, tensor: Tensor, values: Array) -> Partner | None:
        for partner, error in itertools.islice(self.ranked(tensor, values), FEW):
            if error <= 4 * self.tolerance and self.agrees(values, self.expected(partner, tensor)):
                return partner
        return None

    def _record(self, walk: Walk, name: str, partner: Partner | None, is_sure: bool) -> None:
        walk.partners.pop(name, None)
        walk.same.pop(name, None)
        (walk.sure.add if is_sure else walk.sure.discard)(name)
        if partner:
            walk.partners[name] = partner
            own, theirs = self.after.tensors[name], self.before.tensors[partner.name]
            if not partner.axes and (own.type, own.shape) == (theirs.type, theirs.shape):
                walk.same[name] = partner.name


def is_copy(left: Array, right: Array) -> bool:
    return (left.dtype, left.shape) == (right.dtype, right.shape) and not differs(left, right)


def _is_flat(values: Array) -> bool:
    return values.size > 1 and not distance(values, values[:1]).any()
