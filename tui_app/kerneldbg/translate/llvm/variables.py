"""Global variables, which are inputs and outputs of a function as much as its parameters are."""

import math
from collections.abc import Sequence

from kerneldbg import limits
from kerneldbg.ir.buffer import Buffer
from kerneldbg.ir.names import identifier
from kerneldbg.llvm.literals import FLOATS
from kerneldbg.llvm.model import Function, Module, Variable
from kerneldbg.llvm.types import ArrayType, VectorType
from kerneldbg.lower.llvm.builder import FunctionBuilder, Value
from kerneldbg.translate.llvm.effects import READ, WRITE, Analysis
from kerneldbg.translate.llvm.isolate import private
from kerneldbg.translate.llvm.values import Layout
from kerneldbg.translate.memory import copy, size_of

_NUMBERS = (*FLOATS, "i8", "i16", "i32", "i64")


def _pointer(variable: Variable) -> Value:
    return Value("ptr", f"@{private(variable.name)}")


def _buffers(variable: Variable) -> tuple[Buffer, Buffer] | None:
    """What it holds before and after a call, if that is numbers for all to see.

    A pass may do as it likes with one that other modules cannot see.
    """
    type_, shape = variable.type, tuple[int, ...]()
    while isinstance(type_, ArrayType | VectorType):
        shape += (type_.count,)
        type_ = type_.item
    if not variable.is_visible or str(type_) not in _NUMBERS or 0 in shape:
        return None
    if len(shape) > limits.RANK:
        shape = (math.prod(shape),)
    element, name = Layout.of(type_).element, f"global_{identifier(variable.name)}"
    return Buffer(name, element, shape, "input"), Buffer(f"{name}_out", element, shape, "output")


def _variables(module: Module) -> list[Variable]:
    return [each for each in module.globals.values() if each.kind == "global"]


def standing_for(module: Module, buffers: Sequence[Buffer]) -> dict[Buffer, str]:
    """The module's variable for each buffer that has one. A pass may have removed its last use."""
    everything = _variables(module) if buffers else []
    return {b: each.name for each in everything for b in _buffers(each) or () if b in buffers}


def shared(function: Function, module: Module, analysis: Analysis) -> list[Buffer]:
    """`main` starts from the initial values. So does an integer beside pointers: a size, maybe."""
    buffers = []
    has_pointers = any(each.type.is_pointer for each in function.parameters)
    for variable in sorted(_variables(module), key=lambda each: each.name):
        if pair := _buffers(variable):
            before, after = pair
            effects = analysis.on_global(variable.name)
            may_be_size = has_pointers and not (before.shape or before.type.is_float)
            if READ in effects and function.name != "main" and not may_be_size:
                buffers.append(before)
            if WRITE in effects:
                buffers.append(after)
    return buffers


def enter(builder: FunctionBuilder, module: Module, given: dict[Buffer, Value]) -> None:
    """Every call starts from its inputs or the file's initial values, whatever ran before it."""
    for variable in _variables(module):
        type_, live = str(variable.type), _pointer(variable)
        name = private(variable.name)
        builder.module.declarations[f"@saved.{name} = private global {type_} undef"] = None
        builder.module.declarations[f"@ready.{name} = private global i1 false"] = None
        saved = Value("ptr", f"@saved.{name}")
        # The first call saves the initial value, and each later one restores it.
        ready = builder.make("i1", f"load i1, ptr @ready.{name}")
        source = builder.make("ptr", f"select {ready}, {saved}, {live}")
        target = builder.make("ptr", f"select {ready}, {live}, {saved}")
        size = size_of(type_)
        copy(builder, target, source, size)
        builder.do(f"store i1 true, ptr @ready.{name}")
        if (pair := _buffers(variable)) and pair[0] in given:
            copy(builder, live, given[pair[0]], size)


def leave(builder: FunctionBuilder, module: Module, given: dict[Buffer, Value]) -> None:
    for variable in _variables(module):
        if (pair := _buffers(variable)) and pair[1] in given:
            copy(builder, given[pair[1]], _pointer(variable), pair[1].bytes)
