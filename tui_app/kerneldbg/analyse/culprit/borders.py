"""Whether two values really stand for each other, so that a cut may start or end at them.

On one set of inputs, values may agree by chance, and a wrong partner may happen to mend an output
of booleans. A cut between such values would fail, but not for the user's reason.
"""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from kerneldbg.analyse.culprit.computed import Computed
from kerneldbg.analyse.culprit.search import HORIZON, moves, tolerances
from kerneldbg.analyse.culprit.walking import Pair
from kerneldbg.check.model import Values
from kerneldbg.check.twins import shares
from kerneldbg.errors import CrashError, NotRunnableError
from kerneldbg.evaluate.arrays import decode, encode
from kerneldbg.evaluate.calls import EndlessError
from kerneldbg.native.shared import Array

# Other elements are drawn for an end until there have been this many, within these counts of draws.
ELEMENTS, FEWEST_DRAWS, MOST_DRAWS = 256, 2, 16
# A pass may make its mistake in every layer, so one place need only give this share of the error.
SHARE = 1 / 64


def still_same(pair: Pair, same: Mapping[str, str]) -> dict[str, str]:
    """Those of `same` that also agree on the inputs of `pair`."""
    pair.tolerance, after = next(tolerances(pair)), pair.after
    values = pair.walked().values
    return {
        own: theirs
        for own, theirs in same.items()
        if own in after.varying and theirs in pair.before.tensors
        if pair.agrees(after.array(own, values), pair.before.array(theirs))
    }


@dataclass(frozen=True)
class Ends:
    """`pair` is on the failing inputs, and the output of that `number` is wrong at `position`."""

    pair: Pair
    number: int
    position: int

    def correspond(self, theirs: str, own: str) -> bool:
        """Whether their difference reaches the wrong element, and both graphs use them alike."""
        before, after = self.pair.before, self.pair.after
        if (theirs, own) in self._outputs:
            return True
        if theirs not in before.tensors or own not in after.tensors:
            return False
        self.pair.tolerance = next(tolerances(self.pair))
        try:
            return self._matters(theirs, own) and self._are_used_alike(theirs, own)
        except (EndlessError, CrashError, NotRunnableError):
            return False

    @property
    def _outputs(self) -> list[tuple[str, str]]:
        both = zip(self.pair.before.graph.outputs, self.pair.after.graph.outputs, strict=False)
        return [(theirs.name, own.name) for theirs, own in both]

    def _matters(self, theirs: str, own: str) -> bool:
        before, after = self.pair.before, self.pair.after
        right, wrong = self._outputs[self.number]
        expected, actual = before.array(right), after.array(wrong)
        mended = _following(after, own, before.array(theirs)).get(wrong, actual)
        moved, error = (shares(each, actual)[self.position] for each in (mended, expected))
        return bool(moved > SHARE * error)

    def _are_used_alike(self, theirs: str, own: str) -> bool:
        """Some later value must follow its partner, whatever elements both ends are given."""
        pair, before, after = self.pair, self.pair.before, self.pair.after
        runs = [
            (_following(before, theirs, each, HORIZON), _following(after, own, each, HORIZON))
            for each in self._draws(theirs, own)
        ]
        for name in runs[0][1]:
            if all(pair.agrees(new[name], runs[0][1][name]) for _, new in runs):
                continue
            tensor = after.tensors[name]
            is_computed = name in after.stated and not moves(after, name)
            for other in pair.fitting(tensor, runs[0][0]):
                if (is_computed or (other.name, name) in self._outputs) and all(
                    pair.agrees(new[name], pair.expected(other, tensor, old)) for old, new in runs
                ):
                    return True
        return False

    def _draws(self, theirs: str, own: str) -> Iterator[Array]:
        """The right elements, and then others like those of both ends, which are in range."""
        yield (right := self.pair.before.array(theirs))
        element, random = self.pair.after.tensors[own].type, np.random.default_rng(0)
        known = np.concatenate([right, self.pair.after.array(own)])
        known = known[np.isfinite(known)] if np.isfinite(known).any() else np.ones_like(known)
        for _ in range(np.clip(ELEMENTS // (right.size or 1), FEWEST_DRAWS, MOST_DRAWS)):
            drawn = random.choice(known, right.size)
            if element.is_float:
                drawn = decode(encode(drawn * random.uniform(0.5, 1, right.size), element), element)
            yield drawn.astype(right.dtype)


def _following(side: Computed, name: str, elements: Array, most: int | None = None) -> Values:
    """The tensors after that one, if it had those elements."""
    own = side.stepwise(side.values | {name: elements})
    return {e.name: own.step(e) for e in itertools.islice(side.following([name]), most)}
