"""Finds every ill-typed op. A compiler's verifier stops at the first, and may not say where."""

from collections.abc import Iterator
from dataclasses import dataclass

from kerneldbg.errors import InvalidError
from kerneldbg.translate.llvm_dialect import table
from kerneldbg.translate.llvm_dialect.model import Function, Instruction
from kerneldbg.translate.llvm_dialect.types import Type

MOST_LINES = 6
_KINDS = {"integer": "an integer", "float": "a float", "pointer": "a pointer"}


@dataclass(frozen=True)
class Fault:
    instruction: Instruction
    complaint: str


def faults(function: Function) -> list[Fault]:
    return [
        Fault(each, f"llvm.{each.name} {complaint}")
        for each in function.instructions
        if (complaint := next(_complaints(each, function), None))
    ]


def invalid(found: list[Fault], first_line: int) -> InvalidError:
    """The error of a stage whose text starts at `first_line` of its file."""
    places: dict[str, list[int]] = {}
    for fault in found:
        places.setdefault(fault.complaint, []).append(fault.instruction.line)
    reasons = [f"{complaint}, at {spell_lines(lines)}" for complaint, lines in places.items()]
    lines = tuple(fault.instruction.line - first_line for fault in found)
    return InvalidError("; ".join(reasons), lines)


def spell_lines(lines: list[int]) -> str:
    words = [str(line) for line in lines[:MOST_LINES]]
    if len(lines) > MOST_LINES:
        words.append(f"{len(lines) - MOST_LINES} more")
    return f"lines {', '.join(words[:-1])} and {words[-1]}" if words[1:] else f"line {words[0]}"


def _complaints(op: Instruction, function: Function) -> Iterator[str]:
    """Only the first counts, so each test may rely on those before it."""
    passed = (name for edge in op.edges for name in edge.arguments)
    for name in (*op.operands, *passed):
        if name not in function.types:
            yield f"uses {name}, which is not defined"
    types = [function.types[name] for name in op.operands]
    if op.name in table.CASTS:
        yield from _cast(op, types)
    elif op.name in table.UNIFORM:
        yield from _kind(op.type, table.UNIFORM[op.name], "operand")
        yield from _alike([op.type, *types])
    elif op.name in table.PREDICATES:
        yield from _count(types, 2)
        if types[0].scalar.kind != "pointer":
            yield from _kind(types[0], "float" if op.name == "fcmp" else "integer", "operand")
        yield from _alike(types)
    elif op.name == "select":
        yield from _count(types, 3)
        yield from _alike([op.type, *types[1:]])
    elif (address := (table.LOADS | table.STORES).get(op.name)) is not None:
        yield from _count(types[: address + 1], address + 1)
        yield from _kind(types[address], "pointer", "address")
    if op.name in ("select", "cond_br") and types and types[0].scalar.llvm != "i1":
        yield f"needs an i1 condition, but has {types[0].mlir}"
    for edge in op.edges:
        target = next((each for each in function.blocks if each.label == edge.block), None)
        if target is None:
            yield f"goes to {edge.block}, which is not defined"
        elif [function.types[name] for name in edge.arguments] != [*target.arguments.values()]:
            yield f"passes values that do not fit the arguments of {edge.block}"


def _cast(op: Instruction, types: list[Type]) -> Iterator[str]:
    yield from _count(types, 1)
    source = types[0]
    takes, gives = table.CASTS[op.name]
    yield from _kind(source, takes, "operand")
    yield from _kind(op.type, gives, "result")
    growth = op.type.scalar.bits - source.scalar.bits
    wrong_way = (op.name.endswith("ext") and growth <= 0) or (
        op.name.endswith("trunc") and growth >= 0
    )
    if wrong_way or source.lanes != op.type.lanes:
        yield f"cannot turn {source.mlir} into {op.type.mlir}"


def _count(types: list[Type], wanted: int) -> Iterator[str]:
    if len(types) != wanted:
        yield f"has {len(types)} operands, not {wanted}"


def _kind(type_: Type, kind: str, role: str) -> Iterator[str]:
    if type_.scalar.kind != kind:
        yield f"needs {_KINDS[kind]} {role}, but has {type_.mlir}"


def _alike(types: list[Type]) -> Iterator[str]:
    if other := next((each for each in types if each != types[0]), None):
        yield f"mixes {types[0].mlir} and {other.mlir}"
