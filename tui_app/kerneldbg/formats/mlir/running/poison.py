"""Scalar ops that may give poison, written as the LLVM instructions that they stand for.

Elsewhere every op gets a value, so that stages agree. A function that serves as a reference keeps
its poison instead, so that a check can watch for it and leave those results out.
"""

import re
from collections.abc import Sequence

from kerneldbg.formats.mlir.operation import Operation, walk
from kerneldbg.formats.mlir.running.emitter import Emitter
from kerneldbg.formats.mlir.scalars import format_of
from kerneldbg.ir.nodes import Node
from kerneldbg.ir.numbers import INDEX
from kerneldbg.lower.llvm.builder import type_name

_WITH_FLAGS = {
    "arith.addi": "add",
    "arith.subi": "sub",
    "arith.muli": "mul",
    "arith.trunci": "trunc",
}
_ALWAYS = {
    "arith.shli": "shl", "arith.shrsi": "ashr", "arith.shrui": "lshr",
    "arith.divsi": "sdiv", "arith.divui": "udiv", "arith.remsi": "srem", "arith.remui": "urem",
    "arith.fptosi": "fptosi", "arith.fptoui": "fptoui", "ub.poison": "poison",
}  # fmt: skip
_FLAG = re.compile(r"\b(nsw|nuw|exact|isExact)\b")


def may_give_poison(function: Operation) -> bool:
    """Only a function of scalars is watched, since poison is not followed through memory."""
    ops = list(walk([function]))
    arguments = function.body.arguments.values() if function.body else ()
    types = [*arguments, *(each for op in ops for each in op.result_types)]
    return all(each.format and not each.element for each in types) and any(map(_instruction, ops))


def as_instruction(code: Emitter, operation: Operation, args: Sequence[Node]) -> Node | None:
    if not (instruction := _instruction(operation)) or operation.result_types[0].element:
        return None
    result = format_of(operation.result_types[0])
    if any(each.is_narrow or each == INDEX for each in (result, *(arg.type for arg in args))):
        return None
    type_ = type_name(result)
    match [*map(code.emit, args)]:
        case [left, right]:
            text = f"{instruction} {left}, {right.name}"
        case [value]:
            text = f"{instruction} {value} to {type_}"
        case _:
            text = f"bitcast {type_} poison to {type_}"
    return code.named(code.builder.make(type_, text), result)


def _instruction(operation: Operation) -> str:
    if not (opcode := _ALWAYS.get(operation.name) or _WITH_FLAGS.get(operation.name)):
        return ""
    written = _FLAG.findall(" ".join(map(str, operation.pieces)))
    flags = dict.fromkeys(each.removeprefix("is").lower() for each in written)
    return " ".join([opcode, *flags]) if flags or operation.name in _ALWAYS else ""
