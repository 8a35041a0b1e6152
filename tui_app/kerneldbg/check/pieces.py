"""The stretch of two models that lies between the values they share, as two small programs."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial
from weakref import WeakKeyDictionary

import numpy as np

from kerneldbg.check.aims import Aims
from kerneldbg.check.bound import Bound, Elements
from kerneldbg.check.formulas import form_of
from kerneldbg.check.inputs.sets import Inputs
from kerneldbg.check.model import Model, shared
from kerneldbg.check.reference import Evaluated
from kerneldbg.check.result import Evidence
from kerneldbg.check.settings import Tolerance
from kerneldbg.check.spread import Spread
from kerneldbg.check.twins import kind
from kerneldbg.evaluate.arrays import distance, typical
from kerneldbg.instrument.rounding.coarse import LONG
from kerneldbg.ir.indexes import flatten, unflatten
from kerneldbg.ir.nodes import Node, Read, transform
from kerneldbg.ir.program import Compute, Constant, Input, Program, Tensor
from kerneldbg.lower.pipeline import legalise
from kerneldbg.native.shared import Array, SharedArray, shared_constant

# The bound is measured for so many of the farthest elements, of each kind of distance.
WORST = 24


@dataclass(frozen=True)
class Piece:
    """Each side's formulas, the compared one last. `same` has the reference's name for a value."""

    theirs: list[Compute]
    ours: list[Compute]
    same: Mapping[str, str]

    @staticmethod
    def of(
        reference: Program, name: str, stage: Program, own: str, same: dict[str, str]
    ) -> "Piece":
        """The reference's side goes back as far as the stage's, so all of its roundings count."""
        ours = behind(stage, own, same)
        starts = {same[name] for each in ours for name in each.operands if name in same}
        later = set(starts)
        for tensor in reference.computes:
            if not later.isdisjoint(tensor.operands):
                later.add(tensor.name)
        return Piece(behind(reference, name, starts | {*same.values()} - later), ours, same)

    @property
    def long_sums(self) -> int:
        return sum(each.size * each.terms >= LONG for each in self.theirs)

    def __len__(self) -> int:
        return len(self.theirs) + len(self.ours)


class PieceJudge:
    """Weights become inputs, so the like layers of a model share one bound and its code."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._bounds: dict[object, tuple[Bound, Tensor]] = {}
        # Most stages leave most pieces as they were.
        self._faults: WeakKeyDictionary[Inputs, dict[object, Evidence | None]] = WeakKeyDictionary()

    def fault(self, piece: Piece, stage: Program, inputs: Inputs, actual: Array) -> Evidence | None:
        """The elements of `actual` that the piece's own roundings do not explain, if any."""
        forms = tuple(form_of(stage, each) for each in piece.ours)
        theirs = tuple(each.name for each in piece.theirs)
        key = self._model.contents.digest(actual), forms, theirs, stage.fast_maths
        if key not in (known := self._faults.setdefault(inputs, {})):
            known[key] = self._measured(piece, stage, inputs, actual)
        return known[key]

    def _measured(
        self, piece: Piece, stage: Program, inputs: Inputs, actual: Array
    ) -> Evidence | None:
        model, target = self._model, piece.theirs[-1]
        # A tensor that only the stage has is told from the reference's by its side.
        sources: dict[object, Input] = {}
        arrays: dict[str, SharedArray] = {}

        def source(is_ours: bool, name: str) -> str:
            seen = (stage if is_ours else model.program)[name]
            if is_ours and name in piece.same:
                is_ours, name = False, piece.same[name]
            if (key := (is_ours, name, kind(seen))) not in sources:
                tensor, new = (stage if is_ours else model.program)[name], f"in{len(sources)}"
                sources[key] = Input(new, tensor.type, seen.axes)
                arrays[new] = self._array(tensor, seen, inputs)
            return sources[key].name

        theirs = _renamed(piece.theirs, partial(source, False))
        ours = _renamed(piece.ours, partial(source, True))
        if kind(ours[-1]) != kind(target):
            ours.append(_reshaped(ours[-1], target))
        bound, output = self._bound(
            Program((*sources.values(), *theirs), (theirs[-1].name,), model.program.fast_maths),
            Program((*sources.values(), *ours), (ours[-1].name,), stage.fast_maths),
        )
        expected = model.values(inputs)[target.name]
        at = _worst(actual, expected)
        elements = Elements(Inputs(inputs.kind, arrays), output, at, expected[at], actual[at])
        wrong = bound.wrong(elements, are_typical=False)
        return Evidence.of(target, at, expected[at], actual[at], wrong) if wrong.any() else None

    def _array(self, tensor: Tensor, seen: Tensor, inputs: Inputs) -> SharedArray:
        if isinstance(tensor, Constant):
            return shared_constant(tensor)
        if isinstance(tensor, Input):
            return inputs.arrays[tensor.name]
        return shared(seen, self._model.values(inputs)[tensor.name])

    def _bound(self, theirs: Program, ours: Program) -> tuple[Bound, Tensor]:
        if (key := (theirs, ours, ours.fast_maths)) not in self._bounds:
            reference = Evaluated(theirs, (), 0, self._model.runner, in_order=False)
            spreads = (Spread(partial(legalise, each), reference) for each in (theirs, ours))
            aims, [output] = reference.aims.joined(Aims.of(ours), ()), reference.outputs
            depth = reference.terms / output.size
            self._bounds[key] = (
                Bound(next(spreads), next(spreads), aims, Tolerance(), depth),
                output,
            )
        return self._bounds[key]


def behind(program: Program, name: str, stops: Collection[str]) -> list[Compute]:
    """The formulas that lead to a tensor from `stops`."""
    needed, found = {name}, []
    for tensor in reversed(program.computes):
        if tensor.name in needed and (tensor.name == name or tensor.name not in stops):
            found.append(tensor)
            needed.update(tensor.operands)
    return found[::-1]


def _renamed(tensors: list[Compute], source: Callable[[str], str]) -> list[Compute]:
    names = {each.name: f"t{number}" for number, each in enumerate(tensors)}

    def visit(node: Node) -> Node:
        if not isinstance(node, Read):
            return node
        return replace(node, tensor=names.get(node.tensor) or source(node.tensor))

    return [replace(e, name=names[e.name], body=transform(e.body, visit)) for e in tensors]


def _reshaped(tensor: Compute, like: Tensor) -> Compute:
    position = flatten((axis.var - axis.start for axis in like.axes), like.shape)
    at = zip(unflatten(position, tensor.shape), tensor.axes, strict=True)
    return Compute("reshaped", tensor.type, like.axes, tensor[(n + axis.start for n, axis in at)])


def _worst(actual: Array, expected: Array) -> Array:
    """The farthest in absolute and in relative terms, and some from all over those that differ."""
    errors = distance(actual, expected)
    differing = np.flatnonzero(errors)
    errors, sizes = errors[differing], np.nan_to_num(abs(expected[differing].astype(np.float64)))
    chosen = [np.arange(0, len(errors), len(errors) // WORST + 1)]
    with np.errstate(all="ignore"):
        finite = np.where(np.isinf(errors), 0, errors)
        for score in (errors, finite, finite / (sizes + typical(sizes) / 16)):
            chosen.append(np.argpartition(-score, min(WORST, len(score) - 1))[:WORST])
    return np.asarray(differing[np.unique(np.concatenate(chosen))])
