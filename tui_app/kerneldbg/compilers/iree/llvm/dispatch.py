"""A function in IREE's calling convention, whose buffers are bindings rather than parameters."""

import re
from collections.abc import Iterator, Sequence

from kerneldbg.compilers.iree.abi import Call, GridAxis, emit_wrapper
from kerneldbg.compilers.iree.llvm import workgroups
from kerneldbg.errors import InputError, NotRunnableError, Suggestion
from kerneldbg.ir.buffer import Buffer
from kerneldbg.llvm.model import Function, Module
from kerneldbg.llvm.types import I8, I32, NamedType, PointerType, Type
from kerneldbg.llvm.values import Attribute
from kerneldbg.lower.llvm.builder import FunctionBuilder
from kerneldbg.translate.arguments import Argument
from kerneldbg.translate.llvm.conventions import stated_buffers, stated_integers, stated_workgroups
from kerneldbg.translate.llvm.isolate import private

KEYS = re.compile(r"(binding)?\d+|workgroups|constants|offsets")
_MARKS = {Attribute("noalias"), Attribute("align", ("16",))}


def is_dispatch(function: Function) -> bool:
    parameters = function.parameters
    if function.result != I32 or [each.type.is_pointer for each in parameters] != [True] * 3:
        return False
    if all(_MARKS.issubset(each.attributes) for each in parameters):
        return True
    if re.search(r"_dispatch_\d", function.name) or _is_record(parameters[1].type):
        return True
    return any(_is_record(each.source_type or each.type) for each in function.instructions)


def _is_record(type_: Type | None, kind: str = "") -> bool:
    """Whether it is one of the structs of IREE's runtime, or points to one."""
    if isinstance(type_, PointerType):
        type_ = type_.pointee
    return isinstance(type_, NamedType) and f"iree_hal_executable_{kind}" in type_.name


def emit_dispatch(
    builder: FunctionBuilder,
    module: Module,
    function: Function,
    arguments: Sequence[Argument],
    like: Sequence[Buffer],
) -> list[Buffer]:
    """Returns the wrapper's parameters."""
    siblings = [name for name, each in module.definitions.items() if is_dispatch(each)]
    if like and siblings[1:]:
        raise NotRunnableError(
            f"@{function.name} is one of {len(siblings)} dispatches, so it does part of the work"
        )
    buffers = list(like) or stated_buffers(function, arguments, "IREE", "binding")
    constants = stated_integers(function, arguments, "constants")
    _require_layout(module, siblings.index(function.name), function, len(buffers), len(constants))
    offsets = stated_integers(function, arguments, "offsets") or (0,) * len(buffers)
    if len(offsets) != len(buffers) or not 0 <= min(offsets) <= max(offsets) < 1 << 62:
        raise InputError(f"--arg offsets: expected {len(buffers)} byte offsets, one per binding")
    grid = stated_workgroups(function, arguments)
    symbol = private(function.name)
    if not grid and any(function.users(function.parameters[2].name)):
        builder.module.functions.append(_every_workgroup(function, buffers, offsets))
        symbol = workgroups.SYMBOL
    axes = tuple(map(GridAxis, (*grid, 1, 1, 1)[:3]))
    table = {number: (each.name, offsets[number]) for number, each in enumerate(buffers)}
    emit_wrapper(builder, Call(symbol, axes, table, constants), 0)
    return buffers


def _require_layout(
    module: Module, export: int, function: Function, buffers: int, constants: int
) -> None:
    """Where the library says how many bindings and constants an export has, we must have those."""
    counts = [*_export_counts(module)]
    if export >= len(counts):
        return
    constant_count, binding_count = counts[export]
    if binding_count not in (0, buffers):
        raise NotRunnableError(
            f"@{function.name} has {binding_count} bindings, and there are {buffers} buffers"
        )
    if constants < constant_count:
        cure = Suggestion("arg", f"constants={','.join('0' * constant_count)}")
        reason = f"it reads push constants; state them: --arg {cure.value}"
        raise NotRunnableError(reason).suggesting(cure)


def _export_counts(module: Module) -> Iterator[tuple[int, int]]:
    """An export's attributes have its numbers of constants and of bindings as their first bytes."""
    for variable in module.globals.values():
        for record in variable.initialiser.walk() if variable.initialiser else ():
            if _is_record(record.type, "dispatch_attrs"):
                fields = record.value.parts
                counts = [int(n) % 256 for each in fields if each.type == I8 for n in each.numbers]
                constants, bindings, *_ = *counts, 0, 0
                yield constants, bindings


def _every_workgroup(function: Function, buffers: Sequence[Buffer], offsets: Sequence[int]) -> str:
    outputs = [number for number, each in enumerate(buffers) if each.role == "output"]
    if len(outputs) != 1 or not workgroups.is_a_row(function):
        raise NotRunnableError(
            "LLVM IR does not say how many workgroups run it; state them: --arg workgroups=4x2"
        ).suggesting(Suggestion("arg", "workgroups=4x2"))
    (at,) = outputs
    return workgroups.until_written(private(function.name), at, offsets[at], buffers[at])
