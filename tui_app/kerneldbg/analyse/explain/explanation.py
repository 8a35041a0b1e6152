"""One element in two stages: their values, their trees, and how those differ."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from kerneldbg.analyse.explain import patterns
from kerneldbg.analyse.explain.algebra import core, gap
from kerneldbg.analyse.explain.folding import Row, rows
from kerneldbg.analyse.explain.formulas import Formula
from kerneldbg.analyse.explain.lineup import Lineup, line_up
from kerneldbg.analyse.explain.parting import Parting, overflow, part
from kerneldbg.analyse.explain.sentences import Pattern, Titles
from kerneldbg.analyse.explain.terms import Expansion, TooManyTermsError
from kerneldbg.analyse.explain.tree import CUT, Element, Tree
from kerneldbg.check.inputs.sets import Inputs
from kerneldbg.check.result import number
from kerneldbg.evaluate.positions import position
from kerneldbg.ir.program import Tensor


@dataclass(frozen=True)
class Place:
    """An element of a value, in one call on a set of inputs. `spelling` is its file's name."""

    output: Tensor
    index: tuple[int, ...]
    inputs: Inputs
    call: int = 0
    spelling: str = ""

    def __str__(self) -> str:
        return str(Element(self.spelling or self.output.name, self.index))

    @property
    def position(self) -> int:
        return int(position(self.call, self.index, self.output.shape))


class Account(NamedTuple):
    """How one stage computes the element. A root that is cut is a value and no more."""

    title: str
    root: Tree
    formula: Formula | None = None

    @property
    def name(self) -> str:
        return f"stage {self.title.split()[0]}"


@dataclass(frozen=True)
class Side:
    """A stage that could not be traced has a value, and no tree."""

    title: str
    value: float
    tree: Sequence[Row] = ()


@dataclass(frozen=True)
class Explanation:
    place: Place
    before: Side
    after: Side
    lineup: Lineup | None
    patterns: Sequence[Pattern]
    notes: Sequence[str]

    @property
    def equal(self) -> bool:
        return not gap(self.before.value, self.after.value)

    def shown(self, side: Side) -> str:
        element = self.place.output.type
        exact = isinstance(side.value, float) and not element.is_float
        return str(side.value) if exact else number(side.value, element)


def explain(
    place: Place, before: Account, after: Account, is_wrong: Callable[[float, float], bool] | None
) -> Explanation:
    """`is_wrong` tells whether two values are really apart. Stages that match have none."""
    titles, old, new = Titles(before.name, after.name), before.root, after.root
    untraced = [each for each in (before, after) if each.root.op == CUT]
    notes = [f"Stage {each.title} has no tree: {each.root.remark}." for each in untraced]
    lineup, parting, found = _lineup(before, after, place), None, list[Pattern]()
    if not is_wrong:
        lineup = None if lineup and lineup.rows else lineup
    elif lineup:
        found += patterns.of_terms(lineup, *titles)
    if is_wrong and is_wrong(old.value, new.value) and not untraced:
        parting = part(old, new, titles)
        assert parting
        cause = parting.cause
        if cause and cause.name.startswith("rounding"):
            # Terms that cancel in real arithmetic, as a rounding's may, were not dropped.
            found, lineup = [], None if lineup and lineup.rows else lineup
        # Patterns speak of all the terms at once, but cannot tell that one is repeated.
        if cause and (not found or cause.name == "counted twice"):
            found = [cause]
        if blowup := overflow(old, new, titles):
            found.insert(0, blowup)
        if not found:
            notes.append(_without_cause(parting))
    elif gap(old.value, new.value) and not untraced:
        notes.append("The check does not count a difference such as this as wrong.")
    foci = (parting.before, parting.after) if parting else (None, None)
    first, second = (
        Side(each.title, each.root.value, () if each in untraced else rows(each.root, focus))
        for each, focus in zip((before, after), foci, strict=True)
    )
    return Explanation(place, first, second, lineup, found, notes)


def _without_cause(parting: Parting) -> str:
    nodes = (node for each in (parting.before, parting.after) for node in core(each).walk())
    if cut := next((each for each in nodes if each.op == CUT), None):
        return f"The trees show no cause, and they are cut short: {cut.remark}."
    return (
        "Both stages read the same terms here, so the difference is in the arithmetic: "
        "its types, its order or its operations."
    )


def _lineup(before: Account, after: Account, place: Place) -> Lineup | None:
    """Terms go by their tensors' names, which only inputs keep from stage to stage."""
    formulas = [each.formula for each in (before, after) if each.formula]
    if len(formulas) < 2 or any(each.program.constants or each.program.calls for each in formulas):
        return None
    at = place.position % place.output.size
    try:
        return line_up(*(Expansion(f.program, f.names, f.output, at).terms for f in formulas))
    except TooManyTermsError:
        return None
