"""Index arithmetic: linear forms, value ranges, simplification and evaluation."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from kerneldbg.caches import cached_property
from kerneldbg.ir.nodes import (
    COMPARISONS,
    Axis,
    Const,
    Lanes,
    Node,
    Op,
    Reduce,
    Var,
    index,
    op,
    walk,
)
from kerneldbg.ir.numbers import BOOL, INDEX

# The least and the greatest value, both included. Arrays give many intervals at once.
Interval = tuple[Any, Any]
Ranges = Mapping[str, Interval]
UNBOUNDED: Interval = (-(1 << 62), 1 << 62)

_NAMED_AS_IN_PYTHON = ("add", "sub", "mul", "floordiv", "mod", "neg", "xor", "abs")
INDEX_OPS: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in (*_NAMED_AS_IN_PYTHON, *COMPARISONS)},
    "and": operator.and_,
    "or": operator.or_,
    "shl": operator.lshift,
    "shr": operator.rshift,
    "min": np.minimum,
    "max": np.maximum,
    "select": np.where,
}


def ceil_div(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)


def round_up(value: int, multiple: int) -> int:
    return ceil_div(value, multiple) * multiple


@functools.lru_cache(maxsize=4096)
def is_static(node: Node) -> bool:
    """Whether `node` is an index or a condition that depends on positions alone, not on data."""
    return all(
        each.type in (INDEX, BOOL)
        and (isinstance(each, Const | Var) or (isinstance(each, Op) and each.name in INDEX_OPS))
        for each in walk(node)
    )


def evaluate(node: Node, values: Mapping[str, Any]) -> Any:
    """A static node's value. Variables may be integers or arrays."""
    if isinstance(node, Const):
        return bool(node.value) if node.type == BOOL else node.value
    if isinstance(node, Var):
        return values[node.name]
    assert isinstance(node, Op)
    return INDEX_OPS[node.name](*(evaluate(arg, values) for arg in node.args))


def ranges_of(axes: Iterable[Axis]) -> dict[str, Interval]:
    return {axis.name: (axis.start, axis.stop - 1) for axis in axes}


def scoped(node: Node, ranges: Ranges) -> Iterator[tuple[Node, Ranges]]:
    """Every node, with the ranges of the variables that it can see."""
    yield node, ranges
    if isinstance(node, Reduce):
        ranges = {**ranges, **ranges_of(node.axes)}
    for child in node.children:
        yield from scoped(child, ranges)


@dataclass(frozen=True)
class Linear:
    """constant + Σ stride * atom. An atom is a variable, or anything that is not linear."""

    strides: Mapping[Node, int]
    constant: int = 0

    @staticmethod
    @functools.lru_cache(maxsize=4096)
    def of(node: Node) -> Linear:
        match node:
            case Const(value=value):
                return Linear({}, int(value))
            case Op(name="add", args=(left, right)):
                return Linear.of(left) + Linear.of(right)
            case Op(name="sub", args=(left, right)):
                return Linear.of(left) + Linear.of(right) * -1
            case Op(name="neg", args=(value,)):
                return Linear.of(value) * -1
            case Op(name="mul", args=args):
                first, second = sorted(map(Linear.of, args), key=lambda form: len(form.strides))
                if not first.strides:
                    return second * first.constant
        return Linear({node: 1})

    def __add__(self, other: Linear) -> Linear:
        strides = dict(self.strides)
        for atom, stride in other.strides.items():
            strides[atom] = strides.get(atom, 0) + stride
        return Linear({a: s for a, s in strides.items() if s}, self.constant + other.constant)

    def __mul__(self, factor: int) -> Linear:
        strides = {atom: stride * factor for atom, stride in self.strides.items() if factor}
        return Linear(strides, self.constant * factor)

    def split(self, divisor: int) -> tuple[Linear, Linear]:
        """(q, r) with self = divisor*q + r, where q takes every stride that it can."""
        whole = {atom: s // divisor for atom, s in self.strides.items() if s % divisor == 0}
        rest = {atom: s for atom, s in self.strides.items() if s % divisor}
        return Linear(whole, self.constant // divisor), Linear(rest, self.constant % divisor)

    def interval(self, ranges: Ranges) -> Interval:
        low = high = self.constant
        for atom, stride in self.strides.items():
            least, most = _atom_interval(atom, ranges)
            if stride < 0:
                least, most = most, least
            low, high = low + stride * least, high + stride * most
        return low, high

    def overlaps(self, ranges: Ranges) -> bool:
        """Whether two values of its atoms can give it one value, as in a sliding window."""
        reach = 0
        for atom, stride in sorted(self.strides.items(), key=lambda term: abs(term[1])):
            low, high = _atom_interval(atom, ranges)
            if low < high and abs(stride) <= reach:
                return True
            reach += abs(stride) * (high - low)
        return False

    @cached_property
    def varying(self) -> Node | None:
        """All but its constant."""
        return Linear(self.strides).node() if self.strides else None

    def node(self) -> Node:
        terms = sorted(self.strides.items(), key=lambda term: term[1] < 0)
        total: Node | None = None
        for atom, stride in terms:
            if total is None:
                total = atom if stride == 1 else stride * atom
            else:
                term = atom if abs(stride) == 1 else abs(stride) * atom
                total = total + term if stride > 0 else total - term
        if total is None:
            return index(self.constant)
        if self.constant:
            return total + self.constant if self.constant > 0 else total - -self.constant
        return total


def interval(node: Node, ranges: Ranges) -> Interval:
    """Bounds that are exact for linear indexes, and safe for the rest."""
    if isinstance(node, Const):
        return int(node.value), int(node.value)
    return Linear.of(node).interval(ranges)


def is_bounded(node: Node, ranges: Ranges) -> bool:
    """Whether every part has a known interval. Only then do arrays of intervals fit in 64 bits."""
    return all(interval(each, ranges) != UNBOUNDED for each in walk(node) if each.type == INDEX)


def _atom_interval(atom: Node, ranges: Ranges) -> Interval:
    match atom:
        case Var(name=name):
            return ranges.get(name, UNBOUNDED)
        case Lanes(count=count):
            return 0, count - 1
        case Op(name="floordiv" | "mod", args=(value, Const(value=divisor))) if divisor > 0:
            low, high = interval(value, ranges)
            if atom.name == "floordiv":
                return low // divisor, high // divisor
            # 0..divisor - 1, unless both ends lie in one block. No branch: these may be arrays.
            one_block = low // divisor == high // divisor
            short_of_top = divisor - 1 - high % divisor
            return one_block * (low % divisor), divisor - 1 - one_block * short_of_top
        case Op(name="floordiv" | "mod", args=(value, Const(value=divisor))) if divisor < 0:
            mirrored = op(atom.name, op("neg", value), -divisor)
            return interval(mirrored if atom.name == "floordiv" else op("neg", mirrored), ranges)
        case Op(name="min" | "max" | "mul" | "select" | "abs", args=args):
            return _hull(atom.name, [interval(arg, ranges) for arg in args[-2:]])
    return UNBOUNDED


def _hull(name: str, operands: list[Interval]) -> Interval:
    (low, high), (other_low, other_high) = operands[0], operands[-1]
    if name == "min":
        return _least(low, other_low), _least(high, other_high)
    if name == "max":
        return _most(low, other_low), _most(high, other_high)
    if name == "abs":
        return _most(0, low, -high), _most(-low, high)
    ends = [low, high, other_low, other_high]
    if name == "mul":
        ends = [left * right for left in ends[:2] for right in ends[2:]]
    return _least(*ends), _most(*ends)


def _least(*values: Any) -> Any:
    if any(isinstance(value, np.ndarray) for value in values):
        return functools.reduce(np.minimum, values)
    return min(values)


def _most(*values: Any) -> Any:
    return -_least(*(-value for value in values))


def simplify(node: Node, ranges: Ranges) -> Node:
    """An index with the same value wherever its variables are within `ranges`."""
    return linear(node, ranges).node()


def linear(node: Node, ranges: Ranges) -> Linear:
    """The linear form of the simplified index."""
    form = Linear.of(node)
    total = Linear({}, form.constant)
    for atom, stride in form.strides.items():
        total += _simplify_atom(atom, ranges) * stride
    return _recombine(total)


def _simplify_atom(atom: Node, ranges: Ranges) -> Linear:
    low, high = _atom_interval(atom, ranges)
    if low == high:
        return Linear({}, low)
    match atom:
        case Op(name="floordiv" | "mod", args=(value, Const(value=divisor))) if divisor > 0:
            quotient, remainder = _divide(linear(value, ranges), int(divisor), ranges)
            return remainder if atom.name == "mod" else quotient
        case Op(name="min" | "max", args=args) if is_static(atom):
            left, right = (simplify(arg, ranges) for arg in args)
            low, high = interval(left - right, ranges)
            if high <= 0 or low >= 0:
                lesser, greater = (left, right) if high <= 0 else (right, left)
                return Linear.of(lesser if atom.name == "min" else greater)
            return Linear({op(atom.name, left, right): 1})
    return Linear({atom: 1})


def _divide(form: Linear, divisor: int, ranges: Ranges) -> tuple[Linear, Linear]:
    """The quotient and the remainder."""
    whole, rest = form.split(divisor)
    low, high = rest.interval(ranges)
    if low // divisor == high // divisor:
        return whole + Linear({}, low // divisor), rest + Linear({}, -(low // divisor) * divisor)
    # (g*x + r) // (g*h) is x // h when 0 <= r < g.
    for common in sorted({math.gcd(s, divisor) for s in rest.strides.values()} - {1}, reverse=True):
        coarse, fine = rest.split(common)
        low, high = fine.interval(ranges)
        if low >= 0 and high < common:
            quotient, remainder = _divide(coarse, divisor // common, ranges)
            return whole + quotient, remainder * common + fine
    dividend = rest.node()
    match dividend:
        case Op(name="floordiv", args=(inner, Const(value=first))):
            return whole + Linear.of(inner // (first * divisor)), Linear.of(dividend % divisor)
        case Op(name="mod", args=(inner, Const(value=first))) if first % divisor == 0:
            return whole + Linear.of(dividend // divisor), Linear.of(inner % divisor)
    return whole + Linear.of(dividend // divisor), Linear.of(dividend % divisor)


def _recombine(form: Linear) -> Linear:
    """f*(x // f) + x % f  ->  x"""
    for atom, stride in form.strides.items():
        match atom:
            case Op(name="mod", args=(value, Const(value=divisor))):
                quotient = value // divisor
                if form.strides.get(quotient) == stride * divisor:
                    parts = Linear({atom: 1, quotient: int(divisor)})
                    return _recombine(form + (Linear.of(value) + parts * -1) * stride)
    return form


def row_major(indexes: Iterable[Node], shape: Iterable[int]) -> Linear:
    """The position of `indexes`."""
    total = None
    for each, extent in zip(indexes, shape, strict=True):
        total = total * extent + Linear.of(each) if total else Linear.of(each)
    return total or Linear({})


def flatten(indexes: Iterable[Node], shape: Iterable[int]) -> Node:
    return row_major(indexes, shape).node()


def unflatten(position: Node, shape: tuple[int, ...]) -> list[Node]:
    """The indexes of a row-major position."""
    indexes = []
    for number, extent in enumerate(shape):
        stride = max(math.prod(shape[number + 1 :]), 1)
        quotient = position // stride if stride > 1 else position
        indexes.append(quotient % max(extent, 1) if number else quotient)
    return indexes
