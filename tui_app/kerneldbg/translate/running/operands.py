"""Reads the lists in which an op mixes numbers and values, in custom or generic form."""

import math
import re
from collections.abc import Iterator, Sequence

from kerneldbg.errors import NotRunnableError
from kerneldbg.ir import nodes
from kerneldbg.ir.nodes import Node, index
from kerneldbg.mlir.operation import DYNAMIC, Operation
from kerneldbg.mlir.tokens import Group
from kerneldbg.mlir.types import Type
from kerneldbg.ops.positions import every
from kerneldbg.translate import windows
from kerneldbg.translate.running.machine import Machine
from kerneldbg.translate.running.values import Shaped, Value, scalar


def resolved(machine: Machine, items: windows.Mixed) -> list[Node]:
    return [index(n) if isinstance(n, int) else scalar(machine.value(n)) for n in items]


def listed(machine: Machine, group: Group | None) -> list[Node]:
    return resolved(machine, windows.written(group))


def mixed(numbers: Sequence[int | None], dynamic: Iterator[Value]) -> list[Node]:
    """`numbers`, with the next of `dynamic` for each that is not known."""
    return [scalar(next(dynamic)) if n is None or n == DYNAMIC else index(n) for n in numbers]


def require_row_major(declared: Type) -> None:
    """Memory that we lay out is dense, which a memref's type must allow."""
    layout = "".join(declared.parameters[:1]) if declared.kind == "memref" else ""
    strides = re.findall(r"-?\d+|\?", layout.partition("]")[0]) if "strided<" in layout else []
    sizes = declared.static_shape
    if layout.startswith(("affine_map", "#map")) or any(
        stride not in ("?", str(math.prod(sizes[axis + 1 :]))) and sizes[axis] != 1
        for axis, stride in enumerate(strides)
    ):
        raise NotRunnableError(f"the layout of {declared} is not row-major")


def slicing(machine: Machine, op: Operation) -> list[list[Node]]:
    """The offsets, sizes and strides of a subview or a slice."""
    return [resolved(machine, each) for each in windows.slicing(op)]


def window(machine: Machine, op: Operation, whole: Shaped) -> Shaped:
    """The part of `whole` that a subview or a slice names."""
    offsets, sizes, steps = slicing(machine, op)
    if machine.builder.keeps_poison:
        with machine.when(every([nodes.op("gt", n, 0) for n in sizes])):
            machine.require_inside(whole, offsets)
            lasts = zip(offsets, sizes, steps, strict=True)
            machine.require_inside(whole, [first + (n - 1) * step for first, n, step in lasts])
    return whole.window(offsets, sizes, steps)
