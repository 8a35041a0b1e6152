"""How a failure that nobody planned for is told."""

import traceback
from pathlib import PurePath

from kerneldbg.errors import KerneldbgError

# A process that a signal stopped exits with this, plus the signal's number.
SIGNALLED = 128
# EX_SOFTWARE of sysexits.h, so that no script takes a fault of ours for a verdict.
FAULT = 70


class DescribedError(Exception):
    """A fault of ours in another process, as `describe` told it there."""


def describe(error: Exception) -> str:
    """One line, with enough in it to report a fault of ours."""
    if isinstance(error, KerneldbgError | DescribedError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    frames = traceback.extract_tb(error.__traceback__)
    place = f" ({PurePath(frames[-1].filename).name}:{frames[-1].lineno})" if frames else ""
    text = " ".join(str(error).split())[:300]
    return f"A fault in kerneldbg: {type(error).__name__}: {text}{place}"
