"""How one element got its value, in a stage of any kind.

    tree = input | constant | unwritten | cut | stored(tree) | op(tree...)

Ops have the names of `ir.nodes`, or else their file's own. A value that is used twice is one node.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from kerneldbg.ir.nodes import Axis
from kerneldbg.ir.numbers import Format

# An element of an input, under the name that the reference has for it.
INPUT = "input"
# It has an `element` if it comes from a table, or from the padding round a tensor.
CONSTANT = "constant"
# What memory held before anything was written to it.
UNWRITTEN = "unwritten"
# Its operands were not followed, and `remark` says why.
CUT = "cut"
# Its one operand, as it was written to `element` on `line` and then read back.
STORED = "stored"


class Element(NamedTuple):
    tensor: str
    at: tuple[int, ...]
    padding: bool = False

    def __str__(self) -> str:
        element = f"{self.tensor}[{', '.join(map(str, self.at))}]" if self.at else self.tensor
        return f"{element} (padding)" if self.padding else element


@dataclass(eq=False, slots=True)
class Tree:
    """One scalar, so a vector's lanes are separate nodes. `add`, `mul`, `min` and `max` take any
    number of operands. `line` is in the stage's file, or 0."""

    op: str
    value: float
    type: Format
    operands: tuple[Tree, ...] = field(default=(), repr=False)
    line: int = 0
    element: Element | None = None
    remark: str = ""
    # For a read of memory: what the run next wrote to the same place, after this read.
    overwritten: Tree | None = field(default=None, repr=False)
    # For an access of memory: the line that computed its address, or 0.
    address_line: int = 0
    # For a reduction of an expression: the variables that count its operands.
    axes: tuple[Axis, ...] = ()

    def walk(self, into: Callable[[Tree], object] = bool) -> Iterator[Tree]:
        """Each node once, after its operands, which are visited where `into` holds.

        A chain of sums is too deep for recursion.
        """
        seen, stack = {self}, [(self, iter(self.operands))]
        while stack:
            node, rest = stack[-1]
            for operand in rest:
                if operand not in seen:
                    seen.add(operand)
                    stack.append((operand, iter(operand.operands if into(operand) else ())))
                    break
            else:
                stack.pop()
                yield node
