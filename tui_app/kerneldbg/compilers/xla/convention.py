"""Plugs XLA's calling convention in, for a kernel that is opened without its dump."""

import re
from collections.abc import Sequence
from dataclasses import replace

from kerneldbg.compilers.xla import abi, intrinsics, sharing, workgroups
from kerneldbg.errors import NotRunnableError, Suggestion
from kerneldbg.ir.buffer import Buffer
from kerneldbg.ir.module import FLUSHES, Module
from kerneldbg.llvm import model
from kerneldbg.llvm.model import Function
from kerneldbg.lower.llvm.builder import FunctionBuilder
from kerneldbg.translate.arguments import Argument
from kerneldbg.translate.llvm.conventions import (
    CONVENTIONS,
    Convention,
    stated_buffers,
    stated_workgroups,
)
from kerneldbg.translate.llvm.wrapper import module_for

# XLA never divides a kernel among threads whose buffers together are smaller.
UNDIVIDED_BYTES = 64 << 10


def _emit_alone(
    builder: FunctionBuilder,
    module: model.Module,
    function: Function,
    arguments: Sequence[Argument],
    like: Sequence[Buffer],
) -> list[Buffer]:
    buffers = list(like) or stated_buffers(function, arguments, "XLA", "buffer")
    places = [
        abi.Memory(each.bytes, target=each)
        if each.role == "output"
        else abi.Memory(each.bytes, each)
        for each in buffers
    ]
    grid = stated_workgroups(function, arguments)
    if not abi.is_computation(function):
        require_arguments(module, module.functions[function.name], places)
        is_large = sum(each.bytes for each in buffers) >= UNDIVIDED_BYTES
        if not grid and is_large and any(workgroups.axes_used(module, function)):
            raise NotRunnableError(
                "LLVM IR does not say how many workgroups run it; "
                "open the folder that it was dumped to, or state them: --arg workgroups=4"
            ).suggesting(Suggestion("arg", "workgroups=4"))
        places = sharing.shared(module, function, places)
    return abi.emit(builder, function, abi.Call(tuple(buffers), tuple(places), grid or (1,)))


def require_arguments(module: model.Module, kernel: Function, places: Sequence[abi.Memory]) -> None:
    """A kernel that is called with other buffers than it was made for would take the blame."""
    for position, size in abi.argument_sizes(module, kernel).items():
        if position >= len(places):
            raise NotRunnableError(f"it has over {position} buffers, and is given {len(places)}")
        if size > places[position].size:
            raise NotRunnableError(
                f"its buffer {position} has {size} bytes, and is given {places[position].size}"
            )


XLA = Convention(
    lambda function: abi.is_kernel(function) or abi.is_computation(function),
    _emit_alone,
    re.compile(r"(buffer)?\d+|workgroups"),
    complete=intrinsics.defined,
)
CONVENTIONS.append(XLA)


def called(module: model.Module, function: str, call: abi.Call) -> Module:
    """A module that our runner can launch, where the dump tells how the function is called."""
    known = replace(XLA, emit=lambda builder, _, callee, *rest: abi.emit(builder, callee, call))
    made = module_for(module, function, convention=known)
    is_small = sum(each.bytes for each in call.buffers) < UNDIVIDED_BYTES
    return replace(made, quick=is_small, fast_maths=frozenset({FLUSHES}))
