"""How we lay out a memref. One of vectors has the vectors' axes after its own."""

from collections.abc import Sequence
from dataclasses import replace

from kerneldbg.errors import InvalidError
from kerneldbg.ir.nodes import Node, index
from kerneldbg.lower.llvm.builder import FunctionBuilder, Value
from kerneldbg.mlir.types import Type
from kerneldbg.translate.running.values import Shaped
from kerneldbg.translate.scalars import format_of


def padded(lanes: Sequence[int]) -> list[int]:
    """LLVM rounds the memory of a vector up to a power of two."""
    return [*lanes[:-1], *(1 << (each - 1).bit_length() for each in lanes[-1:])]


def laid_out(declared: Type, base: str, sizes: Sequence[Node]) -> Shaped:
    """Row-major, from the start of `base`."""
    if not declared.element:
        raise InvalidError(f"{declared} is not a ranked memref")
    lanes = declared.element.static_shape
    view = Shaped.dense(format_of(declared.element), base, [*sizes, *padded(lanes)])
    return replace(view, sizes=(*sizes, *map(index, lanes)), mutable=True)


def word_at(builder: FunctionBuilder, record: Value, number: int) -> Value:
    return builder.make("ptr", f"getelementptr i64, {record}, i64 {number}")


def descriptor_fields(builder: FunctionBuilder, descriptor: Value) -> tuple[Value, Value, Value]:
    """Of a descriptor in memory: its data, and the addresses of its offset and of its sizes."""
    data = builder.make("ptr", f"load ptr, {word_at(builder, descriptor, 1)}")
    return data, word_at(builder, descriptor, 2), word_at(builder, descriptor, 3)
