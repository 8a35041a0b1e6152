"""Rewrites a function so that it computes each value's shadow beside the value.

Every flag and attribute goes, and poison is frozen where it is made: the result has no undefined
behaviour of its own, so it neither traps nor lets an optimiser fold its tests away.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace

from kerneldbg.errors import NotRunnableError
from kerneldbg.instrument.flow import in_order, user_line
from kerneldbg.instrument.masked import unmasked
from kerneldbg.instrument.undefined.calls import Calls
from kerneldbg.instrument.undefined.causes import Degree
from kerneldbg.instrument.undefined.hazards import DIVISIONS, Hazards
from kerneldbg.instrument.undefined.memory import Memory
from kerneldbg.instrument.undefined.operations import Handler, Operations, concrete, name_of
from kerneldbg.instrument.undefined.shadows import DEFINED, Shadows
from kerneldbg.instrument.undefined.variables import Variables
from kerneldbg.llvm.model import Function, Instruction
from kerneldbg.llvm.types import PTR
from kerneldbg.llvm.values import (
    NO_ATTRIBUTES,
    Attribute,
    Attributes,
    Global,
    Operand,
)

_COPYING = frozenset({"byval", "inalloca", "preallocated"})


class Shadower:
    """A handler writes an instruction out, and gives the shadow of its result if it has one."""

    def __init__(
        self,
        function: Function,
        shadows: Shadows,
        defined: Collection[str],
        slots: dict[Global, Operand],
    ) -> None:
        if any(each.attributes.only(_COPYING) for each in function.parameters):
            raise NotRunnableError("poison cannot be followed through a `byval` parameter")
        self._function, self._shadows = unmasked(function), shadows
        self._blocks = in_order(self._function)
        self._memory = Memory(shadows, Variables(self._blocks))
        self._hazards = Hazards(shadows.code, function, shadows.certain, shadows.emit)
        self._operations = operations = Operations(shadows, self._memory)
        self._calls = Calls(shadows, self._memory, operations, defined, slots)
        # Each with the list that it is in and its place there, to be filled in at the end.
        self._phis: list[tuple[Instruction, list[Instruction], int]] = []
        self._mark = shadows.fresh(PTR)

    def _handlers(self) -> dict[str, Handler]:
        """Kept in a field, they would make a cycle that holds all the code until a collection."""
        return {
            **self._operations.handlers(),
            **dict.fromkeys(("br", "switch"), self._branch),
            "alloca": self._memory.alloca,
            "load": self._memory.load,
            "store": self._store,
            "phi": self._phi,
            "call": self._call,
            "ret": self._ret,
            "unreachable": self._unreachable,
            "fence": lambda _: None,
        }

    def shadowed(self) -> Function:
        """Raises NotRunnableError for what it cannot follow."""
        function, shadows, handlers = self._function, self._shadows, self._handlers()
        self._enter()
        written: dict[str, list[Instruction]] = {}
        for block in self._blocks:
            shadows.lines = written[block.label] = []
            for instruction in block.instructions[:-1]:
                self._follow(instruction, handlers)
            shadows.do(f"call void @watch.spend(i64 {len(block.instructions)})")
            self._follow(block.instructions[-1], handlers)
        for phi in self._phis:
            self._complete(*phi, written)
        written[function.blocks[0].label][:0] = self._memory.prologue
        # Numbered values must stay in their order.
        blocks = [
            replace(b, instructions=tuple(written[b.label]))
            for b in function.blocks
            if b.label in written
        ]
        parameters = tuple(replace(each, attributes=NO_ATTRIBUTES) for each in function.parameters)
        internal = Attributes([Attribute("internal")])
        return Function(
            function.name, function.result, parameters, function.variadic, blocks, internal
        )

    def _enter(self) -> None:
        shadows, function = self._shadows, self._function
        shadows.lines = self._memory.prologue
        shadows.line = user_line(shadows.code, function, Instruction("", line=function.line))
        shadows.do(f"{self._mark.value} = call ptr @watch.enter()")
        for each in function.parameters:
            passed = self._calls.receive(each.position, each.operand)
            shadows.define(each.operand, self._promised(each.operand, passed, each.attributes))
            if each.type == PTR:
                self._memory.locate(each.operand)

    def _follow(self, instruction: Instruction, handlers: Mapping[str, Handler]) -> None:
        shadows, memory = self._shadows, self._memory
        if not (handler := handlers.get(instruction.opcode)):
            raise NotRunnableError(f"poison cannot be followed through `{instruction.opcode}`")
        shadows.line = user_line(shadows.code, self._function, instruction)
        if instruction.opcode in DIVISIONS or instruction.callee == "llvm.assume":
            shadows.require(shadows.of(instruction.operands[-1]))
        plain = replace(instruction, operands=tuple(map(concrete, instruction.operands)))
        shadows.require(shadows.struck(DEFINED, self._hazards.before(plain)))
        shadow = handler(instruction)
        if instruction.result is None:
            return
        result = instruction.operand
        shadow = shadows.struck(shadow or shadows.clean(result.type), self._hazards.after(plain))
        shadows.define(result, shadow)
        if instruction.attached("noundef") or instruction.return_attributes.has("noundef"):
            shadows.refuse_poison(shadow)
        if result.type == PTR and result.value not in memory.objects:
            if instruction.opcode in ("getelementptr", "bitcast", "freeze"):
                memory.objects[result.value] = memory.object_of(instruction.operands[0])
            elif instruction.opcode != "alloca":
                memory.locate(result)

    def _promised(self, value: Operand, shadow: Operand, attributes: Attributes) -> Operand:
        shadow = self._shadows.struck(shadow, self._hazards.promised(concrete(value), attributes))
        if attributes.has("noundef"):
            self._shadows.refuse_poison(shadow)
        return shadow

    def _phi(self, phi: Instruction) -> Operand:
        shadows = self._shadows
        self._phis.append((phi, shadows.lines, len(shadows.lines)))
        shadows.lines += [phi] * (3 if phi.type == PTR else 2)
        if phi.type == PTR:
            self._memory.objects[phi.operand.value] = shadows.fresh(PTR)
        return shadows.fresh(shadows.type(phi.type))

    def _complete(
        self, phi: Instruction, lines: list[Instruction], at: int, live: Collection[str]
    ) -> None:
        shadows = self._shadows
        shadows.line = user_line(shadows.code, self._function, phi)
        edges = [each for each in zip(phi.operands, phi.labels, strict=True) if each[1] in live]
        labels = tuple(label for _, label in edges)
        views = [concrete, shadows.of] + [self._memory.object_of] * (phi.type == PTR)
        for place, view in enumerate(views, at):
            result, operands = view(phi.operand), tuple(view(value) for value, _ in edges)
            lines[place] = Instruction("phi", operands, result.type, name_of(result), labels=labels)

    def _store(self, instruction: Instruction) -> None:
        value, pointer = instruction.operands
        self._memory.store(concrete(value), self._shadows.of(value), pointer)

    def _call(self, call: Instruction) -> Operand | None:
        shadows = self._shadows
        arguments = [self._promised(e, shadows.of(e), e.attributes) for e in call.operands]
        return self._calls.call(call, arguments)

    def _branch(self, instruction: Instruction) -> None:
        if instruction.operands:
            self._shadows.require(self._shadows.of(instruction.operands[0]))
        self._operations.keep(instruction)

    def _ret(self, instruction: Instruction) -> None:
        shadows = self._shadows
        for value in instruction.operands:
            shadow = self._promised(value, shadows.of(value), self._function.return_attributes)
            self._calls.send("result", shadow)
        shadows.do(f"call void @watch.release(ptr @watch.stack, {self._mark})")
        self._operations.keep(instruction)

    def _unreachable(self, instruction: Instruction) -> None:
        cause = self._shadows.cause("code that must not be reached (unreachable)", Degree.FATAL)
        self._shadows.do(f"call void @watch.stop({cause})")
        self._operations.keep(instruction)
