"""Arrays of any format, as bits and as values. Conversions are ml_dtypes', not our own."""

from typing import Any

import numpy as np

from kerneldbg.ir.numbers import BF16, F16, Format
from kerneldbg.native.shared import Array, storage_dtype


def exact_dtype(element: Format) -> np.dtype[Any]:
    """The dtype whose arithmetic is the format's own."""
    if not element.is_narrow:
        return storage_dtype(element)
    if element == F16:
        return np.dtype(np.float16)
    # It takes long to import, and most kernels never need it.
    import ml_dtypes

    name = "bfloat16" if element == BF16 else f"float8_{element.name[2:].lower()}"
    scalar: type[np.generic] = getattr(ml_dtypes, name)
    return np.dtype(scalar)


def value_dtype(element: Format) -> np.dtype[Any]:
    return np.dtype(np.float32) if element.is_narrow else storage_dtype(element)


def decode(bits: Array, element: Format) -> Array:
    if not element.is_narrow:
        return bits
    with np.errstate(all="ignore"):
        return np.asarray(bits).view(exact_dtype(element)).astype(np.float32)


def encode(values: Array, element: Format, saturate: bool = False) -> Array:
    """Floats round to nearest even. To an integer they truncate and saturate, with NaN as 0."""
    values = np.asarray(values)
    with np.errstate(all="ignore"):
        if element.kind in ("signed", "unsigned") and values.dtype.kind == "f":
            dtype, wide = storage_dtype(element), values.astype(np.float64)
            inside = np.where(
                np.isnan(wide) | (wide >= element.largest), 0, np.maximum(wide, element.lowest)
            )
            return np.where(
                wide >= element.largest, dtype.type(element.largest), inside.astype(dtype)
            )
        if element.is_narrow and values.dtype.kind != "f":
            values = values.astype(np.float64)
        if saturate:
            values = np.clip(values, element.lowest, element.largest)
        return np.asarray(values).astype(exact_dtype(element)).view(storage_dtype(element))


def rounded(values: Array, element: Format, saturate: bool = False) -> Array:
    return decode(encode(values, element, saturate), element)


class Codec:
    """The right conversions. A diagnosis stands a faulty one in its place."""

    def decode(self, bits: Array, element: Format) -> Array:
        return decode(bits, element)

    def encode(self, values: Array, element: Format, saturate: bool) -> Array:
        return encode(values, element, saturate)

    def rounded(self, values: Array, element: Format, saturate: bool = False) -> Array:
        return self.decode(self.encode(values, element, saturate), element)


def same(left: Array, right: Array) -> Array:
    """Equality in which NaN equals NaN. The two zeros are equal."""
    return np.asarray((left == right) | ((left != left) & (right != right)))
