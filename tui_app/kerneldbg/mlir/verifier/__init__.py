"""Finds what MLIR itself would reject, before any route reads a meaning into it.

The parser knows no dialect, so a rule speaks only where it is sure: of an op from a dialect that
is not upstream's, all that is asked is that its values exist.
"""

from kerneldbg.errors import InvalidError
from kerneldbg.mlir.operation import Operation
from kerneldbg.mlir.verifier.values import faults


def first_fault(function: Operation, first_line: int) -> InvalidError | None:
    """`first_line` is where the text of its stage starts in the file."""
    for line, cause in faults(function):
        return InvalidError(f"line {line}: {cause}", (line - first_line,))
    return None
