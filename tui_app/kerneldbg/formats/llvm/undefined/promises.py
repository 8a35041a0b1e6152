"""When an instruction makes poison out of operands that are not, as the LangRef has it."""

import re
from collections.abc import Callable, Iterator

from kerneldbg.formats.llvm.instructions import Instruction, Operand
from kerneldbg.formats.llvm.upgrade import hexadecimal

# Adds an instruction, and gives the name of its result.
Emit = Callable[[str], str]
_EXTENSIONS = {"nsw": "sext", "nuw": "zext"}
# What gives the first operand back, if the flag's promise holds.
_INVERSES = {("shl", "nuw"): "lshr", ("shl", "nsw"): "ashr", ("lshr", "exact"): "shl"}
_INVERSES |= {("ashr", "exact"): "shl", ("udiv", "exact"): "mul", ("sdiv", "exact"): "mul"}


def broken(instruction: Instruction, emit: Emit) -> Iterator[Operand]:
    """Conditions, lane by lane. The instruction itself has been emitted without its flags."""
    if not instruction.operands:
        return
    opcode, flags = instruction.opcode, instruction.flags
    a, b = instruction.operands[0], instruction.operands[:2][-1]
    result = Operand(instruction.type, instruction.result)

    def test(comparison: str, left: Operand, right: str) -> Operand:
        return Operand(left.of("i1"), emit(f"{comparison} {left}, {right}"))

    for extend in (_EXTENSIONS[each] for each in sorted(flags & _EXTENSIONS.keys())):
        if opcode in ("add", "sub", "mul"):
            wide = a.of(f"i{2 * _bits(a)}")
            x, y, z = (emit(f"{extend} {each} to {wide}") for each in (a, b, result))
            yield test("icmp ne", Operand(wide, z), emit(f"{opcode} {wide} {x}, {y}"))
        elif opcode == "trunc":
            yield test("icmp ne", a, emit(f"{extend} {result} to {a.type}"))
    for flag in sorted(flags):
        if inverse := _INVERSES.get((opcode, flag)):
            yield test("icmp ne", a, emit(f"{inverse} {result}, {b.value}"))
    if opcode in ("shl", "lshr", "ashr"):
        yield test("icmp uge", b, b.splat(_bits(b)))
    if "disjoint" in flags:
        yield test("icmp ne", Operand(a.type, emit(f"and {a}, {b.value}")), a.splat(0))
    if "samesign" in flags and a.element.startswith("i"):
        yield test("icmp slt", Operand(a.type, emit(f"xor {a}, {b.value}")), a.splat(0))
    if "nneg" in flags:
        yield test("icmp slt", a, a.splat(0))
    if opcode in ("fptosi", "fptoui"):
        if a.element != "double":
            a = Operand(a.of("double"), emit(f"fpext {a} to {a.of('double')}"))
        end = 2.0 ** (_bits(result) - (opcode == "fptosi"))
        yield test("fcmp uge", a, a.splat(hexadecimal(end)))
        yield test("fcmp ole", a, a.splat(hexadecimal(-end - 1 if opcode == "fptosi" else -1)))
    if re.match(r"llvm\.(ct[lt]z|abs)\.", instruction.callee) and b.value in ("true", "1"):
        yield test("icmp eq", a, a.splat(lowest(a) if ".abs." in instruction.callee else 0))
    for each in () if opcode == "select" else (*instruction.operands, result):
        if each.element in ("half", "bfloat", "float", "double") and opcode != "fcmp":
            if flags & {"nnan", "fast"}:
                yield test("fcmp uno", each, each.value)
            for infinity in ("inf", "-inf") if flags & {"ninf", "fast"} else ():
                yield test("fcmp oeq", each, each.splat(hexadecimal(float(infinity))))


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
