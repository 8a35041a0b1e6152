"""MLIR's print routines for the LLVM dialect. They record numbers just as `printing` does."""

from kerneldbg.errors import NotRunnableError
from kerneldbg.formats.mlir.running.interface import MOST_PRINTED, PRINTED, PRINTED_COUNT
from kerneldbg.formats.mlir.running.machine import Machine
from kerneldbg.formats.mlir.running.values import shaped
from kerneldbg.lower.llvm.builder import FunctionBuilder, Value

_PUNCTUATION = ("printNewline", "printOpen", "printClose", "printComma", "printString", "puts")
_NUMBERS = ("printF32", "printF64", "printI64", "printU64")
_ELEMENTS = {"F32": "float", "F64": "double", "I32": "i32", "I64": "i64", "Ind": "i64"}
_RECORD = f"""\
@printed = internal global ptr null
@printed_count = internal global ptr null
define internal void @record(double %number) {{
  %numbers = load ptr, ptr @printed
  %counter = load ptr, ptr @printed_count
  %count = load i64, ptr %counter
  %position = urem i64 %count, {MOST_PRINTED}
  %place = getelementptr double, ptr %numbers, i64 %position
  %old = load double, ptr %place
  %new = fadd double %old, %number
  store double %new, ptr %place
  %next = add i64 %count, 1
  store i64 %next, ptr %counter
  ret void
}}"""
# `sizes` points into a descriptor, whose strides follow `rank` places later.
_RECORD_AXES = """\
define internal void @record_{type}(ptr %data, ptr %sizes, i64 %rank, i64 %left) {{
entry:
  %last = icmp eq i64 %left, 0
  br i1 %last, label %element, label %head
element:
  %value = load {type}, ptr %data
  %number = {widen} {type} %value to double
  call void @record(double %number)
  ret void
head:
  %i = phi i64 [ 0, %entry ], [ %next, %body ]
  %size = load i64, ptr %sizes
  %more = icmp slt i64 %i, %size
  br i1 %more, label %body, label %done
body:
  %strides = getelementptr i64, ptr %sizes, i64 %rank
  %stride = load i64, ptr %strides
  %offset = mul i64 %i, %stride
  %row = getelementptr {type}, ptr %data, i64 %offset
  %inner = getelementptr i64, ptr %sizes, i64 1
  %fewer = sub i64 %left, 1
  call void @record_{type}(ptr %row, ptr %inner, i64 %rank, i64 %fewer)
  %next = add i64 %i, 1
  br label %head
done:
  ret void
}}"""


def connect(machine: Machine) -> None:
    """Tells the routines where the outputs are."""
    machine.builder.module.declarations[_RECORD] = None
    for name in (PRINTED.name, PRINTED_COUNT.name):
        machine.builder.do(
            f"store {machine.pointer(shaped(machine.state[name]).base)}, ptr @{name}"
        )


def emit(builder: FunctionBuilder, name: str, args: list[Value]) -> None:
    if name in (*_NUMBERS, "printf"):
        for value in args[name == "printf" :]:
            value = Value("i32", "0") if value.type == "ptr" else value
            how = "uitofp" if name == "printU64" else _widening(value.type)
            builder.do(f"call void @record({builder.make('double', f'{how} {value} to double')})")
    elif type_ := _ELEMENTS.get(name.removeprefix("printMemref")):
        builder.module.declarations[_RECORD_AXES.format(type=type_, widen=_widening(type_))] = None
        rank, descriptor = args
        data, offset, sizes = (
            builder.make("ptr", f"getelementptr i64, {descriptor}, i64 {n}") for n in (1, 2, 3)
        )
        data, offset = (
            builder.make("ptr", f"load ptr, {data}"),
            builder.make("i64", f"load i64, {offset}"),
        )
        first = builder.make("ptr", f"getelementptr {type_}, {data}, {offset}")
        builder.do(f"call void @record_{type_}({first}, {sizes}, {rank}, {rank})")
    elif name not in _PUNCTUATION:
        raise NotRunnableError(f"we have no routine {name}")


def _widening(type_: str) -> str:
    return "sitofp" if type_[0] == "i" else "bitcast" if type_ == "double" else "fpext"
