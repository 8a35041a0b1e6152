"""The operators that work on each element by itself."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass

from kerneldbg.ir.graph import TensorType
from kerneldbg.ir.nodes import Const, Node, bits_of, cast, index, op, select
from kerneldbg.ir.numbers import BOOL, Format, integer
from kerneldbg.ops.expansion import Tabulated
from kerneldbg.ops.shape_rules import require, require_same
from kerneldbg.ops.views import Position, View, applied, measure


def converted(value: Node, target: Format) -> Node:
    return op("ne", value, 0) if target == BOOL != value.type else cast(value, target)


@dataclass(frozen=True)
class Elementwise(Tabulated):
    """A scalar formula of the operands' elements. A scalar operand stands for every position.

    In the formula, `parameter(n, type)` is the element of operand n. Where the file lets a
    runtime be less exact, `coarse` is a formula that errs about as far as the runtime may.
    """

    formula: Node
    coarse: Node | None = None

    def result(self, operands: Sequence[TensorType]) -> TensorType:
        shapes = [each.shape for each in operands if each.shape]
        require_same("operands' shapes", shapes)
        measure(self.formula)
        return TensorType(self.formula.type, shapes[0] if shapes else ())

    def element(self, at: Position, operands: Sequence[View]) -> Node:
        return applied(self.formula, [each.at(at) for each in operands])


@dataclass(frozen=True)
class Convert(Tabulated):
    """The same numbers in another format.

    Floats round to nearest even, and to an integer they truncate and saturate. Integers wrap.
    Whatever is not zero is true, and true is 1.
    """

    type: Format
    arity = 1

    def result(self, operands: Sequence[TensorType]) -> TensorType:
        return TensorType(self.type, operands[0].shape)

    def element(self, at: Position, operands: Sequence[View]) -> Node:
        return converted(operands[0].at(at), self.type)


@dataclass(frozen=True)
class Bitcast(Tabulated):
    """The same bits in another format. The narrower side has a last axis more, low bits first."""

    type: Format
    arity = 1

    def result(self, operands: Sequence[TensorType]) -> TensorType:
        [source] = operands
        old, new, shape = source.type.bits, self.type.bits, source.shape
        if new > old:
            require(shape[-1:] == (new // old,), f"the last axis of {source} is not {new} bits")
            shape = shape[:-1]
        return TensorType(self.type, (*shape, old // new) if new < old else shape)

    def element(self, at: Position, operands: Sequence[View]) -> Node:
        [source] = operands
        old, new = source.type.bits, self.type.bits
        if old == new:
            return cast(source.at(at), self.type, "bitcast")
        word = integer(new, signed=False)
        if new < old:
            whole = bits_of(source.at(at[:-1]))
            part = whole >> cast(at[-1] * new, whole.type)
            if self.type == BOOL:
                return op("ne", part & 1, 0)
            return cast(cast(part, word), self.type, "bitcast")
        parts = (source.at([*at, index(n)]) for n in range(new // old))
        words = (cast(each if old == 1 else bits_of(each), word) for each in parts)
        shifted = (each << n * old if n else each for n, each in enumerate(words))
        return cast(functools.reduce(Node.__or__, shifted), self.type, "bitcast")


@dataclass(frozen=True)
class ReducePrecision(Tabulated):
    """Rounds to a float of so many bits, which has no subnormals, and keeps the format."""

    exponent: int
    mantissa: int
    arity = 1

    def result(self, operands: Sequence[TensorType]) -> TensorType:
        require(operands[0].type.is_float, f"it takes floats, not {operands[0].type}")
        require(
            self.exponent > 0 <= self.mantissa, "it needs an exponent bit and no negative count"
        )
        return operands[0].tensor_type

    def element(self, at: Position, operands: Sequence[View]) -> Node:
        value = operands[0].at(at)
        own, bits = value.type, bits_of(value)
        if (dropped := own.mantissa - self.mantissa) > 0:
            half = (bits >> dropped & 1) + ((1 << dropped - 1) - 1)
            bits = (bits + half) & (1 << own.bits) - (1 << dropped)
        if self.exponent < own.exponent:
            reach = (1 << self.exponent - 1) - 1
            exponent, sign = bits & own.top_exponent_code, bits & own.sign_bit
            too_large = op("gt", exponent, own.bias + reach << own.mantissa)
            too_small = op("le", exponent, own.bias - reach << own.mantissa)
            infinite = sign | own.overflow_code(saturate=False)
            zero = 0 if own.specials == "fnuz" else sign
            bits = select(too_large, infinite, select(too_small, zero, bits))
        # With no mantissa there is no NaN, and its code is infinity's.
        nan = value if self.mantissa else Const(own, own.round(math.inf))
        return select(op("ne", value, value), nan, cast(bits, own, "bitcast"))
