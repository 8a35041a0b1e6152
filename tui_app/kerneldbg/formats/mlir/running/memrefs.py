"""How we lay out a memref. One of vectors has the vectors' axes after its own."""

from collections.abc import Sequence
from dataclasses import replace

from kerneldbg.formats.mlir.running.values import Shaped
from kerneldbg.formats.mlir.scalars import format_of
from kerneldbg.formats.mlir.types import Type
from kerneldbg.ir.nodes import Node, index


def padded(lanes: Sequence[int]) -> list[int]:
    """LLVM rounds the memory of a vector up to a power of two."""
    return [*lanes[:-1], *(1 << (each - 1).bit_length() for each in lanes[-1:])]


def laid_out(declared: Type, base: str, sizes: Sequence[Node]) -> Shaped:
    """Row-major, from the start of `base`."""
    assert declared.element
    lanes = [each or 0 for each in declared.element.shape]
    view = Shaped.dense(format_of(declared.element), base, [*sizes, *padded(lanes)])
    return replace(view, sizes=(*sizes, *map(index, lanes)), mutable=True)
