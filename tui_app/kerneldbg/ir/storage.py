"""The NumPy type that holds each format's bits."""

from typing import Any

import numpy as np

from kerneldbg.ir.numbers import Format


def storage_dtype(element: Format) -> np.dtype[Any]:
    """How a format lies in memory and in `.npy`: a narrow float as an unsigned integer."""
    letter = {"float": "f", "signed": "i", "unsigned": "u", "bool": "b"}[element.kind]
    return np.dtype(f"{'u' if element.is_narrow else letter}{element.size}")
