"""A stage's tree with the value of each node at one position."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from kerneldbg.analyse.explain.terms import Choice
from kerneldbg.analyse.explain.tree import Element
from kerneldbg.check.result import number
from kerneldbg.evaluate.evaluator import CALL, Evaluator, position
from kerneldbg.ir import indexes
from kerneldbg.ir.nodes import Node, Op, Read, Reduce
from kerneldbg.ir.notation import INFIX, heading, spell, spell_axes
from kerneldbg.ir.ordering import Sort
from kerneldbg.ir.program import Call, Compute, Input, Tensor
from kerneldbg.ir.tree import SYMBOLS

MOST_NODES = 400


class Valued(NamedTuple):
    depth: int
    text: str
    value: str


class ValuedTree:
    """Under a reduction it follows one term, the one that `choice` picks."""

    def __init__(self, reference: Evaluator, call: int, choice: Choice) -> None:
        self._reference, self._call, self._choice = reference, call, choice

    def of(self, output: Tensor, offsets: Sequence[int]) -> list[Valued]:
        index = [at + axis.start for at, axis in zip(offsets, output.axes, strict=True)]
        rows = self._element(output, index, 0, "")
        shown = list(itertools.islice(rows, MOST_NODES))
        return [*shown, Valued(0, "...", "")] if next(rows, None) else shown

    def _element(
        self, tensor: Tensor, index: Sequence[int], depth: int, written: str
    ) -> Iterator[Valued]:
        offsets = [at - axis.start for at, axis in zip(index, tensor.axes, strict=True)]
        outside = not all(at in range(n) for at, n in zip(offsets, tensor.shape, strict=True))
        name = str(Element(tensor.name, tuple(index), outside))
        text = f"{name}  from {written}" if written and written != name else name
        if outside:
            yield Valued(depth, text, "0")
            return
        at = position(self._call, offsets, tensor.shape).reshape(1)
        value = self._reference.at(tensor.name, at).item()
        yield Valued(depth, text, number(value, tensor.type))
        if isinstance(tensor, Sort | Call):
            yield Valued(depth + 1, heading(tensor), "")
        elif not isinstance(tensor, Input) and isinstance(formula := tensor.spelled(), Compute):
            scope = {axis.name: at for axis, at in zip(formula.axes, index, strict=True)}
            yield from self._node(formula.body, scope, depth + 1)

    def _node(self, node: Node, scope: Mapping[str, int], depth: int) -> Iterator[Valued]:
        arrays = {name: np.array([at]) for name, at in {**scope, CALL: self._call}.items()}
        if isinstance(node, Read):
            index = [self._reference.value(each, arrays).item() for each in node.indexes]
            yield from self._element(
                self._reference.program[node.tensor], index, depth, spell(node)
            )
            return
        value = number(self._reference.value(node, arrays).item(), node.type)
        if isinstance(node, Reduce):
            own = {a.name: self._choice.get((node, a.name), a.start) for a in node.axes}
            term = ", ".join(f"{name} = {at}" for name, at in own.items())
            text = f"{SYMBOLS.get(node.kind, node.kind)} {spell_axes(node.axes)}"
            yield Valued(depth, f"{text}, shown at {term}" if node.terms else text, value)
            if node.terms:
                yield from self._node(node.body, {**scope, **own}, depth + 1)
        elif isinstance(node, Op) and not indexes.is_static(node):
            symbol = SYMBOLS.get(node.name) or INFIX.get(node.name, (node.name,))[0]
            yield Valued(depth, f"→ {node.type}" if node.name == "cast" else symbol, value)
            for arg in node.args:
                yield from self._node(arg, scope, depth + 1)
        else:
            yield Valued(depth, spell(node, bare=True), value)
