"""The allocas that are plain variables, and which loads may find one still unwritten."""

from collections import defaultdict
from collections.abc import Sequence

from kerneldbg.instrument.flow import successors
from kerneldbg.llvm.model import Block, Instruction
from kerneldbg.llvm.types import Type
from kerneldbg.llvm.values import Value

LIFETIME_START = "llvm.lifetime.start"


class Variables:
    """`blocks` are in order. A variable is only ever loaded and stored, whole, as one type."""

    def __init__(self, blocks: Sequence[Block]) -> None:
        self.types = _variables(blocks)
        # Each of these names the results of loads.
        self.bit_fields = _bit_field_reads(blocks)
        self.maybe_unwritten = self._unwritten_reads(blocks) - self.bit_fields

    def _unwritten_reads(self, blocks: Sequence[Block]) -> set[str | None]:
        # Sets of variables are bits, since unrolled code has thousands of both them and blocks.
        bit = defaultdict(int, {each: 1 << n for n, each in enumerate(self.types)})
        reads, on_entry = set(), {blocks[0].label: sum(bit.values())}
        pending = {blocks[0].label} if self.types else set()
        while pending:
            for block in (each for each in blocks if each.label in pending):
                pending.remove(block.label)
                unwritten = on_entry[block.label]
                for each in block.instructions:
                    if each.opcode == "store":
                        unwritten &= ~bit[each.operands[1].value]
                    elif each.opcode == "load" and unwritten & bit[each.operands[0].value]:
                        reads.add(each.result)
                    elif each.callee.startswith(LIFETIME_START):
                        unwritten |= bit[each.operands[-1].value]
                for label in successors(block):
                    if label not in on_entry or unwritten & ~on_entry[label]:
                        on_entry[label] = on_entry.get(label, 0) | unwritten
                        pending.add(label)
            pending &= {each.label for each in blocks}
        return reads


def _variables(blocks: Sequence[Block]) -> dict[Value, Type]:
    allocated = {
        each.operand.value: each.source_type
        for each in blocks[0].instructions
        if each.opcode == "alloca" and all(count.numbers == (1,) for count in each.operands)
    }
    # None stands for a use that lets the address out.
    uses: dict[Value, set[Type | None]] = {each: set() for each in allocated}
    for instruction in (each for block in blocks for each in block.instructions if allocated):
        for position, operand in enumerate(instruction.operands):
            if operand.value in uses and not instruction.callee.startswith("llvm.lifetime."):
                uses[operand.value].add(_accessed(instruction, position))
    return {
        name: type_
        for name, types in uses.items()
        if len(types) == 1 and (type_ := types.pop()) and _fits(type_, allocated[name])
    }


def _accessed(instruction: Instruction, position: int) -> Type | None:
    if instruction.opcode == "load":
        return instruction.type
    return instruction.operands[0].type if (instruction.opcode, position) == ("store", 1) else None


def _fits(type_: Type, room: Type | None) -> bool:
    if type_ == room:
        return bool(type_.bits or type_.is_pointer)
    return room is not None and not type_.lanes and 0 < type_.bits <= room.bits


def _bit_field_reads(blocks: Sequence[Block]) -> set[str | None]:
    """C sets a bit field by updating a word, whose other bits may not have been written yet."""
    made = {
        each.operand.value: each
        for block in blocks
        for each in block.instructions
        if each.opcode in ("load", "and", "or")
    }
    reads = set()
    for store in (
        each for block in blocks for each in block.instructions if each.opcode == "store"
    ):
        value, pointer = store.operands
        joined = made.get(value.value)
        for part in joined.operands if joined and joined.opcode == "or" else ():
            cleared = made.get(part.value)
            if cleared and cleared.opcode == "and" and cleared.operands[1].numbers:
                old = made.get(cleared.operands[0].value)
                if old and old.opcode == "load" and old.operands[0] == pointer:
                    reads.add(old.result)
    return reads
