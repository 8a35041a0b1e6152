"""Shadows follow values into memory and out again, and an access out of bounds is undefined."""

import re
from collections.abc import Mapping

from kerneldbg.formats.llvm.instructions import Instruction, Operand
from kerneldbg.formats.llvm.syntax import split
from kerneldbg.formats.llvm.undefined.runtime import ENTRIES
from kerneldbg.formats.llvm.undefined.writer import ShadowWriter
from kerneldbg.formats.memory import size_of

# An integer of these widths, or any other type. The lanes of other vectors share bytes.
_WHOLE_BYTES = re.compile(r"i(8|16|32|64)|[a-hj-z]\w+")


class MemoryShadower(ShadowWriter):
    """`sizes` has the bytes of each global."""

    def __init__(self, mask: str, sizes: Mapping[str, str]) -> None:
        super().__init__(mask)
        # For a pointer into a global or an alloca, that object and its size.
        self._objects = {name: (name, size) for name, size in sizes.items()}
        # For any other, the pointer that it was computed from.
        self._roots: dict[str, str] = {}

    def _alloca(self, instruction: Instruction) -> str:
        count = "i32 1"
        if given := next((each for each in instruction.operands[1:] if each.type), None):
            failed = self._fail(self._emit(f"icmp ugt {given}, {ENTRIES}"))
            count = f"{given.type} {self._emit(f'select i1 {failed}, {given.type} 1, {given}')}"
        self._keep(instruction, instruction.rest.replace(str(given), count) if given else "")
        end = self._emit(f"getelementptr {instruction.type}, ptr null, {count}")
        size = self._emit(f"ptrtoint ptr {end} to i64")
        self._objects[instruction.result] = instruction.result, size
        self._mark(instruction.result, size, size, "-1")
        return "0"

    def _getelementptr(self, instruction: Instruction) -> str:
        self._keep(instruction)
        base = instruction.operands[1].value
        if known := self._objects.get(base):
            self._objects[instruction.result] = known
        elif base.startswith("%"):
            self._roots[instruction.result] = self._roots.get(base, base)
        return self._either([self._of(each.value) for each in instruction.operands[1:]])

    def _load(self, instruction: Instruction) -> str:
        value = instruction.operands[0]
        pointer, count, width = self._access(value, instruction.operands[1])
        self._keep(instruction, f"{value.type}, ptr {pointer}, align 1")
        self._lines.append(f"store {self._mask} 0, ptr @shadow.result")
        extents = [f"ptr {pointer}, i64 {count}, i64 {width}"]
        if value.type.startswith("{"):
            # The padding between a structure's fields is seldom written.
            extents = []
            for number, size in enumerate(map(size_of, split(value.type[1:-1]))):
                field = f"getelementptr {value.type}, ptr {pointer}, i32 0, i32 {number}"
                extents.append(f"ptr {self._emit(field)}, i64 {size}, i64 {size}")
        self._lines += [f"call void @shadow.load({each}, ptr @shadow.result)" for each in extents]
        lanes = self._emit(f"load {self._mask}, ptr @shadow.result")
        return lanes if width != count else self._spread(value, lanes)

    def _store(self, instruction: Instruction) -> None:
        value = instruction.operands[0]
        pointer, count, width = self._access(value, instruction.operands[1])
        self._keep(instruction, f"{value}, ptr {pointer}, align 1")
        shadow = self._of(value.value) if width != count else self._spread(value)
        self._mark(pointer, count, width, shadow)

    def _access(self, value: Operand, pointer: Operand) -> tuple[str, str, str]:
        """A pointer that is safe to use, the bytes that are touched, and those of one lane."""
        count = width = size_of(value.type)
        if value.lanes and _WHOLE_BYTES.fullmatch(value.element):
            count, width = size_of(value.element, f"i32 {value.lanes}"), size_of(value.element)
        self._fail(self._any(pointer))
        at = self._emit(f"ptrtoint ptr {pointer.value} to i64")
        if known := self._objects.get(pointer.value):
            base = self._emit(f"ptrtoint ptr {known[0]} to i64")
            offset = self._emit(f"sub i64 {at}, {base}")
            end = self._emit(f"add i64 {offset}, {count}")
            self._fail(self._emit(f"icmp slt i64 {offset}, 0"))
            failed = self._fail(self._emit(f"icmp ugt i64 {end}, {known[1]}"))
        else:
            root = self._roots.get(pointer.value, pointer.value)
            outside = self._emit(f"call i1 @shadow.outside(ptr {root}, i64 {at}, i64 {count})")
            failed = self._fail(outside)
        safe = self._emit(f"select i1 {failed}, ptr @shadow.nowhere, ptr {pointer.value}")
        return safe, count, width

    def _mark(self, pointer: str, count: str, width: str, shadow: str) -> None:
        extent = f"ptr {pointer}, i64 {count}, i64 {width}"
        self._lines.append(f"call void @shadow.store({extent}, {self._mask} {shadow})")
