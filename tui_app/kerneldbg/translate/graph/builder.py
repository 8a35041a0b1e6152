"""A program under construction, and the values that stand for MLIR's while it is built."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from kerneldbg.errors import NotRunnableError
from kerneldbg.ir import indexes
from kerneldbg.ir.admission import admit_axes, admit_size
from kerneldbg.ir.names import Names
from kerneldbg.ir.nodes import Axis, Const, Node, Read, transform, variables
from kerneldbg.ir.numbers import INDEX, Format
from kerneldbg.ir.program import Compute, Tensor, axes_of
from kerneldbg.mlir.operation import Operation

Element = Callable[[Sequence[Node]], Node]
# The origin of what `tensor.empty` holds.
UNDEFINED = -1


@dataclass(frozen=True)
class View:
    """A tensor value. One that is the same everywhere has no `tensor`, and is written inline."""

    type: Format
    shape: tuple[int, ...]
    at: Element
    tensor: Tensor | None = None

    @staticmethod
    def of(tensor: Tensor) -> "View":
        return View(tensor.type, tensor.shape, tensor.__getitem__, tensor)

    @staticmethod
    def splat(value: Node, shape: Sequence[int]) -> "View":
        return View(value.type, tuple(shape), lambda _: value)


Value = View | Node


def as_view(value: Value) -> View:
    return value if isinstance(value, View) else View.splat(value, ())


def as_scalar(value: Value) -> Node:
    if isinstance(value, View):
        raise TypeError("expected a scalar, not a tensor")
    return value


def as_size(value: Value) -> int:
    node = as_scalar(value)
    if not indexes.is_static(node) or variables(node):
        raise NotRunnableError("a size or an offset depends on data")
    return int(indexes.evaluate(node, {}))


class Builder:
    """Until the program is numbered, the origin of a tensor or a node is its line in the file."""

    def __init__(self) -> None:
        self.tensors: list[Tensor] = []
        self.names = Names()
        self.line = 0
        self.name = ""
        # Of the loops round the formula that is being written.
        self.ranges: indexes.Ranges = {}
        self._sizes: dict[int, tuple[Node, int, int]] = {}

    def begin(self, operation: Operation) -> None:
        """What is defined from now on comes from this op."""
        self.line = operation.line
        self.name = operation.results[0] if operation.results else ""

    def add(self, tensor: Tensor) -> View:
        admit_axes(tensor.axes)
        admit_size(tensors=len(self.tensors))
        name = self.names.fresh(tensor.name.lstrip("%"))
        self.tensors.append(replace(tensor, name=name, origin=self.line))
        return View.of(self.tensors[-1])

    def define(self, axes: Sequence[Axis], body: Node) -> View:
        """Names a tensor after the result of the op in hand."""
        self.measure(body)
        if isinstance(body, Const):
            admit_axes(axes)
            return View.splat(body, [axis.extent for axis in axes])
        return self.add(Compute(self.name, body.type, tuple(axes), self._tidy(body, axes)))

    def tabulate(self, shape: Sequence[int], element: Element) -> View:
        axes = axes_of(shape)
        self.ranges = indexes.ranges_of(axes)
        return self.define(axes, element([axis.var for axis in axes]))

    def measure(self, node: Node) -> tuple[int, int]:
        """Its size and depth as a tree. A body that reuses values can double with every op."""
        if id(node) not in self._sizes:
            parts = [self.measure(child) for child in node.children]
            size = 1 + sum(size for size, _ in parts)
            depth = 1 + max((depth for _, depth in parts), default=0)
            admit_size(size, depth)
            self._sizes[id(node)] = node, size, depth
        return self._sizes[id(node)][1:]

    def _tidy(self, body: Node, axes: Sequence[Axis]) -> Node:
        ranges = indexes.ranges_of(axis for axis in axes if axis.extent > 1)

        def rule(node: Node) -> Node:
            if isinstance(node, Read):
                simple = tuple(indexes.simplify(each, ranges) for each in node.indexes)
                node = replace(node, indexes=simple)
            return node if node.origin or node.type == INDEX else replace(node, origin=self.line)

        return transform(body, rule)
