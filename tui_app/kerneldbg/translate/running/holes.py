"""Lowering builds vectors on poison, a piece at a time. This finds whether any of it is left."""

import numpy as np

from kerneldbg.mlir.operation import MALFORMED, Operation
from kerneldbg.native.shared import Array
from kerneldbg.translate import windows
from kerneldbg.translate.running.flow import Definition, Flow
from kerneldbg.translate.windows import integers, numbers

_MOST_LANES = 1 << 16


def is_covered(poison: Definition, flow: Flow) -> bool:
    """Whether each of its lanes is replaced or dropped before anything else is done with it."""
    try:
        pending = [(poison, ~_lanes(poison))]
        # Shuffles may part and meet again, and a malformed value may be made from itself.
        for _ in flow.operands:
            if not pending:
                return True
            value, holes = pending.pop()
            for user, position in value.uses:
                left = _left(user, position, holes, flow.operands[user])
                if left is None:
                    return False
                if left.any():
                    pending.append((flow.results[user][0], left))
    except MALFORMED:
        return False
    return not pending


def _position(op: Operation) -> list[int]:
    written = integers(op, "static_position") if op.generic else windows.written(*op.groups("["))
    return [*map(int, written)]


def _lanes(vector: Definition) -> Array:
    shape = vector.type.static_shape
    if vector.type.kind != "vector" or not 0 < np.prod(shape, dtype=float) <= _MOST_LANES:
        raise ValueError("it is no vector of a known, small size")
    return np.zeros(shape, bool)


def _left(op: Operation, position: int, holes: Array, operands: list[Definition]) -> Array | None:
    """The holes of its result that come from that operand. None if it may use them."""
    left = holes.copy()
    match op.name, position:
        case "vector.insert", 1 if len(operands) == 2:
            at = _position(op)
            left[tuple(at)] = False
        case "vector.insert_strided_slice", 1 if set(integers(op, "strides")) == {1}:
            at, sizes = integers(op, "offsets"), _lanes(operands[0]).shape
            sizes = (1,) * (left.ndim - len(sizes)) + sizes
            left[tuple(slice(n, n + size) for n, size in zip(at, sizes, strict=True))] = False
        case "vector.shuffle", _:
            at, both = numbers(op, "mask"), [*map(_lanes, operands)]
            both[position] = holes
            left = np.concatenate(both)[at]
        case _:
            return None
    return left if min(at, default=0) >= 0 else None
