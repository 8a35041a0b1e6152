"""MLIR's print routines for the LLVM dialect. They record numbers just as `printing` does."""

from kerneldbg.errors import NotRunnableError
from kerneldbg.formats.mlir.llvm_dialect.instructions import computed
from kerneldbg.formats.mlir.llvm_dialect.types import parse_type
from kerneldbg.formats.mlir.running.interface import MOST_PRINTED, PRINTED, PRINTED_INTEGERS
from kerneldbg.formats.mlir.running.machine import Machine
from kerneldbg.formats.mlir.running.printing import C_INTERFACE, OUTPUTS
from kerneldbg.formats.mlir.running.values import shaped
from kerneldbg.ir.nodes import cast
from kerneldbg.ir.numbers import BF16, F16, F64
from kerneldbg.lower.llvm.builder import FunctionBuilder, Value

_PUNCTUATION = ("printNewline", "printOpen", "printClose", "printComma", "printString")
_ELEMENTS = {"F16": "half", "BF16": "bfloat", "F32": "float", "F64": "double", "Ind": "i64"} | {
    f"I{bits}": f"i{bits}" for bits in (8, 16, 32, 64)
}
# These take the bits of a number.
HALVES = {"printF16": F16, "printBF16": BF16}
_APPEND = """\
@{output} = internal global ptr null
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
RECORD = "@printed_count = internal global ptr null\n" + _APPEND.format(
    name="record", output=PRINTED.name, type="double", add="fadd", most=MOST_PRINTED
)
_RECORD_INTEGER = _APPEND.format(
    name="record_integer", output=PRINTED_INTEGERS.name, type="i64", add="add", most=MOST_PRINTED
)
# `sizes` points into a descriptor, whose strides follow `rank` places later.
_RECORD_AXES = """\
define internal void @record_{type}(ptr %data, ptr %sizes, i64 %rank, i64 %left) {{
entry:
  %last = icmp eq i64 %left, 0
  br i1 %last, label %element, label %head
element:
  %value = load {type}, ptr %data
  %number = {widen} {type} %value to {wide}
  call void @{record}({wide} %number)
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
    machine.builder.module.declarations |= dict.fromkeys([RECORD, _RECORD_INTEGER])
    for name in (each.name for each in OUTPUTS):
        machine.builder.do(
            f"store {machine.pointer(shaped(machine.state[name]).base)}, ptr @{name}"
        )


def emit(builder: FunctionBuilder, name: str, args: list[Value]) -> None:
    if name.startswith(C_INTERFACE):
        name = name.removeprefix(C_INTERFACE)
        if name.removeprefix("printMemref") in _ELEMENTS:
            memref = builder.make("{ i64, ptr }", f"load {{ i64, ptr }}, {args[0]}")
            fields = enumerate(("i64", "ptr"))
            args = [builder.make(type_, f"extractvalue {memref}, {n}") for n, type_ in fields]
    if name in ("printI64", "printU64"):
        builder.do(f"call void @record_integer({args[0]})")
    elif name in ("printF32", "printF64", "printf"):
        for value in args[name == "printf" :]:
            value = Value("i32", "0") if value.type == "ptr" else value
            how = _widening(value.type)
            builder.do(f"call void @record({builder.make('double', f'{how} {value} to double')})")
    elif name in HALVES:
        bits = [(args[0], HALVES[name])]
        number = computed(builder, lambda each: cast(each, F64), bits, parse_type("f64"))
        builder.do(f"call void @record({number})")
    elif type_ := _ELEMENTS.get(name.removeprefix("printMemref")):
        builder.module.declarations[_axes_routine(type_)] = None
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


def _axes_routine(type_: str) -> str:
    if type_[0] != "i":
        return _RECORD_AXES.format(
            type=type_, widen=_widening(type_), wide="double", record="record"
        )
    widen = "bitcast" if type_ == "i64" else "sext"
    return _RECORD_AXES.format(type=type_, widen=widen, wide="i64", record="record_integer")


def _widening(type_: str) -> str:
    return "sitofp" if type_[0] == "i" else "bitcast" if type_ == "double" else "fpext"
