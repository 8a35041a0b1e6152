"""Global variables, which are inputs and outputs of a function as much as its parameters are."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from kerneldbg.formats.llvm.effects import READ, WRITE, Analysis
from kerneldbg.formats.llvm.isolate import private
from kerneldbg.formats.llvm.syntax import NAME, Entity, Function, entities, first_type
from kerneldbg.formats.llvm.values import Layout
from kerneldbg.formats.memory import copy, size_of
from kerneldbg.ir.loops import Buffer
from kerneldbg.ir.names import identifier
from kerneldbg.lower.llvm.builder import FunctionBuilder, Value

_VARIABLE = re.compile(rf"@{NAME}\s*=([\w\s]*?)\bglobal\b(.*)", re.S)
_HIDDEN = re.compile(r"\b(internal|private)\b")
_NUMBERS = re.compile(r"(?:[\[<]\d+ x )*(half|bfloat|float|double|i(?:8|16|32|64))[\]>]*")


@dataclass(frozen=True)
class Variable:
    name: str
    type: str
    # A pass may do as it likes with one that other modules cannot see.
    is_visible: bool

    @property
    def pointer(self) -> Value:
        return Value("ptr", f"@{private(self.name)}")

    @property
    def buffers(self) -> tuple[Buffer, Buffer] | None:
        """What it holds before and after a call, if that is numbers for all to see."""
        if not (self.is_visible and (found := _NUMBERS.fullmatch(self.type))):
            return None
        element = Layout.of(found[1]).element
        name = f"global_{identifier(self.name)}"
        shape = tuple(map(int, re.findall(r"(\d+) x", self.type)))
        if 0 in shape:
            return None
        before = Buffer(name, element, shape, "input")
        return before, Buffer(f"{name}_out", element, shape, "output")


def variables(needed: Sequence[Entity]) -> list[Variable]:
    matches = ((each.name, _VARIABLE.match(each.text)) for each in needed)
    return [
        Variable(name, first_type(found[2]), not _HIDDEN.search(found[1]))
        for name, found in matches
        if found
    ]


def standing_for(text: str, buffers: Sequence[Buffer]) -> dict[Buffer, str]:
    """The module's variable for each buffer that has one. A pass may have removed its last use."""
    everything = variables(entities(text)) if buffers else []
    return {b: each.name for each in everything for b in each.buffers or () if b in buffers}


def shared(function: Function, needed: Sequence[Entity], analysis: Analysis) -> list[Buffer]:
    """`main` starts from the initial values. So does an integer beside pointers: a size, maybe."""
    buffers = []
    has_pointers = any(each.is_pointer for each in function.parameters)
    for variable in sorted(variables(needed), key=lambda each: each.name):
        if pair := variable.buffers:
            before, after = pair
            effects = analysis.on_global(variable.name)
            may_be_size = has_pointers and not (before.shape or before.type.is_float)
            if READ in effects and function.name != "main" and not may_be_size:
                buffers.append(before)
            if WRITE in effects:
                buffers.append(after)
    return buffers


def enter(builder: FunctionBuilder, needed: Sequence[Entity], given: dict[Buffer, Value]) -> None:
    """Every call starts from its inputs or the file's initial values, whatever ran before it."""
    for variable in variables(needed):
        type_, live = variable.type, variable.pointer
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
        if (pair := variable.buffers) and pair[0] in given:
            copy(builder, live, given[pair[0]], size)


def leave(builder: FunctionBuilder, needed: Sequence[Entity], given: dict[Buffer, Value]) -> None:
    for variable in variables(needed):
        if (pair := variable.buffers) and pair[1] in given:
            copy(builder, given[pair[1]], variable.pointer, pair[1].bytes)
