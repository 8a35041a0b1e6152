"""A module that our runner can launch, round a function from a file."""

import re
from collections.abc import Collection, Sequence

from kerneldbg.errors import NotRunnableError
from kerneldbg.formats import memory
from kerneldbg.formats.llvm import printing, variables
from kerneldbg.formats.llvm.binding import Slot, bind
from kerneldbg.formats.llvm.dispatch import emit_dispatch, is_dispatch
from kerneldbg.formats.llvm.effects import Analysis
from kerneldbg.formats.llvm.isolate import isolated, private
from kerneldbg.formats.llvm.syntax import NAME, Entity, Function, definitions, signature
from kerneldbg.formats.prints import PRINTED, PRINTF_OUTPUTS
from kerneldbg.formats.source import ReadOptions
from kerneldbg.ir.loops import Buffer
from kerneldbg.ir.module import Launch, Module
from kerneldbg.lower.llvm.builder import FunctionBuilder, ModuleBuilder, Value

SYMBOL = "launch"
# For each byte of its buffers. It only sizes samples and time limits.
BYTE_SECONDS = 1e-9
# What a call must repeat of a function's head.
_CONVENTION = re.compile(r"\b(?:\w+cc|cc ?\d+|zeroext|signext|inreg)\b")
_EMPTIED = re.compile(rf"\{{\s*(?:{NAME}:\s*)?unreachable\s*\}}")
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
    shared = variables.standing_for(text, like)
    code, needed = isolated(text, function, [*dict.fromkeys(shared.values())])
    callee = signature(needed[0])
    if not callee.is_visible and _EMPTIED.fullmatch(callee.body):
        raise NotRunnableError(f"nothing calls @{function} any more, so LLVM has emptied it")
    module = ModuleBuilder()
    builder = FunctionBuilder(module, SYMBOL)
    like = [each for role in ("input", "output") for each in like if each.role == role]
    if is_dispatch(callee):
        variables.enter(builder, needed, {})
        buffers = emit_dispatch(builder, text, callee, options.arguments, like)
    else:
        code, buffers = _emit_plain(builder, code, needed, options, like, shared)
    _link(module, code)
    names = tuple(each.name for each in buffers)
    seconds = BYTE_SECONDS * sum(each.bytes for each in buffers)
    launch = Launch(SYMBOL, names[-1], names, (), (), (), seconds, threads=1)
    return Module(code + module.text(), tuple(buffers), (launch,))


def _link(module: ModuleBuilder, code: str) -> None:
    """Adds the routine that `code` may need, and drops the intrinsics that it declares itself."""
    if "bfloat" in code and "@__truncsfbf2" not in code:
        module.functions.append(_TO_BFLOAT)
    for declaration in [*module.declarations]:
        intrinsic = re.search(r"@llvm\.[\w.]+\(", declaration)
        if intrinsic and intrinsic[0] in code:
            del module.declarations[declaration]


def _emit_plain(
    builder: FunctionBuilder,
    code: str,
    needed: Sequence[Entity],
    options: ReadOptions,
    like: Sequence[Buffer],
    shared: Collection[Buffer],
) -> tuple[str, list[Buffer]]:
    """Returns the code as the wrapper needs it, and the wrapper's parameters."""
    callee = signature(needed[0])
    analysis = Analysis(needed)
    passed = [each for each in like if each not in (*shared, *PRINTF_OUTPUTS)]
    slots = bind(callee, analysis.effects(callee.name), options.arguments, passed)
    own = [each for slot in slots for each in (slot.input, slot.output) if each]
    own += variables.shared(callee, needed, analysis)
    if printing.prints_numbers(code):
        own += PRINTF_OUTPUTS
    buffers = [*like] or sorted(own, key=lambda each: each.role)
    if not any(each.role == "output" for each in buffers):
        raise NotRunnableError(
            f"@{callee.name} returns nothing and writes to no buffer; "
            "--arg NAME=out:f32[256] marks a pointer as an output"
        )
    pointers = {each: builder.fresh("ptr", each.name) for each in buffers}
    if PRINTED in pointers:
        code = printing.recorded(code, builder, pointers)
    variables.enter(builder, needed, pointers)
    _emit_call(builder, callee, slots, pointers)
    variables.leave(builder, needed, pointers)
    builder.do("ret void")
    builder.finish([str(each) for each in pointers.values()])
    return code, buffers


def _emit_call(
    builder: FunctionBuilder, callee: Function, slots: list[Slot], pointers: dict[Buffer, Value]
) -> None:
    operands = [
        f"{slot.parameter.spelled} {_operand(builder, slot, pointers)}"
        for slot in slots
        if slot.parameter
    ]
    types = [each.type for each in callee.parameters]
    if callee.variadic:
        types.append("...")
    call = (
        f"call {' '.join(_CONVENTION.findall(callee.head))} {callee.result} ({', '.join(types)}) "
        f"@{private(callee.name)}({', '.join(operands)})"
    )
    if callee.result == "void":
        builder.do(call)
        return
    result = builder.make(callee.result, call)
    for number, slot in enumerate(each for each in slots if not each.parameter):
        if slot.layout and slot.output:
            part = result
            if callee.result.startswith("{"):
                part = builder.make(slot.layout.type, f"extractvalue {result}, {number}")
            slot.layout.store(builder, part, pointers[slot.output])


def _operand(builder: FunctionBuilder, slot: Slot, pointers: dict[Buffer, Value]) -> str:
    if slot.layout and slot.input:
        return slot.layout.load(builder, pointers[slot.input]).name
    if slot.layout:
        return slot.layout.constant(slot.values or (0,))
    if slot.input and slot.output:
        size = min(slot.input.bytes, slot.output.bytes)
        memory.copy(builder, pointers[slot.output], pointers[slot.input], size)
    buffer = slot.output or slot.input
    return pointers[buffer].name if buffer else "null"
