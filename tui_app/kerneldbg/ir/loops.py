"""The loop level: buffers, and one nest of statements for each tensor that is computed.

    kernel    = Buffer... Nest...
    statement = For | While | If | Assign | Store | Define | Run | Invoke | Copy

A nest computes any box of its tensor that it is given: `i_lo <= i < i_hi` on each axis. A box is
a task, and is never empty. Threads, progress, cancellation and partial runs are all ways of
choosing boxes. A driver is a nest with no axes and no buffer of its own, which runs other nests.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from kerneldbg.caches import cached_property
from kerneldbg.ir.buffer import Buffer
from kerneldbg.ir.indexes import Interval, Ranges, interval
from kerneldbg.ir.module import Module
from kerneldbg.ir.nodes import Axis, Const, Node, Read, Var, reads
from kerneldbg.ir.numbers import INDEX
from kerneldbg.ir.program import Program, Tensor


@dataclass(frozen=True)
class Statement:
    origin: int = field(default=0, compare=False, kw_only=True, repr=False)
    note: str = field(default="", compare=False, kw_only=True, repr=False)

    @property
    def values(self) -> tuple[Node, ...]:
        """The values that the statement itself evaluates, apart from those of its blocks."""
        return ()

    @property
    def blocks(self) -> tuple[Block, ...]:
        return ()

    def rebuilt(self, values: tuple[Node, ...], blocks: tuple[Block, ...]) -> Statement:
        return self


Block = tuple[Statement, ...]


@dataclass(frozen=True)
class For(Statement):
    name: str
    start: Node
    stop: Node
    body: Block
    step: int = 1
    # What an optimising pass meant the loop for, which tells the passes after it what to do.
    role: str = ""

    @property
    def var(self) -> Var:
        return Var(INDEX, self.name)

    @property
    def values(self) -> tuple[Node, ...]:
        return self.start, self.stop

    @property
    def blocks(self) -> tuple[Block, ...]:
        return (self.body,)

    def rebuilt(self, values: tuple[Node, ...], blocks: tuple[Block, ...]) -> Statement:
        return replace(self, start=values[0], stop=values[1], body=blocks[0])

    def inside(self, ranges: Ranges) -> Ranges:
        """`ranges`, and that of the loop's own variable."""
        first, _ = interval(self.start, ranges)
        last = interval(self.stop, ranges)[1] - 1
        if isinstance(self.start, Const):
            last -= (last - first) % self.step
        return {**ranges, self.name: (first, last)}

    @property
    def spans_box(self) -> bool:
        """Whether it runs over one axis of the task's box."""
        if not isinstance(self.start, Var):
            return False
        return self.values == task_bounds(Axis(self.start.name.removesuffix("_lo"), 0, 0))

    def always_runs(self, ranges: Ranges) -> bool:
        return self.spans_box or bool(interval(self.stop - self.start, ranges)[0] > 0)


@dataclass(frozen=True)
class While(Statement):
    condition: Node
    body: Block
    # A guess at how often it goes round, if there is one.
    trips: int = field(default=0, compare=False)

    @property
    def values(self) -> tuple[Node, ...]:
        return (self.condition,)

    @property
    def blocks(self) -> tuple[Block, ...]:
        return (self.body,)

    def rebuilt(self, values: tuple[Node, ...], blocks: tuple[Block, ...]) -> Statement:
        return replace(self, condition=values[0], body=blocks[0])


@dataclass(frozen=True)
class If(Statement):
    condition: Node
    body: Block
    otherwise: Block = ()

    @property
    def values(self) -> tuple[Node, ...]:
        return (self.condition,)

    @property
    def blocks(self) -> tuple[Block, ...]:
        return self.body, self.otherwise

    def rebuilt(self, values: tuple[Node, ...], blocks: tuple[Block, ...]) -> Statement:
        return replace(self, condition=values[0], body=blocks[0], otherwise=blocks[1])


@dataclass(frozen=True)
class Assign(Statement):
    """Sets a variable. One that is first set inside a block ends with that block."""

    target: Var
    value: Node

    @property
    def values(self) -> tuple[Node, ...]:
        return (self.value,)

    def rebuilt(self, values: tuple[Node, ...], blocks: tuple[Block, ...]) -> Statement:
        return replace(self, value=values[0])


@dataclass(frozen=True)
class Store(Statement):
    """Writes the element, or the lanes, that `target` would read."""

    target: Read
    value: Node

    @property
    def values(self) -> tuple[Node, ...]:
        return *self.target.children, self.value

    def rebuilt(self, values: tuple[Node, ...], blocks: tuple[Block, ...]) -> Statement:
        target = self.target.with_children(values[:-1])
        assert isinstance(target, Read)
        return replace(self, target=target, value=values[-1])


@dataclass(frozen=True)
class Define(Statement):
    """A tensor's formula that has yet to become loops."""

    tensor: Tensor


@dataclass(frozen=True)
class Run(Statement):
    """Computes all of an earlier nest, which runs only when a driver says so."""

    nest: str


@dataclass(frozen=True)
class Invoke(Statement):
    """Runs all of someone else's module, with one of `buffers` for each of its own."""

    module: Module = field(repr=False)
    buffers: tuple[str, ...]


@dataclass(frozen=True)
class Copy(Statement):
    """Of one whole buffer into another."""

    target: str
    source: str


@dataclass(frozen=True)
class Nest:
    """Boxes start at multiples of `grain`, and the code is fastest on boxes of `tile` or more."""

    tensor: str
    axes: tuple[Axis, ...]
    body: Block
    grain: tuple[int, ...]
    tile: tuple[int, ...]
    # How many threads may run it, with 0 for any number. None until a pass has decided.
    threads: int | None = None
    origin: int = field(default=0, compare=False, kw_only=True, repr=False)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(axis.extent for axis in self.axes)

    @property
    def buffers(self) -> set[str]:
        """Those that it uses itself, and not by way of the nests that it runs."""
        used = {self.tensor}
        for statement in statements(self.body):
            used.update(access.tensor for access in accesses(statement))
            if isinstance(statement, Invoke):
                used.update(statement.buffers)
            elif isinstance(statement, Copy):
                used |= {statement.target, statement.source}
        return used

    @property
    def ranges(self) -> dict[str, Interval]:
        ranges = {}
        for axis, grain in zip(self.axes, self.grain, strict=True):
            low, high = task_bounds(axis)
            ranges[low.name] = 0, (axis.stop - 1) // grain * grain
            ranges[high.name] = min(grain, axis.stop), axis.stop
        return ranges


@dataclass(frozen=True)
class Kernel:
    """`program` holds the formulas that the nests were made from, which tell what a box needs."""

    buffers: tuple[Buffer, ...]
    nests: tuple[Nest, ...]
    program: Program = field(compare=False)

    @cached_property
    def _by_name(self) -> dict[str, Buffer]:
        return {buffer.name: buffer for buffer in self.buffers}

    def __getitem__(self, name: str) -> Buffer:
        return self._by_name[name]

    @property
    def driven(self) -> set[str]:
        """The nests that drivers run."""
        every = (each for nest in self.nests if not nest.axes for each in statements(nest.body))
        return {each.nest for each in every if isinstance(each, Run)}

    def map(self, change: Callable[[Nest], Nest]) -> Kernel:
        return replace(self, nests=tuple(change(nest) for nest in self.nests))

    def map_values(self, change: Callable[[Node, Ranges], Node]) -> Kernel:
        """Replaces each value of each statement, given the ranges of the loops around it."""
        return self.map(lambda nest: replace(nest, body=map_values(nest.body, change, nest.ranges)))

    def map_statements(self, change: Callable[[Statement], Iterable[Statement]]) -> Kernel:
        """Replaces each statement by any number of others, innermost first."""
        return self.map(lambda nest: replace(nest, body=map_statements(nest.body, change)))


def task_bounds(axis: Axis) -> tuple[Var, Var]:
    return Var(INDEX, f"{axis.name}_lo"), Var(INDEX, f"{axis.name}_hi")


def over_box(axes: Sequence[Axis], body: Block, origin: int) -> Block:
    """`body`, inside a loop over the task's box on each of `axes`."""
    for axis in reversed(axes):
        body = (For(axis.name, *task_bounds(axis), body, origin=origin),)
    return body


def statements(block: Block) -> Iterator[Statement]:
    for statement in block:
        yield statement
        for inner in statement.blocks:
            yield from statements(inner)


def accesses(statement: Statement) -> list[Read]:
    """What it reads and writes, apart from its blocks."""
    found = [read for value in statement.values for read in reads(value)]
    return [*found, statement.target] if isinstance(statement, Store) else found


def bound_names(nest: Nest) -> set[str]:
    names = set(nest.ranges)
    for statement in statements(nest.body):
        if isinstance(statement, For):
            names.add(statement.name)
        elif isinstance(statement, Assign):
            names.add(statement.target.name)
    return names


def map_values(block: Block, change: Callable[[Node, Ranges], Node], ranges: Ranges) -> Block:
    rebuilt = []
    for statement in block:
        inner = statement.inside(ranges) if isinstance(statement, For) else ranges
        values = tuple(change(value, ranges) for value in statement.values)
        blocks = tuple(map_values(each, change, inner) for each in statement.blocks)
        rebuilt.append(statement.rebuilt(values, blocks))
    return tuple(rebuilt)


def map_statements(block: Block, change: Callable[[Statement], Iterable[Statement]]) -> Block:
    rebuilt: list[Statement] = []
    for statement in block:
        blocks = tuple(map_statements(each, change) for each in statement.blocks)
        rebuilt.extend(change(statement.rebuilt(statement.values, blocks)))
    return tuple(rebuilt)
