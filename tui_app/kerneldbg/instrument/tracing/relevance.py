"""Which instructions handle data. Those that only make addresses or steer loops are not traced."""

from collections import defaultdict
from collections.abc import Collection

from kerneldbg.llvm.model import Function, Instruction
from kerneldbg.llvm.values import Local, Operand


class Relevance:
    def __init__(self, function: Function, defined: Collection[str]) -> None:
        self.definitions = {each.result: each for each in function.instructions if each.result}
        # The names of values, and of the stack cells that they are loaded from.
        self.names: set[str] = set()
        self._cells = {name for name, each in self.definitions.items() if each.opcode == "alloca"}
        for each in function.instructions:
            place = {"load": 0, "getelementptr": 0, "store": 1}.get(each.opcode)
            self._cells -= {self._base(o) for n, o in enumerate(each.operands) if n != place}
        stored: dict[str, list[Operand]] = defaultdict(list)
        wanted: list[Operand] = []
        for each in function.instructions:
            if each.opcode == "store":
                cell = self._base(each.operands[1])
                (stored[cell] if cell in self._cells else wanted).append(each.operands[0])
            elif each.opcode == "ret" or enters(each, defined):
                wanted += each.operands
        for operand in wanted:
            if not isinstance(operand.value, Local) or operand.type.is_pointer:
                continue
            if (name := operand.value.name) not in self.names:
                self.names.add(name)
                if (made := self.definitions.get(name)) and made.opcode == "load":
                    self.names.add(cell := self._base(made.operands[0]))
                    wanted += stored.pop(cell, [])
                elif made:
                    wanted += made.operands

    def keeps(self, store: Instruction) -> bool:
        cell = self._base(store.operands[1])
        return cell not in self._cells or cell in self.names

    def definition(self, operand: Operand) -> Instruction | None:
        value = operand.value
        return self.definitions.get(value.name) if isinstance(value, Local) else None

    def _base(self, pointer: Operand) -> str:
        """The cell that it points into, if it is one."""
        # Code that never runs may define a pointer by itself.
        for _ in self.definitions:
            if not (made := self.definition(pointer)) or made.opcode != "getelementptr":
                return made.result or "" if made and made.opcode == "alloca" else ""
            pointer = made.operands[0]
        return ""


def enters(call: Instruction, defined: Collection[str]) -> bool:
    """Whether it calls code that is traced too."""
    return call.opcode == "call" and (not call.callee or call.callee in defined)
