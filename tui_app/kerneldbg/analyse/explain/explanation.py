"""One element in two stages: their values, their trees, and the terms in which they differ."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from kerneldbg.analyse.explain import patterns
from kerneldbg.analyse.explain.lineup import Lineup, line_up
from kerneldbg.analyse.explain.terms import Expansion, Term, TooManyTermsError
from kerneldbg.analyse.explain.values import Valued, ValuedTree
from kerneldbg.check.inputs.sets import Inputs
from kerneldbg.check.result import Evidence, number
from kerneldbg.errors import InvalidError
from kerneldbg.evaluate.evaluator import Evaluator, position
from kerneldbg.ir.program import Program, Tensor
from kerneldbg.ir.signature import input_names
from kerneldbg.trace.stage import Stage
from kerneldbg.trace.trace import Trace


@dataclass(frozen=True)
class Place:
    """An element of one of the reference's outputs, in one call on a set of inputs."""

    reference: Program
    output: Tensor
    index: tuple[int, ...]
    inputs: Inputs
    call: int = 0
    # How long one value there may take.
    timeout: float | None = None

    def __str__(self) -> str:
        return f"{self.output.name}[{', '.join(map(str, self.index))}]"

    @property
    def position(self) -> int:
        return int(position(self.call, self.index, self.output.shape))


@dataclass(frozen=True)
class Side:
    """A stage that is compiled code has a value, and no tree."""

    title: str
    value: float
    tree: Sequence[Valued] = ()
    # Gives the tensors in a text the names that its file has for them.
    respelled: Callable[[str], str] = str


@dataclass(frozen=True)
class Explanation:
    place: Place
    before: Side
    after: Side
    lineup: Lineup | None
    patterns: Sequence[patterns.Pattern]
    notes: Sequence[str]

    @property
    def equal(self) -> bool:
        return bool(np.array_equal(self.before.value, self.after.value, equal_nan=True))

    def shown(self, side: Side) -> str:
        element = self.place.output.type
        exact = isinstance(side.value, float) and not element.is_float
        return str(side.value) if exact else number(side.value, element)


class _Formula:
    """An expression stage, bound to the reference's inputs and output."""

    def __init__(self, title: str, program: Program, place: Place) -> None:
        self._title, self._place = title, place
        reference = place.reference
        self._names = input_names(program.inputs, reference.inputs)
        pairs = [(program[a], reference[b]) for a, b in self._names.items()]
        if (
            len(pairs) < len(program.inputs)
            or any((a.shape, a.type) != (b.shape, b.type) for a, b in pairs)
            or [t.shape for t in program.results] != [t.shape for t in reference.results]
        ):
            raise InvalidError(f"the inputs or outputs of stage {title} are not its reference's")
        bits = place.inputs.bits
        own = {a: bits[b] for a, b in self._names.items()}
        self._reference = Evaluator(program, own, timeout=place.timeout)
        self._output = program.results[reference.outputs.index(place.output.name)]
        self._expansion: Expansion | None = None

    def terms(self) -> list[Term]:
        at = self._place.position % self._output.size
        self._expansion = Expansion(self._reference.program, self._names, self._output.name, at)
        return self._expansion.terms

    def side(self, term: Term | None) -> Side:
        place = self._place
        choice = self._expansion.choice(term) if self._expansion else {}
        value = self._reference.at(self._output.name, np.array([place.position])).item()
        tree = ValuedTree(self._reference, place.call, choice).of(self._output, place.index)
        return Side(self._title, value, tree)


def is_formula(stage: Stage) -> bool:
    return stage.program is not None and not stage.source


def explain(
    trace: Trace,
    stages: tuple[Stage, Stage],
    place: Place,
    run: Callable[[Stage], float],
    evidence: Evidence | None = None,
) -> Explanation:
    """`run` gives the value of a stage that is not a formula. `evidence` is the second stage's."""
    formulas = [
        _Formula(trace.title(each), each.program, place)
        if each.program and is_formula(each)
        else None
        for each in stages
    ]
    lineup = None
    found: list[patterns.Pattern] = []
    notes = []
    if formulas[0] and formulas[1]:
        try:
            old, new = formulas[0].terms(), formulas[1].terms()
            lineup = line_up(old, new)
            if (lineup.missing or lineup.extra) and _functions(old) != _functions(new):
                lineup = None
                notes.append("The stages apply different functions, so compare their trees.")
            else:
                found += patterns.of_terms(lineup, *(f"stage {trace.position(s)}" for s in stages))
        except TooManyTermsError as error:
            notes.append(str(error))
    else:
        notes.append("Compiled code has a value and no terms to line up.")
    if evidence:
        found += patterns.of_positions(evidence)
    first = lineup.rows[0] if lineup and lineup.rows else (None, None)
    before, after = (
        formula.side(term) if formula else Side(trace.title(stage), run(stage))
        for stage, formula, term in zip(stages, formulas, first, strict=True)
    )
    return Explanation(place, before, after, lineup, found, notes)


def _functions(terms: Sequence[Term]) -> set[str]:
    return {name for term in terms for name in term.within}
