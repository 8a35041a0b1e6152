"""Calling conventions under which a function's buffers are not its parameters."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from kerneldbg.errors import InputError, NotRunnableError, Suggestion
from kerneldbg.ir.buffer import Buffer
from kerneldbg.llvm.model import Function, Module
from kerneldbg.lower.llvm.builder import FunctionBuilder
from kerneldbg.translate.arguments import Argument
from kerneldbg.translate.llvm.binding import EXAMPLE, stated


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
    directory: str = ""
    # Defines the routines that the compiler would have supplied later.
    complete: Callable[[Module], Module] = lambda module: module


CONVENTIONS: list[Convention] = []


def convention_of(function: Function) -> Convention | None:
    return next((each for each in CONVENTIONS if each.governs(function)), None)


def stated_integers(function: Function, arguments: Sequence[Argument], key: str) -> tuple[int, ...]:
    if not (argument := stated(arguments, function.name, key)):
        return ()
    numbers = tuple(each for each in argument.values if isinstance(each, int))
    if not numbers or numbers != argument.values:
        raise InputError(f"--arg {argument.text}: expected integers")
    return numbers


def stated_workgroups(function: Function, arguments: Sequence[Argument]) -> tuple[int, ...]:
    grid = stated_integers(function, arguments, "workgroups")
    if len(grid) > 3 or min(grid, default=1) < 1 or math.prod(grid) >= 1 << 31:
        raise InputError("--arg workgroups: expected up to three positive counts, as in 4x2x1")
    return grid


def stated_buffers(
    function: Function, arguments: Sequence[Argument], compiler: str, noun: str
) -> list[Buffer]:
    """Those that `--arg` numbers from 0. The last is the output, unless it says otherwise."""

    def numbered(number: int) -> Argument | None:
        return stated(arguments, function.name, str(number), f"{noun}{number}")

    buffers: list[Buffer] = []
    while (argument := numbered(number := len(buffers))) and argument.type:
        if argument.role == "inout":
            raise InputError(f"--arg {argument.text}: a {noun} is either in or out")
        written = argument.role == "out" if argument.role else not numbered(number + 1)
        name, shape = f"{noun}{number}", argument.shape
        buffers.append(Buffer(name, argument.type, shape, "output" if written else "input"))
    if not any(each.role == "output" for each in buffers):
        raise NotRunnableError(
            f"@{function.name} has {compiler}'s calling convention, which does not describe its "
            f"{noun}s; check it --against its source, or edit the types and sizes in: "
            f"--arg '0={EXAMPLE}' --arg '1=out:{EXAMPLE}'"
        ).suggesting(Suggestion("arg", f"0={EXAMPLE}"), Suggestion("arg", f"1=out:{EXAMPLE}"))
    return buffers
