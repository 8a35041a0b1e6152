"""Reads operands, attributes and types out of an op's pieces.

Generic form says everything. Custom form is read by the conventions that dialects share.
"""

import functools
import re
from collections.abc import Mapping, Sequence

from kerneldbg.mlir import hlo_forms
from kerneldbg.mlir.attributes import (
    Aliases,
    Attribute,
    FunctionType,
    Opaque,
    attribute,
    dictionary,
    type_of,
    types_of,
)
from kerneldbg.mlir.operation import Operation
from kerneldbg.mlir.tokens import Group, Piece, parameters, prefixed, spell, split
from kerneldbg.mlir.types import UNKNOWN, Type, is_type, parse_type, with_element

INDEX_TYPE = parse_type("index")
_COMPARISONS = (
    "arith.cmpi", "arith.cmpf", "llvm.icmp", "llvm.fcmp",
    "math.isnan", "math.isinf", "math.isfinite",
)  # fmt: skip
_GIVES_INDEX = (
    "memref.rank",
    "tensor.rank",
    "affine.apply",
    "affine.min",
    "affine.max",
    "tensor.dim",
    "memref.dim",
)
_GIVES_ELEMENT = ("tensor.extract", "memref.load", "affine.load", "llvm.extractelement")
_GIVES_FIRST = ("vector.extract", "vector.transfer_read", "memref.assume_alignment", "math.fpowi")
_PROPERTIES = re.compile(r"<\w+ = ")
Scope = Mapping[str, Type]


def complete(op: Operation, aliases: Aliases, scope: Scope) -> None:
    pieces = op.pieces
    tail = split(pieces, ":")[-1] if ":" in pieces else []
    op.types = types_of(tail, aliases)
    op.successors = prefixed(pieces, "^")
    for at, piece in enumerate(pieces):
        if isinstance(piece, Group):
            if piece.bracket in ("{", "<{") and not prefixed(piece.pieces[:1]):
                op.attributes |= dictionary(piece, aliases)
        elif _PROPERTIES.match(piece):
            op.attributes |= _properties(piece, aliases)
        elif isinstance(aliases.get(piece), dict) and pieces[at - 1] != "=":
            op.attributes |= aliases[piece]
        elif piece == "=" and at and isinstance(key := pieces[at - 1], str) and key[0] != "%":
            op.attributes[key] = attribute(pieces[at + 1 : at + 2], aliases)
    if op.generic:
        op.operands = prefixed(pieces[:1])
        if isinstance(signature := attribute(tail, aliases), FunctionType):
            op.operand_types, op.result_types = signature.inputs, signature.results
    else:
        _complete_custom(op, aliases, scope)
    if op.name.endswith("binding.subspan"):
        # The encoding in its type may be an alias.
        op.attributes["aliases"] = aliases
    if op.name.startswith(hlo_forms.DIALECTS):
        hlo_forms.complete(op, aliases)


def _properties(token: str, aliases: Aliases) -> dict[str, Attribute]:
    """`<name = value, ...>`, which is one token."""
    found = {}
    for name, _, text in (each.partition(" = ") for each in parameters(token[1:-1])):
        items = parameters(text[1:-1]) if text.startswith("[") else None
        values = [attribute([each], aliases) for each in ([text] if items is None else items)]
        found[name] = values[0] if items is None else values
    return found


def _complete_custom(op: Operation, aliases: Aliases, scope: Scope) -> None:
    pieces = op.pieces
    if op.name.startswith(("stream.", "util.buffer.")):
        # Their constants follow their types, as in `: !util.buffer = dense<1> : tensor<4xi8>`.
        op.attributes["values"] = [attribute(each, aliases) for each in split(pieces, "=")[1:]]
    elif op.name.endswith("constant") and pieces:
        _constant(op, aliases)
    elif op.name.startswith("affine.") and pieces:
        op.attributes["map"] = attribute(pieces[:1], aliases)
        op.attributes["aliases"] = aliases
    bound = arguments(op, aliases, scope) if op.regions or op.is_function else {}
    if symbol := next((p for p in pieces if isinstance(p, str) and p[0] == "@"), None):
        if op.name.endswith("call"):
            op.attributes["callee"] = Opaque(symbol)
        else:
            op.attributes["sym_name"] = symbol[1:].strip('"')
    if op.name == "util.global" and "=" in pieces:
        op.attributes["initial_value"] = attribute(split(pieces, "=")[-1], aliases)
    if op.is_function:
        inputs = types_of(op.groups("(")[:1], aliases)
        op.attributes["function_type"] = FunctionType(inputs, _after_arrow(pieces, aliases))
    op.operands = [name for name in prefixed(pieces) if name not in bound]
    stated = stated_types(op, aliases)
    op.operand_types = [stated.get(name) or scope.get(name, UNKNOWN) for name in op.operands]
    if op.results:
        found = _result_types(op, aliases, stated)
        # One type may stand for all the results.
        missing = [found[-1] if found else UNKNOWN] * (len(op.results) - len(found))
        op.result_types = found[: len(op.results)] + missing


def _constant(op: Operation, aliases: Aliases) -> None:
    value = [p for p in op.pieces if not (isinstance(p, Group) and p.bracket == "{")]
    inner = value[0].pieces if value and isinstance(value[0], Group) else value
    op.attributes.setdefault("value", attribute(inner, aliases))


def stated_types(op: Operation, aliases: Aliases) -> dict[str, Type]:
    """The types that clauses like `ins(%a, %b : f32, f32)` give."""
    stated: dict[str, Type] = {}
    for group in op.groups("("):
        if len(halves := split(group.pieces, ":")) == 2:
            stated |= zip(prefixed(halves[0]), types_of(halves[1], aliases), strict=False)
    return stated


def _after_arrow(pieces: Sequence[Piece], aliases: Aliases) -> list[Type]:
    return types_of(split(pieces, "->")[-1], aliases) if "->" in pieces else []


def _result_types(op: Operation, aliases: Aliases, stated: Scope) -> list[Type]:
    name, types = op.name, op.types
    if name in ("llvm.getelementptr", "llvm.alloca"):
        return _after_arrow(op.pieces, aliases)[:1]
    if found := _after_arrow(op.pieces, aliases):
        return found
    if outs := op.clause("outs"):
        return [stated.get(each, UNKNOWN) for each in prefixed(outs.pieces)]
    if name in _GIVES_INDEX:
        return [INDEX_TYPE]
    if not types:
        return [parse_type("i1")] if isinstance(op.attributes.get("value"), bool) else []
    if name in _COMPARISONS:
        return [with_element(types[0], "i1")]
    if name in _GIVES_ELEMENT or name == "vector.to_elements":
        return [types[0].element or UNKNOWN]
    if name in _GIVES_FIRST:
        return [types[-1] if name == "vector.transfer_read" else types[0]]
    if name in ("llvm.shufflevector", "vector.shuffle") and op.groups("["):
        sizes = "".join(f"{n}x" for n in (len(op.groups("[")[0].items), *types[0].shape[1:]))
        return [parse_type(f"vector<{sizes}{types[0].element}>")]
    if name == "llvm.extractvalue":
        return [functools.reduce(_member, each.items, types[0]) for each in op.groups("[")[:1]]
    if name == "llvm.load" and types[0].parameters:
        return [_llvm_type(types[0].parameters[0])]
    return types[-len(op.results) :]


def _llvm_type(text: str) -> Type:
    """Inside one of its own, the LLVM dialect leaves the prefix off a type."""
    return parse_type(text if is_type(text) else f"!llvm.{text}")


def _member(aggregate: Type, position: Sequence[Piece]) -> Type:
    if found := re.fullmatch(r"!llvm\.array<\d+ x (.*)>", aggregate.text):
        return _llvm_type(found[1])
    found = re.fullmatch(r"!llvm\.struct<[^(]*\((.*)\)>", aggregate.text)
    members = {str(n): each for n, each in enumerate(parameters(found[1]) if found else [])}
    return _llvm_type(members[spell(position)]) if spell(position) in members else UNKNOWN


def typed_names(group: Group, aliases: Aliases) -> dict[str, Type]:
    """`(%a: f32, %b: f32)`"""
    return {
        str(item[0]): type_of(item[2], aliases)
        for item in group.items
        if len(item) > 2 and item[1] == ":" and str(item[0])[0] == "%"
    }


def arguments(op: Operation, aliases: Aliases, scope: Scope) -> dict[str, Type]:
    """The values that a custom form binds for its entry block."""
    bound: dict[str, Type] = {}
    pieces = op.pieces
    for before, piece, after in zip(["", *pieces], pieces, [*pieces[1:], ""], strict=False):
        if isinstance(piece, str):
            # After an arrow stands the operand that a result is tied to.
            if piece[0] == "%" and after == "=" and before != "->":
                counted = op.name == "scf.for" and pieces[-2] == ":"
                bound[piece] = type_of(pieces[-1], aliases) if counted else INDEX_TYPE
        elif piece.bracket == "(" and after in ("=", "in") and not before:
            bound |= dict.fromkeys(prefixed(piece.pieces), INDEX_TYPE)
        elif piece.bracket == "(" and before not in ("ins", "outs") and op.name != "scf.reduce":
            bound |= typed_names(piece, aliases)
            for item in piece.items:
                if len(item) > 2 and item[1] == "=":
                    bound[str(item[0])] = scope.get(str(item[2]), UNKNOWN)
                elif len(item) > 4 and item[1] == "as":
                    bound[str(item[2])] = type_of(item[4], aliases)
    return bound
