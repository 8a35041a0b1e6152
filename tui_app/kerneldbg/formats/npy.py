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
from kerneldbg.evaluate.arrays import decode, same, wrapped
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
    # A file names no type for ml_dtypes' formats, so they come back as plain bytes.
    is_bytes = array.dtype.type is np.void
    is_nameless = (element.is_narrow and element != F16) or element.is_sub_byte
    if array.dtype.itemsize == stored.itemsize and array.dtype.kind == stored.kind:
        return _unpacked(array.astype(stored, copy=False), element, place)
    if is_bytes and is_nameless and array.dtype.itemsize == stored.itemsize:
        bits = array.view(stored)
        return _unpacked(bits, element, place) if element.is_float else wrapped(bits, element)
    if element.is_narrow and array.dtype == exact_dtype(element):
        return _unpacked(array.view(stored), element, place)
    example = ""
    if array.dtype.kind in "fiubV" and not is_bytes:
        with np.errstate(all="ignore"):
            converted = wrapped(
                np.asarray(array).astype(exact_dtype(element)).view(stored), element
            )
            values = decode(converted, element)
            # NumPy compares a 64-bit integer with a float as floats, so the way back is tested too.
            kept = same(values, array) & same(values.astype(array.dtype), array)
        if kept.all():
            return converted
        example = f", such as {_first(array, ~kept)}"
    form = f"its bits as {stored}" if element.is_narrow else str(stored)
    advice = f"round them to {element} first" if element.is_sub_byte else f"save {form}"
    raise InputError(
        f"{place}: it holds {array.dtype} values that {element} cannot{example}; {advice}"
    )


def _unpacked(bits: Array, element: Format, place: str) -> Array:
    if element.is_sub_byte and (wrong := wrapped(bits, element) != bits).any():
        what = "code" if element.is_float else "value"
        raise InputError(
            f"{place}: {_first(bits, wrong)} is not a {what} of {element}; "
            "save one to a byte, not packed"
        )
    return bits


def _first(array: Array, chosen: Array) -> str:
    index = np.unravel_index(chosen.argmax(), chosen.shape)
    return f"{array[index]!s} at {list(map(int, index))}" if index else str(array[()])
