"""The value of `llvm.mlir.constant`, as LLVM IR spells it."""

from collections.abc import Iterator, Sequence
from itertools import cycle

from kerneldbg.ir.numbers import FORMATS
from kerneldbg.lower.llvm.builder import constant
from kerneldbg.translate.llvm_dialect.types import Type

_HALF_PREFIXES = {"f16": "0xH", "bf16": "0xR"}


def spell(values: Sequence[float], type_: Type) -> str:
    """`values` are in row-major order. One stands for all."""
    if type_.members and all(repr(each) in ("0", "0.0") for each in values):
        return "zeroinitializer"
    return _spell(cycle(values), type_)


def _spell(values: Iterator[float], type_: Type) -> str:
    if type_.kind in ("vector", "array"):
        member = type_.members[0]
        inner = ", ".join(f"{member.llvm} {_spell(values, member)}" for _ in range(type_.count))
        return f"<{inner}>" if type_.kind == "vector" else f"[{inner}]"
    if type_.kind != "float":
        return str(int(next(values)))
    number = FORMATS[type_.mlir]
    if number.is_narrow:
        return f"{_HALF_PREFIXES[number.name]}{number.encode(next(values)):04X}"
    return constant(number, next(values)).name
