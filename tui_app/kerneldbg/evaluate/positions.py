"""Where elements lie. A position counts them in row-major order, through all calls."""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from kerneldbg.ir import indexes
from kerneldbg.ir.nodes import Node, Read
from kerneldbg.ir.ordering import Sort
from kerneldbg.ir.program import Tensor
from kerneldbg.native.shared import Array

Scope = Mapping[str, Array]


def coordinates(positions: Array, shape: Sequence[int]) -> list[Array]:
    """The call, then the offset on each axis."""
    offsets = []
    for extent in reversed(shape):
        positions, offset = np.divmod(positions, max(extent, 1))
        offsets.append(offset)
    return [positions, *reversed(offsets)]


def position(call: Array | int, offsets: Sequence[Array | int], shape: Sequence[int]) -> Array:
    places = zip((call, *offsets), range(len(shape) + 1), strict=True)
    # Smallest first, since they broadcast against each other.
    return np.asarray(sum(sorted((at * math.prod(shape[n:]) for at, n in places), key=np.size)))


def locate(
    read: Read, tensor: Tensor, scope: Scope, value: Callable[[Node, Scope], Array]
) -> tuple[list[Array], Array]:
    """The offsets of the nearest element to each one read, and whether it is that one.

    `value` evaluates an index that depends on data.
    """
    offsets, inside = [], np.ones((), bool)
    for index, axis in zip(read.indexes, tensor.axes, strict=True):
        offset = np.asarray(
            (indexes.evaluate if indexes.is_static(index) else value)(index, scope) - axis.start
        )
        if offset.size and (offset.min() < 0 or offset.max() >= axis.extent):
            inside = inside & (offset >= 0) & (offset < axis.extent)
            offset = offset.clip(0, axis.extent - 1)
        offsets.append(offset)
    return offsets, inside


def rows_of(tensor: Sort, positions: Array) -> tuple[Array, tuple[Array, Array]]:
    """The positions of each row that holds one of `positions`, and where those are among them."""
    axis = tensor.axis or 0
    length, stride = tensor.shape[axis], math.prod(tensor.shape[axis + 1 :])
    column = positions // max(stride, 1) % max(length, 1)
    starts, row = np.unique(positions - column * stride, return_inverse=True)
    return starts[:, np.newaxis] + stride * np.arange(length), (row, column)
