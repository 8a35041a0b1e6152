"""The inputs worth trying on code that has no formula, judging by its text."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from kerneldbg.check import edges
from kerneldbg.check.definedness import rearranged
from kerneldbg.check.inputs import Draw, Inputs, integers, normal
from kerneldbg.check.leeway import Leeway
from kerneldbg.check.oracle import Oracle
from kerneldbg.formats.llvm.precision import thresholds
from kerneldbg.ir.numbers import Format
from kerneldbg.native.shared import Array

SMALL_INTEGERS, TAME_INTEGERS = 7, 30
FEWEST_OUTPUTS, MOST_OUTPUTS, MOST_CALLS = 1024, 1 << 20, 256
# Where these stand, some integers make the result poison, and then any result is right.
_PROMISES = re.compile(r"\b(nsw|nuw|exact|disjoint|nneg|samesign|[su]div|[su]rem|fpto[su]i)\b")


class Candidates:
    """The oracle has yet to find out whether its reference is defined on them."""

    def __init__(self, oracle: Oracle, text: str, leeway: Leeway, seed: int) -> None:
        self._oracle, self._text, self._leeway, self._seed = oracle, text, leeway, seed
        affordable = min(MOST_CALLS, edges.MOST_ELEMENTS // max(oracle.bytes, 1))
        wanted = FEWEST_OUTPUTS // max(oracle.total, 1) if oracle.inputs else 1
        calls = max(1, min(wanted, affordable))
        self.plain = oracle.drawn("realistic", [integers(SMALL_INTEGERS)], calls)
        # Indexes and shift counts are no use unless every one of them is positive.
        self._positive = oracle.drawn("realistic", [_positive], calls, salt=3)
        self.small = self.plain, self._positive

    def all(self, watched: bool) -> Iterator[Inputs]:
        """Unless it is `watched` for poison, large integers are too likely to make some."""
        oracle, calls = self._oracle, self.plain.calls
        yield self.plain
        if not oracle.inputs:
            return
        if watched:
            yield self._positive
        wide = any(_is_wide_integer(each.type) for each in oracle.inputs)
        if wide:
            yield oracle.drawn("realistic", [_tame(normal()), _tame(normal(-1))], 2 * calls, salt=1)
        promises = not watched and bool(_PROMISES.search(self._text))
        if not (promises and wide):
            yield oracle.drawn("realistic", [normal(), normal(-1)], 2 * calls, salt=1)
        if not promises:
            loose = self._leeway.sums or self._leeway.fast_maths
            landmarks = partial(_landmarks, thresholds(self._text), loose)
            many = 16 * calls if calls == MOST_CALLS else calls
            yield oracle.drawn("edge", [landmarks], many, salt=2)
        targets = [each.type for each in oracle.outputs if each.type.is_narrow]
        for inputs in edges.edge_inputs(oracle.inputs, None, targets, self._seed):
            if self._is_fair(inputs, promises):
                yield self._thinned(self._focused(inputs))

    def _is_fair(self, inputs: Inputs, promises: bool) -> bool:
        assert inputs.probe
        element = inputs.probe.type
        if self._leeway.sums and element.is_float and element.bits > 8:
            # Large terms that cancel leave an error that the results alone do not reveal.
            return False
        if inputs.kind == "extreme":
            return not (self._leeway.fast_maths and element.is_float)
        return not (promises and _is_wide_integer(element))

    def _thinned(self, inputs: Inputs) -> Inputs:
        """A small input may have a large output."""
        most_calls = max(1, MOST_OUTPUTS // max(self._oracle.total, 1))
        step = -(-inputs.calls // most_calls)
        return rearranged(inputs, np.arange(0, inputs.calls, step)) if step > 1 else inputs

    def _focused(self, inputs: Inputs) -> Inputs:
        """An output of the probed input's shape is taken to be elementwise, to name the values."""
        assert inputs.probe
        shape = self._oracle.program[inputs.probe.name].shape
        alike = [each.name for each in self._oracle.outputs if each.shape == shape]
        if self._leeway.sums or not alike:
            return replace(inputs, focus={})
        return replace(inputs, focus={alike[0]: np.arange(len(inputs.probe.bits))})


def _is_wide_integer(element: Format) -> bool:
    return not element.is_float and element.bits > 16


def _tame(draw: Draw) -> Draw:
    def tamed(random: np.random.Generator, element: Format, count: int) -> Array:
        chosen = integers(TAME_INTEGERS) if _is_wide_integer(element) else draw
        return chosen(random, element, count)

    return tamed


def _positive(random: np.random.Generator, element: Format, count: int) -> Array:
    return abs(integers(SMALL_INTEGERS)(random, element, count))


def _landmarks(
    compared: list[int | float],
    loose: bool,
    random: np.random.Generator,
    element: Format,
    count: int,
) -> Array:
    """What the code compares with, zero, the ends and the powers of two, in every input at once."""
    # Where a pass may round otherwise, a pole or an exact tie would make that look like a fault.
    if element.kind == "bool" or (element.is_float and loose):
        return normal()(random, element, count)
    if element.is_float:
        own = [each for each in compared if isinstance(each, float)]
        return random.choice([0.0, -0.0, 0.5, 1.0, -1.0, *own], count)
    low, high = int(element.lowest), int(element.largest)
    groups = (
        [low, 0, high],
        [sign << n for n in range(element.bits) for sign in (-1, 1)],
        [each for each in compared if isinstance(each, int)] or [0],
    )
    dtype = np.int64 if low else np.uint64
    size = high - low + 1
    near = ([(n + d - low) % size + low for n in each for d in (-1, 0, 1)] for each in groups)
    drawn = [random.choice(np.array(each, dtype), count) for each in near]
    return np.choose(random.integers(0, len(groups), count), drawn)
