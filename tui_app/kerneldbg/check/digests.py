"""The right outputs of a manifest's case, by NumPy, and their digests."""

import hashlib
from typing import NamedTuple

import numpy as np

from kerneldbg.evaluate.arrays import decode
from kerneldbg.ir.ordering import View
from kerneldbg.native.shared import Array
from kerneldbg.trace.case import Case

ENCODING = "<f4"


class Sorted(NamedTuple):
    values: Array
    indices: Array

    def digests(self, encoding: str = ENCODING) -> tuple[str, ...]:
        """Of sort, argsort, partition and argpartition. A manifest partitions by sorting fully."""
        with np.errstate(all="ignore"):
            encoded = [each.astype(encoding).tobytes() for each in self]
        return 2 * tuple(hashlib.sha256(each).hexdigest() for each in encoded)


def addresses(view: View) -> Array:
    """Where each element of `view` lies in its base."""
    grids = np.indices(view.shape, sparse=True)
    steps = (stride * grid for stride, grid in zip(view.strides, grids, strict=True))
    return np.asarray(view.offset + sum(steps))


def arranged(array: Array, order: Array, axis: int) -> Sorted:
    return Sorted(np.take_along_axis(array, order, axis), order)


def stable_sort(array: Array, axis: int | None) -> Sorted:
    array = array.ravel() if axis is None else array
    return arranged(array, array.argsort(axis or 0, kind="stable"), axis or 0)


def expected(case: Case, base: Array | None = None) -> Sorted:
    """On the case's own input, unless `base` is another."""
    values = decode(case.base if base is None else base, case.view.type)
    return stable_sort(values[addresses(case.view)], case.sorts[0].axis)
