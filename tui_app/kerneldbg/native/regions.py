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

_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.restype = ctypes.c_ssize_t
_libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_int64]


class Region:
    """Private memory, or `file` mapped. An input is read-only, so no stage can spoil the next."""

    def __init__(
        self, size: int, file: int = -1, writable: bool = True, dense: bool = True
    ) -> None:
        length, offset = placement(size)
        private = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
        self._reserved = mmap.mmap(-1, length + 3 * GUARD, flags=private)
        reserved = ctypes.addressof(ctypes.c_char.from_buffer(self._reserved))
        _map(reserved, len(self._reserved), 0, private, -1)
        start = (reserved + 2 * GUARD) // GUARD * GUARD
        protection = mmap.PROT_READ | mmap.PROT_WRITE if writable else mmap.PROT_READ
        _map(start, length, protection, private if file < 0 else shared_flags(dense), file)
        if dense and file < 0:
            # Huge pages save most of the page faults. Not every system has them.
            with contextlib.suppress(AttributeError, OSError):
                self._reserved.madvise(mmap.MADV_HUGEPAGE, start - reserved, length)
        self.address, self.size = start + offset, size
        end = self.address + size
        slack = {"before the start": (start, offset), "past the end": (end, start + length - end)}
        self._slack = slack if writable else {}

    def fill(self, byte: int) -> None:
        ctypes.memset(self.address, byte, self.size)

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
