"""What the search for a culprit finds."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from kerneldbg.check.inputs.sets import Inputs
from kerneldbg.check.result import Witness
from kerneldbg.trace.stage import Stage


@dataclass(frozen=True)
class Site:
    """A value, or a store, as its file has it."""

    value: str
    op: str
    # As the stage's listing numbers them. That of an ONNX model is our own text.
    line: int
    # The place in the user's source, such as `models.py:48`.
    source: str = ""
    # Its key in the `values` of the stage's graph. For a value in a region, that of `within`.
    name: str = ""


@dataclass(frozen=True, kw_only=True)
class Culprit(Site):
    """The first value of `stage` that is wrong although its operands are right."""

    stage: Stage
    # The last stage that was right, and its value that this one stands for.
    before: Stage
    partner: Site | None
    # A wrong element of the graph's value `name`, or of the buffer, with the inputs that show it.
    # It is None for an access that crashes the stage.
    witness: Witness | None
    # The value of `before` that gives `witness.expected`, at the same index.
    expected_from: str = ""
    # Where `witness` is, if not here: the op whose region holds it, or a value computed from it.
    within: Site | None = None
    # For each value of `stage` that is right, the value of `before` that has the same elements.
    same: Mapping[str, str] = field(default_factory=dict, repr=False)


@dataclass(frozen=True)
class ValueReport:
    """`error` is against `partner`, as a share of that one's size. Both may be missing."""

    partner: str | None = None
    error: float | None = None
    # "NaN" or "infinity", if it is the first value to make one from finite operands.
    makes: str = ""
    # The order in which the partner's axes of more than one element are taken, if another.
    axes: tuple[int, ...] = ()


@dataclass(frozen=True)
class ValueErrors:
    """`values` are in the order of the stage's graph, under its names."""

    stage: Stage
    before: Stage | None
    inputs: Inputs
    values: Mapping[str, ValueReport]
    # Those values and their partners, as the two files have them.
    sites: Mapping[str, Site] = field(default_factory=dict)
    partners: Mapping[str, Site] = field(default_factory=dict)
