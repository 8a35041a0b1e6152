"""Users' arrays, from `.npy` files to the bits that a kernel reads."""

from pathlib import Path

import numpy as np

from kerneldbg import files
from kerneldbg.errors import InputError
from kerneldbg.ir.numbers import Format
from kerneldbg.native.shared import Array, exact_dtype, storage_dtype


def load_array(path: Path) -> Array:
    files.inputs.add(path)
    try:
        # Mapped, so that a header cannot ask for more memory than the file holds.
        return np.lib.format.open_memmap(path, mode="r")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except Exception as error:
        raise InputError(f"{path}: not a .npy array of numbers: {error}") from None


def as_stored(array: Array, element: Format, place: str) -> Array:
    """The array as stored bits. Values of another type are taken only if none changes."""
    stored = storage_dtype(element)
    if array.dtype.itemsize == stored.itemsize and array.dtype.kind in (stored.kind, "V"):
        return array.view(stored) if array.dtype.kind == "V" else array.astype(stored, copy=False)
    if array.dtype.kind in "fiub":
        with np.errstate(all="ignore"):
            converted = np.asarray(array).astype(exact_dtype(element))
            values = converted.astype(np.float32) if element.is_narrow else converted
            # NumPy compares a 64-bit integer with a float as floats, so the way back is tested too.
            both_ways = values, values.astype(array.dtype)
        if all(np.array_equal(each, array, equal_nan=True) for each in both_ways):
            return converted.view(stored)
    form = f"its bits as {stored}" if element.is_narrow else str(stored)
    raise InputError(f"{place}: it holds {array.dtype} values that {element} cannot; save {form}")
