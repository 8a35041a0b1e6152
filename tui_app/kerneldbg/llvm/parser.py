"""Text as a `model.Module`. A malformed part raises InvalidError with its line when it is read."""

import functools
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeVar

from kerneldbg.caches import by_text, cached_property, remembering
from kerneldbg.llvm import vocabulary
from kerneldbg.llvm.body_parser import BodyParser
from kerneldbg.llvm.entities import Entity, cut_body, entities
from kerneldbg.llvm.lazy import LazyMapping, LazySequence
from kerneldbg.llvm.model import (
    Attachments,
    Block,
    Function,
    Instruction,
    Module,
    Parameter,
    Variable,
)
from kerneldbg.llvm.operand_parser import OperandParser
from kerneldbg.llvm.tokens import END, invalid
from kerneldbg.llvm.types import PTR, Type
from kerneldbg.llvm.values import Attribute, Attributes, Node, Operand

Item = TypeVar("Item")
# A parsed instruction takes over a kilobyte.
_KEPT_INSTRUCTIONS = 8000


@by_text
def parse(text: str) -> Module:
    kinds: defaultdict[str, list[Entity]] = defaultdict(list)
    symbols: dict[str, Entity] = {}
    for entity in entities(text):
        kinds[entity.kind].append(entity)
        if entity.kind in ("define", "declare", "global"):
            earlier = symbols.setdefault(entity.name, entity)
            if earlier.kind == "declare":
                symbols[entity.name] = entity
            elif earlier is not entity and entity.kind != "declare":
                raise invalid(entity.line, f"@{entity.name} is defined twice")
    for stray in kinds["stray"]:
        OperandParser(stray.text, stray.line, {}).fail("a definition or a declaration")
    scope = _Scope(tuple(kinds["attributes"]), tuple(kinds["type"]))
    properties: dict[str, str] = {}
    for entity in (*kinds["source_filename"], *kinds["target"], *kinds["module"]):
        key, value = _whole(entity, _property)
        properties[key] = f"{properties[key]}\n{value}" if key in properties else value

    def lazily(kind: str, read: Callable[[BodyParser], Item]) -> LazyMapping[Item]:
        return LazyMapping({e.name: e for e in kinds[kind]}, lambda each: _whole(each, read))

    functions = {name: each for name, each in symbols.items() if each.kind != "global"}
    return Module(
        LazyMapping(functions, lambda entity: _function(entity, scope)),
        lazily("global", _variable),
        lazily("type", _named_type),
        lazily("metadata", _node),
        lazily("comdat", _comdat),
        properties,
    )


def parse_instructions(text: str, line: int = 0) -> tuple[Instruction, ...]:
    """A run of instructions with no label, for a transformation to insert. All get `line`."""
    parser = BodyParser(text, 1, {}, {})
    instructions = parser.instructions()
    parser.finish()
    return tuple(replace(each, line=line) for each in instructions)


def parse_blocks(text: str) -> tuple[Block, ...]:
    """Labelled blocks with no function round them, as in the dump of a loop."""
    parser = BodyParser(text, 1, {}, {})
    blocks = parser.blocks()
    parser.finish()
    return blocks


def parse_type(text: str) -> Type:
    parser = OperandParser(text, 1, {})
    type_ = parser.type()
    parser.finish()
    return type_


@dataclass(frozen=True)
class _Scope:
    """What a function's meaning depends on besides its own text. Dumps mostly share it."""

    groups: tuple[Entity, ...]
    types: tuple[Entity, ...]

    @cached_property
    def _tables(self) -> tuple[dict[str, Attributes], LazyMapping[Type]]:
        groups = dict(_whole(each, _group) for each in self.groups)
        types = {each.name: each for each in self.types}
        return groups, LazyMapping(types, lambda each: _whole(each, _named_type))

    def parser(self, text: str, line: int) -> BodyParser:
        return BodyParser(text, line, *self._tables)


def _whole(entity: Entity, read: Callable[[BodyParser], Item]) -> Item:
    parser = BodyParser(entity.text, entity.line, {}, {})
    item = read(parser)
    parser.finish()
    return item


def _group(parser: BodyParser) -> tuple[str, Attributes]:
    parser.expect("attributes")
    number = parser.take()
    parser.expect("=", "{")
    attributes = parser.attributes()
    parser.expect("}")
    return number, attributes


def _property(parser: BodyParser) -> tuple[str, str]:
    key = parser.take()
    if key != "source_filename":
        key += f" {parser.take()}"
    parser.accept("=")
    return key, parser.string()


def _named_type(parser: BodyParser) -> Type:
    parser.name("%")
    parser.expect("=", "type")
    return parser.type()


def _node(parser: BodyParser) -> Node:
    parser.accept("!")
    parser.take()
    parser.expect("=")
    node = parser.metadata()
    return node if isinstance(node, Node) else parser.fail("a metadata node")


def _comdat(parser: BodyParser) -> str:
    parser.name("$")
    parser.expect("=", "comdat")
    return parser.take()


def _variable(parser: BodyParser) -> Variable:
    line, name = parser.line, parser.name("@")
    parser.expect("=")
    qualifiers = parser.attributes()
    if parser.token not in vocabulary.VARIABLE_KINDS:
        parser.fail("`global` or `constant`")
    kind, type_, initialiser = parser.take(), parser.type(), None
    if kind in ("alias", "ifunc"):
        parser.expect(",")
        is_typed = parser.token not in vocabulary.OPCODES
        initialiser = parser.operand() if is_typed else Operand(PTR, parser.value(PTR))
    elif not qualifiers.has("external", "extern_weak"):
        initialiser = Operand(type_, parser.value(type_))
    attributes: list[Attribute] = []
    metadata: Attachments = ()
    while parser.accept(","):
        if parser.token[0] == "!":
            metadata += _attachments(parser)
        else:
            attributes += parser.attributes()
    parser.attributes()
    return Variable(
        name, kind, type_, initialiser, qualifiers, Attributes(attributes), metadata, line
    )


def _attachments(parser: BodyParser) -> Attachments:
    found = []
    while parser.token[0] == "!":
        found.append(parser.attachment())
    return tuple(found)


def _function(entity: Entity, scope: _Scope) -> Function:
    heading, body = cut_body(entity) if entity.kind == "define" else (entity.text, "")
    if entity.kind == "define" and not body:
        raise invalid(entity.line, f"the body of @{entity.name} does not end in }}")
    function, next_number = _heading(heading, entity.line, scope)
    last_line = entity.line + entity.text.count("\n")
    if entity.kind == "declare":
        return replace(function, last_line=last_line)
    line = entity.line + heading.count("\n")
    blocks = LazySequence(lambda: _kept_body(body, line, next_number, scope))
    return replace(function, blocks=blocks, last_line=last_line)


@functools.lru_cache(maxsize=1024)
def _heading(text: str, line: int, scope: _Scope) -> tuple[Function, int]:
    """With the number that the body's first unnamed value has."""
    parser = scope.parser(text, line)
    parser.take()
    metadata = _attachments(parser)
    words = parser.attributes()
    qualifiers = Attributes(each for each in words if _qualifies(each.name))
    result, name = parser.type(), parser.name("@")
    parser.next_number = 0
    listed = parser.listed("(", lambda: _parameter(parser))
    parameters = tuple(Parameter(at, *each) for at, each in enumerate(listed) if each)
    attributes, constants = parser.attributes(), []
    while parser.token in vocabulary.FUNCTION_CONSTANTS:
        constants.append((parser.take(), parser.operand()))
    metadata += _attachments(parser)
    parser.finish()
    returned = Attributes(each for each in words if each not in qualifiers)
    function = Function(name, result, parameters, None in listed, (), qualifiers, returned)
    function = replace(
        function, attributes=attributes, constants=tuple(constants), metadata=metadata, line=line
    )
    return function, parser.next_number


def _qualifies(word: str) -> bool:
    known = word in vocabulary.LINKAGES or word in vocabulary.VISIBILITIES
    return known or vocabulary.is_convention(word)


def _parameter(parser: BodyParser) -> tuple[str, Type, Attributes] | None:
    if parser.accept("..."):
        return None
    type_, attributes = parser.type(), parser.attributes()
    return (
        parser.named(parser.name("%") if parser.token[0] == "%" else None) or "",
        type_,
        attributes,
    )


def _body(text: str, line: int, next_number: int, scope: _Scope) -> tuple[Block, ...]:
    parser = scope.parser(text, line)
    parser.next_number = next_number
    parser.expect("{")
    if parser.token in ("}", END):
        parser.fail("an instruction")
    blocks = parser.blocks()
    parser.expect("}")
    parser.finish()
    return blocks


_kept_body = remembering(
    _body, lambda blocks: sum(len(each.instructions) for each in blocks), _KEPT_INSTRUCTIONS
)
