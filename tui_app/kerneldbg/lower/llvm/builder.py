"""Instructions, blocks and debug locations."""

import contextlib
import functools
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass

from kerneldbg.ir.module import Module
from kerneldbg.ir.names import Names
from kerneldbg.ir.numbers import Format

_FLOATS = {32: "float", 64: "double"}


@dataclass(frozen=True, slots=True)
class Value:
    type: str
    name: str

    def __str__(self) -> str:
        return f"{self.type} {self.name}"


def is_llvm_float(element: Format) -> bool:
    """A narrow float is an integer here: LLVM has no fp8, and half and bfloat need a runtime."""
    return element.is_float and not element.is_narrow


@functools.lru_cache(maxsize=1024)
def type_name(element: Format, lanes: int = 1) -> str:
    scalar = _FLOATS[element.bits] if is_llvm_float(element) else f"i{element.bits}"
    return scalar if lanes == 1 else f"<{lanes} x {scalar}>"


def constant(element: Format, value: float, lanes: int = 1) -> Value:
    if is_llvm_float(element):
        value = element.round(value)
        short = f"{value:.1f}"
        exact = abs(value) < 1e9 and float(short) == value
        text = short if exact else f"0x{struct.pack('>d', value).hex().upper()}"
    elif element.bits == 1:
        text = "true" if value else "false"
    else:
        text = str(element.encode(value) if element.is_float else int(element.round(value)))
    return Value(
        type_name(element, lanes), text if lanes == 1 else f"splat ({type_name(element)} {text})"
    )


@functools.lru_cache(maxsize=1024)
def symbol(name: str) -> str:
    """Users' names reach LLVM only as letters and digits."""
    return re.sub(r"\W", "_", name, flags=re.ASCII)


class ModuleBuilder:
    """Origins travel as debug line numbers: nothing else on an instruction survives O3."""

    def __init__(self) -> None:
        self.functions: list[str] = []
        self.declarations: dict[str, None] = {}
        self.notes: list[str] = []
        # The modules whose functions it calls.
        self.linked: list[Module] = []
        # The origins whose operations may trap or give poison. All others are total.
        self.watched: frozenset[int] = frozenset()
        self._metadata: dict[str, str] = {}
        self._file = self.metadata('!DIFile(filename: "origins", directory: "")')
        self._unit = self.metadata(
            f"distinct !DICompileUnit(language: DW_LANG_C, file: {self._file}, "
            "emissionKind: LineTablesOnly)"
        )

    def metadata(self, text: str) -> str:
        return self._metadata.setdefault(text, f"!{len(self._metadata)}")

    def subprogram(self, name: str) -> str:
        signature = self.metadata("!DISubroutineType(types: !{})")
        return self.metadata(
            f'distinct !DISubprogram(name: "{name}", file: {self._file}, type: {signature}, '
            f"spFlags: DISPFlagDefinition, unit: {self._unit})"
        )

    def final_loop(self) -> str:
        """Marks a loop that LLVM is to neither unroll nor vectorise."""
        hints = '!{!"llvm.loop.unroll.disable"}, !{!"llvm.loop.isvectorized", i32 1}'
        return self.metadata(f"distinct !{{!{len(self._metadata)}, {hints}}}")

    def location(self, scope: str, origin: int, note: str) -> str:
        if note and note not in self.notes:
            self.notes.append(note)
        column = self.notes.index(note) + 1 if note else 0
        return self.metadata(f"!DILocation(line: {origin}, column: {column}, scope: {scope})")

    def text(self) -> str:
        version = self.metadata('!{i32 2, !"Debug Info Version", i32 3}')
        lines = [*self.functions, *self.declarations]
        lines += [f"!llvm.dbg.cu = !{{{self._unit}}}", f"!llvm.module.flags = !{{{version}}}"]
        lines += [f"{name} = {text}" for text, name in self._metadata.items()]
        return "\n".join(lines) + "\n"


class FunctionBuilder:
    def __init__(self, module: ModuleBuilder, name: str) -> None:
        self.module, self.name = module, name
        self.origin, self.note = 0, ""
        self.lines: list[str] = []
        self._names = Names()
        self._scope = module.subprogram(name)
        self._known: dict[str, Value] = {}
        self._locations: dict[tuple[int, str], str] = {}
        self.block = ""
        self.enter(self.label("entry"))

    @property
    def keeps_poison(self) -> bool:
        return self.origin in self.module.watched

    def label(self, hint: str) -> str:
        return self._names.fresh(symbol(hint))

    def fresh(self, type_: str, hint: str = "") -> Value:
        return Value(type_, f"%{self.label(hint) if hint else self._names.numbered('t')}")

    def enter(self, label: str) -> None:
        self.lines.append(f"{label}:")
        self.block = label

    def located(self, instruction: str) -> str:
        if not (location := self._locations.get(place := (self.origin, self.note))):
            location = self._locations[place] = self.module.location(self._scope, *place)
        return f"  {instruction}, !dbg {location}"

    def do(self, instruction: str) -> None:
        self.lines.append(self.located(instruction))

    def make(self, type_: str, instruction: str, hint: str = "") -> Value:
        result = self.fresh(type_, hint)
        self.do(f"{result.name} = {instruction}")
        return result

    def pure(self, type_: str, instruction: str, hint: str = "") -> Value:
        """An instruction with no effects, which is not repeated where its value is at hand."""
        if not (value := self._known.get(instruction)):
            value = self._known[instruction] = self.make(type_, instruction, hint)
        return value

    def call(
        self, type_: str, function: str, *args: Value, pure: bool = True, flags: str = ""
    ) -> Value:
        parameters = ", ".join(arg.type for arg in args)
        self.module.declarations[f"declare {type_} @{function}({parameters})"] = None
        instruction = f"call {flags}{type_} @{function}({', '.join(map(str, args))})"
        if type_ == "void":
            self.do(instruction)
            return Value(type_, "")
        return (self.pure if pure else self.make)(type_, instruction)

    @contextlib.contextmanager
    def branch(self) -> Iterator[None]:
        """Encloses code that does not always run, whose values later code cannot reuse."""
        outside = len(self._known)
        yield
        while len(self._known) > outside:
            self._known.popitem()

    @contextlib.contextmanager
    def at(self, origin: int) -> Iterator[None]:
        outer = self.origin
        self.origin = origin or outer
        yield
        self.origin = outer

    def finish(self, parameters: list[str], result: str = "void") -> None:
        head = (
            f"define {result} @{self.name}({', '.join(parameters)}) nounwind !dbg {self._scope} {{"
        )
        self.module.functions.append("\n".join([head, *self.lines, "}", ""]))
