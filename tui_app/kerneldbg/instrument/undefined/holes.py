"""Whether a function uses an undef or poison constant, other than to build a value on."""

from collections.abc import Sequence

from kerneldbg.instrument.undefined.calls import routine
from kerneldbg.instrument.undefined.hazards import DIVISIONS
from kerneldbg.llvm import model
from kerneldbg.llvm.model import Block, Instruction
from kerneldbg.llvm.types import ArrayType, StructType, Type
from kerneldbg.llvm.values import POISON, UNDEF, Aggregate, Operand, Value

# The lanes or members that are undefined, each as its indices. A scalar's are empty. In place of a
# lane, a mask stands for all the lanes that it leaves out.
Holes = frozenset[tuple[int | Value, ...]]
_LANEWISE = (
    "maximum", "minimum", "maxnum", "minnum", "smax", "smin", "umax", "umin", "fabs", "fma",
    "fmuladd", "copysign", "sqrt", "floor", "ceil", "round", "roundeven", "trunc",
)  # fmt: skip
_MOST_MEMBERS = 1024


def uses_a_hole(code: model.Module, blocks: Sequence[Block]) -> bool:
    """`blocks` are in order."""
    known: dict[Value, Holes] = {}

    def holes(operand: Operand) -> Holes:
        if operand.value in (UNDEF, POISON):
            return _all_of(code, operand.type)
        if isinstance(operand.value, Aggregate):
            parts = enumerate(operand.value.operands)
            return frozenset((n, *path) for n, part in parts for path in holes(part))
        return known.get(operand.value, frozenset())

    instructions = [each for block in blocks for each in block.instructions]
    for instruction in instructions:
        given = [*map(holes, instruction.operands)]
        if any(given):
            if (left := _moved(instruction, given)) is None:
                return True
            if left:
                known[instruction.operand.value] = left
    # A phi may take a value from later on.
    phis = (each for each in instructions if each.opcode == "phi")
    return any(holes(operand) - holes(phi.operand) for phi in phis for operand in phi.operands)


def _all_of(code: model.Module, type_: Type) -> Holes:
    type_ = code.resolved(type_)
    parts = type_.parts
    if not isinstance(type_, StructType):
        parts *= min(type_.count if isinstance(type_, ArrayType) else type_.lanes, _MOST_MEMBERS)
    inner = frozenset((n, *path) for n, part in enumerate(parts) for path in _all_of(code, part))
    return inner if parts else frozenset({()})


def _is_lanewise(call: Instruction) -> bool:
    promises = call.return_attributes or any(each.attributes for each in call.operands)
    return call.callee.startswith("llvm.") and routine(call) in _LANEWISE and not promises


def _moved(instruction: Instruction, given: list[Holes]) -> Holes | None:
    """Those of the result, or None if the instruction makes use of one."""
    opcode, operands = instruction.opcode, instruction.operands
    if instruction.callee.startswith("llvm.masked.load.") and not any(given[:-1]):
        return frozenset({(operands[-2].value,)})
    if instruction.callee.startswith("llvm.masked.store.") and not any(given[1:]):
        return frozenset() if given[0] == {(operands[-1].value,)} else None
    is_masked = any(not isinstance(n, int) for each in given for path in each for n in path)
    # Lanes must stay beside their mask, which a phi may outlive.
    if is_masked and opcode in ("insertelement", "extractelement", "shufflevector", "phi"):
        return None
    at = instruction.indices
    if opcode in ("insertelement", "extractelement"):
        at = tuple(map(int, operands[-1].numbers))
    if at and opcode.startswith("extract"):
        return frozenset(path[len(at) :] for path in given[0] if path[: len(at)] == at)
    if at:
        kept = (path for path in given[0] if path[: len(at)] != at)
        return frozenset({*kept, *(at + path for path in given[1])})
    if opcode == "shufflevector":
        sources = given[0] | {
            (lane + operands[0].type.lanes,) for (lane,) in given[1] if isinstance(lane, int)
        }
        order = operands[2].value.parts or [operands[2]] * instruction.type.lanes
        if len(order) < instruction.type.lanes:
            order = [*order] * instruction.type.lanes
        return given[2] | {(n,) for n, each in enumerate(order) if each.numbers in sources}
    if opcode in ("phi", "freeze") or (
        instruction.type.lanes
        and (opcode != "call" or _is_lanewise(instruction))
        and all(each.type.lanes == instruction.type.lanes for each in operands)
        and opcode not in DIVISIONS
    ):
        return frozenset().union(*given)
    return None
