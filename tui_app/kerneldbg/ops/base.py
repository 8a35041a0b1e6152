"""What an operator is: attributes, a shape rule and an expression."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, ClassVar

from kerneldbg.errors import InvalidError
from kerneldbg.ir.graph import TensorType
from kerneldbg.ir.nodes import Node
from kerneldbg.ops.views import Position, View

if TYPE_CHECKING:
    from kerneldbg.ops.expansion import Expansion

Ints = tuple[int, ...]


class Operator(ABC):
    """A subclass is a frozen dataclass. The first paragraph of its docstring is in the manual."""

    name: ClassVar[str]
    # How many operands it takes, if that is fixed.
    arity: ClassVar[int | None] = None
    # Whether it only moves elements, so that its readers can do that for it.
    inlined: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        cls.name = re.sub(r"(?<=.)(?=[A-Z])", "_", cls.__name__).lower()

    @abstractmethod
    def infer(self, operands: Sequence[TensorType]) -> Sequence[TensorType]:
        """The results' types. Raises InvalidError if the operands do not fit."""

    @abstractmethod
    def express(self, into: Expansion, operands: Sequence[View]) -> Sequence[View]:
        """The results, of operands that fit. At least one result has elements."""


class Tabulated(Operator):
    """An operator with one result, of which a formula gives any element."""

    @abstractmethod
    def result(self, operands: Sequence[TensorType]) -> TensorType: ...

    @abstractmethod
    def element(self, at: Position, operands: Sequence[View]) -> Node: ...

    def infer(self, operands: Sequence[TensorType]) -> Sequence[TensorType]:
        return [self.result(operands)]

    def express(self, into: Expansion, operands: Sequence[View]) -> Sequence[View]:
        return [View.tabulate(into.results[0].shape, lambda at: self.element(at, operands))]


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
