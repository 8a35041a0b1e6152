"""A function's body as labels and instructions, and an instruction as its typed operands."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from kerneldbg.formats.llvm.syntax import NAME, closing, find_type, first_type, split, unquoted

_FLAGS = (
    r"nsw|nuw|nusw|exact|disjoint|nneg|samesign|inbounds|volatile"
    r"|fast|nnan|ninf|nsz|arcp|contract|afn|reassoc"
)
_HEAD = re.compile(rf"(?:(%{NAME})\s*=\s*)?(?:\w*tail )?(\w+)((?:\s+(?:{_FLAGS})\b)*)\s*(.*)", re.S)
_CONSTANT = re.compile(r"(?:splat |getelementptr |bitcast |ptrtoint |inttoptr |[<\[{]).*")
_CAST_TO = re.compile(r"\sto\s([^()]*)$")
_LAST_VALUE = re.compile(rf"(?:[%@]{NAME}|[-+\w.]+)$")


@dataclass(frozen=True)
class Operand:
    type: str
    value: str
    attributes: str = ""

    def __str__(self) -> str:
        return f"{self.type} {self.value}"

    @staticmethod
    def parse(text: str) -> "Operand":
        start, end = find_type(text)
        rest = text[end:].strip()
        value = _LAST_VALUE.search(rest) or _CONSTANT.search(rest)
        cut = value.start() if value else 0
        return Operand(text[start:end], rest[cut:], text[:start] + rest[:cut])

    @property
    def lanes(self) -> int:
        """0 unless it is a vector."""
        found = re.match(r"<\s*(\d{1,9})", self.type)
        return int(found[1]) if found else 0

    @property
    def element(self) -> str:
        return self.type.partition("x")[2].strip(" >") if self.lanes else self.type

    def of(self, element: str) -> str:
        """The type of the same shape."""
        return f"<{self.lanes} x {element}>" if self.lanes else element

    def splat(self, number: object) -> str:
        return f"splat ({self.element} {number})" if self.lanes else str(number)


@dataclass(frozen=True)
class Instruction:
    """`rest` follows the opcode and its flags. A call has its arguments for operands."""

    text: str
    result: str
    opcode: str
    flags: frozenset[str]
    rest: str
    operands: tuple[Operand, ...]
    callee: str = ""

    @staticmethod
    def parse(text: str) -> "Instruction":
        head = _HEAD.match(text)
        result, opcode, flags, rest = head.groups("") if head else ("", "", "", text)
        listed = _CAST_TO.sub("", rest)
        callee = ""
        if opcode == "call" and (found := re.search(rf"([@%])({NAME})\s*(?=\()", rest)):
            listed = rest[found.end() + 1 : closing(rest, found.end()) - 1]
            callee = unquoted(found[2]) if found[1] == "@" else ""
        elif opcode in ("switch", "phi"):
            listed = rest.partition(",")[0]
        operands: list[Operand] = []
        for part in split(listed):
            # The second operand of an operator has the type of the first.
            untyped = operands and re.fullmatch(rf"[%@]{NAME}|[-+\w.]+|splat .*|<(?!\d).*>", part)
            operands.append(Operand(operands[0].type, part) if untyped else Operand.parse(part))
        flagged = frozenset(flags.split())
        return Instruction(text, result, opcode, flagged, rest, tuple(operands), callee)

    @property
    def type(self) -> str:
        """Of a call's or a cast's result, or else of the first operand."""
        if self.opcode == "call":
            return first_type(self.rest).partition("(")[0].strip()
        cast = _CAST_TO.search(self.rest)
        return cast[1].strip() if cast else self.operands[0].type


def statements(body: str) -> Iterator[str | Instruction]:
    """A label, with its colon, or an instruction. `body` is without its braces and comments."""
    pending = ""
    for line in body.split("\n"):
        if label := re.match(rf"\s*{NAME}:", line):
            yield label[0].strip()
        pending = f"{pending} {line[label.end() if label else 0 :]}".strip()
        if pending and pending.count("[") == pending.count("]") and not pending.endswith(","):
            yield Instruction.parse(pending)
            pending = ""
