"""How two expressions differ at one element, by the reference evaluator alone."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kerneldbg.analyse.reduce.cropping import Step
from kerneldbg.caches import cached_property
from kerneldbg.check.settings import Tolerance
from kerneldbg.evaluate.arrays import distance, roughly_same, same
from kerneldbg.evaluate.evaluator import CALL, Evaluator
from kerneldbg.evaluate.positions import Scope, locate, position
from kerneldbg.ir.nodes import Read
from kerneldbg.ir.program import Input, Program, Tensor
from kerneldbg.native.shared import Array

# Values this close, for their size, differ in precision only.
PRECISION = 2.0**-6

Elements = set[tuple[str, int]]


class Symptom(NamedTuple):
    """What a difference keeps as it shrinks."""

    size: str
    loses_padding: bool
    gains_padding: bool
    loses_reads: bool
    gains_reads: bool


class Footprint(Evaluator):
    """Notes the input elements that an evaluation reads, and whether it reads padding."""

    eager = False

    def __init__(
        self, program: Program, inputs: Mapping[str, Array], timeout: float | None
    ) -> None:
        super().__init__(program, inputs, timeout=timeout)
        self.elements: Elements = set()
        self.padded = False

    def _elements(self, tensor: Tensor, positions: Array) -> Array:
        if isinstance(tensor, Input):
            self.elements.update((tensor.name, at) for at in np.unique(positions).tolist())
        return super()._elements(tensor, positions)

    def _read(self, read: Read, scope: Scope) -> Array:
        tensor = self.program[read.tensor]
        offsets, inside = locate(read, tensor, scope, self._value)
        if inside.all() or tensor.size == 0:
            return super()._read(read, scope)
        self.padded = True
        at, inside = np.broadcast_arrays(position(scope[CALL], offsets, tensor.shape), inside)
        values = self._elements(tensor, at[inside])
        whole = np.zeros(at.shape, values.dtype)
        whole[inside] = values
        return whole


@dataclass(frozen=True)
class Difference:
    """The first outputs of a step at `index`, on the inputs of one call."""

    step: Step
    inputs: Mapping[str, Array]
    index: tuple[int, ...]
    # Whether the inputs are whole numbers.
    exact: bool
    tolerance: Tolerance
    timeout: float | None

    @cached_property
    def _sides(self) -> list[tuple[Footprint, Array]]:
        sides = []
        for program in self.step:
            output, footprint = program.results[0], Footprint(program, self.inputs, self.timeout)
            at = position(0, self.index, output.shape).reshape(1)
            sides.append((footprint, footprint.at(output.name, at)))
        return sides

    @cached_property
    def kind(self) -> Symptom | None:
        """None if they agree."""
        (parent, expected), (child, actual) = self._sides
        element = self.step[0].results[0].type
        near = roughly_same(actual, expected, element)
        if self.tolerance:
            near = distance(actual, expected) <= self.tolerance.bound(expected, element)
        if near.all():
            zeros = same(actual, expected) & (np.signbit(actual) != np.signbit(expected))
            if self.exact or not (zeros & (actual == 0)).any():
                return None
        left, right = float(expected[0]), float(actual[0])
        if not (np.isfinite(left) and np.isfinite(right)):
            size = "not finite"
        elif not self.exact and abs(left - right) <= PRECISION * max(abs(left), abs(right)):
            size = "precision"
        else:
            size = "value"
        pads = parent.padded > child.padded, child.padded > parent.padded
        return Symptom(size, *pads, bool(self.missing), bool(self.extra))

    @cached_property
    def missing(self) -> Elements:
        return self._sides[0][0].elements - self._sides[1][0].elements

    @cached_property
    def extra(self) -> Elements:
        return self._sides[1][0].elements - self._sides[0][0].elements

    def is_part_of(self, other: "Difference") -> bool:
        """A cut that hit the two sides unevenly shows as elements that only one now reads."""
        return (
            self.kind == other.kind and self.missing <= other.missing and self.extra <= other.extra
        )
