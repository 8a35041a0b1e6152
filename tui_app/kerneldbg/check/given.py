"""Fits a user's arrays to a kernel's tensors."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from kerneldbg.check.arrays import decode, encode, same
from kerneldbg.errors import InputError
from kerneldbg.ir.program import Tensor
from kerneldbg.native.shared import Array, storage_dtype


def load_array(path: Path) -> Array:
    try:
        # Mapped, so that a header cannot ask for more memory than the file holds.
        return np.lib.format.open_memmap(path, mode="r")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except Exception as error:
        raise InputError(f"{path}: not a .npy array of numbers: {error}") from None


def fit_all(arrays: Mapping[str, Array], tensors: Sequence[Tensor]) -> dict[str, Array]:
    by_name = {tensor.name: tensor for tensor in tensors}
    for name in arrays.keys() - by_name.keys():
        raise InputError(f"--input {name}: the kernel's inputs are {', '.join(by_name) or 'none'}")
    return {name: fit(array, by_name[name], f"--input {name}") for name, array in arrays.items()}


def fit(array: Array, tensor: Tensor, what: str) -> Array:
    """The array as stored bits. Values of another type are taken only if none changes."""
    place = f"{getattr(array, 'filename', None) or 'the array'} ({what})"
    if array.shape != tensor.shape:
        raise InputError(
            f"{place}: its shape is {list(array.shape)}, but {tensor.name} is {list(tensor.shape)}"
        )
    stored = storage_dtype(tensor.type)
    if array.dtype.itemsize == stored.itemsize and array.dtype.kind in (stored.kind, "V"):
        return array.view(stored) if array.dtype.kind == "V" else array.astype(stored, copy=False)
    if array.dtype.kind in "fiub":
        bits = encode(array, tensor.type)
        if same(decode(bits, tensor.type), array).all():
            return bits
    form = f"its bits as {stored}" if tensor.type.is_narrow else str(stored)
    raise InputError(
        f"{place}: it holds {array.dtype} values that {tensor.type} cannot; save {form}"
    )
