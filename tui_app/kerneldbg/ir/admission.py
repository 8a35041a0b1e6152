"""The limits that a tensor from a file must keep, whichever reader made it."""

import math
from collections.abc import Sequence

from kerneldbg import limits
from kerneldbg.errors import InputError
from kerneldbg.ir.indexes import is_static
from kerneldbg.ir.nodes import Axis, Read
from kerneldbg.ir.program import Program

TOO_DEEP = f"nested deeper than the limit of {limits.NESTING}"


def admit_axes(axes: Sequence[Axis]) -> None:
    if len(axes) > limits.RANK:
        raise InputError(f"{len(axes)} axes are over the limit of {limits.RANK}")
    for axis in axes:
        if axis.extent < 0:
            raise InputError(
                f"the range of {axis.name} runs backwards, from {axis.start} to {axis.stop}"
            )
    if math.prod(max(abs(axis.start), abs(axis.stop), 1) for axis in axes) > limits.ELEMENTS:
        shape = " x ".join(str(axis.extent) for axis in axes)
        raise InputError(
            f"{shape} is over the limit of 2^{limits.ELEMENTS.bit_length() - 1} elements"
        )


def require_formulas(program: Program, action: str) -> None:
    """For what works on the notation alone, as in `action` "be reduced"."""
    for tensor in (*program.calls, *program.constants):
        what = "a call" if program.calls else "a constant tensor"
        raise InputError(f"the stage cannot {action}, since {tensor.name} is {what}")
    for read in (each for each in program.nodes() if isinstance(each, Read)):
        if not all(map(is_static, read.indexes)):
            raise InputError(
                f"the stage cannot {action}, since data picks what it reads of {read.tensor}"
            )


def admit_size(nodes: int = 0, depth: int = 0, tensors: int = 0) -> None:
    if nodes > limits.NODES:
        raise InputError(f"written out, the stage is over the limit of {limits.NODES:,} nodes")
    if depth > limits.NESTING:
        raise InputError(TOO_DEEP)
    if tensors > limits.TENSORS:
        raise InputError(f"the stage is over the limit of {limits.TENSORS:,} tensors")
