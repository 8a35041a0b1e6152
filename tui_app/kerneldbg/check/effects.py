"""The changes that a stage is allowed to make, where they show in its outputs."""

from collections.abc import Iterable

import numpy as np

from kerneldbg.check.bound import Elements
from kerneldbg.check.inputs.sets import LABELS
from kerneldbg.check.result import Effect, Evidence, Witness
from kerneldbg.evaluate.arrays import BETWEEN_ZEROS

ROUNDING = "changes values, by no more than rounding explains"
OVERFLOW = "is finite where the reference overflows or underflows"
SPECIALS = "changes where a NaN or an infinity comes out"
ZEROS = "changes the sign of a zero"


def effects(samples: Iterable[Elements]) -> dict[str, Effect]:
    """Those that show on one set of inputs. Every difference must have been allowed."""
    found: dict[str, Effect] = {}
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
        for kind, shows in kinds.items():
            if not shows.any():
                continue
            seen = Evidence.of(each.output, each.positions, each.expected, each.actual, shows)
            # The least value tells where the reference begins to overflow.
            if kind == OVERFLOW:
                seen = seen.where(abs(each.actual) == abs(each.actual[shows]).min())
            example = f"{Witness.of(seen, inputs)}, on {LABELS[inputs.kind]}"
            values = each.actual[shows].tobytes() if kind == ROUNDING else b""
            first = found.get(kind, Effect(example, 0))
            digest = hash((first.digest, each.positions[shows].tobytes(), values))
            found[kind] = Effect(first.example, digest)
    return found
