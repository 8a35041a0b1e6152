"""The numbers that a function prints, which are outputs like any other.

MLIR at every level and LLVM IR record them through these routines, so any two can be compared.
"""

import re
from collections.abc import Mapping, Sequence

from kerneldbg.ir.buffer import Buffer
from kerneldbg.ir.numbers import F64, I64
from kerneldbg.lower.llvm.builder import FunctionBuilder, Value
from kerneldbg.translate import memory

MOST_PRINTED = 4096
PRINTED = Buffer("printed", F64, (MOST_PRINTED,), "output")
# Apart from the floats, since these must agree exactly.
PRINTED_INTEGERS = Buffer("printed_integers", I64, (MOST_PRINTED,), "output")
PRINTED_COUNT = Buffer("printed_count", I64, (), "output")
OUTPUTS = (PRINTED, PRINTED_INTEGERS, PRINTED_COUNT)
PRINTF_OUTPUTS = (PRINTED, PRINTED_COUNT)

_NUMBER = re.compile(r"i\d+|float|double")
# Past the end of the buffer, numbers are added to those at its start, so that all count.
_APPEND = """\
define internal void @{name}({type} %number) {{
  %numbers = load ptr, ptr @{output}
  %counter = load ptr, ptr @printed_count
  %count = load i64, ptr %counter
  %position = urem i64 %count, {most}
  %place = getelementptr {type}, ptr %numbers, i64 %position
  %old = load {type}, ptr %place
  %new = {add} {type} %old, %number
  store {type} %new, ptr %place
  %next = add i64 %count, 1
  store i64 %next, ptr %counter
  ret void
}}"""
_ROUTINES = {
    PRINTED: {"name": "record", "type": "double", "add": "fadd"},
    PRINTED_INTEGERS: {"name": "record_integer", "type": "i64", "add": "add"},
}


def start(builder: FunctionBuilder, pointers: Mapping[Buffer, Value]) -> None:
    """Clears these outputs, and tells the routines where they are."""
    declarations = builder.module.declarations
    for output, pointer in pointers.items():
        declarations[f"@{output.name} = internal global ptr null"] = None
        if words := _ROUTINES.get(output):
            declarations[_APPEND.format(output=output.name, most=MOST_PRINTED, **words)] = None
        builder.do(f"store {pointer}, ptr @{output.name}")
        memory.fill(builder, pointer, 0, Value("i64", str(output.bytes)))


def is_number(type_: str) -> bool:
    return bool(_NUMBER.fullmatch(type_))


def widening(type_: str) -> str:
    """The instruction that makes a double of it."""
    if type_.startswith("i"):
        return "sitofp"
    return "bitcast" if type_ == "double" else "fpext"


def record(builder: FunctionBuilder, number: Value) -> None:
    double = builder.make("double", f"{widening(number.type)} {number} to double")
    builder.do(f"call void @record({double})")


def record_integer(builder: FunctionBuilder, number: Value) -> None:
    builder.do(f"call void @record_integer({number})")


def record_printf(builder: FunctionBuilder, args: Sequence[Value]) -> None:
    """The numbers among `args`, then the low half of each i64, which a double would lose."""
    numbers = [each for each in args if is_number(each.type)]
    halves = [builder.make("i32", f"trunc {each} to i32") for each in numbers if each.type == "i64"]
    for number in (*numbers, *halves):
        record(builder, number)
