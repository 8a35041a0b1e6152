"""When an instruction makes poison out of operands that are not, as the LangRef has it."""

import math
import re
from collections.abc import Callable, Iterator

from kerneldbg.formats.llvm.instructions import Instruction, Operand
from kerneldbg.llvm.literals import FLOATS, hexadecimal

# Adds an instruction, and gives the name of its result.
Emit = Callable[[str], str]
_EXTENSIONS = {"nsw": "sext", "nuw": "zext"}
# What gives the first operand back, if the flag's promise holds.
_INVERSES = {
    ("shl", "nuw"): "lshr", ("shl", "nsw"): "ashr",
    ("lshr", "exact"): "shl", ("ashr", "exact"): "shl",
    ("udiv", "exact"): "mul", ("sdiv", "exact"): "mul",
}  # fmt: skip


def broken(instruction: Instruction, emit: Emit) -> Iterator[Operand]:
    """Conditions, lane by lane. The instruction itself has been emitted without its flags."""
    if instruction.operands:
        for conditions in (_integer_flags, _domain, _fast_maths):
            yield from conditions(instruction, emit)


def _integer_flags(instruction: Instruction, emit: Emit) -> Iterator[Operand]:
    opcode, flags = instruction.opcode, instruction.flags
    a, b, result = _sides(instruction)
    for flag in sorted(flags):
        extend = _EXTENSIONS.get(flag)
        if extend and opcode in ("add", "sub", "mul"):
            wide = a.of(f"i{2 * _bits(a)}")
            x, y, z = (emit(f"{extend} {each} to {wide}") for each in (a, b, result))
            yield _test(emit, "icmp ne", Operand(wide, z), emit(f"{opcode} {wide} {x}, {y}"))
        elif extend and opcode == "trunc":
            yield _test(emit, "icmp ne", a, emit(f"{extend} {result} to {a.type}"))
        elif inverse := _INVERSES.get((opcode, flag)):
            yield _test(emit, "icmp ne", a, emit(f"{inverse} {result}, {b.value}"))
    if "disjoint" in flags:
        yield _test(emit, "icmp ne", Operand(a.type, emit(f"and {a}, {b.value}")), a.splat(0))
    if "samesign" in flags and a.element.startswith("i"):
        yield _test(emit, "icmp slt", Operand(a.type, emit(f"xor {a}, {b.value}")), a.splat(0))
    if "nneg" in flags:
        yield _test(emit, "icmp slt", a, a.splat(0))


def _domain(instruction: Instruction, emit: Emit) -> Iterator[Operand]:
    """Operands for which there is no result, whatever the flags."""
    opcode, callee = instruction.opcode, instruction.callee
    a, b, result = _sides(instruction)
    if opcode in ("shl", "lshr", "ashr"):
        yield _test(emit, "icmp uge", b, b.splat(_bits(b)))
    elif opcode in ("fptosi", "fptoui"):
        if a.element != "double":
            a = Operand(a.of("double"), emit(f"fpext {a} to {a.of('double')}"))
        signed = opcode == "fptosi"
        above = 2.0 ** (_bits(result) - 1 if signed else _bits(result))
        below = -above - 1 if signed else -1
        yield _test(emit, "fcmp uge", a, a.splat(hexadecimal(above)))
        yield _test(emit, "fcmp ole", a, a.splat(hexadecimal(below)))
    elif re.match(r"llvm\.(ct[lt]z|abs)\.", callee) and b.value in ("true", "1"):
        yield _test(emit, "icmp eq", a, a.splat(lowest(a) if ".abs." in callee else 0))


def _fast_maths(instruction: Instruction, emit: Emit) -> Iterator[Operand]:
    if instruction.opcode in ("select", "fcmp"):
        return
    values = (*instruction.operands, Operand(instruction.type, instruction.result))
    for value in (each for each in values if each.element in FLOATS):
        if instruction.flags & {"nnan", "fast"}:
            yield _test(emit, "fcmp uno", value, value.value)
        if instruction.flags & {"ninf", "fast"}:
            for infinity in (math.inf, -math.inf):
                yield _test(emit, "fcmp oeq", value, value.splat(hexadecimal(infinity)))


def _sides(instruction: Instruction) -> tuple[Operand, Operand, Operand]:
    """The first operand, the second or else the first again, and the result."""
    first, *others = instruction.operands
    return first, others[0] if others else first, Operand(instruction.type, instruction.result)


def _test(emit: Emit, comparison: str, left: Operand, right: str) -> Operand:
    return Operand(left.of("i1"), emit(f"{comparison} {left}, {right}"))


def out_of_range(operand: Operand, emit: Emit) -> Iterator[Operand]:
    """The condition of its `range` attribute, if it has one."""
    if found := re.search(r"\brange\(i\d+ (-?\d+), (-?\d+)\)", operand.attributes):
        low, high = int(found[1]), int(found[2])
        offset = emit(f"sub {operand}, {operand.splat(low)}")
        size = operand.splat((high - low) % (1 << _bits(operand)))
        yield Operand(operand.of("i1"), emit(f"icmp uge {operand.type} {offset}, {size}"))


def lowest(operand: Operand) -> int:
    return -(1 << (_bits(operand) - 1))


def _bits(operand: Operand) -> int:
    return int(operand.element[1:])
