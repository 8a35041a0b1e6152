"""Judges a partition by its defining property, since many arrangements have it."""

from collections.abc import Mapping

import numpy as np

from kerneldbg.evaluate.arrays import decode, encode, same
from kerneldbg.evaluate.evaluator import Evaluator
from kerneldbg.evaluate.positions import rows_of
from kerneldbg.ir.ordering import Sort
from kerneldbg.native.shared import Array, SharedArray


def canonicalise(
    evaluator: Evaluator, outputs: Mapping[str, SharedArray], written: Mapping[str, Array] | None
) -> None:
    """Of all the elements, unless only some were `written`."""
    for each in evaluator.program.results:
        if isinstance(each, Sort) and each.partitions and each.name in outputs:
            output = outputs[each.name]
            positions = written[each.name] if written else np.arange(output.array.size)
            _rearrange(evaluator, each, output, positions)


def _rearrange(evaluator: Evaluator, tensor: Sort, output: SharedArray, positions: Array) -> None:
    """Rewrites each valid row that holds one of `positions` as the reference arranges it."""
    rows, _ = rows_of(tensor, positions)
    flat = output.array.reshape(-1)
    actual = decode(flat[rows], output.type)
    source = evaluator.at(tensor.source, rows)
    valid = np.ones(len(rows), bool)
    if tensor.gives_indexes:
        valid = (np.sort(actual) == np.arange(rows.shape[1])).all(axis=1)
        indexes = np.where(valid[:, np.newaxis], actual, 0).astype(np.int64)
        actual = np.take_along_axis(source, indexes, 1)
    # Sorting either side of the kth element gives the sorted row, if and only if it is a partition.
    sides = np.split(actual, [tensor.kth, tensor.kth + 1], axis=1)
    joined = np.concatenate([np.sort(side) for side in sides], axis=1)
    valid &= same(joined, np.sort(source)).all(axis=1)
    flat[rows[valid]] = encode(evaluator.at(tensor.name, rows[valid]), output.type)
