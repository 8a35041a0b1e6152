"""What may stop the reading of an op, and how the user is told of it."""

from __future__ import annotations

from kerneldbg.errors import InputError, InvalidError, KerneldbgError, NotRunnableError
from kerneldbg.mlir.operation import MALFORMED, Operation

FAULTS = (NotRunnableError, InvalidError, InputError, *MALFORMED)


def placed(error: Exception, place: str, invalid_at: tuple[int, ...] | None) -> KerneldbgError:
    """`invalid_at` are the lines to mark, or None if the fault may be ours and not the file's."""
    if invalid_at is not None and isinstance(error, InvalidError):
        return InvalidError(f"{place}: {error}", invalid_at)
    if isinstance(error, MALFORMED):
        return NotRunnableError(f"{place}: its operands or attributes are not as we expect")
    return NotRunnableError.because(place, error)


def in_op(
    error: Exception, culprit: Operation, function: Operation, may_be_invalid: bool = True
) -> KerneldbgError:
    """An op of a callee lies on no line of the function's own text."""
    is_own = function.line <= culprit.line <= function.last_line
    lines = (culprit.line - function.line,) * is_own
    return placed(error, f"line {culprit.line}: {culprit.name}", lines if may_be_invalid else None)
