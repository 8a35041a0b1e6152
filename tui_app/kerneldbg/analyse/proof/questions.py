"""What the solver is asked, in isl's own notation, and what it answers."""

import math
from dataclasses import dataclass
from fractions import Fraction

Point = tuple[int, ...]


class UndecidedError(Exception):
    """Its text says what puts a formula beyond the prover."""


@dataclass(frozen=True)
class Scale:
    """What is done to a product of reads on its way to the output."""

    sign: int = 1
    # Magnitudes other than 1, sorted. They are kept apart, since multiplying by each one rounds.
    constants: tuple[Fraction, ...] = ()
    # The formats narrower than the output's in which it takes part in arithmetic.
    roundings: frozenset[str] = frozenset()

    @staticmethod
    def of(value: Fraction) -> "Scale":
        return Scale(-1 if value < 0 else 1, () if abs(value) == 1 else (abs(value),))

    def __mul__(self, other: "Scale") -> "Scale":
        constants = tuple(sorted(self.constants + other.constants))
        return Scale(self.sign * other.sign, constants, self.roundings | other.roundings)

    @property
    def value(self) -> Fraction:
        return math.prod(self.constants, start=Fraction(self.sign))


@dataclass(frozen=True)
class Term:
    """A scaled product of reads of `tensors`, summed `count` times over a relation.

    The relation is `[position, summed variables] -> [position, the indexes of each read]`.
    """

    # Negative for a term of the stage, which is taken away from the reference.
    count: int
    scale: Scale
    tensors: tuple[str, ...]
    relation: str


@dataclass(frozen=True)
class IsZero:
    """Whether two stages' terms add up to zero at every position of an output.

    Where arithmetic `rounds`, that is not enough: the two must be the same terms in another order.
    """

    axes: tuple[str, ...]
    shape: tuple[int, ...]
    terms: list[Term]
    rounds: bool


@dataclass(frozen=True)
class FindPoint:
    """Whether this set has a point."""

    text: str


@dataclass(frozen=True)
class Answer:
    """No points and no doubt mean yes to IsZero, and no to FindPoint."""

    points: tuple[Point, ...] = ()
    # All the points in words, where that is short.
    words: str = ""
    doubt: str = ""
