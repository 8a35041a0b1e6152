"""The numbers that a function hands to `printf`, recorded as its outputs."""

from collections.abc import Iterator
from dataclasses import replace

from kerneldbg.ir.buffer import Buffer
from kerneldbg.llvm.model import Instruction
from kerneldbg.llvm.types import I32, FunctionType
from kerneldbg.llvm.values import Characters, Global, Operand
from kerneldbg.lower.llvm.builder import FunctionBuilder, Value
from kerneldbg.translate import prints
from kerneldbg.translate.llvm.isolate import Isolated


def _is_printf(instruction: Instruction, code: Isolated) -> bool:
    return instruction.callee == "printf" and "printf" in code.external


def _numbers(call: Instruction, code: Isolated) -> tuple[Operand, ...]:
    """LLVM may turn a call for "%c" alone into `putchar`, so that has none."""
    for part in call.walk():
        text = isinstance(part.value, Global) and code.module.globals.get(part.value.name)
        if text and text.initialiser and text.initialiser.value == Characters("%c\0"):
            return ()
    return tuple(each for each in call.operands if prints.is_number(str(each.type)))


def prints_numbers(code: Isolated) -> bool:
    instructions = (i for each in code.module.functions.values() for i in each.instructions)
    return any(_is_printf(each, code) and _numbers(each, code) for each in instructions)


def recorded(code: Isolated, builder: FunctionBuilder, pointers: dict[Buffer, Value]) -> Isolated:
    """The code with routines of ours in place of `printf`. `builder` goes on to call it."""
    prints.start(builder, {each: pointers[each] for each in prints.PRINTF_OUTPUTS})
    routines: list[str] = []

    def redirected(call: Instruction) -> Iterator[Instruction]:
        if _is_printf(call, code) and call.type == I32:
            numbers = _numbers(call, code)
            routines.append(name := f"kd.printf.{len(routines)}")
            routine = FunctionBuilder(builder.module, name)
            parameters = [routine.fresh(str(each.type), "number") for each in numbers]
            prints.record_printf(routine, parameters)
            routine.do("ret i32 0")
            routine.finish([*map(str, parameters)], "i32")
            type_ = FunctionType(I32, tuple(each.type for each in numbers))
            call = replace(call, operands=numbers, target=Operand(type_, Global(name)))
        yield call

    functions = [each.rewritten(redirected) for each in code.module.definitions.values()]
    return Isolated(code.module.adding(*functions), code.external.union(routines))
