"""Every position of some axes at once, at which most reads are views of memory and no gathers."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from kerneldbg.ir.indexes import Linear, is_static
from kerneldbg.ir.nodes import Axis, Read, Var
from kerneldbg.ir.program import Tensor
from kerneldbg.native.shared import Array

# A view is worth making of so many elements, if it takes one in so many of its tensor's.
FEWEST, SPARSEST = 1 << 10, 8


class Grid(dict[str, Array]):
    """A scope whose variables each run along an axis of their own. The first counts calls."""

    def __init__(self, axes: Sequence[Axis]) -> None:
        self.axes, self.shape = axes, tuple(each.extent for each in axes)
        offsets = zip(axes, np.indices(self.shape, sparse=True), strict=True)
        super().__init__({axis.name: at + axis.start for axis, at in offsets})

    def view(self, read: Read, tensor: Tensor, whole: Callable[[], Array]) -> Array | None:
        """Given `whole`, the tensor through all calls or for each. Whatever lies outside is 0."""
        if math.prod(self.shape) < FEWEST or not all(map(is_static, read.indexes)):
            return None
        # An inner variable hides an outer one of its name.
        numbers = {axis.name: number for number, axis in enumerate(self.axes)}
        steps = np.zeros((len(read.indexes), len(self.axes)), np.int64)
        firsts = []
        for row, index, axis in zip(steps, read.indexes, tensor.axes, strict=True):
            form = Linear.of(index)
            for atom, stride in form.strides.items():
                if not isinstance(atom, Var):
                    return None
                row[numbers[atom.name]] = stride
            firsts.append(form.constant - axis.start)
        first = np.array(firsts, np.int64) + steps @ [each.start for each in self.axes]
        reach = steps * (np.array(self.shape) - 1)
        before = np.maximum(-first - reach.clip(max=0).sum(1), 0)
        after = np.maximum(first + reach.clip(min=0).sum(1) + 1 - tensor.shape, 0)
        shape = np.where(steps.any(0), self.shape, 1).tolist()
        if math.prod((before + after + tensor.shape).tolist()) > SPARSEST * math.prod(shape):
            return None
        values = whole().reshape(-1, *tensor.shape)
        if before.any() or after.any():
            values = np.pad(values, [(0, 0), *zip(before, after, strict=True)])
        strides = [values.strides[0], *(np.array(values.strides[1:], np.int64) @ steps)[1:]]
        corner = values[:, *(slice(each, None) for each in first + before)]
        return np.lib.stride_tricks.as_strided(
            corner, [len(values), *shape[1:]], strides, writeable=False
        )
