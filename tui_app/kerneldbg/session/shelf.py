"""Values whose arrays are in memory once, however many processes read them."""

import fcntl
import mmap
import os
import pickle
from dataclasses import dataclass

ALIGNMENT = 64


@dataclass(frozen=True)
class Parcel:
    """A pickled value, and the start and end on the shelf of each of its arrays."""

    pickled: bytes
    spans: tuple[tuple[int, int], ...]


class Shelf:
    """An unlinked file, which is common to the processes that are forked after it is made."""

    def __init__(self) -> None:
        self._file = open(os.memfd_create("kerneldbg"), "r+b")  # noqa: SIM115

    def put(self, value: object) -> Parcel:
        buffers: list[pickle.PickleBuffer] = []
        pickled, spans = pickle.dumps(value, 5, buffer_callback=buffers.append), []
        # The system releases this lock if its holder dies.
        fcntl.lockf(self._file, fcntl.LOCK_EX)
        try:
            for each in buffers:
                end = self._file.seek(0, os.SEEK_END)
                start = self._file.seek(end + -end % ALIGNMENT)
                spans.append((start, start + self._file.write(each.raw())))
            self._file.flush()
        finally:
            fcntl.lockf(self._file, fcntl.LOCK_UN)
        return Parcel(pickled, tuple(spans))

    def get(self, parcel: Parcel) -> object:
        """Its arrays are read-only."""
        size = max((end for start, end in parcel.spans if end > start), default=0)
        data = mmap.mmap(self._file.fileno(), size, access=mmap.ACCESS_READ) if size else b""
        buffers = (memoryview(data)[start:end] for start, end in parcel.spans)
        return pickle.loads(parcel.pickled, buffers=buffers)

    def close(self) -> None:
        self._file.close()
