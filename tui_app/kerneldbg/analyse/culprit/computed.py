"""A graph with all of its values, on one set of inputs."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping

import numpy as np

from kerneldbg.analyse.culprit.found import Site
from kerneldbg.caches import cached_property
from kerneldbg.check.model import HELD_BYTES, Stepwise, Values
from kerneldbg.check.reference import PATIENCE
from kerneldbg.errors import NotRunnableError
from kerneldbg.evaluate.arithmetic import Arithmetic
from kerneldbg.evaluate.arrays import encode, value_dtype
from kerneldbg.formats.outline import stated_values
from kerneldbg.ir.graph import Graph
from kerneldbg.ir.program import Constant, Input, Tensor
from kerneldbg.native.runner import Runner
from kerneldbg.native.shared import Array
from kerneldbg.ops.expansion import expand


class Computed:
    """Each value that the file states is a tensor of its own, so that another can take its place.

    `bits` are those of the inputs, in order, with a first axis that counts calls. Only a region of
    scalars has several.
    """

    def __init__(self, graph: Graph, bits: Iterable[Array], runner: Runner) -> None:
        self.graph, self.runner = graph, runner
        self.stated = stated_values(graph.pruned())
        self.program = expand(self.graph, apart=self.stated)
        self.tensors = {each.name: each for each in self.program.tensors}
        self.bits = {each.name: own for each, own in zip(graph.inputs, bits, strict=True)}
        self.steps = [e for e in self.program.tensors if not isinstance(e, Input | Constant)]
        if sum(each.size * value_dtype(each.type).itemsize for each in self.steps) > HELD_BYTES:
            raise NotRunnableError(f"its values take more than {HELD_BYTES >> 30} GiB together")

    def stepwise(self, values: Values | None = None) -> Stepwise:
        own = Stepwise.under(self.runner, self.program, self.bits, Arithmetic(in_order=False))
        own.patience = 10 * PATIENCE
        own.values.update(values or {})
        return own

    @cached_property
    def values(self) -> Values:
        """Of its `steps`, as it computes them when left alone."""
        own = self.stepwise()
        return {each.name: own.step(each) for each in self.steps}

    def array(self, name: str, values: Values | None = None) -> Array:
        """Of any tensor, flat. It is taken from `values` if those have it."""
        if name in (values := self.values if values is None else values):
            return values[name]
        return self.stepwise(values).step(self.tensors[name])

    def stored(self, name: str, values: Values | None = None) -> Array:
        """As an input of another graph takes it."""
        tensor = self.tensors[name]
        return np.asarray(encode(self.array(name, values), tensor.type).reshape(1, *tensor.shape))

    @cached_property
    def varying(self) -> set[str]:
        """The tensors that depend on an input."""
        return {*self.bits, *(each.name for each in self.following(self.bits))}

    def following(self, names: Collection[str]) -> Iterator[Tensor]:
        reached = set(names)
        for tensor in self.steps:
            if tensor.name not in names and not reached.isdisjoint(tensor.operands):
                reached.add(tensor.name)
                yield tensor

    def leading(self, name: str, passes: Callable[[str], bool]) -> list[str]:
        """That tensor, and those which reach it through tensors that pass. They are in order."""
        needed, found = {name}, []
        for tensor in reversed(self.program.tensors):
            if tensor.name in needed and (tensor.name == name or passes(tensor.name)):
                found.append(tensor.name)
                needed.update(tensor.operands)
        return found[::-1]

    def site(self, name: str) -> Site:
        spelling = self.graph.values[name].written or self.graph.spellings[name]
        if node := self.graph.producers.get(name):
            op = node.spelling or node.operator.name
            return Site(spelling, op, node.line, node.location, name)
        lines: Mapping[str, int] = dict(zip(self.bits, self.graph.input_lines, strict=False))
        return Site(spelling, "input", lines.get(name, 0), name=name)
