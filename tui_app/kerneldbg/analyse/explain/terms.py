"""One element as a list of terms, each a product of the input elements that it finally reads."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from kerneldbg.analyse.explain.tree import Element
from kerneldbg.errors import KerneldbgError
from kerneldbg.evaluate.positions import Scope, coordinates, position, rows_of
from kerneldbg.ir import indexes
from kerneldbg.ir.nodes import Const, Node, Op, Read, Reduce
from kerneldbg.ir.ordering import Sort, View
from kerneldbg.ir.program import Call, Compute, Constant, Input, Program, Tensor
from kerneldbg.native.shared import Array

MOST_TERMS = 100_000
# A block costs about as much to make as this many terms.
BLOCK_COST = 20


class TooManyTermsError(KerneldbgError):
    pass


class Term(NamedTuple):
    """`within` names the functions, other than sums and products, that its reads pass through."""

    elements: tuple[Element, ...]
    weight: float
    within: tuple[str, ...]

    @property
    def vanishes(self) -> bool:
        return not self.within and (not self.weight or any(e.padding for e in self.elements))

    def __str__(self) -> str:
        factors = list(map(str, self.elements))
        if self.weight != 1 or not factors:
            factors.insert(0, f"{self.weight:.9g}")
        product = " × ".join(factors)
        return f"{product} in {', '.join(self.within)}" if self.within else product


@dataclass(frozen=True)
class Block:
    """Terms of one form. Term n adds to the value numbered `rows[n]` of those being expanded."""

    rows: Array
    # A tensor, the index that each term reads, and whether those lie in its padding.
    reads: tuple[tuple[str, Array, bool], ...] = ()
    weight: float = 1.0
    within: tuple[str, ...] = ()

    def take(self, which: Array) -> Block:
        reads = tuple((name, at[which], padding) for name, at, padding in self.reads)
        return replace(self, rows=self.rows[which], reads=reads)

    def times(self, other: Block) -> Block:
        """Every pair of terms that belong to the same row."""
        order = other.rows.argsort(kind="stable")
        first = np.searchsorted(other.rows[order], self.rows, "left")
        counts = np.searchsorted(other.rows[order], self.rows, "right") - first
        _admit(int(counts.sum()))
        mine = np.repeat(np.arange(len(counts)), counts)
        theirs = order[np.arange(len(mine)) + (first + counts - counts.cumsum())[mine]]
        a, b = self.take(mine), other.take(theirs)
        within = tuple(sorted(a.within + b.within))
        return Block(a.rows, a.reads + b.reads, a.weight * b.weight, within)

    def terms(self) -> Iterator[Term]:
        columns = [
            [Element(name, tuple(index), padding) for index in at.tolist()]
            for name, at, padding in self.reads
        ]
        for _, *elements in zip(self.rows, *columns, strict=True):
            yield Term(tuple(sorted(elements)), self.weight, self.within)


class Expansion:
    """`names` gives each input the name that the other stage knows it by."""

    def __init__(self, program: Program, names: Mapping[str, str], output: str, at: int) -> None:
        self._program, self._names, self._spent = program, names, 0
        blocks = self._elements(program[output], np.array([at]))
        _admit(sum(len(block.rows) for block in blocks))
        self.terms = [term for block in blocks for term in block.terms()]

    def _elements(self, tensor: Tensor, positions: Array) -> list[Block]:
        if not len(positions):
            return []
        # A chain of stencils doubles its paths at every link, however few terms each has.
        self._spent += BLOCK_COST
        _admit(self._spent)
        _, *offsets = coordinates(positions, tensor.shape)
        if isinstance(tensor, Input | Constant | Call):
            return [self._read_of(tensor, _table(offsets, len(positions)), False)]
        if isinstance(tensor, Sort):
            rows, (row, _) = rows_of(tensor, positions)
            _admit(len(row) * rows.shape[1])
            keys = self._elements(self._program[tensor.operands[-1]], rows[row].reshape(-1))
            return _under(_onto(keys, np.arange(len(row)).repeat(rows.shape[1])), tensor.kind)
        if isinstance(tensor, View):
            steps = _table(offsets, len(positions)) @ np.array(tensor.strides, np.int64)
            return self._elements(self._program[tensor.source], tensor.offset + steps)
        formula = tensor.spelled()
        assert isinstance(formula, Compute)
        scope = {axis.name: at + axis.start for axis, at in zip(formula.axes, offsets, strict=True)}
        return self._expand(formula.body, scope, len(positions))

    def _read_of(self, tensor: Tensor, at: Array, padding: bool) -> Block:
        name = self._names.get(tensor.name, tensor.name)
        return Block(np.arange(len(at)), ((name, at, padding),))

    def _expand(self, node: Node, scope: Scope, count: int) -> list[Block]:
        match node:
            case Const():
                return [Block(np.arange(count), weight=float(node.value))]
            case Read():
                return self._read(node, scope, count)
            case Reduce():
                return self._reduce(node, scope, count)
            case _ if indexes.is_static(node):
                values = np.broadcast_to(indexes.evaluate(node, scope), count)
                return [Block(np.flatnonzero(values == v), (), float(v)) for v in np.unique(values)]
            case Op(name="select", args=(condition, *branches)) if indexes.is_static(condition):
                holds = np.broadcast_to(indexes.evaluate(condition, scope), count).astype(bool)
                blocks = []
                for branch, taken in zip(branches, (holds, ~holds), strict=True):
                    rows = np.flatnonzero(taken)
                    inner = {name: values[rows] for name, values in scope.items()}
                    blocks += _onto(self._expand(branch, inner, len(rows)), rows)
                return blocks
        assert isinstance(node, Op)
        return _combine(node, [self._expand(arg, scope, count) for arg in node.args])

    def _read(self, read: Read, scope: Scope, count: int) -> list[Block]:
        tensor = self._program[read.tensor]
        if not all(map(indexes.is_static, read.indexes)):
            raise TooManyTermsError(f"Which element of {read.tensor} is read depends on data.")
        at = _table([indexes.evaluate(each, scope) for each in read.indexes], count)
        offsets = at - np.array([axis.start for axis in tensor.axes], np.int64)
        within = ((offsets >= 0) & (offsets < tensor.shape)).all(axis=1)
        inside, outside = np.flatnonzero(within), np.flatnonzero(~within)
        positions = position(np.zeros_like(inside), list(offsets[inside].T), tensor.shape)
        padding = [self._read_of(tensor, at[outside], True)]
        return _onto(self._elements(tensor, positions), inside) + _onto(padding, outside)

    def _reduce(self, node: Reduce, scope: Scope, count: int) -> list[Block]:
        _admit(count * node.terms)
        rows, *offsets = coordinates(np.arange(count * node.terms), [a.extent for a in node.axes])
        own = {axis.name: at + axis.start for axis, at in zip(node.axes, offsets, strict=True)}
        inner = {name: values[rows] for name, values in scope.items()} | own
        blocks = self._expand(node.body, inner, len(rows))
        return _onto(blocks if node.kind == "sum" else _under(blocks, node.kind), rows)


def _combine(node: Op, args: list[list[Block]]) -> list[Block]:
    match node:
        case Op(name="cast", args=(value,)) if node.type.is_float or not value.type.is_float:
            return args[0]
        case Op(name="add"):
            return args[0] + args[1]
        case Op(name="sub"):
            return args[0] + _scaled(args[1], -1)
        case Op(name="neg"):
            return _scaled(args[0], -1)
        case Op(name="div", args=(_, Const(value=divisor))) if divisor and node.type.is_float:
            return _scaled(args[0], 1 / divisor)
        case Op(name="mul" | "fma"):
            _admit(BLOCK_COST * len(args[0]) * len(args[1]))
            products = [left.times(right) for left in args[0] for right in args[1]]
            return products + (args[2] if node.name == "fma" else [])
    return _under([block for arg in args for block in arg], node.name)


def _table(columns: list[Array], count: int) -> Array:
    rows = [np.broadcast_to(column, count) for column in columns]
    return np.array(rows, np.int64).reshape(len(columns), count).T


def _onto(blocks: list[Block], rows: Array) -> list[Block]:
    return [replace(block, rows=rows[block.rows]) for block in blocks if len(block.rows)]


def _under(blocks: list[Block], function: str) -> list[Block]:
    return [replace(block, within=tuple(sorted({*block.within, function}))) for block in blocks]


def _scaled(blocks: list[Block], factor: float) -> list[Block]:
    return [replace(block, weight=block.weight * factor) for block in blocks]


def _admit(count: int) -> None:
    if count > MOST_TERMS:
        raise TooManyTermsError(f"The element has too many terms to line up (over {MOST_TERMS:,}).")
