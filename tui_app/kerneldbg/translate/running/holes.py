"""Lowering builds vectors on poison, a piece at a time. This finds whether any of it is left."""

import numpy as np

from kerneldbg.mlir.operation import MALFORMED, Operation
from kerneldbg.native.shared import Array
from kerneldbg.translate import windows
from kerneldbg.translate.running.flow import Definition, Flow
from kerneldbg.translate.windows import integers, numbers

_MOST_LANES = 1 << 16
# How often an op may be met, on average.
_MOST_VISITS = 16
# Poison in these is undefined behaviour, whatever becomes of the result.
DIVISIONS = ("divsi", "divui", "remsi", "remui", "divs", "divu", "rems", "remu")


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
                if (user.name, position) == ("vector.maskedload", len(flow.operands[user]) - 1):
                    if not _stays_masked(user, flow):
                        return False
                    continue
                left = _left(user, position, holes, flow.operands[user])
                if left is None:
                    return False
                if left.any():
                    pending.append((flow.results[user][0], left))
    except MALFORMED:
        return False
    return not pending


def _stays_masked(load: Operation, flow: Flow) -> bool:
    """Whether the lanes that it leaves out reach only the same lanes of stores under its mask."""
    mask, (loaded,) = flow.operands[load][-2], flow.results[load]
    # A hole has the number of its lane in the mask, from 1.
    own = np.arange(1, _lanes(loaded).size + 1).reshape(_lanes(loaded).shape)
    pending: list[tuple[Definition, Array]] = [(loaded, own)]
    for _ in range(_MOST_VISITS * len(flow.operands)):
        if not pending:
            return True
        value, holes = pending.pop()
        for user, position in value.uses:
            operands, results = flow.operands[user], flow.results[user]
            if (user.name, position) == ("vector.maskedstore", len(operands) - 1):
                if operands[-2] is not mask or ((holes != 0) & (holes != own)).any():
                    return False
            elif (parts := _carried(user, position, holes, operands, results)) is None:
                return False
            else:
                pending += [each for each in zip(results, parts, strict=True) if each[1].any()]
    return False


def _carried(
    op: Operation,
    position: int,
    holes: Array,
    operands: list[Definition],
    results: list[Definition],
) -> list[Array] | None:
    """The holes of each result, if it only moves lanes or works on each alone."""
    if op.name == "vector.to_elements":
        return [np.array(each) for each in holes.flat]
    if op.name == "vector.extract" and len(operands) == 1:
        at = _position(op)
        return [np.array(holes[tuple(at)])] if min(at, default=0) >= 0 else None
    if len(results) != 1 or results[0].type.kind != "vector":
        return None
    left = np.zeros(_lanes(results[0]).shape, int)
    if op.name == "vector.from_elements":
        left.flat[position] = holes
        return [left]
    if op.name == "vector.shape_cast":
        return [holes.reshape(left.shape)]
    is_lanewise = op.name.startswith(("arith.", "math.")) and not op.name.endswith(DIVISIONS)
    return [holes] if is_lanewise and holes.shape == left.shape else None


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
