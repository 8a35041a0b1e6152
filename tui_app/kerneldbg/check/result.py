"""What a check found."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from kerneldbg.check.inputs.sets import Inputs
from kerneldbg.check.speed import Speed
from kerneldbg.errors import (
    OTHER_INPUTS,
    InvalidError,
    KerneldbgError,
    NotRunnableError,
    Suggestion,
)
from kerneldbg.evaluate.arrays import decode, distance, finite_sizes
from kerneldbg.evaluate.positions import coordinates
from kerneldbg.ir.numbers import Format
from kerneldbg.ir.program import Tensor
from kerneldbg.native.shared import Array

Status = Literal["reference", "match", "differs", "invalid", "crashed", "not_run"]
FAILING = ("differs", "invalid", "crashed")
# How the outcome of a proof starts if there was none. That is no news to a person.
UNPROVED = "undecided: "
UNSEEN, RIGHT, WRONG = range(3)
# To be off by this share of a value is as clearly wrong as to be off by any more.
CLEARLY = 1 / 4
# For formats of up to 8 bits, the codes seen to go wrong, with the expected and actual outputs.
WrongCodes = Mapping[Format, Mapping[int, tuple[float, float]]]
_COLUMNS = ("positions", "expected", "actual", "wrong")


@dataclass(frozen=True)
class Witness:
    output: str
    index: tuple[int, ...]
    expected: float
    actual: float
    type: Format
    # Which call of the kernel, on which inputs.
    inputs: Inputs = field(compare=False, repr=False)
    call: int = 0
    # In row-major order, through all calls.
    position: int = 0

    @staticmethod
    def of(evidence: Evidence, inputs: Inputs) -> Witness:
        """The first that is clearly wrong, and one that sees an edge value if there is any."""
        errors = np.where(evidence.wrong, distance(evidence.actual, evidence.expected), 0)
        sizes = finite_sizes(evidence.expected)
        # A tiny value is easily wrong by all of its size.
        with np.errstate(all="ignore"):
            shares = np.nan_to_num(errors / (sizes + np.median(sizes) / 16)).clip(max=CLEARLY)
        clear = shares >= shares.max() / 2
        sees_edge = np.isin(evidence.positions, inputs.focus.get(evidence.output, ()))
        chosen = np.lexsort((evidence.positions, ~clear, ~sees_edge, ~evidence.wrong))[0]
        at = evidence.positions[chosen]
        call, *index = map(int, coordinates(at, evidence.shape))
        values = evidence.expected[chosen].item(), evidence.actual[chosen].item()
        return Witness(evidence.output, tuple(index), *values, evidence.type, inputs, call, int(at))

    def __str__(self) -> str:
        where = f"{self.output}[{', '.join(map(str, self.index))}]"
        expected, actual = number(self.expected, self.type), number(self.actual, self.type)
        return f"{where}: expected {expected}, got {actual}"

    @property
    def probed(self) -> str:
        """The edge value that this element sees, if it sees just one."""
        probe, focus = self.inputs.probe, self.inputs.focus.get(self.output)
        if probe is None or focus is None or not probe.alone:
            return ""
        found = probe.bits[focus == self.position]
        return f"{probe.name} = {spell_bits(found[0], probe.type)}" if len(found) else ""


def spell_bits(bits: Array, element: Format) -> str:
    value = number(decode(bits, element).item(), element)
    return f"0x{int(bits):0{-(-element.bits // 4)}X} ({value})" if element.is_narrow else value


def number(value: float, element: Format) -> str:
    """Enough digits to tell a value from its neighbours, and no more."""
    if not element.is_float:
        return str(int(value))
    if element.bits != 32:
        return repr(float(value)).removesuffix(".0")
    spellings = (f"{value:.{digits}g}" for digits in (6, 7, 8))
    faithful = (each for each in spellings if element.round(float(each)) == value)
    return next(faithful, f"{value:.9g}")


@dataclass(frozen=True)
class Evidence:
    """One output, on one set of inputs. Positions run through all calls, in row-major order."""

    output: str
    type: Format
    axes: tuple[str, ...]
    shape: tuple[int, ...]
    positions: Array
    expected: Array
    actual: Array
    wrong: Array
    # Where every element was compared: UNSEEN, RIGHT or WRONG for each.
    everywhere: Array | None = None

    @staticmethod
    def of(
        output: Tensor, positions: Array, expected: Array, actual: Array, wrong: Array
    ) -> Evidence:
        axes = tuple(axis.name for axis in output.axes)
        return Evidence(
            output.name, output.type, axes, output.shape, positions, expected, actual, wrong
        )

    def where(self, chosen: Array) -> Evidence:
        return replace(self, **{name: getattr(self, name)[chosen] for name in _COLUMNS})

    def joined(self, other: Evidence) -> Evidence:
        other = other.where(~np.isin(other.positions, self.positions))
        columns: dict[str, Any] = {
            name: np.concatenate([getattr(self, name), getattr(other, name)]) for name in _COLUMNS
        }
        return replace(self, **columns)

    @property
    def bytes(self) -> int:
        arrays = (self.positions, self.expected, self.actual, self.wrong, self.everywhere)
        return sum(each.nbytes for each in arrays if each is not None)

    @property
    def counts(self) -> tuple[int, int]:
        """How many distinct elements were compared, and how many of them are wrong."""
        if self.everywhere is not None:
            seen, wrong = self.everywhere != UNSEEN, self.everywhere == WRONG
            return int(np.count_nonzero(seen)), int(np.count_nonzero(wrong))
        size = max(math.prod(self.shape), 1)
        return _distinct(self.positions, size), _distinct(self.positions[self.wrong], size)


def _distinct(positions: Array, size: int) -> int:
    """Of the elements of one call. Either way is several times quicker than np.unique."""
    if len(positions) < size // 64:
        return int(np.count_nonzero(np.diff(np.sort(positions % size), prepend=-1)))
    seen = np.zeros(size, bool)
    seen[positions % size] = True
    return int(np.count_nonzero(seen))


@dataclass(frozen=True)
class Reproduction:
    """The outputs of a likely fault, which reproduce a wrong digest, beside the right ones.

    Both hold decoded values by the output's name, in the output's shape.
    """

    fault: str
    right: Mapping[str, Array]
    faulty: Mapping[str, Array]


@dataclass(frozen=True)
class Unreached:
    """Code that no input reached. Two are equal if the code is, wherever it lies in the file."""

    lines: tuple[int, ...] = field(compare=False)
    digest: int


@dataclass(frozen=True)
class Effect:
    """An allowed change, as it shows on one set of inputs. `digest` is of all that it touches."""

    example: str
    digest: int


@dataclass(frozen=True)
class Remedy:
    """The optimisers at fault, the setting that turns them off, and the stages that it mends."""

    names: tuple[str, ...]
    level: str
    setting: str
    mends: tuple[int, ...]


@dataclass(frozen=True)
class Result:
    """`checked` counts distinct output elements, and `mismatches` those of them that are wrong."""

    status: Status
    reason: str = ""
    checked: int = 0
    total: int = 0
    mismatches: int = 0
    proved: bool = False
    # What came of trying to prove it, in words.
    proof: str = ""
    witness: Witness | None = None
    evidence: Evidence | None = field(default=None, compare=False, repr=False)
    # The largest errors against f64 on realistic inputs: the stage's and the reference's.
    error: tuple[float, float] | None = None
    # None unless the whole kernel ran: a few boxes say little about the time of all.
    speed: Speed | None = field(default=None, compare=False)
    # The lines of the stage's text that are at fault.
    lines: tuple[int, ...] = ()
    findings: tuple[str, ...] = ()
    # The allowed changes that showed, by the digest of the inputs, the most telling last.
    effects: Mapping[int, Mapping[str, Effect]] = field(default_factory=dict, compare=False)
    unreached: Unreached | None = None
    wrong_codes: WrongCodes = field(default_factory=dict, compare=False)
    comparison: Reproduction | None = field(default=None, compare=False, repr=False)
    remedy: Remedy | None = None
    # What might let a stage that was not run be judged.
    suggestions: tuple[Suggestion, ...] = ()

    @staticmethod
    def of(error: KerneldbgError) -> Result:
        if isinstance(error, InvalidError):
            return Result("invalid", str(error), lines=error.lines)
        status: Status = "not_run" if isinstance(error, NotRunnableError) else "crashed"
        return Result(status, str(error), suggestions=error.suggestions)

    def undecided(self, reason: str) -> Result:
        """For a comparison that these inputs leave open."""
        return replace(self, status="not_run", reason=reason, suggestions=OTHER_INPUTS)

    @property
    def fails(self) -> bool:
        return self.status in FAILING

    @property
    def bytes(self) -> int:
        """Of its outputs. The rest is small."""
        return self.evidence.bytes if self.evidence else 0

    @property
    def examples(self) -> dict[str, str]:
        return {kind: e.example for each in self.effects.values() for kind, e in each.items()}

    def effects_since(self, before: Result) -> set[str]:
        """Those that are new, or that show otherwise on inputs that both stages met."""
        changed = {
            kind
            for inputs in self.effects.keys() & before.effects.keys()
            for kind, effect in self.effects[inputs].items()
            if effect != before.effects[inputs].get(kind)
        }
        return changed | self.examples.keys() - before.examples.keys()

    def noting(self, *findings: str) -> Result:
        return replace(self, findings=(*self.findings, *findings))

    def repeats(self, other: Result) -> bool:
        """Whether it is wrong in the very way that `other` is. Text lets NaN equal NaN."""
        return self.witness is not None and str(self.witness) == str(other.witness)

    @property
    def coverage(self) -> str:
        if self.checked == self.total:
            return f"all {self.total:,} elements"
        return f"{self.checked:,} of {self.total:,} elements"


PENDING = Result("not_run", "it has not been checked")
SKIPPED = Result("not_run", "--bisect skipped it")
