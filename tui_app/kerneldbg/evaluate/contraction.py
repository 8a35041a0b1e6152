"""Sums of products as matrices, for whole tensors that would take too long term by term."""

import math

import numpy as np

from kerneldbg.native.shared import Array

# So many totals stay in the cache while they take their terms.
BLOCK = 1 << 16


def contracted(carry: Array, left: Array, right: Array, in_order: bool) -> Array:
    """carry + the sum of left * right along their last axis, in the dtype that all three have.

    They broadcast on the other axes. Unless the sum must be `in_order`, BLAS may take it.
    """
    shape = carry.shape
    # 0: both vary along the axis. 1: only `left` does. 2: only `right`.
    kinds = [(a != b) * (1 + (a == 1)) for a, b in zip(left.shape[:-1], right.shape, strict=False)]
    order = sorted(range(len(shape)), key=kinds.__getitem__)
    batch, rows, columns = (
        math.prod(n for n, own in zip(shape, kinds, strict=True) if own == kind)
        for kind in range(3)
    )
    total = carry.transpose(order).reshape(batch, rows, columns)
    left = left.transpose(*order, -1).reshape(batch, rows, -1)
    right = right.transpose(*order, -1).reshape(batch, columns, -1)
    if _suits_blas(total, left, right, in_order):
        if total.dtype.kind == "f":
            total = total + left @ right.swapaxes(1, 2)
        else:
            product = left.astype(np.float64) @ right.astype(np.float64).swapaxes(1, 2)
            total = total + product.astype(np.int64)
    elif in_order or total.dtype.kind != "f":
        total = _term_by_term(total, left, right)
    else:
        total = _unless_nan(total, left, right)
    arranged = total.astype(carry.dtype, copy=False).reshape([shape[axis] for axis in order])
    return arranged.transpose(np.argsort(order))


def _suits_blas(total: Array, left: Array, right: Array, in_order: bool) -> bool:
    """Whether it gives the same, but for the roundings that any other order would change."""
    is_integer = total.dtype.kind in "iu" and total.itemsize < 8
    if not is_integer and (in_order or total.dtype not in (np.float32, np.float64)):
        return False
    limit = 2.0**53 if is_integer else float(np.finfo(total.dtype).max)
    # No sum of products exceeds the product of the norms, which take far less time to find.
    if not is_integer and _largest(total) + 2 * _norm(left) * _norm(right) < limit:
        return True
    carried, first, second = map(_largest, (total, left, right))
    return bool(carried + first * second * left.shape[-1] < limit)


def _norm(values: Array) -> float:
    flat = values.ravel("K")
    return math.sqrt(flat @ flat)


def _largest(values: Array) -> float:
    """Of the finite ones. The others give the same in any order, unless these overflow."""
    if math.isfinite(largest := max(float(values.max()), -float(values.min()))):
        return largest
    return float(np.where(np.isfinite(values), abs(values), 0).max())


def _unless_nan(total: Array, left: Array, right: Array) -> Array:
    """Inputs that may overflow mostly hold NaNs too, and a sum with one needs no adding up."""
    rows, columns = (np.flatnonzero(~np.isnan(e).any(axis=2).all(axis=0)) for e in (left, right))
    result, rest = np.full_like(total, np.nan), (slice(None), rows[:, np.newaxis], columns)
    if len(rows) and len(columns):
        result[rest] = _term_by_term(total[rest], left[:, rows], right[:, columns])
    return result


def _term_by_term(total: Array, left: Array, right: Array) -> Array:
    total = total.copy()
    batch, rows, columns = total.shape
    height = max(BLOCK // (batch * columns), 1)
    seconds = np.ascontiguousarray(right.transpose(2, 0, 1))[:, :, np.newaxis]
    for row in range(0, rows, height):
        block = total[:, row : row + height]
        firsts = left[:, row : row + height].transpose(2, 0, 1)[..., np.newaxis]
        for first, second in zip(firsts, seconds, strict=True):
            block += first * second
    return total
