"""The expression level: tensors, each defined by a formula over the tensors before it.

    program = Input... tensor... output...
    tensor  = Compute(axis..., value) | Layout(source, axis, factor) | Constant | Call

An index into a Compute is a value of its axis, which need not start at zero.
"""

from __future__ import annotations

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from kerneldbg.caches import cached_property
from kerneldbg.ir.nodes import Axis, Node, Read, Reduce, Var, reads, transform, walk
from kerneldbg.ir.numbers import INDEX, Format

if TYPE_CHECKING:
    from numpy.typing import NDArray

FEWEST_WEIGHTS = 1 << 16


@dataclass(frozen=True)
class Tensor:
    name: str
    type: Format
    axes: tuple[Axis, ...]
    origin: int = field(default=0, compare=False, kw_only=True, repr=False)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(axis.extent for axis in self.axes)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def operands(self) -> tuple[str, ...]:
        return ()

    def __getitem__(self, indexes: Iterable[Node]) -> Read:
        return Read(self.type, self.name, tuple(indexes))

    @property
    def element(self) -> Read:
        """A read of it at its own axes' variables."""
        return self[(axis.var for axis in self.axes)]

    def spelled(self) -> Tensor:
        """The same tensor as a Compute, where it has a formula."""
        return self


@dataclass(frozen=True)
class Input(Tensor):
    pass


@dataclass(frozen=True)
class Constant(Tensor):
    """`array` holds its stored bits, in its shape, and never changes. It may be of any size."""

    array: NDArray[Any] = field(compare=False, repr=False)
    # Compared in place of the elements.
    identity: int = field(init=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "identity", id(self.array))


class Callee(ABC):
    """What a `Call` runs. `ir/callees.py` has the kinds."""

    @property
    @abstractmethod
    def programs(self) -> dict[str, Program]:
        """Those that it holds, by their roles."""

    @abstractmethod
    def map(self, change: Callable[[Program], Program]) -> Callee: ...


@dataclass(frozen=True)
class Call(Tensor):
    """One result of a callee, which is computed whole, and once for all of its results."""

    callee: Callee
    arguments: tuple[str, ...]
    result: int

    @property
    def operands(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.arguments))

    @property
    def site(self) -> tuple[Callee, tuple[str, ...]]:
        """What the results of one call have in common."""
        return self.callee, self.arguments


@dataclass(frozen=True)
class Routine:
    """The library call that a compiler matched a tensor to. It does not change the value."""

    kind: str
    args: tuple[int, ...] = ()


@dataclass(frozen=True)
class Compute(Tensor):
    body: Node
    routine: Routine | None = None

    @cached_property
    def operands(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(read.tensor for read in reads(self.body)))

    @cached_property
    def formula(self) -> tuple[Format, tuple[Axis, ...], Node]:
        """What it computes from its operands, whatever it and they are called."""
        numbers = {name: str(number) for number, name in enumerate(self.operands)}

        def visit(node: Node) -> Node:
            return replace(node, tensor=numbers[node.tensor]) if isinstance(node, Read) else node

        return self.type, self.axes, transform(self.body, visit)

    @cached_property
    def terms(self) -> int:
        """How often the innermost formula is evaluated for one element."""
        return _terms(self.body)

    def with_variables_renamed(self, rename: Callable[[str], str]) -> Compute:
        def renamed(axes: tuple[Axis, ...]) -> tuple[Axis, ...]:
            return tuple(replace(axis, name=rename(axis.name)) for axis in axes)

        def visit(node: Node) -> Node:
            if isinstance(node, Var):
                return replace(node, name=rename(node.name))
            return replace(node, axes=renamed(node.axes)) if isinstance(node, Reduce) else node

        return replace(self, axes=renamed(self.axes), body=transform(self.body, visit))


@dataclass(frozen=True)
class Layout(Tensor):
    """`source`, with the elements of one axis grouped by their remainder modulo `factor`."""

    source: str
    axis: int
    factor: int

    @property
    def operands(self) -> tuple[str, ...]:
        return (self.source,)

    @property
    def block(self) -> int:
        return self.shape[self.axis] // self.factor

    def spelled(self) -> Compute:
        indexes: list[Node] = [axis.var for axis in self.axes]
        grouped = indexes[self.axis]
        indexes[self.axis] = self.factor * (grouped % self.block) + grouped // self.block
        body = Read(self.type, self.source, tuple(indexes), origin=self.origin)
        return Compute(self.name, self.type, self.axes, body, origin=self.origin)


@dataclass(frozen=True)
class Program:
    """`tensors` holds the inputs first, and every other tensor after its operands."""

    tensors: tuple[Tensor, ...]
    outputs: tuple[str, ...]
    # The fast-maths flags of the code that it was read from, under LLVM's names.
    fast_maths: frozenset[str] = field(default=frozenset(), compare=False)

    @cached_property
    def _by_name(self) -> dict[str, Tensor]:
        return {tensor.name: tensor for tensor in self.tensors}

    def __getitem__(self, name: str) -> Tensor:
        return self._by_name[name]

    @property
    def names(self) -> list[str]:
        return list(self._by_name)

    @property
    def inputs(self) -> list[Input]:
        return [tensor for tensor in self.tensors if isinstance(tensor, Input)]

    @property
    def definitions(self) -> list[Tensor]:
        return [tensor for tensor in self.tensors if not isinstance(tensor, Input)]

    @property
    def computes(self) -> list[Compute]:
        return [tensor for tensor in self.tensors if isinstance(tensor, Compute)]

    @property
    def constants(self) -> list[Constant]:
        return [tensor for tensor in self.tensors if isinstance(tensor, Constant)]

    @property
    def has_weights(self) -> bool:
        """Whether it is a model that holds its own, and so takes only its data as inputs."""
        return sum(each.size for each in self.constants) >= FEWEST_WEIGHTS

    @property
    def calls(self) -> list[Call]:
        return [tensor for tensor in self.tensors if isinstance(tensor, Call)]

    @property
    def results(self) -> list[Tensor]:
        return [self[name] for name in self.outputs]

    def readers(self, name: str) -> list[Tensor]:
        return [tensor for tensor in self.tensors if name in tensor.operands]

    def nodes(self) -> Iterator[Node]:
        for tensor in self.computes:
            yield from walk(tensor.body)

    def nested(self) -> Iterator[Program]:
        """Itself, and every program that it calls, at any depth."""
        yield self
        for callee in dict.fromkeys(each.callee for each in self.calls):
            for program in callee.programs.values():
                yield from program.nested()

    def map_callees(self, change: Callable[[Program], Program]) -> Program:
        """Changes the programs that it calls itself, once for all the results of a call."""
        callees = {each.site: each.callee for each in self.calls}
        changed = {site: callee.map(change) for site, callee in callees.items()}
        return self.map(lambda t: replace(t, callee=changed[t.site]) if isinstance(t, Call) else t)

    def map(self, change: Callable[[Tensor], Tensor]) -> Program:
        return replace(self, tensors=tuple(change(tensor) for tensor in self.tensors))

    def map_computes(self, change: Callable[[Compute], Tensor]) -> Program:
        return self.map(lambda each: change(each) if isinstance(each, Compute) else each)

    def transform(self, rule: Callable[[Node], Node]) -> Program:
        """Applies `rule` to every node of every formula, children first."""
        return self.map_computes(lambda each: replace(each, body=transform(each.body, rule)))

    def pruned(self) -> Program:
        """Without the definitions that no output needs. Inputs stay: they are the interface."""
        live = set(self.outputs)
        for tensor in reversed(self.tensors):
            if tensor.name in live:
                live.update(tensor.operands)
        kept = (each for each in self.tensors if each.name in live or isinstance(each, Input))
        return replace(self, tensors=tuple(kept))

    def numbered(self, counter: Iterator[int] | None = None) -> Program:
        """With a new origin on every tensor and every value that is not an index."""
        counter = counter or itertools.count(1)
        stamped = self.map(lambda tensor: replace(tensor, origin=next(counter)))
        return stamped.transform(
            lambda node: node if node.type == INDEX else replace(node, origin=next(counter))
        ).map_callees(lambda program: program.numbered(counter))


def axes_of(shape: Iterable[int], stem: str = "i") -> tuple[Axis, ...]:
    return tuple(Axis(f"{stem}{number}", 0, extent) for number, extent in enumerate(shape))


def _terms(node: Node) -> int:
    inner = max((_terms(child) for child in node.children), default=1)
    return inner * node.terms if isinstance(node, Reduce) else inner
