"""What a graph's value is while it is expanded: a formula for its element at any position."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from kerneldbg.ir.admission import admit_size
from kerneldbg.ir.graph import TensorType
from kerneldbg.ir.nodes import Axis, Node, Read, Var, substitute, transform
from kerneldbg.ir.numbers import Format
from kerneldbg.ir.program import Tensor, axes_of

Position = Sequence[Node]
# The origin of what an `Empty` holds.
UNDEFINED = -1


@dataclass(frozen=True, eq=False)
class View(TensorType):
    """It has a `tensor` once it is in memory. Until then, each reader gets its own `body`."""

    axes: tuple[Axis, ...]
    body: Node
    tensor: Tensor | None = None
    name: str = ""
    line: int = 0

    @staticmethod
    def of(tensor: Tensor) -> View:
        return View(tensor.type, tensor.shape, tensor.axes, tensor.element, tensor, tensor.name)

    @staticmethod
    def over(axes: Sequence[Axis], body: Node) -> View:
        return View(body.type, tuple(axis.extent for axis in axes), tuple(axes), body)

    @staticmethod
    def tabulate(shape: Sequence[int], element: Callable[[Position], Node]) -> View:
        axes = axes_of(shape)
        return View.over(axes, element(position_of(axes)))

    def at(self, position: Position = ()) -> Node:
        """A scalar is the same at every position."""
        if not self.axes:
            return self.body
        if self.tensor:
            return self.tensor[position]
        names = (axis.name for axis in self.axes)
        return substitute(self.body, dict(zip(names, position, strict=True)))


def position_of(axes: Sequence[Axis]) -> list[Node]:
    return [axis.var for axis in axes]


def parameter(number: int, element: Format) -> Var:
    """What stands for an element of that operand in an operator's formula."""
    return Var(element, f"#{number}")


def parameters(*elements: Format) -> list[Node]:
    return [parameter(number, element) for number, element in enumerate(elements)]


def applied(formula: Node, arguments: Sequence[Node], operands: Sequence[View] = ()) -> Node:
    """`formula` of `arguments`. A Read in it of the tensor `#n` is one of `operands[n]`."""
    values = {f"#{number}": argument for number, argument in enumerate(arguments)}

    def rule(node: Node) -> Node:
        if isinstance(node, Read):
            return operands[int(node.tensor[1:])].at(node.indexes)
        return values.get(node.name, node) if isinstance(node, Var) else node

    return transform(formula, rule)


def measure(formula: Node) -> int:
    """Its size as a tree, if within the limits. One that reuses values can double with each op."""
    known: dict[int, tuple[int, int]] = {}

    def visit(node: Node) -> tuple[int, int]:
        if id(node) not in known:
            size = depth = 1
            for child_size, child_depth in map(visit, node.children):
                size, depth = size + child_size, max(depth, child_depth + 1)
            admit_size(size, depth)
            known[id(node)] = size, depth
        return known[id(node)]

    return visit(formula)[0]
