"""Values: the nodes that expressions and loops share.

    value = Const | Var | Op(name, value...) | Read(tensor, index...) | Reduce(kind, axis..., value)
    and in loops also Lanes(count) | LaneSum(value)

An index is a value of type `index`. `//` and `%` round towards minus infinity. In an Op, a scalar
beside a vector stands for every lane.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from kerneldbg.caches import cached_property
from kerneldbg.ir.numbers import BOOL, INDEX, Format, integer

COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")
CONVERSIONS = ("cast", "saturate", "bitcast")
# The routines of the C library whose results are only close, and their numbers of arguments.
TRANSCENDENTALS = {
    **dict.fromkeys(("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "cbrt"), 1),
    **dict.fromkeys(("sin", "cos", "tan", "asin", "acos", "atan", "erf", "erfc"), 1),
    **dict.fromkeys(("sinh", "cosh", "tanh", "asinh", "acosh", "atanh"), 1),
    **dict.fromkeys(("pow", "atan2"), 2),
}
FLOAT_FUNCTIONS = {
    **TRANSCENDENTALS,
    **dict.fromkeys(("sqrt", "floor", "ceil", "trunc", "round", "roundeven", "prelu"), 1),
    **dict.fromkeys(("copysign", "fmin", "fmax", "fmod"), 2),
    "fma": 3,
}
# Name -> number of arguments. min and max pass a NaN on; fmin and fmax drop it.
FUNCTIONS = {"neg": 1, "abs": 1, "relu": 1, "min": 2, "max": 2, **FLOAT_FUNCTIONS}
REDUCTIONS = {"sum": "add", "max": "max", "min": "min", "prod": "mul"}


@dataclass(frozen=True)
class Node:
    type: Format
    # Which node of the user's stage this one came from; 0 for none.
    origin: int = field(default=0, compare=False, kw_only=True, repr=False)

    @property
    def children(self) -> tuple[Node, ...]:
        return ()

    def with_children(self, children: tuple[Node, ...]) -> Node:
        return self

    @cached_property
    def lanes(self) -> int:
        return max([1, *[child.lanes for child in self.children]])

    def __add__(self, other: Operand) -> Node:
        return op("add", self, other)

    def __sub__(self, other: Operand) -> Node:
        return op("sub", self, other)

    def __mul__(self, other: Operand) -> Node:
        return op("mul", self, other)

    def __rmul__(self, other: Operand) -> Node:
        return op("mul", other, self)

    def __floordiv__(self, other: Operand) -> Node:
        return op("floordiv", self, other)

    def __mod__(self, other: Operand) -> Node:
        return op("mod", self, other)

    def __and__(self, other: Operand) -> Node:
        return op("and", self, other)

    def __or__(self, other: Operand) -> Node:
        return op("or", self, other)

    def __xor__(self, other: Operand) -> Node:
        return op("xor", self, other)

    def __lshift__(self, other: Operand) -> Node:
        return op("shl", self, other)

    def __rshift__(self, other: Operand) -> Node:
        return op("shr", self, other)


Operand = Node | float
Kind = TypeVar("Kind", bound=type[Node])


def _hashed_once(kind: Kind) -> Kind:
    """Passes use nodes as keys all the time, and a dataclass would hash the whole tree anew."""
    patched: Any = kind
    compute = patched.__hash__

    def remembered(node: Any) -> int:
        known: int | None = node._hash
        if known is None:
            object.__setattr__(node, "_hash", known := compute(node))
        return known

    patched.__hash__, patched._hash = remembered, None
    return kind


@_hashed_once
@dataclass(frozen=True)
class Const(Node):
    value: float = field(compare=False)
    # Compared in place of the value, which would confuse the zeros and tell NaN from itself.
    text: str = field(init=False, repr=False)

    def __post_init__(self) -> None:
        value = float(self.value) if self.type.is_float else int(self.value)
        object.__setattr__(self, "value", value)
        text = repr(value)
        if value != value and (code := self.type.encode(value)) != self.type.nan_code:
            text = f"bitcast({self.type}, u{self.type.bits}(0x{code:X}))"
        object.__setattr__(self, "text", text)


@_hashed_once
@dataclass(frozen=True)
class Var(Node):
    name: str
    width: int = 1

    @property
    def lanes(self) -> int:
        return self.width


@_hashed_once
@dataclass(frozen=True)
class Op(Node):
    name: str
    args: tuple[Node, ...]

    @property
    def children(self) -> tuple[Node, ...]:
        return self.args

    def with_children(self, children: tuple[Node, ...]) -> Node:
        return Op(self.type, self.name, children, origin=self.origin)


@_hashed_once
@dataclass(frozen=True)
class Read(Node):
    """An element of a tensor, or `width` elements that follow each other in memory.

    Up to `padding[d]` beyond either end of axis d the value is zero. Lowering turns the padding
    into `mask`: where that is false, memory is not touched and the value is zero.
    """

    tensor: str
    indexes: tuple[Node, ...]
    padding: tuple[int, ...] = ()
    mask: Node | None = None
    width: int = 1

    def __post_init__(self) -> None:
        if self.padding != () and not any(self.padding):
            object.__setattr__(self, "padding", ())

    @property
    def margins(self) -> tuple[int, ...]:
        return self.padding or (0,) * len(self.indexes)

    @property
    def children(self) -> tuple[Node, ...]:
        return self.indexes if self.mask is None else (*self.indexes, self.mask)

    def with_children(self, children: tuple[Node, ...]) -> Node:
        rank = len(self.indexes)
        return replace(self, indexes=children[:rank], mask=self.mask and children[rank])

    @cached_property
    def lanes(self) -> int:
        return max(self.width, 1, *[child.lanes for child in self.children])


@dataclass(frozen=True)
class Lanes(Node):
    """The vector of indexes 0, 1, ..., count - 1."""

    count: int

    @cached_property
    def lanes(self) -> int:
        return self.count


@dataclass(frozen=True)
class LaneSum(Node):
    """The sum of a vector's lanes in any order, or their "max" or "min" if that is `combine`."""

    vector: Node
    combine: str = "add"

    @property
    def children(self) -> tuple[Node, ...]:
        return (self.vector,)

    def with_children(self, children: tuple[Node, ...]) -> Node:
        return replace(self, vector=children[0])

    @cached_property
    def lanes(self) -> int:
        return 1


@dataclass(frozen=True)
class Axis:
    """An index variable and its range, `stop` excluded."""

    name: str
    start: int
    stop: int

    @property
    def extent(self) -> int:
        return self.stop - self.start

    @property
    def var(self) -> Var:
        return Var(INDEX, self.name)


@_hashed_once
@dataclass(frozen=True)
class Reduce(Node):
    kind: str
    axes: tuple[Axis, ...]
    body: Node

    @property
    def children(self) -> tuple[Node, ...]:
        return (self.body,)

    def with_children(self, children: tuple[Node, ...]) -> Node:
        return replace(self, body=children[0])

    @property
    def terms(self) -> int:
        return math.prod(axis.extent for axis in self.axes)

    @property
    def identity(self) -> Const:
        if self.kind in ("sum", "prod"):
            return Const(self.type, self.kind == "prod")
        infinite = self.type.has_infinity
        if self.kind == "max":
            return Const(self.type, -math.inf if infinite else self.type.lowest)
        return Const(self.type, math.inf if infinite else self.type.largest)


def index(value: Operand) -> Node:
    return value if isinstance(value, Node) else _index(int(value))


@functools.lru_cache(maxsize=4096)
def _index(value: int) -> Const:
    """The same object again is quick to hash and to compare."""
    return Const(INDEX, value)


def op(name: str, *operands: Operand) -> Node:
    """An operation on values of one type, which plain numbers take on."""
    nodes = [each for each in operands if isinstance(each, Node)]
    common = nodes[0].type
    if len(nodes) < len(operands):
        number = index if common is INDEX else functools.partial(Const, common)
        nodes = [each if isinstance(each, Node) else number(each) for each in operands]
    args = tuple(nodes)
    return Op(BOOL if name in COMPARISONS else common, name, args)


def bits_of(value: Node) -> Node:
    """The same bits, as an unsigned integer."""
    return cast(value, integer(value.type.bits, signed=False), "bitcast")


def nearest(element: Format, number: float) -> Const:
    return Const(element, bool(number) if element == BOOL else element.round(number))


def select(condition: Node, chosen: Operand, otherwise: Operand) -> Node:
    pair = op("select", chosen, otherwise)
    return pair.with_children((condition, *pair.children))


def cast(value: Node, target: Format, how: str = "cast") -> Node:
    if value.type == target:
        return value
    if how == "cast" and isinstance(value, Const) and target.holds(value.type):
        return Const(target, value.type.round(value.value))
    return Op(target, how, (value,))


def walk(node: Node) -> Iterator[Node]:
    """Every node of a tree, parents first."""
    stack = [node]
    while stack:
        yield (current := stack.pop())
        stack.extend(reversed(current.children))


def transform(node: Node, rule: Callable[[Node], Node]) -> Node:
    """Applies `rule` to every node, children first. A new node inherits the old one's origin."""
    if old := node.children:
        new = tuple([transform(child, rule) for child in old])
        node = node if all(map(operator.is_, new, old)) else node.with_children(new)
    result = rule(node)
    return replace(result, origin=node.origin) if node.origin and not result.origin else result


def substitute(node: Node, values: Mapping[str, Node]) -> Node:
    return transform(
        node, lambda each: values.get(each.name, each) if isinstance(each, Var) else each
    )


def reads(node: Node) -> list[Read]:
    return [each for each in walk(node) if isinstance(each, Read)]


def reduced_axes(node: Node) -> list[Axis]:
    return [axis for each in walk(node) if isinstance(each, Reduce) for axis in each.axes]


def variables(*nodes: Node) -> set[str]:
    return {each.name for node in nodes for each in walk(node) if isinstance(each, Var)}


def origins(*nodes: Node) -> frozenset[int]:
    return frozenset(each.origin for node in nodes for each in walk(node) if each.origin)
