import functools
import operator
from dataclasses import dataclass, replace

from kerneldbg.ir.indexes import Ranges, interval
from kerneldbg.ir.loops import Kernel
from kerneldbg.ir.nodes import Node, Read, op, transform
from kerneldbg.lower.base import Pass


@dataclass(frozen=True)
class GuardPadding(Pass):
    """Tests the index of each read that can reach its padding.

    A.pad(1)[i - 1]   ->   A[i - 1] if i - 1 >= 0 else 0
    """

    name = "guard-padding"

    def apply(self, kernel: Kernel) -> Kernel:
        return kernel.map_values(
            lambda value, ranges: transform(value, lambda node: _guarded(node, kernel, ranges))
        )


def _guarded(node: Node, kernel: Kernel, ranges: Ranges) -> Node:
    if not (isinstance(node, Read) and node.padding):
        return node
    tests = []
    for index, extent, margin in zip(
        node.indexes, kernel[node.tensor].shape, node.padding, strict=True
    ):
        low, high = interval(index, ranges)
        if margin and low < 0:
            tests.append(op("ge", index, 0))
        if margin and high >= extent:
            tests.append(op("lt", index, extent))
    return replace(node, padding=(), mask=functools.reduce(operator.and_, tests) if tests else None)
