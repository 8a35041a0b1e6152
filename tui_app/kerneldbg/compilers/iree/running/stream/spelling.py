"""Reads the custom forms of `stream` ops, which scatter offsets and sizes among their types."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from kerneldbg.compilers.iree.running import resources
from kerneldbg.errors import NotRunnableError
from kerneldbg.ir.nodes import Node
from kerneldbg.ir.numbers import INDEX, Format
from kerneldbg.mlir.operation import Operation
from kerneldbg.mlir.tokens import Group, Piece, prefixed, split
from kerneldbg.mlir.types import UNKNOWN, Type, is_type, parse_type
from kerneldbg.translate.formulas import convert
from kerneldbg.translate.running.machine import Machine, Results, translates
from kerneldbg.translate.running.operands import mixed
from kerneldbg.translate.running.values import Shaped, Value, scalar
from kerneldbg.translate.scalars import format_of


@dataclass
class Operand:
    """`%name[%a to %b for %c]`, with the values between its brackets."""

    name: str
    value: Value
    numbers: list[Node]

    @property
    def resource(self) -> Shaped:
        return resources.resource(self.value)

    @property
    def scalar(self) -> Node:
        return scalar(self.value)


@dataclass
class Sized:
    """`tensor<?xf32>{%n} in %tied as !stream.resource<*>{%size}`, or any part of that."""

    type: Type = UNKNOWN
    tensor: Type = UNKNOWN
    dimensions: Sequence[Node] = ()
    tied: str = ""
    stated: Node | None = None

    @property
    def size(self) -> Node:
        if self.stated is None:
            raise ValueError("it has no size")
        return self.stated

    @property
    def element(self) -> Format:
        return format_of(self.tensor)

    @property
    def sizes(self) -> list[Node]:
        return mixed(self.tensor.shape, iter(self.dimensions))


class Spelled:
    """An op, with the values that its names have where it stands."""

    def __init__(self, machine: Machine, op: Operation) -> None:
        if op.generic:
            raise NotRunnableError("we read it only in its custom form")
        self.machine, self.op = machine, op
        sides: list[list[Piece]] = [*split(op.pieces, ":"), [], []]
        self._head, self._tail = sides[:2]

    def numbers(self, group: Group | None) -> list[Node]:
        values = map(self.machine.value, prefixed(group.pieces) if group else ())
        return [self.machine.let(convert(scalar(each), INDEX)) for each in values]

    def operands_in(self, pieces: Sequence[Piece]) -> list[Operand]:
        return [
            Operand(name, self.machine.value(name), self.numbers(_group(after, "[")))
            for name, after in zip(pieces, [*pieces[1:], ""], strict=False)
            if isinstance(name, str) and name[0] == "%"
        ]

    @property
    def operands(self) -> list[Operand]:
        """Those before the colon that no clause holds."""
        return self.operands_in(self._head)

    @property
    def arguments(self) -> list[Operand]:
        """Of a dispatch: what stands between parentheses after its symbol."""
        groups = (_group(each, "(") for each in self._head[self._head.index("::") :])
        return self.operands_in(next((each.pieces for each in groups if each), []))

    @property
    def takes(self) -> list[Sized]:
        """The types between the colon and the arrow."""
        return self._list(split(self._tail, "->")[0])

    @property
    def gives(self) -> list[Sized]:
        """The types after the arrow, or after the colon if there is none."""
        return self._list(split(self._tail, "->")[-1])

    def _list(self, pieces: Sequence[Piece]) -> list[Sized]:
        listed = _group(pieces[0], "(")
        return [self.sized(each) for each in (listed.items if listed else split(pieces))]

    def sized(self, pieces: Sequence[Piece]) -> Sized:
        found = Sized()
        for piece, after in zip(pieces, [*pieces[1:], ""], strict=False):
            if piece in ("=", "=>"):
                break
            if isinstance(piece, Group):
                continue
            numbers = self.numbers(_group(after, "{"))
            if piece.startswith("tensor<"):
                found.tensor, found.dimensions = parse_type(piece), numbers
                continue
            if piece[0] == "%":
                found.tied = piece
            elif is_type(piece):
                found.type = parse_type(piece)
            found.stated = numbers[0] if numbers else found.stated
        return found

    def tensor(self, memory: Shaped, declared: Sized) -> Shaped:
        return resources.typed(self.machine, memory, declared.element, declared.sizes)

    def span(self, operand: Operand, memory: Shaped | None = None) -> Shaped:
        """The bytes `[%start to %end]` or `[%start to %end for %length]`, of it or of `memory`."""
        start, end, *lengths = operand.numbers
        for length in lengths:
            resources.require_equal(self.machine, end - start, length, "the length of its range")
        return resources.part(self.machine, memory or operand.resource, start, end - start)

    def writable(self, operand: Operand) -> Shaped:
        """The resource that a tied result is made in.

        A resource is a value until IREE has made its copies explicit, and it settles the lifetimes
        straight after that. From then on a write is in place, so a missing copy shows.
        """
        is_value = "!stream.resource<*>" in prefixed(self._tail, "!")
        return resources.copied(self.machine, operand.resource) if is_value else operand.resource


def _group(piece: Piece, bracket: str) -> Group | None:
    return piece if isinstance(piece, Group) and piece.bracket == bracket else None


Meaning = Callable[[Machine, Spelled], Results]


def means(*names: str) -> Callable[[Meaning], Meaning]:
    """Registers `function(machine, spelled) -> results` for these ops."""

    def register(meaning: Meaning) -> Meaning:
        def translation(machine: Machine, op: Operation, _: list[Value]) -> Results:
            return meaning(machine, Spelled(machine, op))

        translates(*names)(translation)
        return meaning

    return register
