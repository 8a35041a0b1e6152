"""One op that is being read. Version 1.0 made operands of many attributes, and this hides that."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from kerneldbg import ops
from kerneldbg.errors import InvalidError
from kerneldbg.ir.graph import Value
from kerneldbg.ir.nodes import Node, Op, cast, op
from kerneldbg.ir.numbers import I64, Format
from kerneldbg.mlir.attributes import Attribute, keyword
from kerneldbg.mlir.constants import number
from kerneldbg.mlir.operation import Operation
from kerneldbg.mlir.tokens import parameters
from kerneldbg.mlir.types import Type
from kerneldbg.ops.functions import Formula
from kerneldbg.ops.shape_rules import Ints, require, require_each, require_integers
from kerneldbg.translate.graph import reader as walker
from kerneldbg.translate.scalars import format_of

Reading = Callable[["TosaOp"], Value]
_REQUIRED = object()


def always(_: Format) -> bool:
    return True


def floating(element: Format) -> bool:
    return element.is_float


def integral(element: Format) -> bool:
    return not element.is_float


def reads(
    *names: str, partial_on: Callable[[Format], bool] | None = None
) -> Callable[[Reading], Reading]:
    """As the walker's `reads`, for a function of a TosaOp."""

    def register(reading: Reading) -> Reading:
        def read(reader: walker.Reader, operation: Operation, operands: list[Value]) -> Value:
            tosa = TosaOp(reader, operation, operands)
            return tosa.guarded(reading(tosa))

        walker.reads(*(f"tosa.{name}" for name in names), partial_on=partial_on)(read)
        return reading

    return register


def _held_as(declared: Type) -> Format:
    """A sum that passes 48 bits is undefined, so 64 will do for it."""
    return I64 if str(declared.element or declared) == "i48" else format_of(declared)


class TosaOp:
    def __init__(self, reader: walker.Reader, operation: Operation, operands: list[Value]) -> None:
        self.operation, self.operands = operation, operands
        self.name = operation.name.removeprefix("tosa.")
        self.graph, self.is_watched = reader.builder, reader.is_watched
        self._reader = reader
        self._conditions: list[Value] = []

    @property
    def element(self) -> Format:
        """The format of its result."""
        return _held_as(self.operation.result_types[0])

    def accumulator(self, default: Format) -> Format:
        declared = self.get("acc_type", None)
        return _held_as(declared) if declared else default

    def get(self, name: str, default: Attribute = _REQUIRED) -> Attribute:
        if (value := self.operation.attributes.get(name, default)) is _REQUIRED:
            raise InvalidError(f"it needs the attribute `{name}`")
        return value

    def take(self, *counts: int) -> list[Value]:
        wanted = " or ".join(map(str, counts))
        require(
            len(self.operands) in counts, f"it takes {wanted} operands, not {len(self.operands)}"
        )
        return list(self.operands)

    def take_sized(self, *names: str) -> tuple[Value, list[Ints]]:
        """One operand, and lists that are attributes or else the constant operands after it."""
        source, *lists = self.take(1, 1 + len(names))
        return source, [*map(self.integers, lists)] or [tuple(self.get(name)) for name in names]

    def take_quantised(self, count: int, *points: str) -> tuple[list[Value], list[Value | None]]:
        """So many operands, and the zero points as scalars, with None for one that is zero."""
        operands = self.take(count, count + len(points))
        zeros = [*map(self.scalar, operands[count:])]
        zeros = zeros or [self.graph.splat(I64, self.point(name)) for name in points]
        return operands[:count], [None if self.is_zero(each) else each for each in zeros]

    def point(self, name: str) -> float:
        """A zero point, from an attribute like `#tosa.conv_quant<input_zp = 1, weight_zp = 0>`."""
        fields = (
            each.partition("=") for each in parameters(keyword(self.get("quantization_info", "")))
        )
        return next((number(value.strip()) for key, _, value in fields if key.strip() == name), 0)

    def integers(self, value: Value) -> Ints:
        require_integers([value])
        return tuple(self._reader.array(value).ravel().tolist())

    def scalar(self, value: Value) -> Value:
        require(value.size == 1, f"it needs one element where it has {value}")
        return self.graph.reshape(value, ())

    def is_zero(self, value: Value) -> bool:
        array = self.graph.array(value)
        return array is not None and not array.any()

    def window(self, rank: int) -> ops.Window:
        pads, strides = tuple(self.get("pad")), tuple(self.get("stride"))
        require_each(2 * rank, pads=pads)
        require(min(pads) >= 0, f"its padding {list(pads)} is negative")
        return ops.Window(strides, pads[::2], pads[1::2], tuple(self.get("dilation", ())))

    @property
    def ignores_nan(self) -> bool:
        return keyword(self.get("nan_mode", "PROPAGATE")) == "IGNORE"

    def extreme(self, end: str) -> Formula:
        """`min` or `max`, as `nan_mode` has it."""
        return partial(
            op, f"f{end}" if self.ignores_nan and self.operands[0].type.is_float else end
        )

    def map(self, formula: Formula, *operands: Value) -> Value:
        return self.graph.map(formula, *operands)

    def centred(self, value: Value, zero: Value | None, element: Format) -> Value:
        """Less its zero point, if it has one, and then in the format `element`."""
        if not zero:
            return value
        return self.map(lambda x, point: cast(x, element) - cast(point, element), value, zero)

    def defined_where(self, condition: Formula, *operands: Value) -> None:
        """Elsewhere the op's result is undefined, which matters only to watched code."""
        if self.is_watched:
            self._conditions.append(self.map(condition, *operands))

    def assumed(self, condition: Formula, value: Value) -> Value:
        """The same value. If an element fails `condition`, the whole run is undefined."""
        if not self.is_watched:
            return value
        return self.map(lambda x: Op(x.type, walker.ASSUMED, (condition(x), x)), value)

    def guarded(self, result: Value) -> Value:
        def guard(holds: Node, x: Node) -> Node:
            return Op(x.type, walker.GUARDED, (holds, x))

        for condition in self._conditions:
            result = self.map(guard, condition, result)
        return result
