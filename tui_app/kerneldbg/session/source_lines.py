"""Finds the user's source file that a dump names. It is read as text, and never run."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from kerneldbg import limits, samples
from kerneldbg.errors import InputError
from kerneldbg.ir.location import Location
from kerneldbg.trace.trace import Trace

CONTEXT = 2


@dataclass(frozen=True)
class Excerpt:
    path: Path
    line: int
    # That line and a few on either side, by number.
    lines: dict[int, str]


def excerpt(trace: Trace, location: str) -> Excerpt:
    """`location` is as `models.py:48`. The error says why there is nothing to show."""
    name, _, digits = location.rpartition(":")
    written = location.path if isinstance(location, Location) else name
    path = next(filter(_is_file, _candidates(trace, written)), None)
    if not path or not digits.isdecimal():
        raise InputError(f"put {PureWindowsPath(name).name} beside the dump to see this line")
    try:
        if (size := path.stat().st_size) > limits.SHOWN_SOURCE_BYTES:
            raise InputError(f"{path} is too large to show")
        with path.open("rb") as file:
            # The kernel's own files claim to be empty, and a read of one may never end.
            lines = file.read(size).splitlines()
    except OSError as error:
        raise InputError(f"{path}: cannot read it: {error.strerror}") from None
    if not 0 < (line := int(digits)) <= len(lines):
        raise InputError(f"{path} has no line {line}, so it is not the file that was compiled")
    near = range(max(line - CONTEXT, 1), min(line + CONTEXT, len(lines)) + 1)
    return Excerpt(path, line, {n: lines[n - 1].decode("utf-8-sig", "replace") for n in near})


def _candidates(trace: Trace, written: str) -> Iterator[Path]:
    """The dump may come from another machine, so ever less of the path is tried beside it."""
    is_sample = trace.path.startswith(samples.PREFIX)
    dump = (samples.locate(trace.path) if is_sample else Path(trace.path)).absolute()
    if Path(written).is_absolute():
        yield Path(written)
    parts = PureWindowsPath(written).parts[bool(PureWindowsPath(written).anchor) :]
    for start in range(len(parts)):
        yield from (folder.joinpath(*parts[start:]) for folder in (dump, dump.parent))
    yield Path(written)


def _is_file(path: Path) -> bool:
    with contextlib.suppress(OSError):
        return path.is_file()
    return False
