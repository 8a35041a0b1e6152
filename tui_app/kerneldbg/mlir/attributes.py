"""Attributes as Python values: numbers, strings, lists, dictionaries, types and affine maps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from kerneldbg.errors import InputError
from kerneldbg.mlir.affine import parse_map
from kerneldbg.mlir.constants import Dense as Dense
from kerneldbg.mlir.constants import Elided, number
from kerneldbg.mlir.tokens import Group, Piece, parameters, spell, tokenize
from kerneldbg.mlir.types import UNKNOWN, Type, is_type, parse_type

Attribute = Any
Aliases = Mapping[str, Attribute]


@dataclass(frozen=True)
class Opaque:
    """An attribute that we keep as text, such as `#linalg.type_fn<cast_signed>` or a symbol."""

    text: str

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class FunctionType:
    inputs: list[Type]
    results: list[Type]


@dataclass(frozen=True)
class Composite:
    """IREE's `#util.composite<64xi8, [dense<1.0> : tensor<8xf32>, ...]>`: constants end to end."""

    parts: tuple[Attribute, ...]


def keyword(value: Attribute) -> str:
    """The case of an enumeration, written as `"parallel"` or `#linalg.iterator_type<parallel>`."""
    return str(value).rpartition("<")[2].rstrip(">")


def type_of(piece: Piece, aliases: Aliases) -> Type:
    text = str(piece)
    if "!" in text:
        if isinstance(aliases.get(text), Type):
            return parse_type(aliases[text].text)
        shaped = parse_type(text)
        element = aliases.get(shaped.element.text) if shaped.element else None
        if shaped.element and isinstance(element, Type) and not element.element:
            return parse_type(text.replace(shaped.element.text, element.text, 1))
    return parse_type(text)


def types_of(pieces: Sequence[Piece], aliases: Aliases) -> list[Type]:
    """The types among `pieces`, looking inside parentheses."""
    found = []
    for piece in pieces:
        if isinstance(piece, Group):
            found += types_of(piece.pieces, aliases) if piece.bracket == "(" else []
        elif is_type(piece):
            found.append(type_of(piece, aliases))
    return found


def dictionary(group: Group, aliases: Aliases) -> dict[str, Attribute]:
    return {
        str(item[0]).strip('"'): attribute(item[2:], aliases) if item[1:] else True
        for item in group.items
        if item
    }


def attribute(pieces: Sequence[Piece], aliases: Aliases) -> Attribute:
    declared = type_of(pieces[2], aliases) if len(pieces) > 2 and pieces[1] == ":" else UNKNOWN
    match pieces:
        case [Group(bracket="[") as group, *_]:
            return [attribute(item, aliases) for item in group.items]
        case [Group(bracket="{") as group, *_]:
            return dictionary(group, aliases)
        case [Group(bracket="(") as inputs, "->", *results]:
            return FunctionType(types_of([inputs], aliases), types_of(results, aliases))
        case [str(token)] | [str(token), ":", *_]:
            try:
                return _simple(token, declared, aliases)
            except InputError:
                pass  # It matters only to an op that needs it, and that op will say so.
    return Opaque(spell(pieces))


def _simple(token: str, declared: Type, aliases: Aliases) -> Attribute:
    if token.startswith("dense_resource<"):
        return Dense(aliases[token], declared) if token in aliases else Elided(token, declared)
    if token in aliases:
        return aliases[token]
    if token[0] == '"':
        return token[1:-1]
    if is_type(token):
        return type_of(token, aliases)
    kind, _, body = token.removesuffix(">").partition("<")
    if kind == "affine_map":
        return parse_map(body)
    if kind == "dense":
        return Dense(body.strip(), declared)
    if kind == "#util.composite":
        listed = parameters(body.partition("[")[2].rpartition("]")[0])
        return Composite(tuple(attribute(tokenize(e)[0], aliases) for e in listed if e))
    if kind == "array":
        return [number(word) for word in parameters(body.partition(":")[2])]
    return number(token, declared) if token[0] in "-0123456789tf" else Opaque(token)
