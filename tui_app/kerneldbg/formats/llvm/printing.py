"""The numbers that a function hands to `printf`, recorded as outputs just as MLIR's are."""

import re

from kerneldbg.formats.llvm.instructions import Instruction, Operand
from kerneldbg.formats.llvm.syntax import NAME, blank, closing, names
from kerneldbg.formats.mlir.running.interface import PRINTED, PRINTED_COUNT
from kerneldbg.formats.mlir.running.lowered_printing import RECORD, emit
from kerneldbg.ir.loops import Buffer
from kerneldbg.lower.llvm.builder import FunctionBuilder, Value

OUTPUTS = (PRINTED, PRINTED_COUNT)
_CALL = re.compile(r"(?<![-\w.$%])call [^@\n]*@printf(?=\()")
_NUMBER = re.compile(r"i\d+|float|double")


def _calls(code: str) -> list[tuple[slice, list[Operand]]]:
    """Where each call is, and its numbers. LLVM may turn one for "%c" alone into `putchar`."""
    characters = set(re.findall(rf'@({NAME}) =[^@\n]* c"%c\\00"', code))
    calls = []
    for found in _CALL.finditer(code):
        span = slice(found.start(), closing(code, found.end()))
        operands = Instruction.parse(code[span]).operands
        numbers = [each for each in operands if _NUMBER.fullmatch(each.type)]
        calls.append((span, [] if characters & set(names(code[span], "@")) else numbers))
    return calls


def prints(code: str) -> bool:
    return any(numbers for _, numbers in _calls(code))


def recorded(code: str, builder: FunctionBuilder, pointers: dict[Buffer, Value]) -> str:
    """The code with routines of ours in place of `printf`. `builder` goes on to call it."""
    builder.module.declarations[RECORD] = None
    for each in OUTPUTS:
        builder.do(f"store {pointers[each]}, ptr @{each.name}")
        zeros = Value("i8", "0"), Value("i64", str(each.bytes)), Value("i1", "false")
        builder.call("void", "llvm.memset.p0.i64", pointers[each], *zeros)
    for number, (span, numbers) in reversed([*enumerate(_calls(code))]):
        routine = FunctionBuilder(builder.module, f"printf.{number}")
        parameters = [routine.fresh(each.type, "number") for each in numbers]
        # A double would lose the low bits of a checksum.
        low = [routine.make("i32", f"trunc {p} to i32") for p in parameters if p.type == "i64"]
        emit(routine, "printf", [Value("ptr", "null"), *parameters, *low])
        routine.do("ret i32 0")
        routine.finish([*map(str, parameters)], "i32")
        call = f"call i32 @printf.{number}({', '.join(map(str, numbers))})"
        code = code[: span.start] + call + blank(code[span]) + code[span.stop :]
    return code
