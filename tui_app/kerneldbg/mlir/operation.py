"""The parsed form of MLIR. Values keep their `%`, and the results of `%0:2` are `%0#0`, `%0#1`."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from kerneldbg.mlir.attributes import Attribute, attribute
from kerneldbg.mlir.tokens import Group, Piece, spell
from kerneldbg.mlir.types import Type

# What Python raises when an op lacks a part that it should have.
MALFORMED = (LookupError, ValueError, TypeError, AttributeError, ArithmeticError, StopIteration)
# In a list of sizes or offsets in generic form, this stands for the next operand.
DYNAMIC = -(1 << 63)
# Its region runs once, before any function of its module.
INITIALISER = "util.initializer"
_NESTED_SYMBOL = re.compile(r'(?::: @("[^"]*"|[\w$.]+) ?)+')


@dataclass(slots=True, eq=False)
class Block:
    """An entry block that has no label takes its arguments from its op's custom form."""

    label: str = ""
    arguments: dict[str, Type] = field(default_factory=dict)
    operations: list[Operation] = field(default_factory=list)
    # That of its label, and what follows the label.
    line: int = 0
    header: list[Piece] = field(default_factory=list)


Region = list[Block]


@dataclass(slots=True, eq=False)
class Operation:
    """In custom form, operands come in the order written and an untold type is `UNKNOWN`."""

    name: str
    results: list[str]
    line: int
    last_line: int = 0
    generic: bool = False
    # All that follows the name, but for regions and locations.
    pieces: list[Piece] = field(default_factory=list)
    operands: list[str] = field(default_factory=list)
    successors: list[str] = field(default_factory=list)
    # Properties too, and in custom form each `key = value`, `sym_name` and a constant's `value`.
    attributes: dict[str, Attribute] = field(default_factory=dict)
    operand_types: list[Type] = field(default_factory=list)
    result_types: list[Type] = field(default_factory=list)
    # Every type after the colon, in the order written.
    types: list[Type] = field(default_factory=list)
    regions: list[Region] = field(default_factory=list)
    # Where its `loc` lies in the user's source, such as "models.py:48".
    location: str = ""
    # It is shared by all ops whose text is this one's but for the names of values.
    template: Operation | None = None

    @property
    def is_function(self) -> bool:
        return self.name.endswith(".func")

    @property
    def is_private(self) -> bool:
        return "private" in (*self.pieces[:1], self.attributes.get("sym_visibility"))

    @property
    def symbol(self) -> str:
        return str(self.attributes.get("sym_name", ""))

    @property
    def callee(self) -> str:
        """Without its `@`. Empty unless the op calls a function by name."""
        return str(self.attributes["callee"]).strip('@"') if "callee" in self.attributes else ""

    @property
    def launched(self) -> str:
        """The function that a dispatch names, as the last of `@executable::@function`."""
        if not self.name.endswith(".dispatch"):
            return ""
        written = self.attributes["entry_points"][0] if self.generic else spell(self.pieces)
        return found[1].strip('"') if (found := _NESTED_SYMBOL.search(str(written))) else ""

    @property
    def body(self) -> Block | None:
        """The entry block of the first region."""
        return self.regions[0][0] if self.regions and self.regions[0] else None

    def clause(self, word: str) -> Group | None:
        """The brackets that follow a word of the custom form, as in `ins(...)` or `low[...]`."""
        for before, piece in zip(self.pieces, self.pieces[1:], strict=False):
            if before == word and isinstance(piece, Group):
                return piece
        return None

    def number(self, name: str) -> int:
        """`binding(1)`, or the attribute of that name."""
        clause = self.clause(name)
        return int(str(clause.pieces[0]) if clause else self.attributes[name])

    def listed(self, name: str) -> Attribute:
        """The attribute of that name, which the custom form writes as a bare list."""
        written = self.attributes.get(name)
        return attribute(self.groups("["), {}) if written is None else written

    def groups(self, bracket: str) -> list[Group]:
        return [each for each in self.pieces if isinstance(each, Group) and each.bracket == bracket]


def spellings(value: str) -> tuple[str, ...]:
    """`%0` and `%0#0` are the same value."""
    return value, f"{value}#0", value.removesuffix("#0")


def walk(operations: Iterable[Operation]) -> Iterator[Operation]:
    """Every operation, parents first."""
    waiting = [*operations][::-1]
    while waiting:
        yield (operation := waiting.pop())
        if operation.regions:
            blocks = [block for region in operation.regions for block in region]
            for block in reversed(blocks):
                waiting += reversed(block.operations)


def unprinted_arguments(operation: Operation) -> list[str]:
    """Names that may be block arguments, which MLIR 19 leaves out of a `tosa.cond_if`."""
    if operation.name != "tosa.cond_if" or operation.generic or operation.operands[1:]:
        return []
    return [name for name in captured(operation) if name.startswith("%arg")]


def captured(operation: Operation) -> list[str]:
    """Its operands, and the values from outside that its regions use."""
    names = dict.fromkeys(operation.operands)
    for region in operation.regions:
        inner = [each for block in region for each in block.operations]
        own = [name for block in region for name in block.arguments]
        own += [name for each in inner for name in each.results]
        defined = {spelling for name in own for spelling in spellings(name)}
        names |= {name: None for each in inner for name in captured(each) if name not in defined}
    return list(names)
