"""The process in which isl runs. It cannot be interrupted, so a time limit has to kill it."""

import itertools
import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from fractions import Fraction
from typing import Any

import islpy as isl

from kerneldbg.analyse.proof.questions import Answer, FindPoint, IsZero, Point, Term, UndecidedError
from kerneldbg.analyse.proof.wording import in_words
from kerneldbg.native.child import connect_to_parent

MOST_REPEATS = 32
LONGEST_AXIS = 20_000
MOST_PIECES = 16

Set = Any
# Disjoint sets of (position, elements read), each with its coefficient.
Pieces = list[tuple[Set, Fraction]]
Layered = list[tuple[Term, Set]]


def answer(question: IsZero | FindPoint) -> Answer:
    try:
        if isinstance(question, FindPoint):
            return Answer(_ends(isl.Set(question.text))[:1])
        layers = [(t, layer) for t in question.terms for layer in _layers(isl.Map(t.relation))]
        wrong = _where_not_zero(layers, len(question.shape))
        if not wrong.is_empty():
            return Answer(_ends(wrong), _words(wrong, question))
        return Answer(doubt=_beyond_reordering(layers) if question.rounds else "")
    except (UndecidedError, isl.Error) as error:
        return Answer(doubt=str(error) or "isl failed")


def _where_not_zero(layers: Layered, rank: int) -> Set:
    """A polynomial is zero if the coefficients of each of its monomials add up to zero."""
    wrong = isl.Set(f"{{ [{', '.join(f'p{n}' for n in range(rank))}] : false }}")
    for piece in _left_over((t.tensors, layer, t.count * t.scale.value) for t, layer in layers):
        wrong = wrong.union(
            piece.project_out(isl.dim_type.set, rank, piece.dim(isl.dim_type.set) - rank)
        )
    return wrong


def _beyond_reordering(layers: Layered) -> str:
    """Why two formulas that are equal in exact arithmetic may not be once they round, if so."""
    scales = {term.scale for term, _ in layers}
    if any(each.constants and each.constants[0] < 1 < each.constants[-1] for each in scales):
        return "constant factors cancel, which rounding may not let them do"
    if len(scales) <= 1:
        return ""
    signed = ([each for each in layers if each[0].scale.sign == sign] for sign in (1, -1))
    for (added, here), (taken, there) in itertools.product(*signed):
        if added.tensors == taken.tensors and not here.is_disjoint(there):
            return "terms cancel, which rounding may not let them do"
    if _left_over(((t.tensors, t.scale), layer, Fraction(t.count)) for t, layer in layers):
        return "the terms are equal in exact arithmetic, but are not rounded alike"
    return ""


def _left_over(weighted: Iterable[tuple[Hashable, Set, Fraction]]) -> list[Set]:
    """Where the weights of the sets with one key do not add up to zero."""
    sums: defaultdict[Hashable, Pieces] = defaultdict(list)
    for key, layer, weight in weighted:
        sums[key] = _add(sums[key], layer, weight)
    return [piece for pieces in sums.values() for piece, _ in pieces]


def _layers(relation: Any) -> Iterator[Set]:
    """The monomials that occur at least once, at least twice, and so on."""
    for _ in range(MOST_REPEATS):
        yield relation.range()
        if relation.is_injective():
            return
        relation = relation.subtract(relation.reverse().lexmin().reverse()).coalesce()
    raise UndecidedError(f"a sum takes one product more than {MOST_REPEATS} times")


def _add(pieces: Pieces, extra: Set, coefficient: Fraction) -> Pieces:
    added, rest = [], extra
    for piece, own in pieces:
        added += [(piece.subtract(extra), own), (piece.intersect(extra), own + coefficient)]
        rest = rest.subtract(piece)
    return [
        (piece, total)
        for piece, total in (*added, (rest, coefficient))
        if total and not piece.is_empty()
    ]


def _coordinates(point: Any, rank: int) -> Point:
    return tuple(point.get_coordinate_val(isl.dim_type.set, n).to_python() for n in range(rank))


def _ends(points: Set) -> tuple[Point, ...]:
    if points.is_empty():
        return ()
    rank = points.dim(isl.dim_type.set)
    return tuple(
        dict.fromkeys(
            _coordinates(end.sample_point(), rank) for end in (points.lexmin(), points.lexmax())
        )
    )


def _words(wrong: Set, question: IsZero) -> str:
    """Axis by axis. `only` stands in front where not every combination of them is wrong."""
    rank = len(question.shape)
    if max(question.shape, default=0) > LONGEST_AXIS or wrong.n_basic_set() > MOST_PIECES:
        return ""
    parts, hull = [], isl.Set("{ [] }")
    for number, (name, extent) in enumerate(zip(question.axes, question.shape, strict=True)):
        leading = wrong.project_out(isl.dim_type.set, number + 1, rank - number - 1)
        line = leading.project_out(isl.dim_type.set, 0, number)
        hull = hull.flat_product(line)
        points: list[Any] = []
        line.foreach_point(points.append)
        if len(values := sorted({_coordinates(point, 1)[0] for point in points})) < extent:
            parts.append(in_words(name, values))
    exact = hull.is_subset(wrong)
    if not all(parts) or not (parts or exact):
        return ""
    if not parts:
        return "at every position" if math.prod(question.shape) > 1 else ""
    return f"{'exactly' if exact else 'only'} at {'; '.join(parts)}"


if __name__ == "__main__":
    connection = connect_to_parent()
    connection.send("ready")
    while True:
        connection.send(answer(connection.recv()))
