"""Arrays of any format, as bits and as values. Conversions are ml_dtypes', not our own."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from kerneldbg.ir.numbers import BF16, Format
from kerneldbg.ir.program import Tensor
from kerneldbg.native.protocol import POISON
from kerneldbg.native.shared import Array, SharedArray, exact_dtype, storage_dtype

BETWEEN_ZEROS = 5e-324


def value_dtype(element: Format) -> np.dtype[Any]:
    return np.dtype(np.float32) if element.is_narrow else storage_dtype(element)


def decode(bits: Array, element: Format) -> Array:
    if not element.is_narrow:
        return bits
    with np.errstate(all="ignore"):
        values = wrapped(np.asarray(bits), element).view(exact_dtype(element)).astype(np.float32)
    # Poison is no code of such a format, and must not pass for its lowest value.
    return np.where(bits == np.uint8(POISON), np.nan, values) if element.is_sub_byte else values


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
        if element.is_narrow and values.dtype == np.float64:
            # ml_dtypes goes by way of f32, which would round twice.
            values = to_odd(near := values.astype(np.float32), values - near)
        codes = np.asarray(values).astype(exact_dtype(element)).view(storage_dtype(element))
        return (
            _with_payloads(codes, values, element) if element == BF16 else wrapped(codes, element)
        )


def wrapped(stored: Array, element: Format) -> Array:
    """What the low bits of each byte stand for, as our memory holds it."""
    if not element.is_sub_byte:
        return stored
    spare = 8 - element.bits
    return np.asarray(np.asarray(stored).view(storage_dtype(element)) << spare >> spare)


def _with_payloads(codes: Array, singles: Array, element: Format) -> Array:
    """ml_dtypes has one NaN of each sign, and a bitcast must give back the one it got."""
    if not (is_nan := np.isnan(singles)).any():
        return codes
    upper = (np.asarray(singles).view(np.uint32) >> 32 - element.bits).astype(codes.dtype)
    return np.where(is_nan & (upper % (1 << element.mantissa) != 0), upper, codes)


def to_odd(nearest: Array, lost: Array) -> Array:
    """Where rounding lost something, the neighbour of the true value whose last bit is set."""
    nearest = np.asarray(nearest)
    is_even = nearest.view(f"u{nearest.itemsize}") % 2 == 0
    other = np.nextafter(nearest, np.copysign(np.inf, lost).astype(nearest.dtype))
    return np.where(is_even & (abs(lost) > 0), other, nearest)


def rounded(values: Array, element: Format, saturate: bool = False) -> Array:
    return decode(encode(values, element, saturate), element)


class Codec:
    """The right conversions. A diagnosis stands a faulty one in its place."""

    def decode(self, bits: Array, element: Format) -> Array:
        return decode(bits, element)

    def encode(self, values: Array, element: Format, saturate: bool) -> Array:
        if element.is_narrow and values.dtype.kind == "f":
            # As in compiled code, a NaN that is computed keeps only its sign.
            values = np.where(np.isnan(values), np.copysign(np.nan, values), values)
        return encode(values, element, saturate)

    def rounded(self, values: Array, element: Format, saturate: bool = False) -> Array:
        return self.decode(self.encode(values, element, saturate), element)


def same(left: Array, right: Array) -> Array:
    """Equality in which NaN equals NaN. The two zeros are equal."""
    return np.asarray((left == right) | ((left != left) & (right != right)))


def poison_like(array: Array) -> Array:
    """What an element holds until a kernel writes it."""
    return np.frombuffer(bytes([POISON]) * array.itemsize, array.dtype).reshape(())


def poison(array: Array) -> None:
    array[...] = poison_like(array)


def unwritten(tensors: Iterable[Tensor], calls: int = 1) -> dict[str, SharedArray]:
    outputs = {each.name: SharedArray(each.type, each.shape, calls) for each in tensors}
    for shared in outputs.values():
        poison(shared.array)
    return outputs


def is_poison(array: Array) -> bool:
    return bool((np.reshape(array, -1).view(np.uint8) == POISON).all())


def distance(left: Array, right: Array) -> Array:
    """Infinite where they differ and one is not finite, and the least of all between the zeros."""
    with np.errstate(all="ignore"):
        # Where one of two is NaN, fmin gives the other.
        apart = np.fmin(abs(left.astype(np.float64) - right), np.inf)
    if "f" not in (left.dtype.kind, right.dtype.kind):
        # Neighbouring 64-bit integers may be the same f64.
        return np.where(left == right, 0, np.maximum(apart, 1))
    opposed = (left == 0) & (np.signbit(left) != np.signbit(right))
    return np.where(same(left, right), opposed * BETWEEN_ZEROS, apart)


def finite_sizes(values: Array) -> Array:
    """Their magnitudes in f64, with 0 for one that is not finite."""
    return np.asarray(np.nan_to_num(abs(values.astype(np.float64)), posinf=0))


def largest_error(values: Array, ideal: Array) -> float:
    errors = distance(values, ideal)
    return float(errors[np.isfinite(errors)].max(initial=0))


def typical(values: Array) -> float:
    """A magnitude that a quarter of them reach. A NaN counts as infinite."""
    sizes = np.fmin(abs(values.astype(np.float64)), np.inf).ravel()
    rank = (sizes.size - 1) * 3 // 4
    return float(np.partition(sizes, rank)[rank]) if sizes.size else 0


def roughly_same(actual: Array, expected: Array, element: Format) -> Array:
    """A quick guess for a display or a search. No verdict rests on it."""
    if not element.is_float or element.is_narrow:
        return same(actual, expected)
    sizes = finite_sizes(expected)
    scale = sizes + np.median(sizes) if sizes.size else sizes
    return np.asarray(distance(actual, expected) <= scale * 2.0 ** (5 - element.mantissa))
