"""How shadows pass through the instructions that only compute a value."""

import math
from collections.abc import Callable
from dataclasses import replace

from kerneldbg.instrument.undefined.causes import NUMBER
from kerneldbg.instrument.undefined.hazards import SHIFTS, splat
from kerneldbg.instrument.undefined.memory import Memory
from kerneldbg.instrument.undefined.shadows import Shadows
from kerneldbg.llvm import vocabulary
from kerneldbg.llvm.model import Instruction
from kerneldbg.llvm.types import PTR
from kerneldbg.llvm.values import (
    NO_ATTRIBUTES,
    POISON,
    UNDEF,
    ZERO,
    Aggregate,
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

Handler = Callable[[Instruction], Operand | None]


class Operations:
    """A handler writes an instruction out, and gives the shadow of its result."""

    def __init__(self, shadows: Shadows, memory: Memory) -> None:
        self._shadows, self._memory = shadows, memory

    def handlers(self) -> dict[str, Handler]:
        return {
            **dict.fromkeys(_ELEMENTWISE, self.elementwise),
            **dict.fromkeys(("extractvalue", "insertvalue", "shufflevector"), self._rearrange),
            **dict.fromkeys(("extractelement", "insertelement"), self._lane),
            "bitcast": self._bitcast,
            "freeze": self._freeze,
            "select": self._select,
        }

    def keep(self, instruction: Instruction) -> None:
        shadows = self._shadows
        plain = replace(
            instruction,
            operands=tuple(map(concrete, instruction.operands)),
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
        shadows.lines.append(replace(plain, result=name_of(raw)))
        shadows.do(f"{instruction.operand.value} = freeze {raw}")

    def elementwise(self, instruction: Instruction) -> Operand:
        shadows, opcode, operands = self._shadows, instruction.opcode, instruction.operands
        self.keep(instruction)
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
        absorbs = shadows.compare("eq", concrete(other), splat(other.type, absorbing))
        is_sure = shadows.compare("eq", shadows.of(other), ZERO)
        both = shadows.emit(absorbs.type, f"and {absorbs}, {is_sure.value}")
        return shadows.choose(both, shadows.poison_only(shadow), shadow)

    def _bitcast(self, instruction: Instruction) -> Operand:
        shadows, type_ = self._shadows, self._shadows.type(instruction.type)
        shadow = shadows.of(instruction.operands[0])
        old, new = shadow.type.lanes, type_.lanes
        self.keep(instruction)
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
        self.keep(instruction)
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
        self.keep(instruction)
        taken, own = concrete(condition), shadows.of(condition)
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
        self.keep(instruction)
        moved, rest = [*map(shadows.of, operands[:2])], operands[2:]
        shadow = shadows.clean(instruction.type)
        if any(each.value != ZERO for each in moved):
            listed = [*moved, *map(concrete, rest), *instruction.indices]
            shadow = shadows.emit(
                shadow.type, f"{instruction.opcode} {', '.join(map(str, listed))}"
            )
        return shadows.worst(shadow, *map(shadows.of, rest)) if rest else shadow

    def _lane(self, instruction: Instruction) -> Operand:
        shadows, (*moved, index) = self._shadows, instruction.operands
        self.keep(instruction)
        shadow, own = shadows.clean(instruction.type), [*map(shadows.of, moved)]
        if any(each.value != ZERO for each in own):
            listed = ", ".join(map(str, [*own, concrete(index)]))
            raw = shadows.emit(shadow.type, f"{instruction.opcode} {listed}")
            shadow = raw if index.numbers else shadows.emit(raw.type, f"freeze {raw}")
        return shadows.worst(shadow, shadows.of(index))


def name_of(result: Operand) -> str:
    assert isinstance(result.value, Local)
    return result.value.name


def concrete(operand: Operand) -> Operand:
    """With zero for undef and poison, and no promises."""
    value = operand.value
    if value in (UNDEF, POISON):
        value = ZERO
    elif isinstance(value, Aggregate):
        value = replace(value, operands=tuple(map(concrete, value.operands)))
    elif isinstance(value, Splat):
        value = Splat(concrete(value.operand))
    return (
        operand
        if value is operand.value and not operand.attributes
        else Operand(operand.type, value)
    )
