"""Judges a partition by its defining property, since many arrangements have it."""

import numpy as np

from kerneldbg.check.arrays import decode, encode, same
from kerneldbg.check.reference import Reference, rows_of
from kerneldbg.ir.ordering import Sort
from kerneldbg.native.shared import Array, SharedArray


def canonicalise(reference: Reference, tensor: Sort, output: SharedArray, positions: Array) -> None:
    """Rewrites each valid row that holds one of `positions` as the reference arranges it."""
    rows, _ = rows_of(tensor, positions)
    flat = output.array.reshape(-1)
    actual = decode(flat[rows], output.type)
    source = reference.at(tensor.source, rows)[0]
    valid = np.ones(len(rows), bool)
    if tensor.gives_indexes:
        valid = (np.sort(actual) == np.arange(rows.shape[1])).all(axis=1)
        indexes = np.where(valid[:, np.newaxis], actual, 0).astype(np.int64)
        actual = np.take_along_axis(source, indexes, 1)
    # Sorting either side of the kth element gives the sorted row, if and only if it is a partition.
    sides = np.split(actual, [tensor.kth, tensor.kth + 1], axis=1)
    joined = np.concatenate([np.sort(side) for side in sides], axis=1)
    valid &= same(joined, np.sort(source)).all(axis=1)
    flat[rows[valid]] = encode(reference.at(tensor.name, rows[valid])[0], output.type)
