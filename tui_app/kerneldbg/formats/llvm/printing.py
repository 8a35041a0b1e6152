"""The numbers that a function hands to `printf`, recorded as its outputs."""

import re

from kerneldbg.formats import prints
from kerneldbg.formats.llvm.instructions import Instruction, Operand
from kerneldbg.formats.llvm.syntax import NAME, blank, closing, names
from kerneldbg.ir.loops import Buffer
from kerneldbg.lower.llvm.builder import FunctionBuilder, Value

_CALL = re.compile(r"(?<![-\w.$%])call [^@\n]*@printf(?=\()")


def _calls(code: str) -> list[tuple[slice, list[Operand]]]:
    """Where each call is, and its numbers. LLVM may turn one for "%c" alone into `putchar`."""
    characters = set(re.findall(rf'@({NAME}) =[^@\n]* c"%c\\00"', code))
    calls = []
    for found in _CALL.finditer(code):
        span = slice(found.start(), closing(code, found.end()))
        operands = Instruction.parse(code[span]).operands
        numbers = [each for each in operands if prints.is_number(each.type)]
        calls.append((span, [] if characters & set(names(code[span], "@")) else numbers))
    return calls


def prints_numbers(code: str) -> bool:
    return any(numbers for _, numbers in _calls(code))


def recorded(code: str, builder: FunctionBuilder, pointers: dict[Buffer, Value]) -> str:
    """The code with routines of ours in place of `printf`. `builder` goes on to call it."""
    prints.start(builder, {each: pointers[each] for each in prints.PRINTF_OUTPUTS})
    for number, (span, numbers) in reversed([*enumerate(_calls(code))]):
        routine = FunctionBuilder(builder.module, f"printf.{number}")
        parameters = [routine.fresh(each.type, "number") for each in numbers]
        prints.record_printf(routine, parameters)
        routine.do("ret i32 0")
        routine.finish([*map(str, parameters)], "i32")
        call = f"call i32 @printf.{number}({', '.join(map(str, numbers))})"
        code = code[: span.start] + call + blank(code[span]) + code[span.stop :]
    return code
