"""An op as its rule sees it, with the names that `mlir.hlo_forms` has given its attributes."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

from kerneldbg.errors import InvalidError, NotRunnableError
from kerneldbg.ir.graph import Graph, Value
from kerneldbg.ir.numbers import Format
from kerneldbg.mlir.attributes import Attribute, keyword
from kerneldbg.mlir.constants import Dense, Elided
from kerneldbg.mlir.operation import Operation
from kerneldbg.ops import GraphBuilder, Operator
from kerneldbg.ops.shape_rules import Ints, require
from kerneldbg.translate.graph.reader import Reader, Results, known_array, static_type
from kerneldbg.translate.scalars import format_of


@dataclass(frozen=True)
class Op(ABC):
    """StableHLO and HLO have nearly the same ops, so each supplies this and they share rules."""

    builder: GraphBuilder
    attributes: Mapping[str, Attribute]
    operands: Sequence[Value]

    @property
    @abstractmethod
    def element(self) -> Format:
        """The format that it declares for its first result."""

    @property
    @abstractmethod
    def shape(self) -> Ints: ...

    @abstractmethod
    def formula(self, number: int) -> Graph:
        """A region of scalars, such as a reducer."""

    def with_operands(self, operands: Sequence[Value]) -> Self:
        return replace(self, operands=operands)

    def add(self, operator: Operator) -> Value:
        return self.builder.add(operator, *self.operands)

    def add_all(self, operator: Operator) -> list[Value]:
        return self.builder.add_all(operator, *self.operands)

    def attribute(self, name: str, default: Attribute = None) -> Attribute:
        if (value := self.attributes.get(name, default)) is None:
            raise InvalidError(f"it lacks `{name}`")
        return value

    def integer(self, name: str, default: int | None = None) -> int:
        value = self.attribute(name, default)
        require(isinstance(value, int), f"`{name}` must be an integer")
        return int(value)

    def ints(self, name: str, default: Ints | None = None) -> Ints:
        """A list, an array or dense elements, in row-major order."""
        value = self.attribute(name, default)
        items = _flat(value.array().tolist() if isinstance(value, Dense | Elided) else value)
        require(all(isinstance(each, int) for each in items), f"`{name}` must hold integers")
        return tuple(map(int, items))

    def word(self, name: str, default: str | None = None) -> str:
        """The case of an enumeration, as in `#stablehlo<comparison_direction LT>`."""
        return keyword(self.attribute(name, default)).rpartition(" ")[2]

    def known(self, number: int) -> Ints:
        """An operand that holds sizes."""
        operand = self.operands[number]
        require(not operand.type.is_float, f"its sizes cannot be {operand.type}")
        return tuple(known_array(self.builder, operand).ravel().tolist())


@dataclass(frozen=True)
class MlirOp(Op):
    reader: Reader
    operation: Operation

    @property
    def element(self) -> Format:
        return format_of(self.operation.result_types[0])

    @property
    def shape(self) -> Ints:
        return static_type(self.operation.result_types[0]).shape

    def formula(self, number: int) -> Graph:
        require(number < len(self.operation.regions), "it lacks a region")
        region = self.reader.region(self.operation, number)
        if len(region.inputs) > len(self.operation.regions[number][0].arguments):
            raise NotRunnableError(f"its region uses {region.inputs[-1].name} from outside")
        return region


MlirRule = Callable[[MlirOp], Results]
Rule = Callable[[Op], Results]


def _flat(value: Attribute) -> list[Attribute]:
    is_nested = isinstance(value, list | tuple)
    return [item for each in value for item in _flat(each)] if is_nested else [value]
