"""What each operation means, in NumPy."""

import ctypes
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from kerneldbg.evaluate.arrays import Codec, encode, to_odd, value_dtype, wrapped
from kerneldbg.ir.nodes import CONVERSIONS, TRANSCENDENTALS, Op, Reduce
from kerneldbg.ir.numbers import Format
from kerneldbg.native.shared import Array, exact_dtype, storage_dtype


def _divide(left: Array, right: Array) -> Any:
    return left / right if left.dtype.kind == "f" else (left - np.fmod(left, right)) // right


def _round_away(value: Array) -> Any:
    return np.where(
        abs(value - np.trunc(value)) == 0.5, value + np.copysign(0.5, value), np.rint(value)
    )


class _Extreme:
    """Like the ufunc `pick`, which gives either zero. IEEE 754 puts -0 below +0."""

    def __init__(self, pick: np.ufunc, zero: float) -> None:
        self._pick, self._zero = pick, zero

    def __call__(self, left: Array, right: Array) -> Any:
        result = self._pick(left, right)
        if result.dtype.kind in "biu" or result.all():
            return result
        return self._signed(result, self._is_winning_zero(left) | self._is_winning_zero(right))

    def accumulate(self, values: Array, axis: int, dtype: np.dtype[Any]) -> Array:
        result: Array = self._pick.accumulate(values, axis, dtype)
        if result.dtype.kind in "biu" or result.all():
            return result
        return self._signed(result, np.logical_or.accumulate(self._is_winning_zero(values), axis))

    def _is_winning_zero(self, values: Array) -> Any:
        return (values == 0) & (np.signbit(values) == np.signbit(self._zero))

    def _signed(self, result: Array, has_winning_zero: Array) -> Array:
        return np.where(has_winning_zero & (result == 0), result.dtype.type(self._zero), result)


_MIN, _MAX = _Extreme(np.minimum, -0.0), _Extreme(np.maximum, 0.0)


def _fma(left: Array, right: Array, addend: Array) -> Any:
    """A product of f32s is exact in f64. A sum that is rounded to odd can be rounded again."""
    if left.dtype == np.float64:
        return np.vectorize(fma, "d")(left, right, addend)
    product = left.astype(np.float64) * right
    total = product + addend
    part = total - product
    return to_odd(total, (product - (total - part)) + (addend - part))


def _in_doubles(function: Callable[..., Any]) -> Callable[..., Any]:
    """NumPy's own routines for f32 are up to 4 ulp off."""
    return lambda *args: function(*(each.astype(np.float64) for each in args))


fma = ctypes.CFUNCTYPE(*[ctypes.c_double] * 4)(("fma", ctypes.CDLL(None)))
_NOT_IN_NUMPY = {"erf": np.vectorize(math.erf, "d"), "erfc": np.vectorize(math.erfc, "d")}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "add": np.add, "sub": np.subtract, "mul": np.multiply, "div": _divide,
    "floordiv": np.floor_divide, "mod": np.mod, "neg": np.negative, "abs": np.abs,
    "min": _MIN, "max": _MAX, "fmin": _Extreme(np.fmin, -0.0), "fmax": _Extreme(np.fmax, 0.0),
    "lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal,
    "eq": np.equal, "ne": np.not_equal, "select": np.where,
    "and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor,
    "shl": np.left_shift, "shr": np.right_shift,
    **{name: _in_doubles(_NOT_IN_NUMPY.get(name) or getattr(np, name)) for name in TRANSCENDENTALS},
    "floor": np.floor, "ceil": np.ceil, "trunc": np.trunc, "round": _round_away,
    "roundeven": np.rint, "copysign": np.copysign, "sqrt": np.sqrt, "fmod": np.fmod, "fma": _fma,
    "relu": lambda value: np.where(value < 0, 0, value),
    "prelu": lambda value: np.where(value < 0, value / 4, value),
}  # fmt: skip
_ACCUMULATORS: dict[str, np.ufunc | _Extreme] = {
    "sum": np.add,
    "prod": np.multiply,
    "max": _MAX,
    "min": _MIN,
}


class Arithmetic:
    """In the kernel's own types. A large sum of products need not be `in_order`."""

    def __init__(self, codec: Codec | None = None, in_order: bool = True) -> None:
        self.codec, self.in_order = codec or Codec(), in_order

    def accumulator(self, element: Format) -> np.dtype[Any] | None:
        """The dtype whose own sums of products are those of this arithmetic, if there is one."""
        is_plain = type(self) is Arithmetic and type(self.codec) is Codec
        return exact_dtype(element) if is_plain and not element.is_sub_byte else None

    def held(self, values: Array, element: Format) -> Array:
        """The result of an operation, as a variable of that format holds it."""
        return self.codec.rounded(values, element)

    def apply(self, node: Op, args: list[Array]) -> Array:
        if node.name == "bitcast":
            bits = encode(args[0], node.args[0].type)
            stored = wrapped(bits.view(storage_dtype(node.type)), node.type)
            return self.codec.decode(stored, node.type)
        if node.name == "select" and node.type.is_narrow:
            # It moves bits, and rounding would lose those of a NaN.
            return np.where(*args)
        if node.name in CONVERSIONS:
            return self.codec.rounded(args[0], node.type, node.name == "saturate")
        if node.name in ("shl", "shr"):
            args = [args[0], (args[1] & (1 << min(node.type.bits, 7)) - 1) % node.type.bits]
        return self.held(np.asarray(_FUNCTIONS[node.name](*args)), node.type)

    def accumulate(self, node: Reduce, carry: Array, terms: Array) -> Array:
        """Takes in a row of terms for each element of `carry`, one after another."""
        total = _running(node, carry, terms, exact_dtype(node.type)).astype(value_dtype(node.type))
        return total if node.type.is_float else wrapped(total, node.type)


class Float64Arithmetic(Arithmetic):
    """Floats are rounded only where a conversion asks for it."""

    def __init__(self) -> None:
        super().__init__(in_order=False)

    def accumulator(self, element: Format) -> np.dtype[Any] | None:
        if element.is_float:
            return np.dtype(np.float64)
        return None if element.is_sub_byte else exact_dtype(element)

    def held(self, values: Array, element: Format) -> Array:
        return values if element.is_float else super().held(values, element)

    def apply(self, node: Op, args: list[Array]) -> Array:
        wide = [each.astype(np.float64) if each.dtype.kind == "f" else each for each in args]
        return super().apply(node, wide)

    def accumulate(self, node: Reduce, carry: Array, terms: Array) -> Array:
        if node.type.is_float:
            return _running(node, carry, terms, np.dtype(np.float64))
        return super().accumulate(node, carry, terms)


def _running(node: Reduce, carry: Array, terms: Array, dtype: np.dtype[Any]) -> Array:
    row = np.concatenate([carry[:, np.newaxis], terms], axis=1).astype(dtype, copy=False)
    return _ACCUMULATORS[node.kind].accumulate(row, axis=1, dtype=dtype)[:, -1]
