"""Arrays that the debugger and its worker both see."""

import itertools
import math
import mmap
import os
import resource
import tempfile
import weakref
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from kerneldbg.errors import NotRunnableError
from kerneldbg.ir.numbers import BF16, F16, Format
from kerneldbg.ir.program import Constant
from kerneldbg.ir.storage import storage_dtype as storage_dtype
from kerneldbg.native.protocol import placement, shared_flags

Array = NDArray[Any]
# The most that macOS grants.
MOST_FILES = 10_240
_keys = itertools.count()
_constants: dict[object, "SharedArray"] = {}


def exact_dtype(element: Format) -> np.dtype[Any]:
    """The dtype whose arithmetic is the format's own. An i4 or u4 has its byte's, and must wrap."""
    if not element.is_narrow:
        return storage_dtype(element)
    if element == F16:
        return np.dtype(np.float16)
    # It takes long to import, and most kernels never need it.
    import ml_dtypes

    name = "bfloat16" if element == BF16 else f"float{element.bits}_{element.name[2:].lower()}"
    scalar: type[np.generic] = getattr(ml_dtypes, name)
    return np.dtype(scalar)


class SharedArray:
    """Zeros, mapped from an unlinked file: containers cap /dev/shm below the size of one input.

    The first axis of `array` counts calls of the kernel. Given the `file` of one that another
    process made, it has that one's elements.
    """

    def __init__(
        self,
        element: Format,
        shape: tuple[int, ...],
        calls: int = 1,
        dense: bool = True,
        file: int | None = None,
    ) -> None:
        self.key, self.type, self.shape, self.calls = next(_keys), element, shape, calls
        count = calls * math.prod(shape)
        length, offset = placement(count * element.size)
        try:
            self.file = _unlinked_file() if file is None else file
            weakref.finalize(self, os.close, self.file)
            os.ftruncate(self.file, length)
            flags = shared_flags(dense)
            mapping = mmap.mmap(self.file, length, flags=flags)
        except OSError as error:
            raise NotRunnableError(f"cannot allocate {length:,} bytes: {error.strerror}") from None
        flat = np.frombuffer(mapping, storage_dtype(element), count, offset)
        self.array: Array = flat.reshape(calls, *shape)

    @staticmethod
    def holding(element: Format, calls: Array) -> "SharedArray":
        shared = SharedArray(element, calls.shape[1:], len(calls))
        shared.array[...] = calls
        return shared

    def __reduce__(self) -> tuple[object, ...]:
        """Another process gets a copy, in a mapping of its own."""
        return SharedArray.holding, (self.type, self.array)

    def save(self, file: IO[bytes]) -> None:
        np.save(file, self.array[0])


def shared_constant(constant: Constant) -> SharedArray:
    """One for all the modules that hold the same array, for as long as that lives."""
    key = constant.identity, constant.type, constant.shape
    if key not in _constants:
        bits = constant.array.view(storage_dtype(constant.type)).reshape(1, *constant.shape)
        _constants.setdefault(key, SharedArray.holding(constant.type, bits))
        weakref.finalize(constant.array, _constants.pop, key, None)
    return _constants[key]


def allow_many_arrays() -> None:
    """Each takes two descriptors, and a model has hundreds of tensors. Children inherit this."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = MOST_FILES if hard == resource.RLIM_INFINITY else min(MOST_FILES, hard)
    if 0 <= soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def _unlinked_file() -> int:
    if hasattr(os, "memfd_create"):
        return os.memfd_create("kerneldbg")
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())
