"""Calling conventions under which a function's buffers are not its parameters."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from kerneldbg.ir.loops import Buffer
from kerneldbg.llvm.model import Function, Module
from kerneldbg.lower.llvm.builder import FunctionBuilder
from kerneldbg.translate.arguments import Argument


@dataclass(frozen=True)
class Convention:
    governs: Callable[[Function], bool]
    # Writes a wrapper for a function, given `--arg` and another's buffers. Gives its parameters.
    emit: Callable[
        [FunctionBuilder, Module, Function, Sequence[Argument], Sequence[Buffer]], list[Buffer]
    ]
    # What `--arg` may name.
    keys: re.Pattern[str]
    # The suffix of the function through which a library offers the others.
    directory: str


CONVENTIONS: list[Convention] = []


def convention_of(function: Function) -> Convention | None:
    return next((each for each in CONVENTIONS if each.governs(function)), None)
