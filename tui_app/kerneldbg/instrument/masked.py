"""Masked accesses as one plain access for each lane. A lane that is off goes to a spare place."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

from kerneldbg.llvm.literals import number
from kerneldbg.llvm.model import Function, Instruction
from kerneldbg.llvm.types import I1, I64, PTR, VOID, Type
from kerneldbg.llvm.values import Global, Local, Operand

# A global that the launcher provides.
SPARE, SPARE_BYTES = Global("watch.idle"), 64
_LOADS = ("llvm.masked.load.", "llvm.masked.gather.")
_STORES = ("llvm.masked.store.", "llvm.masked.scatter.")


def unmasked(function: Function) -> Function:
    names = (f"lane {n}" for n in itertools.count())
    return function.rewritten(lambda each: _by_lanes(each, names))


def _by_lanes(call: Instruction, names: Iterator[str]) -> Iterator[Instruction]:
    loads = call.callee.startswith(_LOADS)
    # LLVM 22 dropped the alignment, which came after the pointer.
    if loads:
        pointer, *_, mask, vector = call.operands
    elif call.callee.startswith(_STORES):
        vector, pointer, *_, mask = call.operands
    if not (loads or call.callee.startswith(_STORES)) or vector.type.element.bits % 8:
        yield call
        return
    made: list[Instruction] = []
    element = vector.type.element

    def add(opcode: str, type_: Type, *operands: Operand, source: Type | None = None) -> Operand:
        name = next(names)
        result = None if type_ == VOID else name
        plain = Instruction(opcode, operands, type_, result, source_type=source)
        made.append(replace(plain, metadata=call.metadata, line=call.line))
        return Operand(type_, Local(name))

    for lane in (Operand(I64, number(I64, n)) for n in range(vector.type.lanes)):
        if pointer.type.lanes:
            address = add("extractelement", PTR, pointer, lane)
        else:
            address = add("getelementptr", PTR, pointer, lane, source=element)
        is_on = add("extractelement", I1, mask, lane)
        place = add("select", PTR, is_on, address, Operand(PTR, SPARE))
        old = add("extractelement", element, vector, lane)
        if loads:
            new = add("select", element, is_on, add("load", element, place), old)
            vector = add("insertelement", vector.type, vector, new, lane)
        else:
            add("store", VOID, old, place)
    if loads:
        made[-1] = replace(made[-1], result=call.result)
    yield from made
