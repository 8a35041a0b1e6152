"""A reference that has no formula: what to expect is found by running it."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from kerneldbg.check import edges
from kerneldbg.check.arithmetic import Value
from kerneldbg.check.arrays import decode
from kerneldbg.check.inputs import Draw, Inputs, integers, normal
from kerneldbg.check.oracle import Oracle
from kerneldbg.check.settings import Settings
from kerneldbg.errors import CrashError, NotRunnableError
from kerneldbg.ir.module import Module
from kerneldbg.ir.nodes import Op
from kerneldbg.ir.numbers import Format
from kerneldbg.ir.program import Compute, Input, Program, Tensor, axes_of
from kerneldbg.native.protocol import POISON
from kerneldbg.native.runner import Runner
from kerneldbg.native.shared import Array, SharedArray

SMALL_INTEGERS = 7
FEWEST_OUTPUTS, MOST_CALLS = 1024, 256
# Units in the last place by which a pass that reorders or fuses may move a typical value.
ROUNDINGS = 64
_ROUNDS = re.compile(r"\b(fadd|fsub|fmul|fdiv)\b|@(llvm\.)?(fma|exp|log|sin|cos|tan|pow|erf|sqrt)")
_SUMS = re.compile(r"\b(fadd|fsub)\b|@llvm\.(fma|fmuladd)")
# Where these stand, some integers make the result poison, and then any result is right.
_PROMISES = re.compile(r"\b(nsw|nuw|exact|disjoint|nneg|samesign|[su]div|[su]rem|fpto[su]i)\b")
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
    """Inputs on which the reference itself crashes are left out, unless they are the first."""

    def __init__(self, module: Module, settings: Settings, runner: Runner) -> None:
        outputs = [Opaque(each.name, each.type, axes_of(each.shape)) for each in module.outputs]
        program = Program((*_inputs(module), *outputs), tuple(each.name for each in outputs))
        super().__init__(program, [], settings, runner)
        self._module, self._values = module, dict[Inputs, dict[str, Array]]()
        self._rounds, self._sums = (bool(each.search(module.text)) for each in (_ROUNDS, _SUMS))
        self._lax = bool(_FAST_MATHS.search(module.text))
        self.limit = 0
        written = self._values[next(self.all_inputs())].values()
        if all((bits.reshape(-1).view(np.uint8) == POISON).all() for bits in written):
            raise NotRunnableError("it returns, writes and prints nothing that could be compared")

    @property
    def fixes_bits(self) -> bool:
        return not (self._rounds or self._lax)

    def _make(self) -> Iterator[Inputs]:
        for number, inputs in enumerate(self._candidates()):
            try:
                self._values[inputs] = self._run(inputs)
            except CrashError as crash:
                if not number:
                    raise
                if "timed out" in str(crash):
                    return
            else:
                yield inputs

    def _candidates(self) -> Iterator[Inputs]:
        if self._given:
            yield self.drawn("given", [normal()], 1)
        affordable = (
            min(MOST_CALLS, edges.MOST_ELEMENTS // max(self.bytes, 1)) if self.inputs else 1
        )
        calls = max(1, min(FEWEST_OUTPUTS // max(self.total, 1), affordable))
        yield self.drawn("realistic", [integers(SMALL_INTEGERS)], calls)
        if not self.inputs:
            return
        promises = bool(_PROMISES.search(self._module.text))
        yield self.drawn(
            "realistic", [_tame(normal(), promises), _tame(normal(-1), promises)], 2 * calls, 1
        )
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
                yield self._focused(inputs)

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
                typical = np.sqrt(np.mean(np.square(size))) if self._sums and size.size else 0
                # Printed numbers are held as f64, but were mostly computed as f32.
                mantissa = min(element.mantissa, 23 if output.name == "printed" else 52)
                units = 1 if element.is_narrow else ROUNDINGS if self._sums else 4
                slack = (
                    (size + typical) * units * 2.0**-mantissa
                    if self._sums or not element.is_narrow
                    else slack
                )
        return tuple(
            part if positions is None else part[positions] for part in (values, ideal, slack)
        )


def _is_wide_integer(element: Format) -> bool:
    return not element.is_float and element.bits > 16


def _tame(draw: Draw, promises: bool) -> Draw:
    small = integers(30)
    return lambda random, element, count: (
        small if promises and _is_wide_integer(element) else draw
    )(random, element, count)
