"""The elements of a constant as text, which MLIR and HLO nest alike."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from kerneldbg.ir.numbers import BOOL, Format
from kerneldbg.native.shared import Array

# So few wide integers are a shape, a list of axes or the like.
FEW_INTEGERS = 10


def is_weight(element: Format, array: Array) -> bool:
    """Whether it may have been learnt, as one number, a shape or a run of positions has not."""
    flat = array.reshape(-1).view(f"u{element.size}")
    if not (flat[1:] != flat[:1]).any():
        return False
    if element.is_float or element.bits < 32:
        return element.kind != "bool"
    return flat.size > FEW_INTEGERS and bool((np.diff(flat) != 1).any())


def is_splat(array: Array) -> bool:
    codes = _codes(array)
    return bool(codes.size and (codes == codes.flat[0]).all())


def literal(
    array: Array, element: Format, brackets: str, not_finite: Callable[[int], str] | None = None
) -> str:
    """`array` holds stored bits. `not_finite` spells the code of a NaN or an infinity."""

    def nested(part: Any) -> str:
        if isinstance(part, list):
            return f"{brackets[0]}{', '.join(map(nested, part))}{brackets[1]}"
        if element == BOOL:
            return "true" if part else "false"
        value = element.decode(part)
        if not element.is_float:
            return str(int(value))
        if not math.isfinite(value):
            return not_finite(part) if not_finite else str(value)
        # These many digits tell any two apart. MLIR needs the point.
        return np.format_float_scientific(value, 16 if element.bits > 32 else 8, trim="0")

    return nested(_codes(array).tolist())


def _codes(array: Array) -> Array:
    return array.view(f"u{array.itemsize}")
