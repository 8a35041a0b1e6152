"""Writes a function's instructions back out, and the arithmetic on their shadows between them."""

import itertools
from collections.abc import Iterable

from kerneldbg.errors import NotRunnableError
from kerneldbg.formats.llvm.instructions import Instruction, Operand
from kerneldbg.formats.llvm.syntax import split
from kerneldbg.formats.llvm.undefined import promises
from kerneldbg.formats.llvm.undefined.runtime import MOST_ARGUMENTS

_UNDEFINED = ("undef", "poison")


class ShadowWriter:
    """A shadow has the type `mask`, and a bit set for each poison lane. A scalar's is 0 or -1."""

    def __init__(self, mask: str) -> None:
        self._mask = mask
        self._lines: list[str] = []
        self._numbers = itertools.count()

    def _emit(self, text: str) -> str:
        name = f"%shadow.{next(self._numbers)}"
        self._lines.append(f"{name} = {text}")
        return name

    def _keep(self, instruction: Instruction, rest: str = "") -> None:
        result = f"{instruction.result} = " if instruction.result else ""
        self._lines.append(f"{result}{instruction.opcode} {rest or instruction.rest}")

    def _define(self, name: str, shadow: str) -> None:
        if name:
            self._lines.append(f"{self._of(name)} = freeze {self._mask} {shadow}")

    def _of(self, value: str) -> str:
        """The shadow of a name or a constant."""
        if value.startswith("%"):
            return '%"shadow of ' + value[1:].strip('"') + '"'
        lanes = split(value[1:-1]) if value.startswith("<") else []
        bits = sum(1 << n for n, lane in enumerate(lanes) if lane.endswith(_UNDEFINED))
        return "-1" if value in _UNDEFINED else str(bits)

    def _argument(self, position: int) -> str:
        if position >= MOST_ARGUMENTS:
            raise NotRunnableError("it passes too many arguments")
        return f"getelementptr ({self._mask}, ptr @shadow.arguments, i32 {position})"

    def _either(self, shadows: Iterable[str]) -> str:
        result = "0"
        for each in shadows:
            result = each if result == "0" else self._emit(f"or {self._mask} {result}, {each}")
        return result

    def _packed(self, condition: Operand) -> str:
        """An i1, or a vector of them, as a shadow."""
        frozen = self._emit(f"freeze {condition}")
        if not (lanes := condition.lanes):
            return self._emit(f"sext i1 {frozen} to {self._mask}")
        bits = self._emit(f"bitcast {condition.type} {frozen} to i{lanes}")
        return self._emit(f"zext i{lanes} {bits} to {self._mask}")

    def _unpacked(self, operand: Operand) -> Operand:
        """The shadow of a vector, as a vector of i1."""
        bits = self._emit(f"trunc {self._mask} {self._of(operand.value)} to i{operand.lanes}")
        type_ = operand.of("i1")
        return Operand(type_, self._emit(f"bitcast i{operand.lanes} {bits} to {type_}"))

    def _any(self, operand: Operand, shadow: str = "") -> str:
        """Whether any lane is poison, as an i1."""
        type_ = f"i{operand.lanes or 1}"
        bits = self._emit(f"trunc {self._mask} {shadow or self._of(operand.value)} to {type_}")
        return self._emit(f"icmp ne {type_} {bits}, 0")

    def _spread(self, operand: Operand, shadow: str = "") -> str:
        """A shadow that is poison in every lane if any lane is."""
        return self._packed(Operand("i1", self._any(operand, shadow)))

    def _ranged(self, operand: Operand, shadow: str) -> str:
        """`shadow`, and the lanes that break a `range` attribute."""
        outside = promises.out_of_range(operand, self._emit)
        return self._either([shadow, *map(self._packed, outside)])

    def _fail(self, condition: str) -> str:
        """Whether the call has had undefined behaviour by now."""
        return self._emit(f"call i1 @shadow.fail(i1 {condition})")
