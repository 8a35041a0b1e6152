"""What shape rules are written with. An unmet requirement is an InvalidError."""

from collections.abc import Iterable, Sequence

from kerneldbg.errors import InvalidError
from kerneldbg.ir.graph import TensorType

Ints = tuple[int, ...]


def require(condition: object, reason: str) -> None:
    if not condition:
        raise InvalidError(reason)


def require_axes(axes: Sequence[int], rank: int, what: str = "axes") -> None:
    fits = len(set(axes)) == len(axes) and all(0 <= axis < rank for axis in axes)
    require(fits, f"its {what} {list(axes)} must be distinct and within a rank of {rank}")


def require_each(count: int, **lists: Sequence[object]) -> None:
    for what, items in lists.items():
        require(len(items) == count, f"it needs {count} {what.replace('_', ' ')}, not {len(items)}")


def require_positive(**lists: Sequence[int]) -> None:
    for what, items in lists.items():
        reason = f"its {what.replace('_', ' ')} {list(items)} must be positive"
        require(all(each > 0 for each in items), reason)


def require_same(what: str, items: Iterable[object]) -> None:
    distinct = [str(list(each) if type(each) is tuple else each) for each in dict.fromkeys(items)]
    require(len(distinct) < 2, f"its {what} differ: {' and '.join(distinct)}")


def require_types(what: str, given: Sequence[TensorType], wanted: Sequence[TensorType]) -> None:
    found, expected = (", ".join(map(str, types)) for types in (given, wanted))
    require(found == expected, f"{what} ({found}), where ({expected}) is needed")


def require_integers(operands: Iterable[TensorType]) -> None:
    for each in operands:
        require(each.type.kind in ("signed", "unsigned"), f"an index cannot be {each.type}")


def other_axes(rank: int, *taken: Sequence[int]) -> list[int]:
    return [axis for axis in range(rank) if not any(axis in each for each in taken)]


def picked(shape: Sequence[int], axes: Iterable[int]) -> Ints:
    return tuple(shape[axis] for axis in axes)
