"""The worker's view of a buffer: a mapping between guard pages, its slack filled with a canary."""

import contextlib
import ctypes
import mmap
import os

from kerneldbg.errors import NotRunnableError
from kerneldbg.native.protocol import placement, shared_flags

GUARD = 1 << 21
# As numbers of any type, the first two are far below zero and the last is far above it.
CANARY, LOW_CANARY, HIGH_CANARY = 0xCD, 0xCB, 0x4B
MAP_FIXED = 0x10
PRIVATE = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
READ_WRITE = mmap.PROT_READ | mmap.PROT_WRITE

_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.restype = ctypes.c_ssize_t
_libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_int64]
_libc.mprotect.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]


class Region:
    """Private memory, or `file` mapped. An input is read-only, so no stage can spoil the next."""

    def __init__(
        self, size: int, file: int = -1, writable: bool = True, dense: bool = True
    ) -> None:
        length, _ = placement(size)
        self._reserved = mmap.mmap(-1, length + 3 * GUARD, flags=PRIVATE)
        reserved = ctypes.addressof(ctypes.c_char.from_buffer(self._reserved))
        _map(reserved, len(self._reserved), 0, PRIVATE, -1)
        start = (reserved + 2 * GUARD) // GUARD * GUARD
        protection = READ_WRITE if writable else mmap.PROT_READ
        _map(start, length, protection, PRIVATE if file < 0 else shared_flags(dense), file)
        if dense and file < 0:
            # Huge pages save most of the page faults. Not every system has them.
            with contextlib.suppress(AttributeError, OSError):
                self._reserved.madvise(mmap.MADV_HUGEPAGE, start - reserved, length)
        self.size, self._writable = size, writable
        # The pages that can be reached, and how many of their bytes are the buffer's.
        self._start, self._end, self._held = start, start + length, size

    def address_of(self, size: int) -> int:
        """Where a buffer of up to the region's size lies."""
        length, offset = placement(size)
        return self._end - length + offset

    def narrow(self, size: int) -> None:
        """Serves as the region of a buffer of `size`: the pages before that join the guard."""
        start = self._end - placement(size)[0]
        if start != self._start:
            protection = READ_WRITE if start < self._start else 0
            if _libc.mprotect(min(start, self._start), abs(start - self._start), protection):
                raise NotRunnableError(f"cannot guard a buffer: {os.strerror(ctypes.get_errno())}")
        self._start, self._held = start, size

    def fill(self, byte: int) -> None:
        ctypes.memset(self.address_of(self._held), byte, self._held)

    def discard(self) -> None:
        """Swaps its pages for zeros, which take no memory until they are touched."""
        _map(self._start, self._end - self._start, READ_WRITE, PRIVATE, -1)

    @property
    def _slack(self) -> dict[str, tuple[int, int]]:
        if not self._writable:
            return {}
        first = self.address_of(self._held)
        end = first + self._held
        return {
            "before the start": (self._start, first - self._start),
            "past the end": (end, self._end - end),
        }

    def arm(self, canary: int) -> None:
        self._canary = canary
        for address, size in self._slack.values():
            ctypes.memset(address, canary, size)

    def overrun(self) -> str | None:
        """Which way a write went beyond the buffer since `arm`, if one did."""
        for side, (address, size) in self._slack.items():
            if ctypes.string_at(address, size) != bytes([self._canary]) * size:
                return side
        return None


def _map(address: int, length: int, protection: int, flags: int, file: int) -> None:
    if _libc.mmap(address, length, protection, flags | MAP_FIXED, file, 0) == -1:
        raise NotRunnableError(f"cannot map {length:,} bytes: {os.strerror(ctypes.get_errno())}")
