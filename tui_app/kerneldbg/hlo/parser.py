"""HLO text to a Module, as any version of XLA prints it or as its tests write it by hand."""

import re
from dataclasses import replace
from functools import lru_cache
from graphlib import CycleError, TopologicalSorter
from typing import NoReturn

from kerneldbg.errors import InputError
from kerneldbg.hlo.attributes import COMMENT, STRING, integers
from kerneldbg.hlo.model import TUPLE, Computation, Instruction, Module, Shape

DEEPEST_TUPLE = 64
_GAP = rf"(?:\s++|{COMMENT})*+"
_NAME = r"%?([A-Za-z_][\w.-]*+)"


def _token(pattern: str) -> re.Pattern[str]:
    return re.compile(f"{_GAP}(?:{pattern})", re.ASCII)


_SPACE, _END = _token(""), _token(r"\Z")
_MODULE = _token(r"HloModule\s+([^\s,]+)")
_TABLE = _token(r"(FileNames|FunctionNames|FileLocations|StackFrames)\b(?=\s+\d|\s*\n)")
_ROW = _token(rf"(\d+) +({STRING}|\{{[^{{}}]*\}})")
_COMPUTATION = _token(rf"(ENTRY\s+)?{_NAME}")
_DEFINITION = _token(rf"(ROOT\s+)?{_NAME}\s*=")
_ARRAY = _token(r"([a-z]\w*+)\[([^\[\]\n]*+)\](?:\{([\d, ]*+)(?::([^{}\n]*+))?\})?")
_OPCODE = _token(r"([a-z][\w-]*+)\s*\(")
_OPERAND = _token(rf"{_NAME}(?![\[(])")
_KEY = _token(rf",{_GAP}([\w-]++)\s*=\s*")
_MARKS = {mark: _token(re.escape(mark)) for mark in ("(", ")", "{", "}", ",", "->")}
# What may open, close or end a value, outside brackets and inside them.
_OUTER = re.compile(rf'{STRING}|{COMMENT}|[][(){{}}",\n]|\Z')
_INNER = re.compile(rf'{STRING}|{COMMENT}|[][(){{}}"]|\Z')
_CLOSERS = {"(": ")", "[": "]", "{": "}"}


def parse(text: str) -> Module:
    """An InputError names the line."""
    return _Parser(text).module()


@lru_cache(maxsize=4096)
def _array(element: str, sizes: str, order: str | None, details: str | None) -> Shape:
    written = [each.strip() for each in re.sub(COMMENT, "", sizes).split(",") if sizes.strip()]
    dynamic = tuple(n for n, each in enumerate(written) if each.startswith(("<=", "?")))
    dimensions = tuple(0 if each == "?" else int(each.removeprefix("<=")) for each in written)
    layout = integers(order) if order else None
    if min(dimensions, default=0) < 0 or (layout and sorted(layout) != [*range(len(written))]):
        raise ValueError
    return Shape(element, dimensions, layout, (), details or "", dynamic)


class _Parser:
    def __init__(self, text: str) -> None:
        self._text, self._at = text, 0
        self._counted, self._lines = 0, 1

    def module(self) -> Module:
        header = self._take(_MODULE)
        attributes, tables = self._attributes(), {}
        computations: dict[str, Computation] = {}
        entry = None
        while not (computations and self._take(_END)):
            if title := self._take(_TABLE):
                tables[title[1]] = {row[1]: row[2] for row in iter(lambda: self._take(_ROW), None)}
                continue
            head = self._need(_COMPUTATION, "a computation")
            if head[2] in computations or (entry and head[1]):
                self._fail(f"there is a second {'ENTRY' if entry and head[1] else head[2]}")
            last = computations[head[2]] = self._computation(head[2])
            entry = last if head[1] else entry
        entry = entry or last
        return Module(header[1] if header else entry.name, computations, entry, attributes, tables)

    def _computation(self, name: str) -> Computation:
        line = self._line()
        if self._mark("("):
            self._enclosed()
            self._need(_MARKS["->"], "`->`")
            self._shape()
        self._need(_MARKS["{"], "`{`")
        named: dict[str, Instruction] = {}
        root = None
        while not (named and self._mark("}")):
            head = self._need(_DEFINITION, "an instruction or `}`" if named else "an instruction")
            if head[2] in named or (root and head[1]):
                self._fail(f"there is a second {'ROOT' if root and head[1] else head[2]}")
            last = named[head[2]] = self._instruction(head[2])
            root = last if head[1] else root
        _check_parameters(named)
        made = Computation(name, _ordered(named), root or last, line, self._line())
        return replace(made, attributes=self._attributes())

    def _instruction(self, name: str) -> Instruction:
        line, shape = self._line(), self._shape()
        opcode = self._need(_OPCODE, "an opcode and its `(`")[1]
        operands: list[str] = []
        literal = ""
        if opcode in ("constant", "parameter"):
            literal = self._enclosed().strip()
        else:
            while not self._mark(")"):
                if operands:
                    self._need(_MARKS[","], "`,` or `)`")
                operands.append(self._operand())
        return Instruction(name, shape, opcode, tuple(operands), self._attributes(), line, literal)

    def _operand(self) -> str:
        """Older versions put its shape first."""
        if not (found := self._take(_OPERAND)):
            self._shape(wanted="an operand")
            found = self._need(_OPERAND, "an operand")
        return found[1]

    def _shape(self, depth: int = 0, wanted: str = "a shape") -> Shape:
        if found := self._take(_ARRAY):
            try:
                return _array(*found.groups())
            except ValueError:
                self._fail(f"{self._text[found.start(1) : found.end()][:60]} is not a shape")
        self._need(_MARKS["("], wanted)
        if depth > DEEPEST_TUPLE:
            self._fail(f"tuples are nested over {DEEPEST_TUPLE} deep")
        members: list[Shape] = []
        while not self._mark(")"):
            if members:
                self._need(_MARKS[","], "`,` or `)`")
            members.append(self._shape(depth + 1))
        return Shape(TUPLE, members=tuple(members))

    def _attributes(self) -> dict[str, str]:
        found = {}
        while key := self._take(_KEY):
            found[key[1]] = self._balanced([]).rstrip()
        return found

    def _enclosed(self) -> str:
        """Up to the `)` that closes the one just read."""
        return self._balanced([")"])[:-1]

    def _balanced(self, closers: list[str]) -> str:
        """Until `closers` are met, or if there are none, until a value ends."""
        start, at, is_value = self._at, self._at, not closers
        while closers or is_value:
            found = (_INNER if closers else _OUTER).search(self._text, at)
            assert found
            mark, at = found[0], found.end()
            if mark in _CLOSERS:
                closers.append(_CLOSERS[mark])
            elif mark == '"':
                self._fail("a string is not closed")
            elif not closers and not mark.startswith('"'):
                at = found.start()
                break
            elif len(mark) < 2 and mark != (wanted := closers.pop()):
                self._fail(f"a `{wanted}` is missing")
        self._at = at
        return self._text[start:at]

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := pattern.match(self._text, self._at):
            self._at = found.end()
        return found

    def _mark(self, mark: str) -> bool:
        return bool(self._take(_MARKS[mark]))

    def _need(self, pattern: re.Pattern[str], wanted: str) -> re.Match[str]:
        if found := self._take(pattern):
            return found
        if _END.match(self._text, self._at):
            self._fail(f"the text ends where it needs {wanted}")
        self._take(_SPACE)
        met = self._text[self._at : self._at + 30].partition("\n")[0]
        self._fail(f"expected {wanted}, not {met!r}")

    def _line(self) -> int:
        self._lines += self._text.count("\n", self._counted, self._at)
        self._counted = self._at
        return self._lines

    def _fail(self, reason: str) -> NoReturn:
        raise InputError(f"line {self._line()}: {reason}")


def _check_parameters(named: dict[str, Instruction]) -> None:
    parameters = [each for each in named.values() if each.opcode == "parameter"]
    free = {str(number) for number in range(len(parameters))}
    for each in parameters:
        if each.literal not in free:
            raise InputError(f"line {each.line}: parameters must be numbered from 0, once each")
        free.remove(each.literal)


def _ordered(named: dict[str, Instruction]) -> tuple[Instruction, ...]:
    """XLA prints operands first, but text that was edited may not."""
    seen: set[str] = set()
    is_ordered = True
    for each in named.values():
        if not seen.issuperset(each.operands):
            is_ordered = False
            if missing := [name for name in each.operands if name not in named]:
                raise InputError(f"line {each.line}: %{missing[0]} is not defined")
        seen.add(each.name)
    if is_ordered:
        return tuple(named.values())
    try:
        order = TopologicalSorter({name: each.operands for name, each in named.items()})
        return tuple(named[name] for name in order.static_order())
    except CycleError as error:
        culprit = named[error.args[1][0]]
        raise InputError(f"line {culprit.line}: %{culprit.name} depends on itself") from None
