"""Walks ops of any dialect, and hands each to the reading that is registered for it."""

from __future__ import annotations

import functools
import importlib
import pkgutil
from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from kerneldbg import limits
from kerneldbg.errors import InvalidError, NotRunnableError
from kerneldbg.ir.admission import admit_size
from kerneldbg.ir.graph import Graph, TensorType, Value
from kerneldbg.ir.nodes import Const
from kerneldbg.ir.numbers import BOOL, Format
from kerneldbg.mlir.operation import Block, Operation, spellings
from kerneldbg.mlir.types import UNKNOWN, Type, fits
from kerneldbg.native.shared import Array
from kerneldbg.ops import GraphBuilder, Splat
from kerneldbg.translate import graph
from kerneldbg.translate.faults import in_op
from kerneldbg.translate.scalars import format_of

Results = Value | Sequence[Value]
Reading = Callable[["Reader", Operation, list[Value]], Results]
TERMINATORS = (".return", ".yield", "scf.condition")
_READINGS: dict[str, Reading] = {}
_PARTIAL: dict[str, Callable[[Format], bool]] = {}
# Only a watched reader makes these operations of (condition, value). Each gives the value. Where
# the condition fails, the first gives poison, and the second leaves the whole run undefined.
GUARDED, ASSUMED = "guarded", "assumed"
# To these dialects a quantised type means real numbers, and not the integers that store them.
_DEQUANTISING = ("stablehlo.", "mhlo.", "chlo.")


def reads(
    *names: str, partial_on: Callable[[Format], bool] | None = None
) -> Callable[[Reading], Reading]:
    """Registers `function(reader, operation, operands) -> results`, from any module beside this.

    `partial_on` tells, from the format of its first operand, that the op may be undefined.
    """

    def register(reading: Reading) -> Reading:
        assert not _READINGS.keys() & names, "an op has two readings"
        _READINGS.update(dict.fromkeys(names, reading))
        _PARTIAL.update(dict.fromkeys(names, partial_on) if partial_on else {})
        return reading

    return register


@functools.cache
def readings() -> dict[str, Reading]:
    for module in pkgutil.walk_packages(graph.__path__, f"{graph.__name__}."):
        importlib.import_module(module.name)
    return _READINGS


def is_partial(operation: Operation) -> bool:
    """Whether its reading may be undefined for some operands."""
    if operation.name not in readings() or not (test := _PARTIAL.get(operation.name)):
        return False
    element = next(iter(operation.types or operation.operand_types), UNKNOWN).format
    return not element or test(element)


def static_type(declared: Type) -> TensorType:
    """A scalar is a tensor of no axes."""
    if declared.element and declared.kind != "tensor":
        raise NotRunnableError(f"{declared} is not a tensor")
    if None in declared.shape:
        raise NotRunnableError(f"{declared} has a size that is not known")
    return TensorType(format_of(declared), declared.static_shape)


def known_array(builder: GraphBuilder, value: Value) -> Array:
    """The stored bits of an operand that has to be a constant."""
    if (array := builder.array(value)) is None:
        raise NotRunnableError("it needs a constant where it has a value that depends on data")
    return array


@dataclass(frozen=True)
class Bundle(Value):
    """A tuple. It is no value of the graph: only its members are."""

    members: tuple[Value, ...]

    @staticmethod
    def of(members: Sequence[Value]) -> Bundle:
        return Bundle(BOOL, (0,), "a tuple", tuple(members))


def unbundled(values: Sequence[Value]) -> list[Value]:
    return [v for e in values for v in (unbundled(e.members) if isinstance(e, Bundle) else [e])]


class Reader:
    """`symbols` are the functions that may be called."""

    def __init__(self, symbols: Sequence[Operation] = ()) -> None:
        self.builder = GraphBuilder()
        self.symbols = {each.symbol: each for each in symbols}
        self.values: ChainMap[str, Value] = ChainMap()
        # As the latest op to define each name declared it.
        self.types: dict[str, Type] = {}
        # The ops that are being read, outermost first.
        self.active: list[Operation] = []
        # What the graph calls a value of the function in hand.
        self._naming: Callable[[str], str] = str
        self._steps = 0
        # Whether the graph is to say where it is undefined.
        self.is_watched = False

    def value(self, name: str) -> Value:
        for spelling in spellings(name):
            if spelling in self.values:
                return self.values[spelling]
        raise InvalidError(f"{name} is not defined")

    def number(self, value: Value) -> Const | None:
        """What a scalar holds, if it is written as a constant."""
        node = self.builder.producer(value)
        if node and isinstance(node.operator, Splat) and not value.shape:
            return node.operator.value
        return None

    def array(self, value: Value) -> Array:
        return known_array(self.builder, value)

    def size(self, written: int | str) -> int:
        """A size or an offset, as a number or the name of a value."""
        return written if isinstance(written, int) else int(self.array(self.value(written)))

    def region(self, operation: Operation, n: int = 0, types: Sequence[TensorType] = ()) -> Graph:
        """Its inputs are its arguments, of `types` if given, then the outer values that it uses."""
        if len(operation.regions[n]) != 1:
            raise NotRunnableError("its region is not one block")
        (block,) = operation.regions[n]
        types = types or [*map(static_type, block.arguments.values())]
        return self.nested(block.arguments, types, lambda args: self.run(block, args))

    def nested(
        self,
        names: Sequence[str] | Mapping[str, Type],
        types: Sequence[TensorType],
        body: Callable[[list[Value]], Sequence[Value]],
    ) -> Graph:
        """The region that `body` builds from inputs of these names and types."""
        outer, self.builder = self.builder, self.builder.region()
        try:
            pairs = zip(names, types, strict=True)
            inputs = [self.builder.input(self._naming(n), t.type, t.shape) for n, t in pairs]
            return self.builder.finish(body(inputs))
        finally:
            self.builder = outer

    def call(self, operation: Operation, symbol: str, args: Sequence[Value]) -> list[Value]:
        """Writes the callee out. Its results take the names that the call gives them."""
        body = self.callee(symbol)
        returned = body.operations[-1].operands if body.operations else []
        names = dict(zip(returned, map(self._naming, operation.results), strict=False))
        outer = self.values, self.types, self._naming
        self.values, self.types = ChainMap(), {}
        self._naming = lambda name: names.get(name) or f"{symbol}_{name.lstrip('%')}"
        try:
            return self.run(body, args)
        finally:
            self.values, self.types, self._naming = outer

    def callee(self, symbol: str) -> Block:
        if not ((function := self.symbols.get(symbol)) and function.body):
            raise NotRunnableError(f"@{symbol} is not defined in this stage")
        if sum(each.callee == symbol for each in self.active) > 1:
            raise NotRunnableError(f"@{symbol} is recursive")
        return function.body

    def enter(self, operation: Operation) -> None:
        """An error is this op's until it leaves `active`."""
        self.active.append(operation)
        self._steps += 1
        admit_size(depth=len(self.active))
        if self._steps > limits.OPS:
            raise NotRunnableError(f"with calls written out, it is over {limits.OPS:,} ops")

    def run(self, block: Block, args: Sequence[Value]) -> list[Value]:
        """Reads a block here, and gives the operands of its terminator."""
        outer = self.values
        self.values = outer.new_child(dict(zip(block.arguments, args, strict=True)))
        self.types |= block.arguments
        try:
            for operation in block.operations:
                self.enter(operation)
                operands = [self.value(name) for name in operation.operands]
                if operation.name.endswith(TERMINATORS):
                    self.active.pop()
                    return operands
                results = self.read(operation, operands)
                self.values.update(zip(operation.results, results, strict=True))
                self.types.update(zip(operation.results, operation.result_types, strict=False))
                self.active.pop()
        finally:
            self.values = outer
        raise InvalidError("its body does not end with a return or a yield")

    def read(self, operation: Operation, operands: list[Value]) -> list[Value]:
        """One op's results, named, and checked against the types that it declares."""
        location = next((e.location for e in reversed(self.active) if e.location), "")
        names = [*map(self._naming, operation.results)]
        self.builder.begin(operation.line, location, operation.name, names)
        made = self.apply(operation, operands)
        results = self.builder.end([made] if isinstance(made, Value) else made)
        if len(results) != len(names):
            raise InvalidError(f"it gives {len(results)} results, not {len(names)}")
        types = operation.result_types or [UNKNOWN] * len(results)
        for value, declared in zip(results, types, strict=True):
            if declared.format and not (
                value.type == declared.format and fits(value.shape, declared.shape)
            ):
                raise InvalidError(
                    f"it gives {value if value.shape else value.type}, not {declared}"
                )
        return results

    def apply(self, operation: Operation, operands: list[Value]) -> Results:
        """A reading registered for `dialect.*` takes the ops that have none of their own."""
        if stray := next(
            (t for t in operation.result_types if t.kind in ("vector", "memref")), None
        ):
            raise NotRunnableError(f"{stray} is not a tensor")
        if operation.name.startswith(_DEQUANTISING) and any(
            each.is_quantised for each in (*operation.types, *operation.operand_types)
        ):
            raise NotRunnableError("its quantised types are not supported")
        for key in (operation.name, f"{operation.name.partition('.')[0]}.*"):
            if key in readings():
                return readings()[key](self, operation, operands)
        raise NotRunnableError("not an op that we can run")

    def located(self, error: Exception, function: Operation) -> Exception:
        """`error`, with the op that was being read."""
        return in_op(error, self.active[-1] if self.active else function, function)


@reads("func.call", "util.call")
def _call(reader: Reader, operation: Operation, operands: list[Value]) -> Results:
    return reader.call(operation, operation.callee, operands)
