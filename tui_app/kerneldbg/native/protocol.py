"""What the debugger and its worker say, and must agree on. The worker does without NumPy."""

import mmap
import re
from dataclasses import dataclass
from typing import NamedTuple

ALIGNMENT = 64
# All ones is a NaN in most float formats, and -1 or the largest value in the integer ones.
POISON = 0xFF

# The variable of a module that can run just some of its tiles: a Tiling, and then their count.
TILES = "kerneldbg.tiles"

# lo, hi, lo, hi, ...
Box = tuple[int, ...]


class Tiling(NamedTuple):
    """Every so many tiles run, so many `leading` ones, and the one whose number is `last`."""

    stride: int = 1
    last: int = 0
    # Hollow ones make no sums.
    hollow: int = 0
    leading: int = 0


def placement(size: int) -> tuple[int, int]:
    """The length of a buffer's mapping and its offset there, as near the guard page as it fits."""
    length = -(-max(size, 1) // mmap.PAGESIZE) * mmap.PAGESIZE
    return length, (length - size) // ALIGNMENT * ALIGNMENT


def shared_flags(dense: bool) -> int:
    """Where all of a file will be touched, one call maps its pages faster than faults would."""
    return mmap.MAP_SHARED | (getattr(mmap, "MAP_POPULATE", 0) if dense else 0)


def without_lines(text: str) -> str:
    """A key for LLVM IR that stays the same when its origins move. Line 0 is nobody's, so stays."""
    ranks: dict[str, str] = {}
    return re.sub(
        r"(!DILocation\(line: )([1-9]\d*)",
        lambda found: found[1] + ranks.setdefault(found[2], str(len(ranks) + 1)),
        text,
    )


@dataclass(frozen=True)
class Memory:
    """`size` is for one call. `shared` identifies the file behind an input or an output."""

    name: str
    role: str
    size: int
    # The memory in whose region it lies, which may be itself, and the steps for which it does.
    host: str
    life: range
    shared: int | None = None
    # Two temporaries with the same one have the same contents, so the worker may keep it.
    fingerprint: bytes | None = None


@dataclass(frozen=True)
class Step:
    symbol: str
    tensor: str
    # Each pointer argument, as a memory and an offset into it.
    pointers: list[tuple[str, int]]
    boxes: list[Box]
    reported: bool
    # How many threads may share it, or 0 for all.
    threads: int = 0


@dataclass(frozen=True)
class Request:
    """The descriptors of `new_files` follow it on the socket."""

    text: str
    optimised: bool
    memories: list[Memory]
    steps: list[Step]
    threads: int
    calls: int
    repeat: int
    sparse: bool
    new_files: list[int]
    closed_files: list[int]
    quick: bool
    tiling: Tiling
    # The bytes that the worker may keep between runs.
    kept: int


@dataclass(frozen=True)
class Progress:
    step: int
    box: int


@dataclass(frozen=True)
class Timing:
    """`kernel_seconds` charges each of the `reused` tensors the time that computing it took."""

    compile_seconds: float
    kernel_seconds: float
    reused: tuple[str, ...] = ()
    tiles: int = 0
