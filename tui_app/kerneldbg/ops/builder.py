"""What a reader calls to make a Graph."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from kerneldbg import limits
from kerneldbg.errors import InputError, InvalidError, NotRunnableError
from kerneldbg.ir.admission import admit_axes
from kerneldbg.ir.graph import Graph, GraphNode, Value
from kerneldbg.ir.names import Names
from kerneldbg.ir.nodes import Node, nearest
from kerneldbg.ir.numbers import BOOL, I32, Format
from kerneldbg.ir.program import axes_of
from kerneldbg.native.shared import Array
from kerneldbg.ops.control import Case, While
from kerneldbg.ops.elementwise import Convert, Elementwise
from kerneldbg.ops.expansion import Operator
from kerneldbg.ops.folding import Known, fold
from kerneldbg.ops.movement import Broadcast, Reshape, Transpose
from kerneldbg.ops.shape_rules import require, require_types
from kerneldbg.ops.sources import Constant, Splat
from kerneldbg.ops.views import parameters


class GraphBuilder:
    """Checks shapes, names values and keeps lines. For each op of a file:

    builder.begin(line, location, "stablehlo.add", ["%3"])
    total = builder.elementwise(lambda x, y: x + y, left, right)
    [total] = builder.end([total])
    """

    def __init__(self, outer: GraphBuilder | None = None) -> None:
        self._outer = outer
        self._names: Names = outer._names if outer else Names()
        self._inputs: dict[Value, int] = {}
        self._captured: list[Value] = []
        self._nodes: list[GraphNode] = []
        # The number of the node that gives each value, or None for an input.
        self._producers: dict[str, int | None] = {}
        self.fast_maths: set[str] = outer.fast_maths if outer else set()
        self.scalar_ops: dict[int, tuple[str, str, str]] = outer.scalar_ops if outer else {}
        self.line: int = outer.line if outer else 0
        self.location: str = outer.location if outer else ""
        self.spelling = ""
        self._wanted: Sequence[str] = ()
        self._first = 0
        self._reserved: dict[str, str] = {}

    def reserve(self, spellings: Iterable[str]) -> None:
        """Keeps names for the values to come, so that what is made before them takes others."""
        # A name that needs no change has the first claim.
        for each in sorted(dict.fromkeys(spellings), key=lambda e: (not e.isidentifier(), e)):
            self._reserved[each] = self._names.fresh(each.lstrip("%"))

    def begin(
        self, line: int, location: str = "", spelling: str = "", names: Sequence[str] = ()
    ) -> None:
        """The nodes from now on come from this op, whose results the file calls `names`."""
        self.line, self.location, self.spelling = line, location, spelling
        self._wanted, self._first = names, len(self._nodes)

    @contextlib.contextmanager
    def nested(self) -> Iterator[None]:
        """For ops that are written out within the one in hand, which then carries on."""
        outer = self.line, self.location, self.spelling, self._wanted, self._first
        try:
            yield
        finally:
            self.line, self.location, self.spelling, self._wanted, self._first = outer

    def is_new(self, value: Value) -> bool:
        """Whether the op in hand made it."""
        number = self._producers.get(value.name)
        return number is not None and number >= self._first

    def end(self, results: Sequence[Value], names: Sequence[str] = ()) -> list[Value]:
        """The op's results, under its names. One that an earlier op made keeps the name it has."""
        renamed: dict[Value, Value] = {}
        for value, name in zip(results, names or self._wanted, strict=False):
            if self.is_new(value) and value not in renamed:
                renamed[value] = self._named(name, value.type, value.shape)
                self._producers[renamed[value].name] = self._producers.pop(value.name)

        def current(values: Iterable[Value]) -> tuple[Value, ...]:
            return tuple(renamed.get(value, value) for value in values)

        self._nodes[self._first :] = [
            replace(node, operands=current(node.operands), results=current(node.results))
            for node in self._nodes[self._first :]
        ]
        self._wanted, self._first = (), len(self._nodes)
        return list(current(results))

    def input(self, name: str, element: Format, shape: Sequence[int] = ()) -> Value:
        admit_axes(axes_of(shape))
        value = self._named(name, element, shape)
        self._inputs[value], self._producers[value.name] = self.line, None
        return value

    def add(self, operator: Operator, *operands: Value) -> Value:
        """The result of an operator that has one."""
        [result] = self.add_all(operator, *operands)
        return result

    def add_all(self, operator: Operator, *operands: Value) -> list[Value]:
        stem = f"{self._wanted[0].lstrip('%')}_{operator.name}" if self._wanted else operator.name
        node = GraphNode(operator, operands, (), self.line, self.location, self.spelling)
        require(
            operator.arity in (None, len(operands)),
            f"it takes {operator.arity} operands, not {len(operands)}",
        )
        types = operator.infer(operands)
        for each in types:
            require(min(each.shape, default=0) >= 0, f"its result would be {each}")
            admit_axes(axes_of(each.shape))
        results = [Value(each.type, each.shape, self._names.fresh(stem)) for each in types]
        self._append(replace(node, results=tuple(results)))
        return results

    def constant(self, element: Format, array: Array) -> Value:
        """`array` holds stored bits. Call `admit_constant` before allocating it."""
        return self.add(Constant(element, array))

    def splat(self, element: Format, number: float, shape: Sequence[int] = ()) -> Value:
        value = nearest(element, number)
        return self.add(Splat(value, tuple(shape)))

    def elementwise(self, formula: Callable[..., Node], *operands: Value) -> Value:
        """`formula` takes a Node for each operand. These have one shape, or are scalars."""
        body = formula(*parameters(*(each.type for each in operands)))
        return self.add(Elementwise(body), *operands)

    def map(self, formula: Callable[..., Node], *operands: Value) -> Value:
        """As `elementwise`, with NumPy's broadcasting."""
        spread = iter(self.broadcast_together(*(each for each in operands if each.shape)))
        return self.elementwise(formula, *(next(spread) if v.shape else v for v in operands))

    def convert(self, value: Value, element: Format) -> Value:
        return value if value.type == element else self.add(Convert(element), value)

    def reshape(self, value: Value, shape: Sequence[int]) -> Value:
        return value if value.shape == (*shape,) else self.add(Reshape((*shape,)), value)

    def transpose(self, value: Value, order: Sequence[int]) -> Value:
        return value if [*order] == sorted(order) else self.add(Transpose((*order,)), value)

    def broadcast_to(self, value: Value, shape: Sequence[int]) -> Value:
        """As in NumPy, the last axes line up."""
        axes = tuple(range(len(shape) - value.rank, len(shape)))
        return value if value.shape == (*shape,) else self.add(Broadcast((*shape,), axes), value)

    def broadcast_together(self, *values: Value) -> list[Value]:
        try:
            shape = np.broadcast_shapes(*(each.shape for each in values))
        except ValueError:
            raise InvalidError(f"{' and '.join(map(str, values))} do not broadcast") from None
        return [self.broadcast_to(each, shape) for each in values]

    def inline(self, graph: Graph, *arguments: Value) -> list[Value]:
        """A call. The callee's nodes keep their own lines."""
        require_types("it passes", arguments, graph.inputs)
        values = dict(zip(graph.inputs, arguments, strict=True))
        for node in graph.nodes:
            operands = tuple(values[each] for each in node.operands)
            results = tuple(replace(v, name=self._names.fresh(v.name)) for v in node.results)
            values.update(zip(node.results, results, strict=True))
            self._append(replace(node, operands=operands, results=results))
        self.fast_maths |= graph.fast_maths
        self.scalar_ops |= graph.scalar_ops
        return [values[each] for each in graph.outputs]

    def region(self) -> GraphBuilder:
        """A builder that may use our values. Those it uses follow its own inputs in its Graph."""
        return GraphBuilder(self)

    def loop(self, condition: Graph, body: Graph, *carried: Value) -> list[Value]:
        """A While of two regions, which is given whatever they use of ours."""
        (condition, body), captured = _closed((condition, body), len(carried))
        return self.add_all(While(condition, body), *carried, *captured)

    def case(self, index: Value, branches: Sequence[Graph], *arguments: Value) -> list[Value]:
        """A Case of regions. For an `if`, the index is a bool and the branches (else, then)."""
        closed, captured = _closed(branches, len(arguments))
        index = self.convert(index, I32) if index.type == BOOL else index
        return self.add_all(Case(closed), index, *arguments, *captured)

    def producer(self, value: Value) -> GraphNode | None:
        number = self._producers.get(value.name)
        if number is None:
            return self._outer.producer(value) if self._outer else None
        return self._nodes[number]

    def array(self, value: Value, known: Known | None = None) -> Array | None:
        """The stored bits of a value, if it depends only on constants and on what is `known`."""
        return fold(value, self.producer, known)

    def finish(self, outputs: Sequence[Value]) -> Graph:
        for value in outputs:
            self._reach(value)
        inputs = self._inputs | dict.fromkeys(self._captured, 0)
        flags, lines = frozenset(self.fast_maths), tuple(inputs.values())
        nodes = tuple(self._nodes)
        graph = Graph(tuple(inputs), nodes, tuple(outputs), flags, lines, bool(self._captured))
        return replace(graph, scalar_ops=self.scalar_ops)

    def _named(self, spelling: str, element: Format, shape: Sequence[int]) -> Value:
        bare = spelling.lstrip("%")
        name = self._reserved.pop(spelling, None) or self._names.fresh(bare)
        is_plain = bare != spelling and f"_{bare.partition('#')[0]}".isidentifier()
        kept = "" if is_plain or name == spelling else spelling
        return Value(element, tuple(shape), name, spelling=kept, written=spelling)

    def _append(self, node: GraphNode) -> None:
        if len(self._nodes) >= limits.OPS:
            raise InputError(f"with calls written out, it is over the limit of {limits.OPS:,} ops")
        for value in node.operands:
            self._reach(value)
        self._producers.update((value.name, len(self._nodes)) for value in node.results)
        self._nodes.append(node)

    def _reach(self, value: Value) -> None:
        """Brings in a value from outside the region. A number is copied, to stay a number."""
        if value.name in self._producers:
            return
        if not self._outer:
            raise NotRunnableError(f"it uses {value.name}, which is defined outside it")
        node = self._outer.producer(value)
        if node and not node.operands and (isinstance(node.operator, Splat) or value.size == 1):
            self._nodes.append(node)
        else:
            self._captured.append(value)
        self._producers[value.name] = None


def scalar_region(formula: Callable[..., Node | Sequence[Node]], *elements: Format) -> Graph:
    """A reducer or a comparator: `scalar_region(lambda x, y: x + y, F32, F32)`."""
    builder = GraphBuilder()
    inputs = [builder.input(f"x{number}", element) for number, element in enumerate(elements)]
    made = formula(*parameters(*elements))
    bodies = [made] if isinstance(made, Node) else made
    return builder.finish([builder.add(Elementwise(body), *inputs) for body in bodies])


def _closed(regions: Sequence[Graph], own: int) -> tuple[tuple[Graph, ...], list[Value]]:
    """The regions, with all that any of them captures after their `own` inputs."""
    captured = list(dict.fromkeys(value for each in regions for value in each.inputs[own:]))
    closed = (replace(r, inputs=(*r.inputs[:own], *captured), input_lines=()) for r in regions)
    return tuple(closed), captured
