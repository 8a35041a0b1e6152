"""The graph level: named tensor values, each the result of one operator.

    graph = input... (result... = Operator(operand...))... output...

`kerneldbg.ops` holds the operators. A region, such as a reducer or a loop's body, is a Graph.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Protocol

from kerneldbg.caches import cached_property
from kerneldbg.errors import InputError
from kerneldbg.ir.numbers import Format


@dataclass(frozen=True)
class TensorType:
    type: Format
    shape: tuple[int, ...]

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def tensor_type(self) -> TensorType:
        """Without whatever a subclass adds, so that two can be compared."""
        return TensorType(self.type, self.shape)

    def __str__(self) -> str:
        return f"{self.type}{list(self.shape)}"


@dataclass(frozen=True)
class Value(TensorType):
    name: str
    # What the file calls it, if `name` had to lose some of that, as of `%add.1` or `/fc/Add`.
    spelling: str = field(default="", compare=False, repr=False, kw_only=True)
    # Exactly what the file has, with any `%`. The copies that writing out calls makes share it.
    written: str = field(default="", compare=False, repr=False, kw_only=True)


class Operator(Protocol):
    @property
    def name(self) -> str: ...


@dataclass(frozen=True)
class GraphNode:
    """`location` is a place in the user's source, and `spelling` is what the file calls the op."""

    operator: Operator
    operands: tuple[Value, ...]
    results: tuple[Value, ...]
    line: int = field(default=0, compare=False)
    location: str = field(default="", compare=False)
    spelling: str = field(default="", compare=False)

    @property
    def regions(self) -> list[Graph]:
        fields = (e if isinstance(e, tuple) else (e,) for e in vars(self.operator).values())
        return [each for held in fields for each in held if isinstance(each, Graph)]


@dataclass(frozen=True)
class Graph:
    """Each node comes after those that give its operands."""

    inputs: tuple[Value, ...]
    nodes: tuple[GraphNode, ...]
    outputs: tuple[Value, ...]
    # The fast-maths flags of the code that it was read from, under LLVM's names.
    fast_maths: frozenset[str] = field(default=frozenset(), compare=False)
    # The line on which each input is declared.
    input_lines: tuple[int, ...] = field(default=(), compare=False)
    # Whether it is a region whose last inputs are values from outside it.
    captures: bool = field(default=False, compare=False)
    # The inputs whose given values were built into it, so that it is right for no others.
    fixed: frozenset[str] = field(default=frozenset(), compare=False)
    # By line, the name, the op and the source of each scalar that became part of a formula.
    scalar_ops: Mapping[int, tuple[str, str, str]] = field(
        default_factory=dict, compare=False, repr=False
    )

    @cached_property
    def values(self) -> dict[str, Value]:
        results = (value for node in self.nodes for value in node.results)
        return {value.name: value for value in (*self.inputs, *results)}

    @cached_property
    def spellings(self) -> dict[str, str]:
        """By name. Of the copies that writing out calls makes, the first keeps the file's."""
        first = {each.spelling: each.name for each in reversed(self.values.values())}
        own = {name: spelling for spelling, name in first.items() if spelling}
        return {name: own.get(name, name) for name in self.values}

    def respelled(self, text: str) -> str:
        """Our own words about this graph, with each value as the file spells it."""
        return re.sub(r"\w+", lambda word: self.spellings.get(word[0], word[0]), text)

    @cached_property
    def producers(self) -> dict[str, GraphNode]:
        return {value.name: node for node in self.nodes for value in node.results}

    def following(self, names: Iterable[str]) -> set[str]:
        """Those values, and all that depend on one of them."""
        found = set(names)
        for node in self.nodes:
            if any(each.name in found for each in node.operands):
                found.update(each.name for each in node.results)
        return found

    @property
    def needed(self) -> set[str]:
        """The outputs, and the values that they are computed from."""
        operands = (value for node in self.pruned().nodes for value in node.operands)
        return {each.name for each in (*self.outputs, *operands)}

    def with_outputs(self, names: Iterable[str]) -> Graph:
        try:
            return replace(self, outputs=tuple(self.values[name] for name in names))
        except KeyError as error:
            raise InputError(f"there is no value called {error.args[0]}") from None

    def pruned(self) -> Graph:
        """Without the nodes that no output needs. Inputs stay: they are the interface."""
        live, kept = {value.name for value in self.outputs}, []
        for node in reversed(self.nodes):
            if any(value.name in live for value in node.results):
                live.update(value.name for value in node.operands)
                kept.append(node)
        return replace(self, nodes=tuple(reversed(kept)))
