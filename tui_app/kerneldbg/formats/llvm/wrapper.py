"""A module that our runner can launch, round a function from a file."""

import re
from collections.abc import Sequence

from kerneldbg.errors import NotRunnableError
from kerneldbg.formats.llvm.binding import Slot, bind
from kerneldbg.formats.llvm.dispatch import emit_dispatch, is_dispatch
from kerneldbg.formats.llvm.effects import Analysis
from kerneldbg.formats.llvm.isolate import isolated, private
from kerneldbg.formats.llvm.syntax import NAME, Entity, Function, definitions, find_type, signature
from kerneldbg.formats.source import ReadOptions
from kerneldbg.ir.loops import Buffer
from kerneldbg.ir.module import Launch, Module
from kerneldbg.ir.numbers import F64
from kerneldbg.lower.llvm.builder import FunctionBuilder, ModuleBuilder, Value, constant

SYMBOL = "launch"
# For each byte of its buffers. It only sizes samples and time limits.
BYTE_SECONDS = 1e-9
# What a call must repeat of a function's head.
_CONVENTION = re.compile(r"\b(?:\w+cc|cc ?\d+|zeroext|signext|inreg)\b")
# LLVM calls this to round to bfloat, and few systems have it.
_TO_BFLOAT = """define bfloat @__truncsfbf2(float %x) {
  %bits = bitcast float %x to i32
  %high = lshr i32 %bits, 16
  %odd = and i32 %high, 1
  %half = add i32 %odd, 32767
  %sum = add i32 %bits, %half
  %rounded = lshr i32 %sum, 16
  %quiet = or i32 %high, 64
  %nan = fcmp uno float %x, %x
  %wide = select i1 %nan, i32 %quiet, i32 %rounded
  %code = trunc i32 %wide to i16
  %result = bitcast i16 %code to bfloat
  ret bfloat %result
}
"""


def module_for(
    text: str, function: str, options: ReadOptions, like: Sequence[Buffer] = ()
) -> Module:
    """`like` are the inputs and outputs of another function, which this one is to take as its own.

    Raises NotRunnableError with the reason, and InputError for an `--arg` that cannot be right.
    """
    if function not in definitions(text):
        raise NotRunnableError(f"@{function} is not defined here")
    code, needed = isolated(text, function)
    callee, module = signature(needed[0]), ModuleBuilder()
    builder = FunctionBuilder(module, SYMBOL)
    like = [each for role in ("input", "output") for each in like if each.role == role]
    _reset_globals(builder, needed)
    if is_dispatch(callee):
        buffers = emit_dispatch(builder, text, callee, options.arguments, like)
    else:
        slots = bind(callee, Analysis(needed).effects(function), options.arguments, like)
        own = [s.input for s in slots if s.input] + [s.output for s in slots if s.output]
        _emit_call(builder, callee, slots, buffers := like or own)
    if "bfloat" in code and "@__truncsfbf2" not in code:
        module.functions.append(_TO_BFLOAT)
    # LLVM refuses a second declaration of an intrinsic.
    module.declarations = {
        each: None
        for each in module.declarations
        if not (found := re.search(r"@llvm\.[\w.]+\(", each)) or found[0] not in code
    }
    names = tuple(each.name for each in buffers)
    seconds = BYTE_SECONDS * sum(each.bytes for each in buffers)
    launch = Launch(SYMBOL, names[-1], names, (), (), (), seconds, threads=1)
    return Module(code + module.text(), tuple(buffers), (launch,))


def _emit_call(
    builder: FunctionBuilder, callee: Function, slots: list[Slot], buffers: Sequence[Buffer]
) -> None:
    pointers = {each: builder.fresh("ptr", each.name) for each in buffers}
    operands = [
        f"{slot.parameter.spelled} {_operand(builder, slot, pointers)}"
        for slot in slots
        if slot.parameter
    ]
    types = [each.type for each in callee.parameters] + ["..."] * callee.variadic
    call = (
        f"call {' '.join(_CONVENTION.findall(callee.head))} {callee.result} ({', '.join(types)}) "
        f"@{private(callee.name)}({', '.join(operands)})"
    )
    if callee.result == "void":
        builder.do(call)
    else:
        result = builder.make(callee.result, call)
        for number, slot in enumerate(each for each in slots if not each.parameter):
            if slot.layout and slot.output:
                part = result
                if callee.result.startswith("{"):
                    part = builder.make(slot.layout.type, f"extractvalue {result}, {number}")
                slot.layout.store(builder, part, pointers[slot.output])
    builder.do("ret void")
    builder.finish([str(each) for each in pointers.values()])


def _operand(builder: FunctionBuilder, slot: Slot, pointers: dict[Buffer, Value]) -> str:
    if layout := slot.layout:
        if slot.input:
            return layout.load(builder, pointers[slot.input]).name
        element, values = layout.element, slot.values or (0,)
        texts = [
            constant(F64, element.round(each)).name if element.is_float else str(each)
            for each in values
        ]
        if layout.type[0] not in "<[":
            return texts[0]
        scalar, lanes = layout.type[1:-1].partition("x")[2], texts * (layout.shape[0] // len(texts))
        return layout.type[0] + ", ".join(f"{scalar} {each}" for each in lanes) + layout.type[-1]
    if slot.input and slot.output:
        size = min(slot.input.bytes, slot.output.bytes)
        _copy(builder, pointers[slot.output], pointers[slot.input], str(size))
    buffer = slot.output or slot.input
    return pointers[buffer].name if buffer else "null"


def _reset_globals(builder: FunctionBuilder, needed: Sequence[Entity]) -> None:
    """Every call starts from the file's initial values, whatever ran before it."""
    for entity in needed:
        if found := re.match(rf"@{NAME}\s*=[\w\s]*?\bglobal\b", entity.text):
            rest = entity.text[found.end() :]
            type_, name = rest[slice(*find_type(rest))], private(entity.name)
            builder.module.declarations[f"@saved.{name} = private global {type_} undef"] = None
            builder.module.declarations[f"@ready.{name} = private global i1 false"] = None
            live, saved = Value("ptr", f"@{name}"), Value("ptr", f"@saved.{name}")
            ready = builder.make("i1", f"load i1, ptr @ready.{name}")
            source = builder.make("ptr", f"select {ready}, {saved}, {live}")
            target = builder.make("ptr", f"select {ready}, {live}, {saved}")
            size = f"ptrtoint (ptr getelementptr ({type_}, ptr null, i32 1) to i64)"
            _copy(builder, target, source, size)
            builder.do(f"store i1 true, ptr @ready.{name}")


def _copy(builder: FunctionBuilder, target: Value, source: Value, size: str) -> None:
    operands = target, source, Value("i64", size), Value("i1", "false")
    builder.call("void", "llvm.memcpy.p0.p0.i64", *operands)
