"""Copying, filling and measuring memory, in the LLVM IR that we write round foreign code."""

from kerneldbg.lower.llvm.builder import FunctionBuilder, Value

_NOT_VOLATILE = Value("i1", "false")


def size_of(type_: str) -> str:
    """A constant of type i64, so that LLVM and not we decide the padding."""
    return f"ptrtoint (ptr getelementptr ({type_}, ptr null, i32 1) to i64)"


def copy(builder: FunctionBuilder, target: Value, source: Value, size: int | str) -> None:
    """`size` is a number of bytes, or the name of an i64. The two may overlap."""
    count = Value("i64", str(size))
    builder.call("void", "llvm.memmove.p0.p0.i64", target, source, count, _NOT_VOLATILE)


def fill(builder: FunctionBuilder, target: Value, byte: int, size: Value) -> None:
    value = Value("i8", str(byte))
    builder.call("void", f"llvm.memset.p0.{size.type}", target, value, size, _NOT_VOLATILE)
