"""`memrefCopy`, which MLIR's runtime provides for memrefs that are not contiguous."""

from kerneldbg.lower.llvm.builder import FunctionBuilder, Value
from kerneldbg.translate.running.memrefs import descriptor_fields, word_at

NAME = "memrefCopy"
# `sizes` points into a descriptor, whose strides follow `rank` places later.
_ROUTINE = """\
define internal void @copy_axes(
    i64 %bytes, ptr %from, ptr %to, ptr %sizes, ptr %to_sizes, i64 %rank, i64 %left) {
entry:
  %last = icmp eq i64 %left, 0
  br i1 %last, label %element, label %head
element:
  call void @llvm.memmove.p0.p0.i64(ptr %to, ptr %from, i64 %bytes, i1 false)
  ret void
head:
  %i = phi i64 [ 0, %entry ], [ %next, %body ]
  %size = load i64, ptr %sizes
  %more = icmp slt i64 %i, %size
  br i1 %more, label %body, label %done
body:
  %step = mul i64 %i, %bytes
  %strides = getelementptr i64, ptr %sizes, i64 %rank
  %to_strides = getelementptr i64, ptr %to_sizes, i64 %rank
  %row = call ptr @advanced(ptr %from, ptr %strides, i64 %step)
  %to_row = call ptr @advanced(ptr %to, ptr %to_strides, i64 %step)
  %inner = getelementptr i64, ptr %sizes, i64 1
  %to_inner = getelementptr i64, ptr %to_sizes, i64 1
  %fewer = sub i64 %left, 1
  call void @copy_axes(
    i64 %bytes, ptr %row, ptr %to_row, ptr %inner, ptr %to_inner, i64 %rank, i64 %fewer)
  %next = add i64 %i, 1
  br label %head
done:
  ret void
}
define internal ptr @advanced(ptr %data, ptr %field, i64 %bytes) {
  %count = load i64, ptr %field
  %distance = mul i64 %count, %bytes
  %place = getelementptr i8, ptr %data, i64 %distance
  ret ptr %place
}"""
_MEMMOVE = "declare void @llvm.memmove.p0.p0.i64(ptr, ptr, i64, i1)"


def emit(builder: FunctionBuilder, size: Value, source: Value, target: Value) -> None:
    """`source` and `target` are the addresses of unranked memrefs."""
    builder.module.declarations |= dict.fromkeys([_ROUTINE, _MEMMOVE])
    starts, sizes = [], []
    for memref in (source, target):
        descriptor = builder.make("ptr", f"load ptr, {word_at(builder, memref, 1)}")
        data, offset, own_sizes = descriptor_fields(builder, descriptor)
        starts.append(builder.make("ptr", f"call ptr @advanced({data}, {offset}, {size})"))
        sizes.append(own_sizes)
    rank = builder.make("i64", f"load i64, {source}")
    builder.do(f"call void @copy_axes({', '.join(map(str, [size, *starts, *sizes, rank, rank]))})")
