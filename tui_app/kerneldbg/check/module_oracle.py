"""A reference that has no formula: what to expect is found by running it."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from kerneldbg.check import edges
from kerneldbg.check.arithmetic import Value
from kerneldbg.check.arrays import decode
from kerneldbg.check.compare import ANY_VALUE
from kerneldbg.check.definedness import Definedness, rearranged
from kerneldbg.check.inputs import Draw, Inputs, integers, normal
from kerneldbg.check.oracle import Oracle
from kerneldbg.check.settings import Settings
from kerneldbg.errors import CrashError, NotRunnableError, TimedOutError
from kerneldbg.formats.llvm.precision import is_strict, thresholds
from kerneldbg.ir.module import Module
from kerneldbg.ir.nodes import Op
from kerneldbg.ir.numbers import Format
from kerneldbg.ir.program import Compute, Input, Program, Tensor, axes_of
from kerneldbg.native.protocol import POISON
from kerneldbg.native.runner import Runner
from kerneldbg.native.shared import Array, SharedArray

SMALL_INTEGERS = 7
FEWEST_OUTPUTS, MOST_OUTPUTS, MOST_CALLS = 1024, 1 << 20, 256
# Units in the last place by which a pass that reorders or fuses may move a typical value.
ROUNDINGS = 64
_ROUNDS = re.compile(r"\b(fadd|fsub|fmul|fdiv)\b|@(llvm\.)?(fma|exp|log|sin|cos|tan|pow|erf|sqrt)")
_SUMS = re.compile(r"\b(fadd|fsub)\b|@llvm\.(fma|fmuladd)")
# Where these stand, some integers make the result poison, and then any result is right.
_PROMISES = re.compile(r"\b(nsw|nuw|exact|disjoint|nneg|samesign|[su]div|[su]rem|fpto[su]i)\b")
# The routine that records a printed number adds it to zero, which is exact.
_RECORDING = re.compile(r"^define internal void @record\([^}]*", re.M)
_EITHER_ZERO = re.compile(r"@(llvm\.(vector\.reduce\.)?)?(m(in|ax)num|fm(in|ax)f?)\b")
_FAST_MATHS = re.compile(r"\b(fast|nnan|ninf|nsz|reassoc|afn|arcp)\b")


@dataclass(frozen=True)
class Opaque(Tensor):
    """An output of the module."""


def _inputs(module: Module) -> list[Input]:
    return [Input(each.name, each.type, axes_of(each.shape)) for each in module.inputs]


def conversions_like(module: Module) -> Iterator[Program]:
    """The conversions to or from a narrow float that have its signature."""
    match _inputs(module), module.outputs:
        case [source], [result] if source.shape == result.shape and source.type != result.type:
            if source.type.is_narrow or result.type.is_narrow:
                for how in (
                    ("cast", "saturate")
                    if result.type.is_narrow and source.type.is_float
                    else ("cast",)
                ):
                    body = Op(result.type, how, (source[(axis.var for axis in source.axes)],))
                    yield Program(
                        (source, Compute(result.name, result.type, source.axes, body)),
                        (result.name,),
                    )


class ModuleOracle(Oracle):
    """What is undefined in the reference is left out. So is a crash, unless it comes first."""

    def __init__(self, module: Module, settings: Settings, runner: Runner) -> None:
        outputs = [Opaque(each.name, each.type, axes_of(each.shape)) for each in module.outputs]
        program = Program((*_inputs(module), *outputs), tuple(each.name for each in outputs))
        super().__init__(program, [], settings, runner)
        self._module, self._values = module, dict[Inputs, dict[str, Array]]()
        strict = is_strict(module.text) and not settings.tolerance
        arithmetic = "" if strict else _RECORDING.sub("", module.text)
        self._rounds, self._sums = (bool(each.search(arithmetic)) for each in (_ROUNDS, _SUMS))
        self._lax = bool(_FAST_MATHS.search(module.text))
        self._loose_zeros = bool(_EITHER_ZERO.search(module.text))
        self.limit = 0
        affordable = min(MOST_CALLS, edges.MOST_ELEMENTS // max(self.bytes, 1))
        calls = min(FEWEST_OUTPUTS // max(self.total, 1), affordable) if self.inputs else 1
        self._plain = self.drawn("realistic", [integers(SMALL_INTEGERS)], max(1, calls))
        # Indexes and shift counts are no use unless every one of them is positive.
        self._positive = self.drawn("realistic", [_positive], self._plain.calls, 3)
        self._definedness = Definedness.of(module, runner, [self._plain, self._positive])
        self._poison: dict[Inputs, dict[str, Array]] = {}
        if not (first := next(self.all_inputs(), None)):
            # A crash says more.
            self._run(self._plain)
            raise NotRunnableError(
                "its result is poison, or its behaviour undefined, on every input that was tried; "
                "--arg or --input can give it others"
            )
        written = self._values[first].values()
        if all((bits.reshape(-1).view(np.uint8) == POISON).all() for bits in written):
            raise NotRunnableError("it returns, writes and prints nothing that could be compared")

    @property
    def fixes_bits(self) -> bool:
        return not (self._rounds or self._lax or self._loose_zeros)

    def _make(self) -> Iterator[Inputs]:
        for number, inputs in enumerate(self._candidates()):
            try:
                if self._definedness:
                    if not (sifted := self._definedness.sifted(inputs)):
                        if inputs.kind == "given":
                            raise NotRunnableError("its result is undefined on your inputs")
                        continue
                    inputs, self._poison[sifted[0]] = sifted
                self._values[inputs] = self._run(inputs)
            except CrashError as crash:
                if not number:
                    raise
                if isinstance(crash, TimedOutError):
                    return
            else:
                yield inputs

    def _candidates(self) -> Iterator[Inputs]:
        if self._given:
            yield self.drawn("given", [normal()], 1)
        yield self._plain
        if not self.inputs:
            return
        calls, watched = self._plain.calls, bool(self._definedness)
        wide = any(_is_wide_integer(each.type) for each in self.inputs)
        if watched:
            yield self._positive
        if wide:
            yield self.drawn("realistic", [_tame(normal()), _tame(normal(-1))], 2 * calls, 1)
        # Where nobody watches for poison, large integers are too likely to make it.
        promises = not watched and bool(_PROMISES.search(self._module.text))
        if not (promises and wide):
            yield self.drawn("realistic", [normal(), normal(-1)], 2 * calls, 1)
        if not promises:
            landmarks = partial(_landmarks, thresholds(self._module.text), self._sums or self._lax)
            yield self.drawn("edge", [landmarks], 16 * calls if calls == MOST_CALLS else calls, 2)
        targets = [each.type for each in self.outputs if each.type.is_narrow]
        for inputs in edges.edge_inputs(self.inputs, None, targets, self._settings.seed):
            assert inputs.probe
            element = inputs.probe.type
            risky = (
                self._lax and element.is_float
                if inputs.kind == "extreme"
                else promises and _is_wide_integer(element)
            )
            # Large terms that cancel leave an error that the results alone do not reveal.
            if not risky and not (self._sums and element.is_float and element.bits > 8):
                yield self._thinned(self._focused(inputs))

    def _thinned(self, inputs: Inputs) -> Inputs:
        """A small input may have a large output."""
        step = -(-inputs.calls // max(1, MOST_OUTPUTS // max(self.total, 1)))
        return rearranged(inputs, np.arange(0, inputs.calls, step)) if step > 1 else inputs

    def _focused(self, inputs: Inputs) -> Inputs:
        """An output of the probed input's shape is taken to be elementwise, to name the values."""
        assert inputs.probe
        shape, seen = self.program[inputs.probe.name].shape, np.arange(len(inputs.probe.bits))
        alike = (each.name for each in self.outputs if each.shape == shape and not self._sums)
        return replace(inputs, focus=dict.fromkeys(itertools.islice(alike, 1), seen))

    def _run(self, inputs: Inputs) -> dict[str, Array]:
        outputs = {
            each.name: SharedArray(each.type, each.shape, inputs.calls) for each in self.outputs
        }
        for shared in outputs.values():
            shared.array.reshape(-1).view(np.uint8).fill(POISON)
        self._runner.run(self._module, inputs.arrays | outputs)
        return {name: shared.array for name, shared in outputs.items()}

    def positions(self, inputs: Inputs, output: Tensor) -> Array:
        return np.arange(output.size * inputs.calls)

    def expected(
        self, inputs: Inputs, output: Tensor, exact: bool, positions: Array | None = None
    ) -> Value:
        element = output.type
        values = decode(self._values[inputs][output.name], element).reshape(-1)
        with np.errstate(all="ignore"):
            ideal = values.astype(np.float64) if element.is_float else values
            slack = np.zeros(len(values))
            if self._rounds and element.is_float:
                size = np.nan_to_num(abs(ideal), posinf=0)
                # A sum's error goes with its terms, for which the other outputs have to stand.
                typical = _typical(size, output.name == "printed") if self._sums else 0
                # Printed numbers are held as f64, but were mostly computed as f32.
                mantissa = min(element.mantissa, 23 if output.name == "printed" else 52)
                units = 1 if element.is_narrow else ROUNDINGS if self._sums else 4
                slack = (
                    (size + typical) * units * 2.0**-mantissa
                    if self._sums or not element.is_narrow
                    else slack
                )
        if (poison := self._poison.get(inputs, {}).get(output.name)) is not None:
            slack = np.where(poison, ANY_VALUE, slack)
        return tuple(
            part if positions is None else part[positions] for part in (values, ideal, slack)
        )


def _typical(sizes: Array, unrelated: bool) -> float:
    """Among unrelated numbers, one huge value must not excuse an error in all the others."""
    if not (sizes := sizes[sizes > 0] if unrelated else sizes).size:
        return 0
    return float(np.median(sizes) if unrelated else np.sqrt(np.mean(np.square(sizes))))


def _is_wide_integer(element: Format) -> bool:
    return not element.is_float and element.bits > 16


def _tame(draw: Draw) -> Draw:
    small = integers(30)
    return lambda random, element, count: (small if _is_wide_integer(element) else draw)(
        random, element, count
    )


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
    dtype, size = np.int64 if low else np.uint64, high - low + 1
    near = ([(n + d - low) % size + low for n in each for d in (-1, 0, 1)] for each in groups)
    drawn = [random.choice(np.array(each, dtype), count) for each in near]
    return np.choose(random.integers(0, len(groups), count), drawn)
