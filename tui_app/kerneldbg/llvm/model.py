"""A module of LLVM IR. All of it is immutable: a transformation uses `dataclasses.replace`.

Names are held without sigils or quotes, and what the text leaves unnamed has its number for a name.
A `line` counts from 1, is 0 for what no text had, and takes no part in equality.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from kerneldbg.llvm.tokens import is_number
from kerneldbg.llvm.types import VOID, FunctionType, NamedType, Type
from kerneldbg.llvm.values import (
    NO_ATTRIBUTES,
    Attributes,
    Global,
    Local,
    Node,
    Operand,
    Reference,
    Value,
)

# As `("range", Reference("7"))` is for `!range !7`.
Attachments = tuple[tuple[str, Value], ...]


@dataclass(frozen=True)
class Instruction:
    """Operands and labels are in the order of the text. A call's operands are its arguments.

    So a `phi` has a label for each operand, and a `switch` has its default label first.
    """

    opcode: str
    operands: tuple[Operand, ...] = ()
    # Of the result.
    type: Type = VOID
    result: str | None = None
    # Such as `nsw`, `fast`, `inbounds`, `volatile` and `tail`.
    flags: frozenset[str] = frozenset()
    # Of a comparison, or the operation of an `atomicrmw`.
    predicate: str = ""
    labels: tuple[str, ...] = ()
    # What an `alloca` makes room for, or what a `getelementptr` indexes.
    source_type: Type | None = None
    # Of an `extractvalue` or an `insertvalue`.
    indices: tuple[int, ...] = ()
    # What is called, with its FunctionType.
    target: Operand | None = None
    # With a call's convention.
    return_attributes: Attributes = NO_ATTRIBUTES
    # A call's function attributes, or an access's ordering and `align`.
    attributes: Attributes = NO_ATTRIBUTES
    # A call's operand bundles, or a `landingpad`'s clauses.
    bundles: tuple[tuple[str, tuple[Operand, ...]], ...] = ()
    metadata: Attachments = ()
    line: int = field(default=0, compare=False)

    @property
    def callee(self) -> str:
        """The name of the function that it calls directly, or else empty."""
        value = self.target.value if self.target else None
        return value.name if isinstance(value, Global) else ""

    @property
    def operand(self) -> Operand:
        """Its result, for another instruction to use."""
        assert self.result is not None
        return Operand(self.type, Local(self.result))

    def attached(self, kind: str) -> Value | None:
        return dict(self.metadata).get(kind)

    def walk(self) -> Iterator[Operand]:
        """Every operand that it uses, however deep in a constant."""
        if not (self.bundles or self.target) and all(type(e.value) is Local for e in self.operands):
            return iter(self.operands)
        bundled = (each for _, operands in self.bundles for each in operands)
        operands = (*self.operands, *bundled, *filter(None, [self.target]))
        return (each for operand in operands for each in operand.walk())


def verbatim(text: str, line: int = 0) -> Instruction:
    """Text that the writer copies, for instructions that nothing needs to read again."""
    return Instruction(text, line=line)


@dataclass(frozen=True)
class Block:
    label: str
    instructions: tuple[Instruction, ...]
    line: int = field(default=0, compare=False)


@dataclass(frozen=True)
class Parameter:
    position: int
    name: str
    type: Type
    attributes: Attributes = NO_ATTRIBUTES

    @property
    def operand(self) -> Operand:
        return Operand(self.type, Local(self.name))


@dataclass(frozen=True)
class Function:
    """A declaration has no blocks. Those of a definition are parsed when they are first read."""

    name: str
    result: Type
    parameters: tuple[Parameter, ...] = ()
    variadic: bool = False
    blocks: Sequence[Block] = ()
    # Its linkage, visibility and calling convention.
    qualifiers: Attributes = NO_ATTRIBUTES
    return_attributes: Attributes = NO_ATTRIBUTES
    # With the members of each group in place of its number.
    attributes: Attributes = NO_ATTRIBUTES
    # Its `prefix`, `prologue` and `personality`.
    constants: tuple[tuple[str, Operand], ...] = ()
    metadata: Attachments = ()
    line: int = field(default=0, compare=False)
    last_line: int = field(default=0, compare=False)

    @property
    def is_definition(self) -> bool:
        # To ask for the length of blocks that were not yet read would parse them.
        return not isinstance(self.blocks, tuple | list) or bool(self.blocks)

    @property
    def is_visible(self) -> bool:
        return not self.qualifiers.has("internal", "private", "available_externally")

    @property
    def type(self) -> FunctionType:
        types = tuple(each.type for each in self.parameters)
        return FunctionType(self.result, types, self.variadic)

    @property
    def instructions(self) -> Iterator[Instruction]:
        return (each for block in self.blocks for each in block.instructions)

    def users(self, name: str) -> Iterator[Instruction]:
        local = Local(name)
        return (each for each in self.instructions if any(o.value == local for o in each.walk()))

    def rewritten(self, rewrite: Callable[[Instruction], Iterable[Instruction]]) -> "Function":
        """With any number of instructions in the place of each."""
        blocks = tuple(
            replace(
                block, instructions=tuple(n for old in block.instructions for n in rewrite(old))
            )
            for block in self.blocks
        )
        return replace(self, blocks=blocks)


@dataclass(frozen=True)
class Variable:
    """`kind` is `global`, `constant`, `alias` or `ifunc`. An external one has no initialiser."""

    name: str
    kind: str
    type: Type
    initialiser: Operand | None = None
    qualifiers: Attributes = NO_ATTRIBUTES
    attributes: Attributes = NO_ATTRIBUTES
    metadata: Attachments = ()
    line: int = field(default=0, compare=False)

    @property
    def is_visible(self) -> bool:
        return not self.qualifiers.has("internal", "private")


@dataclass(frozen=True)
class Module:
    """Each entry of a mapping is parsed when it is first read, and may then prove malformed."""

    functions: Mapping[str, Function] = field(default_factory=dict)
    globals: Mapping[str, Variable] = field(default_factory=dict)
    types: Mapping[str, Type] = field(default_factory=dict)
    metadata: Mapping[str, Node] = field(default_factory=dict)
    # The selection kind of each.
    comdats: Mapping[str, str] = field(default_factory=dict)
    # Its `source_filename`, `target triple`, `target datalayout` and `module asm`.
    properties: Mapping[str, str] = field(default_factory=dict)

    @property
    def definitions(self) -> dict[str, Function]:
        return {name: each for name, each in self.functions.items() if each.is_definition}

    def adding(self, *items: Function | Variable) -> "Module":
        """Each takes the place of any that has its name."""
        functions = {each.name: each for each in items if isinstance(each, Function)}
        variables = {each.name: each for each in items if isinstance(each, Variable)}
        return replace(
            self, functions={**self.functions, **functions}, globals={**self.globals, **variables}
        )

    def resolved(self, type_: Type) -> Type:
        """The definition of a named type, if it has one."""
        return self.types.get(type_.name, type_) if isinstance(type_, NamedType) else type_

    def node(self, value: Value | None) -> Node | None:
        """As in `module.node(load.attached("range"))`. A dump may leave out what it refers to."""
        if isinstance(value, Reference):
            return self.metadata.get(value.name)
        return value if isinstance(value, Node) else None

    def location(self, instruction: Instruction) -> tuple[int, int] | None:
        """The line and the column of its `!dbg`."""
        if not (node := self.node(instruction.attached("dbg"))):
            return None
        line, column = (str(node.get(key)) for key in ("line", "column"))
        return int(line) if is_number(line) else 0, int(column) if is_number(column) else 0
