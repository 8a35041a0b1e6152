"""Made-up elements for a constant whose own are left out."""

import math

import numpy as np

from kerneldbg.ir.numbers import Format
from kerneldbg.native.shared import Array, exact_dtype, storage_dtype


def drawn(seed: int, element: Format, shape: tuple[int, ...]) -> Array:
    """Stored bits, as of weights. A vector may be a variance, and a wide integer an index."""
    random, count = np.random.default_rng(seed), math.prod(shape)
    if element.is_sub_byte:
        # Weights of a few bits fill their range, and leave their size to a scale.
        values = random.uniform(element.lowest, element.largest, count)
    elif not element.is_float:
        values = random.integers(0, 8 if element.bits == 8 else 2, count).astype(float)
    elif count in (0, 1, *shape):
        values = random.uniform(0.5, 1.5, count)
    else:
        values = random.standard_normal(count) / math.sqrt(count / max(shape[0], shape[-1]))
    values = values if element.is_signed else abs(values)
    return values.astype(exact_dtype(element)).view(storage_dtype(element)).reshape(shape)
