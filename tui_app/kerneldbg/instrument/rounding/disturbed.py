"""A module in which a rule follows each float operation, and disturbs its result."""

import functools
import itertools
from collections.abc import Collection, Iterator
from dataclasses import astuple, dataclass, replace

import numpy as np

from kerneldbg.instrument.rounding import rules
from kerneldbg.instrument.rounding.operations import FUSED, RULES, format_of, name_of
from kerneldbg.ir.buffer import Buffer
from kerneldbg.ir.module import Launch, Module
from kerneldbg.ir.numbers import F32, F64, Format
from kerneldbg.llvm import model
from kerneldbg.llvm.literals import FLOATS
from kerneldbg.llvm.model import Instruction, verbatim
from kerneldbg.llvm.origins import without_origins
from kerneldbg.llvm.parser import parse, parse_instructions
from kerneldbg.llvm.types import Type
from kerneldbg.llvm.values import Local, Operand
from kerneldbg.llvm.writer import write, write_instruction
from kerneldbg.lower.llvm.builder import FunctionBuilder, ModuleBuilder, Value
from kerneldbg.lower.llvm.values import Values
from kerneldbg.native.shared import SharedArray

# How many times slower than the module itself.
SLOWDOWN = 20
# The seed, whether to disturb at all, whether to the utmost, and the switches.
CONTROL = Buffer("noise.settings", F64, (3 + len(rules.SWITCHES),), "input")
_RUNTIME = f"""
@noise.control = internal global [{CONTROL.shape[0]} x double] zeroinitializer
define void @noise.start(ptr %given) {{
  call void @llvm.memcpy(ptr @noise.control, ptr %given, i64 {CONTROL.bytes}, i1 false)
  ret void
}}
define internal double @noise.draw() {{
  %old = load i64, ptr @noise.control
  %scaled = mul i64 %old, 6364136223846793005
  %new = add i64 %scaled, 1442695040888963407
  store i64 %new, ptr @noise.control
  %wide = sitofp i64 %new to double
  %unit = fmul double %wide, 0x3C00000000000000
  %utmost = load double, ptr getelementptr (double, ptr @noise.control, i32 2)
  %size = call double @llvm.fabs.f64(double %unit)
  %larger = call double @llvm.maxnum.f64(double %size, double %utmost)
  %noise = call double @llvm.copysign.f64(double %larger, double %unit)
  ret double %noise
}}
"""
_PROLOGUE = """  %on = load double, ptr getelementptr (double, ptr @noise.control, i32 1)
  %idle = fcmp oeq double %on, 0.0
  br i1 %idle, label %undisturbed, label %drawn
undisturbed:
  ret double %r
drawn:
  %noise = call double @noise.draw()"""
# It makes a branch of a select, so that a long sum does not wait for each test of each term.
_PREDICTABLE = ', !prof !{!"branch_weights", i32 1, i32 1000}'


@dataclass(frozen=True)
class Noise:
    """Whether each error is as large as it can be, and then the switches of the rules."""

    utmost: bool = False
    strict: bool = True
    whole: bool = False
    ordered: bool = False
    signless: bool = False
    masked: bool = False

    @functools.lru_cache(maxsize=128)  # noqa: B019
    def control(self, run: int, calls: int) -> SharedArray:
        """Run 0 is undisturbed. Every second run has no ends to its range."""
        shared = SharedArray(F64, CONTROL.shape, calls)
        shared.array[:, 1:] = run > 0, *astuple(self), run % 2 == 0
        shared.array[:, 0] = np.random.default_rng(run).random(calls)
        return shared


def disturbed(module: Module, spared: Collection[str] = ()) -> Module | None:
    """It has CONTROL for a further input, and a first launch that reads it.

    None if nothing in it rounds. The functions that are `spared` stay as they are.
    """
    parsed = parse(module.text)
    rewriter = _Rewriter(module)
    functions = (each for name, each in parsed.definitions.items() if name not in spared)
    parsed = parsed.adding(*map(rewriter.function, functions))
    if not rewriter.routines:
        return None
    text = "\n".join([write(parsed), _RUNTIME, *rewriter.routines.values()])
    start = Launch("noise.start", CONTROL.name, (CONTROL.name,), (), (), (), 0)
    # The threads would share one stream of random numbers, in an order of their own.
    launches = (
        e if e.symbol in spared else replace(e, threads=1, seconds=SLOWDOWN * e.seconds)
        for e in module.launches
    )
    buffers = *module.buffers, CONTROL
    return replace(module, text=text, buffers=buffers, launches=(start, *launches))


class _Rewriter:
    def __init__(self, module: Module) -> None:
        self.routines: dict[str, str] = {}
        self._module = module
        self._names = (Local(f"noise.{number}") for number in itertools.count())
        self._addends: set[object] = set()
        self._products: set[object] = set()
        self._narrows = False

    def function(self, function: model.Function) -> model.Function:
        self._addends, self._products = set(), set()
        self._narrows = any(each.opcode == "fptrunc" for each in function.instructions)
        for each in function.instructions:
            self._note(each)
        return function.rewritten(self._rewritten)

    def _note(self, instruction: Instruction) -> None:
        if name_of(instruction) in ("fadd", "fsub", "reduce.fadd"):
            self._addends.update(each.value for each in instruction.operands)
        elif name_of(instruction) in ("fma", "fmuladd"):
            self._addends.add(instruction.operands[-1].value)
        elif instruction.opcode == "fmul":
            self._products.add(instruction.operand.value)

    def _rewritten(self, instruction: Instruction) -> Iterator[Instruction]:
        name = name_of(instruction)
        rounds = (name in RULES or name in FUSED) and instruction.result is not None
        if not (rounds and (element := format_of(instruction, self._module))):
            yield instruction
        elif name in FUSED:
            steps = parse_instructions("\n".join(self._unfused(instruction, name)))
            for step in steps:
                self._note(step)
            for step in steps:
                yield from self._rewritten(replace(step, metadata=instruction.metadata))
        else:
            yield from map(verbatim, self._followed(instruction, RULES[name], element))

    def _unfused(self, instruction: Instruction, name: str) -> Iterator[str]:
        result, type_ = instruction.operand.value, instruction.type
        if not name.startswith("reduce."):
            left, right, addend = instruction.operands
            yield f"{(term := next(self._names))} = fmul {left}, {right.value}"
            yield f"{result} = fadd {addend}, {term}"
            return
        carry, vector = instruction.operands[0].value, instruction.operands[1]
        for lane in range(vector.type.lanes):
            yield f"{(term := next(self._names))} = extractelement {vector}, i32 {lane}"
            following = result if lane + 1 == vector.type.lanes else next(self._names)
            yield f"{following} = {name.removeprefix('reduce.')} {type_} {carry}, {term}"
            carry = following

    def _followed(self, instruction: Instruction, rule: rules.Rule, element: Format) -> list[str]:
        type_, result = instruction.type, instruction.operand.value
        first, *rest = instruction.operands
        left, right = first, next((each for each in rest if each.type == type_), first)
        lines = []

        def call(chosen: rules.Rule, name: object, value: Operand, in_sum: bool = False) -> None:
            routine = self._routine(chosen, element, in_sum, type_)
            lines.append(f"{name} = call {type_} @{routine}({left}, {right}, {value})")

        if rule in rules.APPROXIMATED:
            wide = FLOATS[str(type_.element)]
            # A function of f32 is often worked out in f64, which its approximation need not match.
            wide = F32 if wide == F64 and self._narrows else wide
            # Nobody approximates in fewer than 16 bits.
            element = element if element.bits == 16 else wide
            call(rules.argument, moved := next(self._names), first)
            instruction = replace(instruction, operands=(Operand(type_, moved), *rest))
        elif instruction.opcode == "fsub":
            lines.append(f"{(negated := next(self._names))} = fneg {right}")
            right = Operand(type_, negated)
        plain = replace(instruction, result=next(self._names).name, flags=frozenset())
        lines.append(write_instruction(plain))
        values = [each.value for each in instruction.operands]
        in_sum = result in self._addends or element.is_narrow
        if rule is rules.total:
            # Only a sum has a start value or padding, which may change the sign of a zero.
            variable = all(isinstance(each, Local) for each in values)
            is_offset = any(n for each in instruction.operands for n in each.numbers)
            in_sum = variable or not (is_offset or self._products.isdisjoint(values))
        call(rule, result, plain.operand, in_sum)
        return lines

    def _routine(self, rule: rules.Rule, element: Format, in_sum: bool, type_: Type) -> str:
        """The name of a function that applies `rule` to each lane."""
        scalar = f"noise.{rule.__name__}.{element}.{int(in_sum)}"
        name = f"{scalar}.{type_.element}.{type_.lanes}"
        if scalar not in self.routines:
            self.routines[scalar] = _scalar(scalar, rule, element, in_sum)
        if name not in self.routines:
            self.routines[name] = _lanewise(name, scalar, type_)
        return name


@functools.cache
def _scalar(name: str, rule: rules.Rule, element: Format, in_sum: bool) -> str:
    builder = FunctionBuilder(ModuleBuilder(), name)
    values = Values(builder, {})
    numbers = (rules.A, rules.B, rules.R, rules.NOISE)
    values.variables = {each.name: Value("double", f"%{each.name}") for each in numbers}
    for place, switch in enumerate(rules.SWITCHES, 3):
        at = f"getelementptr (double, ptr @noise.control, i32 {place})"
        setting = builder.make("double", f"load double, ptr {at}")
        values.variables[switch.name] = builder.make("i1", f"fcmp one {setting}, 0.0")
    builder.do(f"ret {values.emit(rule(element, in_sum))}")
    head = f"define internal double @{name}(double %a, double %b, double %r) {{"
    lines = (each + _PREDICTABLE * (" = select " in each) for each in builder.lines[1:])
    return without_origins("\n".join([head, _PROLOGUE, *lines, "}"]))


def _lanewise(name: str, scalar: str, type_: Type) -> str:
    element, lane = type_.element, ".lane" * bool(type_.lanes)
    widen, narrow = ("bitcast", "bitcast") if element.bits == 64 else ("fpext", "fptrunc")
    # Few systems can round a double straight to half or bfloat.
    between, last = ("float", "fptrunc") if element.bits < 32 else (element, "bitcast")
    widened = "".join(f"  %{v}.wide = {widen} {element} %{v}{lane} to double\n" for v in "abr")
    moved = f"""{widened}\
  %wide = call double @{scalar}(double %a.wide, double %b.wide, double %r.wide)
  %between = {narrow} double %wide to {between}
  %moved = {last} {between} %between to {element}"""
    head = f"define internal {type_} @{name}({type_} %a, {type_} %b, {type_} %r) {{"
    if not type_.lanes:
        return f"{head}\n{moved}\n  ret {type_} %moved\n}}"
    lanes = "".join(f"  %{v}.lane = extractelement {type_} %{v}, i32 %i\n" for v in "abr")
    return f"""{head}
entry:
  br label %lane
lane:
  %i = phi i32 [ 0, %entry ], [ %next, %lane ]
  %before = phi {type_} [ %r, %entry ], [ %after, %lane ]
{lanes}{moved}
  %after = insertelement {type_} %before, {element} %moved, i32 %i
  %next = add i32 %i, 1
  %more = icmp ult i32 %next, {type_.lanes}
  br i1 %more, label %lane, label %done
done:
  ret {type_} %after
}}"""
