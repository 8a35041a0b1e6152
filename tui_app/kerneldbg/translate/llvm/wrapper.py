"""A module that our runner can launch, round a function from a file."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from kerneldbg.errors import NotRunnableError, Suggestion
from kerneldbg.ir.buffer import Buffer
from kerneldbg.ir.module import Launch, Module
from kerneldbg.ir.signature import Packing, Port
from kerneldbg.llvm import model
from kerneldbg.llvm.model import Function, Parameter
from kerneldbg.llvm.parser import parse
from kerneldbg.llvm.tokens import symbols
from kerneldbg.llvm.types import VOID, FloatType, StructType
from kerneldbg.llvm.values import Attributes
from kerneldbg.llvm.vocabulary import is_convention
from kerneldbg.lower.llvm.builder import FunctionBuilder, ModuleBuilder, Value
from kerneldbg.translate import memory
from kerneldbg.translate.arguments import Argument
from kerneldbg.translate.llvm import printing, variables
from kerneldbg.translate.llvm.binding import EXAMPLE, Slot, bind
from kerneldbg.translate.llvm.conventions import Convention, convention_of
from kerneldbg.translate.llvm.effects import Analysis
from kerneldbg.translate.llvm.isolate import Isolated, isolated, private
from kerneldbg.translate.llvm.upgrade import PASSING
from kerneldbg.translate.prints import PRINTED, PRINTF_OUTPUTS

SYMBOL = "launch"
# For each byte of its buffers. It only sizes samples and time limits.
BYTE_SECONDS = 1e-9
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
    source: str | model.Module,
    function: str,
    arguments: Sequence[Argument] = (),
    like: Sequence[Buffer] = (),
    convention: Convention | None = None,
) -> Module:
    """`like` are the inputs and outputs of another function, which this one is to take as its own.

    Raises NotRunnableError with the reason, and InputError for an `--arg` that cannot be right.
    """
    whole = parse(source) if isinstance(source, str) else source
    if not ((original := whole.functions.get(function)) and original.is_definition):
        raise NotRunnableError(f"@{function} is not defined here")
    if convention := convention or convention_of(original):
        whole = convention.complete(whole)
    shared = variables.standing_for(whole, like)
    code = isolated(whole, [function, *shared.values()])
    callee = code.module.functions[function]
    if not original.is_visible and [i.opcode for i in callee.instructions] == ["unreachable"]:
        raise NotRunnableError(f"nothing calls @{function} any more, so LLVM has emptied it")
    module = ModuleBuilder()
    builder = FunctionBuilder(module, SYMBOL)
    like = [each for role in ("input", "output") for each in like if each.role == role]
    if convention:
        variables.enter(builder, code.module, {})
        buffers = convention.emit(builder, whole, callee, arguments, like)
    else:
        code, buffers = _emit_plain(builder, code, callee, arguments, like, shared)
    _link(module, code)
    names = tuple(each.name for each in buffers)
    seconds = BYTE_SECONDS * sum(each.bytes for each in buffers)
    launch = Launch(SYMBOL, names[-1], names, (), (), (), seconds, threads=1)
    ports = (replace(Port.of(each, raw=True), packing=Packing.of(each.type)) for each in buffers)
    layouts = tuple(each for each in ports if convention and each.packing)
    return Module(code.text() + module.text(), tuple(buffers), (launch,), layouts=layouts)


def _link(module: ModuleBuilder, code: Isolated) -> None:
    """Adds the routine that `code` may need, and drops the intrinsics that it declares itself."""
    instructions = (i for each in code.module.functions.values() for i in each.instructions)
    types = (t for i in instructions for t in (i.type, *(each.type for each in i.operands)))
    if "__truncsfbf2" not in code.external and FloatType("bfloat") in (t.element for t in types):
        module.functions.append(_TO_BFLOAT)
    for declaration in [*module.declarations]:
        if next(symbols(declaration)) in code.external.intersection(code.module.functions):
            del module.declarations[declaration]


def _emit_plain(
    builder: FunctionBuilder,
    code: Isolated,
    callee: Function,
    arguments: Sequence[Argument],
    like: Sequence[Buffer],
    shared: Collection[Buffer],
) -> tuple[Isolated, list[Buffer]]:
    """Returns the code as the wrapper needs it, and the wrapper's parameters."""
    analysis = Analysis(code.module)
    passed = [each for each in like if each not in (*shared, *PRINTF_OUTPUTS)]
    slots = bind(callee, analysis.effects(callee.name), arguments, passed)
    own = [each for slot in slots for each in (slot.input, slot.output) if each]
    own += variables.shared(callee, code.module, analysis)
    if printing.prints_numbers(code):
        own += PRINTF_OUTPUTS
    buffers = [*like] or sorted(own, key=lambda each: each.role)
    if not any(each.role == "output" for each in buffers):
        raise NotRunnableError(
            f"@{callee.name} returns nothing and writes to no buffer; "
            f"--arg NAME=out:{EXAMPLE} marks a pointer as an output"
        ).suggesting(Suggestion("arg"))
    pointers = {each: builder.fresh("ptr", each.name) for each in buffers}
    if PRINTED in pointers:
        code = printing.recorded(code, builder, pointers)
    variables.enter(builder, code.module, pointers)
    _emit_call(builder, callee, slots, pointers)
    variables.leave(builder, code.module, pointers)
    builder.do("ret void")
    builder.finish([str(each) for each in pointers.values()])
    return code, buffers


def _emit_call(
    builder: FunctionBuilder, callee: Function, slots: list[Slot], pointers: dict[Buffer, Value]
) -> None:
    operands = [
        f"{_passed(slot.parameter)} {_operand(builder, slot, pointers)}"
        for slot in slots
        if slot.parameter
    ]
    convention = Attributes(each for each in callee.qualifiers if is_convention(each.name))
    call = (
        f"call {convention} {callee.return_attributes.only(PASSING)} {callee.type} "
        f"@{private(callee.name)}({', '.join(operands)})"
    )
    if callee.result == VOID:
        builder.do(call)
        return
    result = builder.make(str(callee.result), call)
    for number, slot in enumerate(each for each in slots if not each.parameter):
        if slot.layout and slot.output:
            part = result
            if isinstance(callee.result, StructType):
                part = builder.make(str(slot.layout.type), f"extractvalue {result}, {number}")
            slot.layout.store(builder, part, pointers[slot.output])


def _passed(parameter: Parameter) -> str:
    """The call makes none of the function's promises, since we give it inputs that break them."""
    attributes = parameter.attributes
    names = PASSING | {"align"} if attributes.has("byval") else PASSING
    return f"{parameter.type} {attributes.only(names)}"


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
