"""When an instruction is undefined on operands that are not, as the LangRef has it."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from kerneldbg.instrument.undefined.causes import BROKEN_ASSUMPTION, UNREPRESENTABLE, Degree
from kerneldbg.llvm import model
from kerneldbg.llvm.literals import FLOATS, literal, number
from kerneldbg.llvm.model import Function, Instruction
from kerneldbg.llvm.types import I1, FloatType, StructType, Type
from kerneldbg.llvm.values import Attributes, Number, Operand, Splat, Value

# Adds an instruction of that type, and gives its result.
Emit = Callable[[Type, str], Operand]

SHIFTS = ("shl", "lshr", "ashr")
DIVISIONS = ("udiv", "sdiv", "urem", "srem")
_WRAPS = {"nsw": "signed overflow", "nuw": "unsigned overflow"}
# What gives the first operand back, if the flag's promise holds.
_INVERSES = {
    ("shl", "nuw"): "lshr", ("shl", "nsw"): "ashr",
    ("lshr", "exact"): "shl", ("ashr", "exact"): "shl",
    ("udiv", "exact"): "mul", ("sdiv", "exact"): "mul",
}  # fmt: skip
# The bits of `llvm.is.fpclass`.
_CLASSES = {
    "snan": 1, "qnan": 2, "ninf": 4, "nnorm": 8, "nsub": 16, "nzero": 32, "pzero": 64, "psub": 128,
    "pnorm": 256, "pinf": 512, "nan": 3, "inf": 516, "norm": 264, "sub": 144, "zero": 96,
    "all": 1023,
}  # fmt: skip
_FLUSHING = ("fadd", "fsub", "fmul", "fdiv", "frem", "fcmp", "fpext", "fptrunc", "call")
_BITWISE_INTRINSICS = ("llvm.fabs.", "llvm.copysign.", "llvm.is.fpclass.")
# No object is this many elements long, and a larger index could wrap round into one.
_INDEX_BITS = 48


@dataclass(frozen=True)
class Hazard:
    what: str
    # Lane by lane.
    condition: Operand
    degree: Degree = Degree.POISON


def splat(type_: Type, value: float) -> Value:
    scalar = number(type_.element, value)
    return Splat(Operand(type_.element, scalar)) if type_.lanes else scalar


def constants(operand: Operand) -> Sequence[float]:
    """The numbers in its lanes, if all of them are known."""
    known = all(isinstance(each.value, Number) for each in operand.value.parts)
    return operand.numbers if known else ()


@dataclass(frozen=True)
class Hazards:
    """To be `certain`, it leaves out what a function may promise about floats."""

    code: model.Module
    function: Function
    certain: bool
    emit: Emit

    def before(self, instruction: Instruction) -> Iterator[Hazard]:
        """Undefined behaviour, which must be caught before it traps."""
        opcode = instruction.opcode
        if opcode in DIVISIONS:
            a, b = instruction.operands
            known = constants(b)
            if not known or 0 in known:
                yield Hazard(f"a division by zero ({opcode})", self._is("eq", b, 0), Degree.FATAL)
            if opcode[0] == "s" and (not known or -1 in known):
                least, negates = self._is("eq", a, 1 << a.type.bits - 1), self._is("eq", b, -1)
                both = self.emit(least.type, f"and {least}, {negates.value}")
                yield Hazard(f"a division that overflows ({opcode})", both, Degree.FATAL)
        elif instruction.callee == "llvm.assume" and constants(instruction.operands[0]) != (1,):
            broken = self._is("eq", instruction.operands[0], 0)
            yield Hazard(BROKEN_ASSUMPTION, broken, Degree.FATAL)

    def after(self, instruction: Instruction) -> Iterator[Hazard]:
        """The instruction has run without its flags."""
        if instruction.result is None or instruction.opcode == "phi":
            return
        if instruction.operands:
            yield from self._domain(instruction)
            yield from self._integer_flags(instruction)
        if not self.certain:
            yield from self._fast_maths(instruction)
            yield from self._subnormals(instruction)
        if bounds := self.code.node(instruction.attached("range")):
            yield Hazard(
                "a value outside its !range", self._outside(instruction.operand, bounds.numbers)
            )
        yield from self.promised(instruction.operand, instruction.return_attributes)

    def promised(self, value: Operand, attributes: Attributes) -> Iterator[Hazard]:
        """What the attributes of a parameter, an argument or a result rule out."""
        if bounds := attributes.get("range"):
            ends = [literal(value.type.element, each) for each in bounds.arguments[1::2]]
            numbers = [each.number for each in ends if each]
            yield Hazard(f"a value outside its {bounds}", self._outside(value, numbers))
        if (classes := attributes.get("nofpclass")) and value.type.is_float and not self.certain:
            mask = 0
            for word in classes.arguments:
                mask |= int(word) if word.isdigit() else _CLASSES.get(word, 0)
            yield Hazard(f"a value that {classes} rules out", self._in_class(value, mask))

    def _domain(self, instruction: Instruction) -> Iterator[Hazard]:
        """Operands for which there is no result, whatever the flags."""
        opcode, callee = instruction.opcode, instruction.callee
        first, last = instruction.operands[0], instruction.operands[-1]
        if opcode in SHIFTS:
            yield from self._below(last, last.type.bits, f"a shift by the width or more ({opcode})")
        elif opcode in ("extractelement", "insertelement"):
            yield from self._below(last, first.type.lanes, f"a lane that does not exist ({opcode})")
        elif opcode in ("fptosi", "fptoui"):
            condition = self._unrepresentable(first, instruction.type.bits, opcode == "fptosi")
            yield Hazard(f"{UNREPRESENTABLE} ({opcode})", condition)
        elif callee.startswith(("llvm.ctlz.", "llvm.cttz.")) and constants(last) == (1,):
            yield Hazard(f"a count of the zeros of 0 ({callee})", self._is("eq", first, 0))
        elif callee.startswith("llvm.abs.") and constants(last) == (1,):
            least = self._is("eq", first, 1 << first.type.bits - 1)
            yield Hazard(f"the magnitude of the least integer ({callee})", least)
        elif opcode == "getelementptr" and instruction.flags & {"inbounds", "nusw"}:
            for index in instruction.operands[1:]:
                if index.type.bits > _INDEX_BITS and not constants(index):
                    far = self._outside(index, (-(1 << _INDEX_BITS), 1 << _INDEX_BITS))
                    yield Hazard("an index outside a buffer (getelementptr)", far)

    def _integer_flags(self, instruction: Instruction) -> Iterator[Hazard]:
        opcode, result = instruction.opcode, instruction.operand
        a, b = instruction.operands[0], instruction.operands[-1]
        if not a.type.is_integer:
            return
        for flag in sorted(instruction.flags):
            if flag in _WRAPS and opcode in ("add", "sub", "mul"):
                pair = StructType((a.type, a.type.of(I1)))
                both = self.emit(
                    pair, f"call {pair} @llvm.{flag[1]}{opcode}.with.overflow({a}, {b})"
                )
                what, broken = _WRAPS[flag], self.emit(a.type.of(I1), f"extractvalue {both}, 1")
            elif flag in _WRAPS and opcode == "trunc":
                back = self.emit(
                    a.type, f"{'sext' if flag == 'nsw' else 'zext'} {result} to {a.type}"
                )
                what, broken = _WRAPS[flag], self._differs(a, back)
            elif inverse := _INVERSES.get((opcode, flag)):
                back = self.emit(a.type, f"{inverse} {result}, {b.value}")
                what, broken = _WRAPS.get(flag, "a remainder"), self._differs(a, back)
            elif flag == "disjoint":
                common = self.emit(a.type, f"and {a}, {b.value}")
                what, broken = "a bit in both operands", self._is("ne", common, 0)
            elif flag == "samesign":
                signs = self.emit(a.type, f"xor {a}, {b.value}")
                what, broken = "operands of different signs", self._is("slt", signs, 0)
            elif flag == "nneg":
                what, broken = "a negative operand", self._is("slt", a, 0)
            else:
                continue
            yield Hazard(f"{what} ({opcode} {flag})", broken)

    def _fast_maths(self, instruction: Instruction) -> Iterator[Hazard]:
        # The arm that a `select` does not take may be anything.
        operands = () if instruction.opcode == "select" else instruction.operands
        for flag, what in (("nnan", "a NaN"), ("ninf", "an infinity")):
            if instruction.flags & {flag, "fast"}:
                for value in (*operands, instruction.operand):
                    if value.type.is_float:
                        condition = self._in_class(value, _CLASSES[flag[1:]])
                        yield Hazard(f"{what} ({instruction.opcode} {flag})", condition)

    def _subnormals(self, instruction: Instruction) -> Iterator[Hazard]:
        callee = self.code.functions.get(instruction.callee)
        if instruction.opcode not in _FLUSHING or (callee and callee.is_definition):
            return
        if instruction.callee.startswith(_BITWISE_INTRINSICS):
            return
        sides = [(each, -1) for each in instruction.operands] + [(instruction.operand, 0)]
        for value, side in sides:
            if value.type.is_float and self._denormal_modes(value.type)[side] != "ieee":
                what = f"a subnormal that denormal-fp-math may flush ({instruction.opcode})"
                yield Hazard(what, self._in_class(value, _CLASSES["sub"]), Degree.ARBITRARY)

    def _denormal_modes(self, type_: Type) -> list[str]:
        """For results, then for operands if theirs is another."""
        attributes = self.function.attributes
        special = attributes.get("denormal-fp-math-f32") if type_.bits == 32 else None
        mode = special or attributes.get("denormal-fp-math")
        return mode.arguments[0].split(",") if mode and mode.arguments else ["ieee"]

    def _below(self, value: Operand, limit: int, what: str) -> Iterator[Hazard]:
        known = constants(value)
        if limit < 1 << value.type.bits and not (known and all(0 <= n < limit for n in known)):
            yield Hazard(what, self._is("uge", value, limit))

    def _unrepresentable(self, value: Operand, bits: int, signed: bool) -> Operand:
        if (
            value.type.element != (double := FloatType("double"))
            and str(value.type.element) in FLOATS
        ):
            value = self.emit(value.type.of(double), f"fpext {value} to {value.type.of(double)}")
        elif value.type.element != double:
            value = self.emit(value.type.of(double), f"fptrunc {value} to {value.type.of(double)}")
        above = math.ldexp(1, min(bits - signed, 1023))
        below = min(-above - 1, math.nextafter(-above, -math.inf)) if signed else -1
        high, low = self._is("uge", value, above), self._is("ole", value, below)
        return self.emit(high.type, f"or {high}, {low.value}")

    def _outside(self, value: Operand, bounds: Sequence[float]) -> Operand:
        """Of every one of some half-open ranges, which may wrap round."""
        outside = Operand(value.type.of(I1), splat(value.type.of(I1), 1))
        for low, high in zip(bounds[::2], bounds[1::2], strict=False):
            offset = self.emit(value.type, f"sub {value}, {splat(value.type, low)}")
            beyond = self._is("uge", offset, high - low)
            outside = (
                self.emit(outside.type, f"and {beyond}, {outside.value}") if bounds[2:] else beyond
            )
        return outside

    def _in_class(self, value: Operand, mask: int) -> Operand:
        answer = value.type.of(I1)
        return self.emit(answer, f"call {answer} @llvm.is.fpclass({value}, i32 {mask})")

    def _is(self, predicate: str, value: Operand, constant: float) -> Operand:
        opcode = "fcmp" if value.type.is_float else "icmp"
        return self.emit(
            value.type.of(I1), f"{opcode} {predicate} {value}, {splat(value.type, constant)}"
        )

    def _differs(self, a: Operand, b: Operand) -> Operand:
        return self.emit(a.type.of(I1), f"icmp ne {a}, {b.value}")
