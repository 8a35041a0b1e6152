"""What an operator is, and how a graph of them becomes a program whose tensors keep its names."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import ClassVar

from kerneldbg.errors import InputError, NotRunnableError
from kerneldbg.ir.graph import Graph, GraphNode, TensorType, Value
from kerneldbg.ir.names import Names
from kerneldbg.ir.nodes import Const, Node, Op, reduced_axes, walk
from kerneldbg.ir.program import Call, Callee, Compute, Constant, Input, Program, Tensor, axes_of
from kerneldbg.ops.tidying import tidy
from kerneldbg.ops.views import Position, View, applied, measure, parameters

# A chain of reshapes can double its indexes at each link. Past this many nodes it is stored.
MOST_INLINED = 96


class Operator(ABC):
    """A subclass is a frozen dataclass. The first paragraph of its docstring is in the manual."""

    name: ClassVar[str]
    # How many operands it takes, if that is fixed.
    arity: ClassVar[int | None] = None
    # Whether it only moves elements, so that its readers can do that for it.
    inlined: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        cls.name = re.sub(r"(?<=.)(?=[A-Z])", "_", cls.__name__).lower()

    @abstractmethod
    def infer(self, operands: Sequence[TensorType]) -> Sequence[TensorType]:
        """The results' types. Raises InvalidError if the operands do not fit."""

    @abstractmethod
    def express(self, into: Expansion, operands: Sequence[View]) -> Sequence[View]:
        """The results, of operands that fit. At least one result has elements."""


class Tabulated(Operator):
    """An operator with one result, of which a formula gives any element."""

    @abstractmethod
    def result(self, operands: Sequence[TensorType]) -> TensorType: ...

    @abstractmethod
    def element(self, at: Position, operands: Sequence[View]) -> Node: ...

    def infer(self, operands: Sequence[TensorType]) -> Sequence[TensorType]:
        return [self.result(operands)]

    def express(self, into: Expansion, operands: Sequence[View]) -> Sequence[View]:
        return [View.tabulate(into.results[0].shape, lambda at: self.element(at, operands))]


def expand(graph: Graph, apart: Collection[str] = ()) -> Program:
    """Until the program is numbered, the origin of a tensor or a node is its line in the file.

    The values that are kept `apart` are tensors, even where their readers could do their work.
    """
    into = Expansion(Names(graph.values), apart=apart)
    lines = graph.input_lines or (0,) * len(graph.inputs)
    inputs = [
        into.add(Input(value.name, value.type, axes_of(value.shape), origin=line))
        for value, line in zip(graph.inputs, lines, strict=True)
    ]
    return replace(into.finish(into.run(graph, inputs)), fast_maths=graph.fast_maths)


def call_region(region: Graph, *arguments: Node) -> list[Node]:
    """What a region of scalars gives, as formulas."""
    formals = [View.over((), each) for each in parameters(*(each.type for each in arguments))]
    return [applied(each.body, arguments) for each in _Formulas(Names()).run(region, formals)]


class Expansion:
    """A program under construction. `results` and `line` are those of the node in hand."""

    def __init__(self, names: Names, line: int = 0, apart: Collection[str] = ()) -> None:
        self.names, self.line, self._apart = names, line, apart
        self.results: Sequence[Value] = ()
        self.tensors: dict[str, Tensor] = {}

    def run(self, graph: Graph, inputs: Sequence[View]) -> list[View]:
        views = {value.name: view for value, view in zip(graph.inputs, inputs, strict=True)}
        for node in graph.pruned().nodes:
            try:
                made = self._results(node, [views[value.name] for value in node.operands])
            except (NotRunnableError, InputError) as error:
                place = f"line {node.line}: {node.spelling or node.operator.name}"
                raise NotRunnableError(f"{place}: {error}") from None
            views.update((value.name, view) for value, view in zip(node.results, made, strict=True))
        return [views[value.name] for value in graph.outputs]

    def finish(self, results: Sequence[View]) -> Program:
        """An input or a constant that is an output is copied, as is one that is listed again."""
        outputs: list[str] = []
        for view in map(self.stored, results):
            if view.name in outputs or isinstance(view.tensor, Input | Constant):
                view = self.stored(View.over(view.axes, view.body), self.names.fresh(view.name))
            outputs.append(view.name)
        return Program(tuple(self.tensors.values()), tuple(outputs)).pruned()

    def fresh(self, role: str) -> str:
        """A name for a tensor that the node in hand needs on its way."""
        return self.names.fresh(f"{self.results[0].name}_{role}" if self.results else role)

    def add(self, tensor: Tensor) -> View:
        self.tensors[tensor.name] = tensor if tensor.origin else replace(tensor, origin=self.line)
        return View.of(self.tensors[tensor.name])

    def stored(self, view: View, name: str = "") -> View:
        """The same value, in memory."""
        if view.tensor:
            return view
        if view.name in self.tensors:
            return View.of(self.tensors[view.name])
        name, body = view.name or name or self.fresh("part"), view.body
        if not view.name:
            body = tidy(view, self.tensors, self.line)
        return self.add(Compute(name, view.type, view.axes, body, origin=view.line or self.line))

    def affine(self, view: View) -> View:
        """For a reader that takes each element many times: it is stored if reading it is work."""
        plain = ("add", "sub", "mul")
        costly = any(isinstance(each, Op) and each.name not in plain for each in walk(view.body))
        return self.stored(view) if costly else view

    def call(
        self, callee: Callee, arguments: Sequence[View], results: Sequence[Value]
    ) -> list[View]:
        names = tuple(self.stored(each).name for each in arguments)
        return [
            self.add(Call(each.name, each.type, axes_of(each.shape), callee, names, number))
            for number, each in enumerate(results)
        ]

    def temporary(self, role: str, like: TensorType) -> Value:
        return Value(like.type, like.shape, self.fresh(role))

    def _results(self, node: GraphNode, operands: Sequence[View]) -> list[View]:
        operator, self.results, self.line = node.operator, node.results, node.line
        assert isinstance(operator, Operator)
        if any(value.size for value in node.results):
            made = operator.express(self, operands)
        else:
            made = [View.over(axes_of(each.shape), Const(each.type, 0)) for each in node.results]
        named = zip(made, node.results, strict=True)
        return [self._named(view, value.name, operator.inlined) for view, value in named]

    def _named(self, view: View, name: str, inlined: bool) -> View:
        if view.tensor and view.name == name:
            return view
        body = tidy(view, self.tensors, self.line)
        view = View(view.type, view.shape, view.axes, body, name=name, line=self.line)
        is_light = isinstance(view.body, Const) or (inlined and measure(view.body) <= MOST_INLINED)
        return view if is_light and name not in self._apart else self.stored(view)


class _Formulas(Expansion):
    """Writes every value out where it is read."""

    def add(self, tensor: Tensor) -> View:
        raise NotRunnableError("its region is more than a formula of scalars")

    def _named(self, view: View, name: str, inlined: bool) -> View:
        view = View.over(view.axes, tidy(view, self.tensors, self.line))
        return self.stored(view) if reduced_axes(view.body) else view
