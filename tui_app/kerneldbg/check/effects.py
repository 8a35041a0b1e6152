"""The changes that a stage is allowed to make, where they show in its outputs."""

from collections.abc import Iterable

import numpy as np

from kerneldbg.check.arrays import BETWEEN_ZEROS
from kerneldbg.check.bound import Elements
from kerneldbg.check.inputs.sets import LABELS
from kerneldbg.check.result import Evidence, Witness

ROUNDING = "changes values, by no more than rounding explains"
OVERFLOW = "is finite where the reference overflows or underflows"
SPECIALS = "changes where a NaN or an infinity comes out"
ZEROS = "changes the sign of a zero"


def effects(samples: Iterable[Elements]) -> dict[str, str]:
    """An example of each. Every difference among `samples` must have been allowed."""
    found: dict[str, str] = {}
    for each in samples:
        inputs, errors = each.inputs, each.errors
        if (undefined := inputs.undefined.get(each.output.name)) is not None:
            errors = np.where(undefined[each.positions], 0, errors)
        cured = np.isinf(errors) & np.isfinite(each.actual) & (inputs.kind != "extreme")
        kinds = {
            ROUNDING: (errors > BETWEEN_ZEROS) & np.isfinite(errors),
            OVERFLOW: cured,
            SPECIALS: np.isinf(errors) & ~cured,
            ZEROS: (errors == BETWEEN_ZEROS) & (inputs.kind != "exact"),
        }
        for effect, shows in kinds.items():
            if shows.any():
                seen = Evidence.of(each.output, each.positions, each.expected, each.actual, shows)
                found.setdefault(effect, f"{Witness.of(seen, inputs)}, on {LABELS[inputs.kind]}")
    return found
