"""What the solver is asked, in isl's own notation, and what it answers."""

from dataclasses import dataclass
from fractions import Fraction

Point = tuple[int, ...]


class UndecidedError(Exception):
    """Its text says what puts a formula beyond the prover."""


@dataclass(frozen=True)
class Term:
    """`coefficient` times a product of reads of `tensors`, summed over a relation.

    The relation is `[position, summed variables] -> [position, the indexes of each read]`.
    """

    coefficient: Fraction
    tensors: tuple[str, ...]
    relation: str


@dataclass(frozen=True)
class IsZero:
    """Whether these terms cancel at every position of an output."""

    axes: tuple[str, ...]
    shape: tuple[int, ...]
    terms: list[Term]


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
