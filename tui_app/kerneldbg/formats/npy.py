"""Users' arrays, from `.npy` files to the bits that a kernel reads."""

import ast
import contextlib
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Literal

import numpy as np

from kerneldbg import files
from kerneldbg.errors import InputError
from kerneldbg.ir.numbers import F16, FORMATS, Format
from kerneldbg.native.shared import Array, exact_dtype, storage_dtype

# NumPy's own limit.
HEADER_BYTES = 10_000


@dataclass(frozen=True)
class Header:
    """NumPy cannot read what it writes for ml_dtypes' float8_e5m2, which is the type `<f1`."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    order: Literal["C", "F"]

    @staticmethod
    def of(file: IO[bytes]) -> "Header":
        major, _ = np.lib.format.read_magic(file)
        length = int.from_bytes(file.read(2 if major == 1 else 4), "little")
        fields = ast.literal_eval(file.read(min(length, HEADER_BYTES)).decode())
        descr, shape = fields["descr"], tuple(fields["shape"])
        dtype = exact_dtype(FORMATS["f8E5M2"]) if descr == "<f1" else np.dtype(descr)
        if dtype.hasobject:
            raise ValueError("it holds Python objects, which are never unpickled")
        if dtype.names or not all(isinstance(each, int) and each >= 0 for each in shape):
            raise ValueError(f"it holds {dtype}{list(shape)}")
        return Header(dtype, shape, "F" if fields["fortran_order"] else "C")

    @property
    def bytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def read(self, file: IO[Any]) -> Array:
        flat = np.frombuffer(file.read(self.bytes), self.dtype)
        return flat.reshape(self.shape, order=self.order)


@contextlib.contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    files.inputs.add(path)
    try:
        yield
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from None
    except Exception as error:
        raise InputError(f"{path}: not {kind}: {error}") from None


def load_array(path: Path) -> Array:
    with reading(path, "a .npy array of numbers"), path.open("rb") as file:
        header = Header.of(file)
        # Mapped, so that a header cannot ask for more memory than the file holds.
        return np.memmap(path, header.dtype, "r", file.tell(), header.shape, header.order)


def as_stored(array: Array, element: Format, place: str) -> Array:
    """The array as stored bits. Values of another type are taken only if none changes."""
    stored = storage_dtype(element)
    # A file names no type for ml_dtypes' floats, so they come back as plain bytes.
    is_bytes = array.dtype.type is np.void
    if array.dtype.itemsize == stored.itemsize and array.dtype.kind == stored.kind:
        return array.astype(stored, copy=False)
    if (
        is_bytes
        and array.dtype.itemsize == stored.itemsize
        and element.is_narrow
        and element != F16
    ):
        return array.view(stored)
    if element.is_narrow and array.dtype == exact_dtype(element):
        return array.view(stored)
    if array.dtype.kind in "fiubV" and not is_bytes:
        with np.errstate(all="ignore"):
            converted = np.asarray(array).astype(exact_dtype(element))
            values = converted.astype(np.float32) if element.is_narrow else converted
            # NumPy compares a 64-bit integer with a float as floats, so the way back is tested too.
            both_ways = values, values.astype(array.dtype)
        if all(np.array_equal(each, array, equal_nan=True) for each in both_ways):
            return converted.view(stored)
    form = f"its bits as {stored}" if element.is_narrow else str(stored)
    raise InputError(f"{place}: it holds {array.dtype} values that {element} cannot; save {form}")
