"""When a tensor of a stage is one of the reference's: by its formula, or by its values."""

from collections.abc import Mapping

import numpy as np

from kerneldbg.evaluate.arrays import distance, finite_sizes
from kerneldbg.ir.program import Compute, Constant, Program, Tensor
from kerneldbg.native.shared import Array

# Two tensors may be one value if their elements are on average within this share.
NEAR = 1 / 16


class Twins:
    """A tensor with the same formula on the same operands need not be computed to be the same."""

    def __init__(self, reference: Program) -> None:
        self._known: dict[object, str] = {}
        # For each of the reference's tensors, the first that is its twin.
        self.first: dict[str, str] = {}
        for tensor in reference.definitions:
            key = _identity(tensor, [self.first.get(name, name) for name in tensor.operands])
            self.first[tensor.name] = self._known.setdefault(key, tensor.name)

    def of(self, tensor: Tensor, same: Mapping[str, str]) -> str | None:
        """`same` has the reference's name for those of its operands that have one."""
        theirs = (same.get(name, "") for name in tensor.operands)
        return self._known.get(_identity(tensor, [self.first.get(name, name) for name in theirs]))


def _identity(tensor: Tensor, operands: list[str]) -> object:
    """Equal for two tensors that must have the same values. Stages share a weight's memory."""
    if isinstance(tensor, Constant):
        return kind(tensor), tensor.array.ctypes.data, tensor.array.strides
    return (tensor.formula, *operands) if isinstance(tensor, Compute) else object()


def kind(tensor: Tensor) -> object:
    return tensor.type, *((axis.start, axis.stop) for axis in tensor.axes)


def differs(actual: Array, expected: Array) -> bool:
    if actual is expected or actual.tobytes() == expected.tobytes():
        return False
    return bool(distance(actual, expected).any())


def shares(actual: Array, expected: Array) -> Array:
    """Each element's error as a share of its own size, since a mask may make some huge."""
    sizes = finite_sizes(expected)
    small = np.quantile(sizes[sizes > 0], 1 / 4) if sizes.any() else 1
    with np.errstate(all="ignore"):
        return np.asarray(np.fmin(distance(actual, expected) / (sizes + small), 1))


def mean_error(actual: Array, expected: Array) -> float:
    return float(shares(actual, expected).mean())
