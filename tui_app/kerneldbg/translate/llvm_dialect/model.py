"""A function of the LLVM dialect, with no trace of the form that it was printed in."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import networkx as nx

from kerneldbg.caches import cached_property
from kerneldbg.translate.llvm_dialect.types import VOID, Type


@dataclass(frozen=True)
class Edge:
    block: str
    arguments: tuple[str, ...]


@dataclass(eq=False)
class Instruction:
    """`name` has no `llvm.` in front. `line` is its number in the file."""

    name: str
    line: int
    result: str = ""
    type: Type = VOID
    operands: tuple[str, ...] = ()
    edges: tuple[Edge, ...] = ()
    # A constant's elements.
    values: tuple[float, ...] = ()
    # A comparison's predicate, the kind of an atomic update, or the symbol that is called.
    word: str = ""
    # A position, a shuffle's mask, a switch's cases, or an address's indexes (None for an operand).
    numbers: tuple[int | None, ...] = ()
    # What an address counts in, or an alloca holds.
    element: Type = VOID
    alignment: int = 0
    # Such as `nsw` and `exact`.
    promises: tuple[str, ...] = ()


@dataclass
class Block:
    label: str
    arguments: dict[str, Type]
    instructions: list[Instruction] = field(default_factory=list)


@dataclass
class Function:
    name: str
    blocks: list[Block]

    @property
    def instructions(self) -> Iterator[Instruction]:
        for block in self.blocks:
            yield from block.instructions

    @cached_property
    def types(self) -> dict[str, Type]:
        arguments = {name: type_ for each in self.blocks for name, type_ in each.arguments.items()}
        return arguments | {each.result: each.type for each in self.instructions if each.result}

    @property
    def result(self) -> Type:
        returns = (op for op in self.instructions if op.name == "return" and op.operands)
        return next((self.types[op.operands[0]] for op in returns), VOID)

    @cached_property
    def ordered(self) -> list[Block]:
        """The blocks that can be reached, each after those that dominate it."""
        by_label = {block.label: block for block in self.blocks}
        graph: nx.DiGraph[str] = nx.DiGraph()
        graph.add_nodes_from(by_label)
        for block in self.blocks:
            edges = (edge for each in block.instructions for edge in reversed(each.edges))
            graph.add_edges_from((block.label, e.block) for e in edges if e.block in by_label)
        order = list(nx.dfs_postorder_nodes(graph, self.blocks[0].label))
        return [by_label[label] for label in reversed(order)]
