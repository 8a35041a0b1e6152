"""Ops that differ only in the names of their values. A whole log has a few thousand kinds."""

import hashlib
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from kerneldbg.mlir import forms, hlo_forms
from kerneldbg.mlir.attributes import Aliases
from kerneldbg.mlir.operation import Operation
from kerneldbg.mlir.tokens import ALIAS_WORD, KEPT_SHAPES, Group, Piece, Shape, spell
from kerneldbg.mlir.types import UNKNOWN, Type

# Its elements are elsewhere in the file, so the same text may mean other values.
_RESOURCE = "dense_resource<"


@dataclass(frozen=True, slots=True)
class Template:
    """An op with no regions, whose values are named by their positions in its line."""

    op: Operation
    location: list[Piece]
    # The position of each result's name, and what follows that, as in `%0#1`.
    results: list[tuple[int, str]]
    operands: list[int]
    stated: dict[int, Type]
    holds_aliases: bool

    def filled(
        self, names: Sequence[str], line: int, aliases: Aliases, scope: forms.Scope
    ) -> Operation:
        like = self.op
        operands = [names[each] for each in self.operands]
        if like.generic:
            types = like.operand_types
        elif self.stated:
            stated = {names[at]: each for at, each in self.stated.items()}
            types = [stated.get(name) or scope.get(name, UNKNOWN) for name in operands]
        else:
            types = [scope.get(name, UNKNOWN) for name in operands]
        attributes = like.attributes.copy()
        if self.holds_aliases:
            attributes["aliases"] = aliases
        results = [names[at] + suffix for at, suffix in self.results]
        return Operation(
            like.name, results, line, line, like.generic, named(like.pieces, names), operands,
            like.successors, attributes, types, like.result_types, like.types, [], "", like,
        )  # fmt: skip


def named(pieces: list[Piece], names: Sequence[str]) -> list[Piece]:
    return [
        Group(each.bracket, named(each.pieces, names))
        if isinstance(each, Group)
        else names[int(each[1:])]
        if each[0] == "%"
        else each
        for each in pieces
    ]


def made(op: Operation, location: list[Piece], aliases: Aliases) -> Template | None:
    """None if more of it than its operands and results depends on its names or on other lines."""
    if op.regions or op.is_function or op.name.startswith(hlo_forms.DIALECTS):
        return None
    if holds_aliases := op.attributes.get("aliases") is aliases:
        op.attributes["aliases"] = {}
    if "%" in repr(op.attributes) or _RESOURCE in spell(op.pieces):
        return None
    results = [(int(n[1:]), "".join(rest)) for n, *rest in (e.partition("#") for e in op.results)]
    stated = {int(name[1:]): each for name, each in forms.stated_types(op, aliases).items()}
    operands = [int(each[1:]) for each in op.operands]
    return Template(op, location, results, operands, stated, holds_aliases)


_made: dict[tuple[object, ...], Template | None] = {}


def of(
    shape: Shape, meanings: Mapping[str, bytes], make: Callable[[Shape], Template | None]
) -> Template | None:
    """That of the lines with this shape, wherever their aliases have these meanings."""
    key = (shape, *map(meanings.get, shape.aliases))
    try:
        return _made[key]
    except KeyError:
        if len(_made) >= KEPT_SHAPES:
            _made.clear()
        _made[key] = template = make(shape)
        return template


def meaning(definition: Sequence[Piece], meanings: Mapping[str, bytes]) -> bytes:
    text = spell(definition)
    if _RESOURCE in text:
        return uuid.uuid4().bytes
    inner = b"".join(meanings.get(word, b"?") for word in ALIAS_WORD.findall(text))
    return hashlib.sha1(text.encode(errors="replace") + inner, usedforsecurity=False).digest()
