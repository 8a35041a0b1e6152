"""Reads of a tensor at another place than the right one, of which faults are made."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from kerneldbg.ir.nodes import Node, Read, index
from kerneldbg.ir.program import Tensor

# Each of these is tried on so many tensors at most, since a model may have hundreds.
MOST_TENSORS = 8


def flattened(indexes: Sequence[Node], tensor: Tensor) -> Node:
    flat = index(0)
    for at, axis in zip(indexes, tensor.axes, strict=True):
        flat = flat * axis.extent + (at - axis.start)
    return flat


def stored_at(flat: Node, tensor: Tensor) -> Read:
    """Beyond the last element, it is zero."""
    steps = (flat // max(math.prod(tensor.shape[n + 1 :]), 1) for n in range(len(tensor.axes)))
    return tensor[
        (
            (at % axis.extent if number else at) + axis.start
            for number, (at, axis) in enumerate(zip(steps, tensor.axes, strict=True))
        )
    ]


def moved(read: Read, number: int, tensor: Tensor, move: Callable[[Node], Node]) -> Read:
    indexes, start = list(read.indexes), tensor.axes[number].start
    indexes[number] = move(indexes[number] - start if start else indexes[number]) + start
    return replace(read, indexes=tuple(indexes))


def alone_then_together(names: Sequence[str]) -> list[Sequence[str]]:
    return [*([each] for each in names[:MOST_TENSORS]), *([names] if names[1:] else [])]
