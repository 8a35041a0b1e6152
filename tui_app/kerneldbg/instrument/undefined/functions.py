"""Rewrites a function so that it computes each value's shadow beside the value.

Every flag and attribute goes, and poison is frozen where it is made: the result has no undefined
behaviour of its own, so it neither traps nor lets an optimiser fold its tests away.
"""

import math
from collections.abc import Callable, Collection
from dataclasses import replace

from kerneldbg.errors import NotRunnableError
from kerneldbg.instrument.flow import in_order, user_line
from kerneldbg.instrument.undefined.calls import Calls
from kerneldbg.instrument.undefined.causes import NUMBER, Degree
from kerneldbg.instrument.undefined.hazards import DIVISIONS, SHIFTS, Hazards, splat
from kerneldbg.instrument.undefined.masked import unmasked
from kerneldbg.instrument.undefined.memory import Memory
from kerneldbg.instrument.undefined.shadows import DEFINED, Shadows
from kerneldbg.instrument.undefined.variables import Variables
from kerneldbg.llvm import vocabulary
from kerneldbg.llvm.model import Function, Instruction
from kerneldbg.llvm.types import PTR
from kerneldbg.llvm.values import (
    NO_ATTRIBUTES,
    POISON,
    UNDEF,
    ZERO,
    Aggregate,
    Attribute,
    Attributes,
    Global,
    Local,
    Operand,
    Splat,
)

_ELEMENTWISE = vocabulary.BINARY | vocabulary.CASTS | vocabulary.COMPARISONS
_ELEMENTWISE |= {"fneg", "getelementptr"}
# Whatever the other operand is, the result varies with an undef one.
_KEEPING_UNDEF = ("add", "sub", "xor", "fadd", "fsub", "fneg")
_ABSORBING = {"and": 0, "or": -1}
# These make poison even without flags.
_PARTIAL = (*SHIFTS, "fptosi", "fptoui", "extractelement", "insertelement", "call")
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
        self._calls = Calls(shadows, self._memory, defined, slots, self._keep, self._elementwise)
        # Each with the list that it is in and its place there, to be filled in at the end.
        self._phis: list[tuple[Instruction, list[Instruction], int]] = []
        self._mark = shadows.fresh(PTR)
        self._handlers: dict[str, Callable[[Instruction], Operand | None]] = {
            **dict.fromkeys(_ELEMENTWISE, self._elementwise),
            **dict.fromkeys(("br", "switch"), self._branch),
            **dict.fromkeys(("extractvalue", "insertvalue", "shufflevector"), self._rearrange),
            **dict.fromkeys(("extractelement", "insertelement"), self._lane),
            "alloca": self._memory.alloca,
            "load": self._memory.load,
            "store": self._store,
            "bitcast": self._bitcast,
            "freeze": self._freeze,
            "select": self._select,
            "phi": self._phi,
            "call": self._call,
            "ret": self._ret,
            "unreachable": self._unreachable,
            "fence": lambda _: None,
        }

    def shadowed(self) -> Function:
        """Raises NotRunnableError for what it cannot follow."""
        function, shadows = self._function, self._shadows
        self._enter()
        written: dict[str, list[Instruction]] = {}
        for block in self._blocks:
            shadows.lines = written[block.label] = []
            for instruction in block.instructions[:-1]:
                self._follow(instruction)
            shadows.do(f"call void @watch.spend(i64 {len(block.instructions)})")
            self._follow(block.instructions[-1])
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

    def _follow(self, instruction: Instruction) -> None:
        shadows, memory = self._shadows, self._memory
        if not (handler := self._handlers.get(instruction.opcode)):
            raise NotRunnableError(f"poison cannot be followed through `{instruction.opcode}`")
        shadows.line = user_line(shadows.code, self._function, instruction)
        if instruction.opcode in DIVISIONS or instruction.callee == "llvm.assume":
            shadows.require(shadows.of(instruction.operands[-1]))
        concrete = replace(instruction, operands=tuple(map(_concrete, instruction.operands)))
        shadows.require(shadows.struck(DEFINED, self._hazards.before(concrete)))
        shadow = handler(instruction)
        if instruction.result is None:
            return
        result = instruction.operand
        shadow = shadows.struck(shadow or shadows.clean(result.type), self._hazards.after(concrete))
        shadows.define(result, shadow)
        if instruction.attached("noundef") or instruction.return_attributes.has("noundef"):
            shadows.refuse_poison(shadow)
        if result.type == PTR and result.value not in memory.objects:
            if instruction.opcode in ("getelementptr", "bitcast", "freeze"):
                memory.objects[result.value] = memory.object_of(instruction.operands[0])
            elif instruction.opcode != "alloca":
                memory.locate(result)

    def _promised(self, value: Operand, shadow: Operand, attributes: Attributes) -> Operand:
        shadow = self._shadows.struck(shadow, self._hazards.promised(_concrete(value), attributes))
        if attributes.has("noundef"):
            self._shadows.refuse_poison(shadow)
        return shadow

    def _keep(self, instruction: Instruction) -> None:
        shadows = self._shadows
        plain = replace(
            instruction,
            operands=tuple(map(_concrete, instruction.operands)),
            flags=frozenset(),
            return_attributes=NO_ATTRIBUTES,
            attributes=NO_ATTRIBUTES,
            bundles=(),
            metadata=(),
        )
        if instruction.result is None or instruction.opcode not in _PARTIAL:
            shadows.lines.append(plain)
            return
        raw = shadows.fresh(instruction.type)
        shadows.lines.append(replace(plain, result=_name(raw)))
        shadows.do(f"{instruction.operand.value} = freeze {raw}")

    def _elementwise(self, instruction: Instruction) -> Operand:
        shadows, opcode, operands = self._shadows, instruction.opcode, instruction.operands
        self._keep(instruction)
        own = [*map(shadows.of, operands)]
        if shadows.certain and opcode not in _KEEPING_UNDEF:
            own = [*map(shadows.poison_only, own)]
        elif opcode in _ABSORBING:
            own = [
                self._unless_absorbed(own[n], operands[1 - n], _ABSORBING[opcode]) for n in (0, 1)
            ]
        type_ = shadows.type(instruction.type)
        first = next(shadows.members(type_))[1]
        return shadows.fitted(shadows.worst(Operand(first, ZERO), *own), type_)

    def _unless_absorbed(self, shadow: Operand, other: Operand, absorbing: int) -> Operand:
        """`and x, 0` is 0 for any x but poison."""
        shadows = self._shadows
        if shadow.value == ZERO or (
            other.numbers and absorbing not in other.numbers and other.type.bits > 1
        ):
            return shadow
        absorbs = shadows.compare("eq", _concrete(other), splat(other.type, absorbing))
        is_sure = shadows.compare("eq", shadows.of(other), ZERO)
        both = shadows.emit(absorbs.type, f"and {absorbs}, {is_sure.value}")
        return shadows.choose(both, shadows.poison_only(shadow), shadow)

    def _bitcast(self, instruction: Instruction) -> Operand:
        shadows, type_ = self._shadows, self._shadows.type(instruction.type)
        shadow = shadows.of(instruction.operands[0])
        old, new = shadow.type.lanes, type_.lanes
        self._keep(instruction)
        if old == new:
            return shadow
        if shadows.certain and old > new:
            shadow = shadows.poison_only(shadow)
        if shadow.value == ZERO or min(old, new) <= 1:
            return shadows.fitted(shadow, type_)
        # Both are made of pieces of one size, and a new lane is as bad as its worst piece.
        pieces = math.lcm(old, new)
        per_old, per_new = pieces // old, pieces // new
        orders = ([(lane * per_new + n) // per_old for lane in range(new)] for n in range(per_new))
        return shadows.worst(*(shadows.shuffled(shadow, each) for each in orders))

    def _freeze(self, instruction: Instruction) -> Operand | None:
        shadows, shadow = self._shadows, self._shadows.of(instruction.operands[0])
        self._keep(instruction)
        if shadows.certain or shadow.value == ZERO:
            return None
        frozen = shadow
        for path, type_ in shadows.members(shadow.type):
            part = shadows.member(shadow, path, type_)
            arbitrary = shadows.emit(type_, f"and {part}, {splat(type_, NUMBER)}")
            frozen = shadows.with_member(frozen, path, arbitrary)
        return frozen

    def _select(self, instruction: Instruction) -> Operand:
        shadows, memory = self._shadows, self._memory
        condition, yes, no = instruction.operands
        self._keep(instruction)
        taken, own = _concrete(condition), shadows.of(condition)
        if instruction.type == PTR:
            objects = memory.object_of(yes), memory.object_of(no)
            memory.objects[instruction.operand.value] = shadows.choose(taken, *objects)
        chosen = shadows.choose(taken, shadows.of(yes), shadows.of(no))
        own = shadows.poison_only(own) if shadows.certain else own
        if chosen.type.is_integer or own.value == ZERO:
            return shadows.worst(chosen, own)
        return shadows.choose(
            shadows.compare("eq", own, ZERO), chosen, shadows.fitted(own, chosen.type)
        )

    def _rearrange(self, instruction: Instruction) -> Operand | None:
        """The same instruction moves the shadows."""
        shadows, operands = self._shadows, instruction.operands
        self._keep(instruction)
        moved, rest = [*map(shadows.of, operands[:2])], operands[2:]
        shadow = shadows.clean(instruction.type)
        if any(each.value != ZERO for each in moved):
            listed = [*moved, *map(_concrete, rest), *instruction.indices]
            shadow = shadows.emit(
                shadow.type, f"{instruction.opcode} {', '.join(map(str, listed))}"
            )
        return shadows.worst(shadow, *map(shadows.of, rest)) if rest else shadow

    def _lane(self, instruction: Instruction) -> Operand:
        shadows, (*moved, index) = self._shadows, instruction.operands
        self._keep(instruction)
        shadow, own = shadows.clean(instruction.type), [*map(shadows.of, moved)]
        if any(each.value != ZERO for each in own):
            listed = ", ".join(map(str, [*own, _concrete(index)]))
            raw = shadows.emit(shadow.type, f"{instruction.opcode} {listed}")
            shadow = raw if index.numbers else shadows.emit(raw.type, f"freeze {raw}")
        return shadows.worst(shadow, shadows.of(index))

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
        views = [_concrete, shadows.of] + [self._memory.object_of] * (phi.type == PTR)
        for place, view in enumerate(views, at):
            result, operands = view(phi.operand), tuple(view(value) for value, _ in edges)
            lines[place] = Instruction("phi", operands, result.type, _name(result), labels=labels)

    def _store(self, instruction: Instruction) -> None:
        value, pointer = instruction.operands
        self._memory.store(_concrete(value), self._shadows.of(value), pointer)

    def _call(self, call: Instruction) -> Operand | None:
        shadows = self._shadows
        arguments = [self._promised(e, shadows.of(e), e.attributes) for e in call.operands]
        return self._calls.call(call, arguments)

    def _branch(self, instruction: Instruction) -> None:
        if instruction.operands:
            self._shadows.require(self._shadows.of(instruction.operands[0]))
        self._keep(instruction)

    def _ret(self, instruction: Instruction) -> None:
        shadows = self._shadows
        for value in instruction.operands:
            shadow = self._promised(value, shadows.of(value), self._function.return_attributes)
            self._calls.send("result", shadow)
        shadows.do(f"call void @watch.release(ptr @watch.stack, {self._mark})")
        self._keep(instruction)

    def _unreachable(self, instruction: Instruction) -> None:
        cause = self._shadows.cause("code that must not be reached (unreachable)", Degree.FATAL)
        self._shadows.do(f"call void @watch.stop({cause})")
        self._keep(instruction)


def _name(result: Operand) -> str:
    assert isinstance(result.value, Local)
    return result.value.name


def _concrete(operand: Operand) -> Operand:
    """With zero for undef and poison, and no promises."""
    value = operand.value
    if value in (UNDEF, POISON):
        value = ZERO
    elif isinstance(value, Aggregate):
        value = replace(value, operands=tuple(map(_concrete, value.operands)))
    elif isinstance(value, Splat):
        value = Splat(_concrete(value.operand))
    return (
        operand
        if value is operand.value and not operand.attributes
        else Operand(operand.type, value)
    )
