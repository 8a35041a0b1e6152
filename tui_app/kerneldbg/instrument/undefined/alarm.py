"""A copy of a module that only says whether any instruction gave poison.

It costs a small part of what following the poison does, and on most inputs there is none.
"""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace

from kerneldbg.instrument.coverage import MARKS, with_marks
from kerneldbg.instrument.undefined.hazards import Hazards
from kerneldbg.instrument.undefined.risks import Risk
from kerneldbg.ir.module import Module
from kerneldbg.llvm.model import Function, Instruction
from kerneldbg.llvm.parser import parse
from kerneldbg.llvm.skim import skim
from kerneldbg.llvm.types import I1, IntegerType, Type
from kerneldbg.llvm.values import Local, Operand
from kerneldbg.llvm.writer import write_instruction
from kerneldbg.native import tasks
from kerneldbg.native.protocol import Tiling
from kerneldbg.native.runner import Runner
from kerneldbg.native.shared import SharedArray


class Alarm:
    """While it is silent, a Watch that is `certain` would find nothing."""

    @staticmethod
    def of(module: Module, risk: Risk | None) -> "Alarm | None":
        """None unless the suspects are the only risk, and each has a line to itself."""
        suspects = risk.suspects if risk else ()
        # What a call or a `!range` promises would be poison before it could be tested.
        are_plain = not any(each.target or each.attached("range") for _, each in suspects)
        return Alarm(module, suspects) if suspects and are_plain and skim(module.text) else None

    def __init__(self, module: Module, suspects: Sequence[tuple[Function, Instruction]]) -> None:
        self._names = (Local(f"alarm.{number}") for number in itertools.count())
        self._code, lines = parse(module.text), module.text.split("\n")
        for function, each in suspects:
            lines[each.line - 1] = " ".join(self._tested(function, each))
        inner = [replace(b, role="temporary") if b.role == "output" else b for b in module.buffers]
        self._module = with_marks(replace(module, buffers=tuple(inner)), "\n".join(lines), 1)

    def rings(
        self,
        runner: Runner,
        inputs: Mapping[str, SharedArray],
        calls: int,
        tiling: Tiling | None = None,
    ) -> bool:
        (buffer,) = self._module.outputs
        marks = SharedArray(buffer.type, buffer.shape, calls)
        plan = tiling and tasks.tiled(self._module, tiling)
        runner.run(self._module, {**inputs, buffer.name: marks}, plan)
        return bool((marks.array == 1).any())

    def _tested(self, function: Function, instruction: Instruction) -> list[str]:
        """It runs without its flags, so that the tests can look at its result."""
        lines = [write_instruction(replace(instruction, flags=frozenset()))]

        def emit(type_: Type, text: str) -> Operand:
            lines.append(f"{(name := next(self._names))} = {text}")
            return Operand(type_, name)

        for hazard in Hazards(self._code, function, True, emit).after(instruction):
            bits, byte = IntegerType(hazard.condition.type.lanes or 1), IntegerType(8)
            lanes = emit(bits, f"bitcast {hazard.condition} to {bits}")
            broken = emit(I1, f"freeze {emit(I1, f'icmp ne {lanes}, 0')}")
            before = emit(byte, f"load i8, ptr {MARKS}")
            lines.append(f"store {emit(byte, f'select {broken}, i8 1, {before}')}, ptr {MARKS}")
        return lines
