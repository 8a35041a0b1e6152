"""MLIR's print routines for the LLVM dialect. They record what they would print."""

from kerneldbg.errors import NotRunnableError
from kerneldbg.ir.nodes import cast
from kerneldbg.ir.numbers import BF16, F16, F64
from kerneldbg.lower.llvm.builder import FunctionBuilder, Value
from kerneldbg.translate import prints
from kerneldbg.translate.llvm_dialect.instructions import computed
from kerneldbg.translate.llvm_dialect.types import parse_type
from kerneldbg.translate.running.memrefs import descriptor_fields
from kerneldbg.translate.running.printing import C_INTERFACE

_PUNCTUATION = ("printNewline", "printOpen", "printClose", "printComma", "printString")
_ELEMENTS = {"F16": "half", "BF16": "bfloat", "F32": "float", "F64": "double", "Ind": "i64"} | {
    f"I{bits}": f"i{bits}" for bits in (8, 16, 32, 64)
}
# These take the bits of a number.
HALVES = {"printF16": F16, "printBF16": BF16}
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


def emit(builder: FunctionBuilder, name: str, args: list[Value]) -> None:
    if name.startswith(C_INTERFACE):
        name = name.removeprefix(C_INTERFACE)
        if name.removeprefix("printMemref") in _ELEMENTS:
            memref = builder.make("{ i64, ptr }", f"load {{ i64, ptr }}, {args[0]}")
            fields = enumerate(("i64", "ptr"))
            args = [builder.make(type_, f"extractvalue {memref}, {n}") for n, type_ in fields]
    if name == "printf":
        prints.record_printf(builder, args)
    elif name in ("printI64", "printU64"):
        prints.record_integer(builder, args[0])
    elif name in ("printF32", "printF64"):
        prints.record(builder, args[0])
    elif name in HALVES:
        bits = [(args[0], HALVES[name])]
        number = computed(builder, lambda each: cast(each, F64), bits, parse_type("f64"))
        prints.record(builder, number)
    elif type_ := _ELEMENTS.get(name.removeprefix("printMemref")):
        _record_memref(builder, type_, *args)
    elif name not in _PUNCTUATION:
        raise NotRunnableError(f"we have no routine {name}")


def _record_memref(builder: FunctionBuilder, type_: str, rank: Value, descriptor: Value) -> None:
    builder.module.declarations[_axes_routine(type_)] = None
    data, offset, sizes = descriptor_fields(builder, descriptor)
    skipped = builder.make("i64", f"load i64, {offset}")
    first = builder.make("ptr", f"getelementptr {type_}, {data}, {skipped}")
    builder.do(f"call void @record_{type_}({first}, {sizes}, {rank}, {rank})")


def _axes_routine(type_: str) -> str:
    if type_.startswith("i"):
        widen = "bitcast" if type_ == "i64" else "sext"
        return _RECORD_AXES.format(type=type_, widen=widen, wide="i64", record="record_integer")
    widen = prints.widening(type_)
    return _RECORD_AXES.format(type=type_, widen=widen, wide="double", record="record")
