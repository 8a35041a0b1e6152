"""The tree of one element of an expression, with the evaluator's value at each node."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from kerneldbg.analyse.explain.tree import CONSTANT, CUT, INPUT, STORED, Element, Tree
from kerneldbg.evaluate.evaluator import CALL, Evaluator
from kerneldbg.evaluate.positions import Scope, coordinates, position
from kerneldbg.ir import indexes
from kerneldbg.ir.nodes import REDUCTIONS, Const, Node, Op, Read, Reduce
from kerneldbg.ir.notation import heading, spell
from kerneldbg.ir.ordering import Sort
from kerneldbg.ir.program import Call, Compute, Constant, Input, Tensor
from kerneldbg.native.shared import Array

MOST_NODES = 120_000
TOO_LARGE = f"the tree has over {MOST_NODES:,} nodes"
LEAVES = {Input: INPUT, Constant: CONSTANT}


class Formula:
    """`names` has each tensor's name in the tree. With `has_lines`, an origin is a line."""

    def __init__(
        self, evaluator: Evaluator, output: str, names: Mapping[str, str], has_lines: bool
    ) -> None:
        self.program, self.output, self.names = evaluator.program, output, names
        self._evaluator, self._has_lines = evaluator, has_lines
        self._call, self._room = 0, 0
        # The reads of each tensor that still lack their operand, by position.
        self._waiting: dict[str, defaultdict[int, list[Tree]]] = {}

    def tree(self, at: int) -> Tree:
        """Tensors are taken last first, so what is cut is what lies farthest from the element."""
        output = self.program[self.output]
        self._call, *offsets = map(int, coordinates(np.array(at), output.shape))
        self._room = MOST_NODES
        index = [offset + axis.start for offset, axis in zip(offsets, output.axes, strict=True)]
        (root,) = self._elements(output, np.array([index], np.int64), "")
        for tensor in reversed(self.program.tensors):
            if reads := self._waiting.pop(tensor.name, None):
                bodies = self._bodies(tensor, reads)
                for body, alike in zip(bodies, reads.values(), strict=True):
                    for read in alike:
                        read.operands = (body,)
        return root

    def _line(self, item: Tensor | Node) -> int:
        return item.origin if self._has_lines else 0

    def _bodies(self, tensor: Tensor, reads: Mapping[int, list[Tree]]) -> list[Tree]:
        formula = tensor if isinstance(tensor, Sort | Call) else tensor.spelled()
        if not isinstance(formula, Compute) or self._room < len(reads):
            why = TOO_LARGE if isinstance(formula, Compute) else heading(tensor)
            return [Tree(CUT, first.value, first.type, remark=why) for first, *_ in reads.values()]
        _, *offsets = coordinates(np.array([*reads]), tensor.shape)
        scope = {axis.name: at + axis.start for axis, at in zip(formula.axes, offsets, strict=True)}
        return self._nodes(formula.body, scope | {CALL: np.full(len(reads), self._call)})

    def _elements(self, tensor: Tensor, index: Array, written: str) -> list[Tree]:
        """`index` has a row for each element."""
        offsets = index - np.array([axis.start for axis in tensor.axes], np.int64)
        inside = np.asarray(((offsets >= 0) & (offsets < tensor.shape)).all(axis=1))
        places = position(np.full(inside.sum(), self._call), [*offsets[inside].T], tensor.shape)
        values = self._evaluator.at(tensor.name, places).tolist() if len(places) else []
        found = zip(places.tolist(), values, strict=True)
        kind = next((op for of, op in LEAVES.items() if isinstance(tensor, of)), STORED)
        trees = []
        for at, is_inside in zip(index.tolist(), inside.tolist(), strict=True):
            place, value = next(found) if is_inside else (0, 0)
            element = Element(self.names[tensor.name], tuple(at), not is_inside)
            op, line = kind if is_inside else CONSTANT, 0 if kind == INPUT else self._line(tensor)
            trees.append(Tree(op, value, tensor.type, (), line, element, written))
            if op == STORED:
                self._waiting.setdefault(tensor.name, defaultdict(list))[place].append(trees[-1])
        return trees

    def _values(self, node: Node, scope: Scope) -> Array:
        return np.broadcast_to(self._evaluator.value(node, scope), scope[CALL].shape)

    def _nodes(self, node: Node, scope: Scope) -> list[Tree]:
        """A tree for each of the points that `scope` lists."""
        if not (count := len(scope[CALL])):
            return []
        self._room -= count
        if isinstance(node, Read):
            index = np.array([self._values(each, scope) for each in node.indexes], np.int64)
            written = spell(node) if node.indexes and not self._has_lines else ""
            table = index.reshape(len(node.indexes), count).T
            return self._elements(self.program[node.tensor], table, written)
        if isinstance(node, Op) and node.name == "select" and indexes.is_static(node.args[0]):
            return self._chosen(node, scope)
        values, line = self._values(node, scope).tolist(), self._line(node)
        if isinstance(node, Reduce) and node.terms:
            return self._reduced(node, scope, values)
        if not isinstance(node, Op) or indexes.is_static(node):
            written = spell(node) if isinstance(node, Op) and not self._has_lines else ""
            return [Tree(CONSTANT, each, node.type, (), line, None, written) for each in values]
        rows = zip(values, *(self._nodes(each, scope) for each in node.args), strict=True)
        return [Tree(node.name, value, node.type, tuple(rest), line) for value, *rest in rows]

    def _chosen(self, node: Op, scope: Scope) -> list[Tree]:
        """A choice by position leaves only the branch that it takes, as a loop's `if` does."""
        condition, *branches = node.args
        holds, taken = self._values(condition, scope).astype(bool), []
        for branch, other, rows in zip(branches, branches[::-1], (holds, ~holds), strict=True):
            inner = {name: values[rows] for name, values in scope.items()}
            trees = self._nodes(branch, inner)
            if isinstance(branch, Const) and isinstance(other, Read):
                for tree, rejected in zip(trees, self._nodes(other, inner), strict=True):
                    if rejected.element and rejected.element.padding:
                        tree.element = rejected.element
            taken.append(iter(trees))
        return [next(taken[not each]) for each in holds.tolist()]

    def _reduced(self, node: Reduce, scope: Scope, values: list[float]) -> list[Tree]:
        line, terms = self._line(node), node.terms
        if len(values) * terms > self._room:
            return [Tree(CUT, each, node.type, (), line, None, TOO_LARGE) for each in values]
        extents = [axis.extent for axis in node.axes]
        rows, *offsets = coordinates(np.arange(len(values) * terms), extents)
        own = {axis.name: at + axis.start for axis, at in zip(node.axes, offsets, strict=True)}
        body = self._nodes(node.body, {name: at[rows] for name, at in scope.items()} | own)
        parts = (tuple(body[first : first + terms]) for first in range(0, len(body), terms))
        return [
            Tree(REDUCTIONS[node.kind], value, node.type, operands, line, axes=node.axes)
            for value, operands in zip(values, parts, strict=True)
        ]
