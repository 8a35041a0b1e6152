"""How far a pass may honestly move the results of code that has no formula."""

import re
from dataclasses import dataclass

import numpy as np

from kerneldbg.formats.llvm.precision import is_strict
from kerneldbg.ir.program import Tensor
from kerneldbg.native.shared import Array

# Units in the last place: of a value itself, and of a typical one where sums may be reordered.
ROUNDINGS, SUM_ROUNDINGS = 4, 64
# An output that is this many times the smaller ones says nothing of the size of their terms.
OUTLIER = 64
SAMPLED = 4096
_ROUNDS = re.compile(r"\b(fadd|fsub|fmul|fdiv)\b|@(llvm\.)?(fma|exp|log|sin|cos|tan|pow|erf|sqrt)")
_SUMS = re.compile(r"\b(fadd|fsub)\b|@llvm\.(fma|fmuladd)")
# The routine that records a printed number adds it to zero, which is exact.
_RECORDING = re.compile(r"^define internal void @record\([^}]*", re.M)
_EITHER_ZERO = re.compile(r"@(llvm\.(vector\.reduce\.)?)?(m(in|ax)num|fm(in|ax)f?)\b")
_FAST_MATHS = re.compile(r"\b(fast|nnan|ninf|nsz|reassoc|afn|arcp)\b")


@dataclass(frozen=True)
class Leeway:
    rounds: bool
    sums: bool
    fast_maths: bool
    either_zero: bool

    @staticmethod
    def of(text: str, tolerant: bool) -> "Leeway":
        """Strict LLVM IR has one right rounding, unless the user is `tolerant`."""
        strict = is_strict(text) and not tolerant
        arithmetic = "" if strict else _RECORDING.sub("", text)
        return Leeway(
            rounds=bool(_ROUNDS.search(arithmetic)),
            sums=bool(_SUMS.search(arithmetic)),
            fast_maths=bool(_FAST_MATHS.search(text)),
            either_zero=bool(_EITHER_ZERO.search(text)),
        )

    @property
    def fixes_bits(self) -> bool:
        return not (self.rounds or self.fast_maths or self.either_zero)

    def slack(self, values: Array, output: Tensor) -> Array:
        element, printed = output.type, output.name == "printed"
        if not (self.rounds and element.is_float) or (element.is_narrow and not self.sums):
            return np.zeros(len(values))
        # Printed numbers are held as f64, but were mostly computed as f32.
        unit = 2.0 ** -min(element.mantissa, 23 if printed else 52)
        sizes = np.nan_to_num(abs(values), posinf=0)
        if not self.sums:
            return np.asarray(ROUNDINGS * unit * sizes)
        # A sum's error goes with its terms, for which the other outputs have to stand.
        typical = _typical_printed(sizes) if printed else _typical(sizes)
        unit *= 1 if element.is_narrow else SUM_ROUNDINGS
        return np.asarray(unit * sizes + unit * typical)


def _typical(sizes: Array) -> float:
    """A huge value, such as a mask's, must not excuse errors in the others, however common."""
    sample = sizes[:: len(sizes) // SAMPLED | 1]
    distinct = np.unique(sample[sample > 0])
    # Generated inputs are about 1, so a smaller output may be what is left of terms that cancel.
    ordinary = max(distinct[len(distinct) // 4], 1) if len(distinct) else 1
    spread = np.sqrt(np.mean(np.square(sizes))) if len(sizes) else 0
    return float(min(spread, OUTLIER * ordinary))


def _typical_printed(sizes: Array) -> float:
    """They are unrelated numbers, and the room for those not printed holds zeros."""
    return float(np.median(sizes[sizes > 0])) if sizes.any() else 0
