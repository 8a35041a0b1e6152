"""The parsed form of MLIR. Values keep their `%`, and the results of `%0:2` are `%0#0`, `%0#1`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from kerneldbg.formats.mlir.attributes import Attribute
from kerneldbg.formats.mlir.tokens import Group, Piece
from kerneldbg.formats.mlir.types import Type


@dataclass(slots=True, eq=False)
class Block:
    """An entry block that has no label takes its arguments from its op's custom form."""

    label: str = ""
    arguments: dict[str, Type] = field(default_factory=dict)
    operations: list[Operation] = field(default_factory=list)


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

    @property
    def is_function(self) -> bool:
        return self.name.endswith(".func")

    @property
    def symbol(self) -> str:
        return str(self.attributes.get("sym_name", ""))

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

    def groups(self, bracket: str) -> list[Group]:
        return [each for each in self.pieces if isinstance(each, Group) and each.bracket == bracket]


def walk(operations: Iterable[Operation]) -> Iterator[Operation]:
    """Every operation, parents first."""
    for operation in operations:
        yield operation
        for region in operation.regions:
            for block in region:
                yield from walk(block.operations)
