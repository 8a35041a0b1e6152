"""What each operation means, in NumPy, and how far an honest evaluation may stray from it."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from kerneldbg.check.arrays import Codec, encode, exact_dtype, same, value_dtype
from kerneldbg.ir.nodes import CONVERSIONS, FLOAT_FUNCTIONS, Op, Reduce
from kerneldbg.ir.numbers import Format
from kerneldbg.native.shared import Array, storage_dtype

# The same quantity, in as many parts as the arithmetic keeps.
Value = tuple[Array, ...]


def _divide(left: Array, right: Array) -> Any:
    return left / right if left.dtype.kind == "f" else (left - np.fmod(left, right)) // right


def _round_away(value: Array) -> Any:
    return np.where(
        abs(value - np.trunc(value)) == 0.5, value + np.copysign(0.5, value), np.rint(value)
    )


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "add": np.add, "sub": np.subtract, "mul": np.multiply, "div": _divide,
    "floordiv": np.floor_divide, "mod": np.mod, "neg": np.negative, "abs": np.abs,
    "min": np.minimum, "max": np.maximum, "fmin": np.fmin, "fmax": np.fmax,
    "lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal,
    "eq": np.equal, "ne": np.not_equal, "select": np.where,
    "and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor,
    "shl": lambda value, amount: value << (amount & (8 * value.itemsize - 1)),
    "shr": lambda value, amount: value >> (amount & (8 * value.itemsize - 1)),
    "exp": np.exp, "exp2": np.exp2, "log": np.log, "log2": np.log2, "sqrt": np.sqrt,
    "sin": np.sin, "cos": np.cos, "tanh": np.tanh, "erf": np.vectorize(math.erf, "d"),
    "floor": np.floor, "ceil": np.ceil, "trunc": np.trunc, "round": _round_away,
    "roundeven": np.rint, "pow": np.power, "copysign": np.copysign,
    "fma": lambda left, right, addend: left.astype(np.float64) * right + addend,
    "relu": lambda value: np.where(value < 0, 0, value),
    "prelu": lambda value: np.where(value < 0, value / 4, value),
}  # fmt: skip
_ACCUMULATORS: dict[str, np.ufunc] = {
    "sum": np.add,
    "prod": np.multiply,
    "max": np.maximum,
    "min": np.minimum,
}
ROUNDING = frozenset({"add", "sub", "mul", "div", "prelu", *FLOAT_FUNCTIONS}) - {
    "floor", "ceil", "trunc", "round", "roundeven", "copysign", "fmin", "fmax",
}  # fmt: skip
# Polynomial approximations of these have an absolute error near their zeros.
_APPROXIMATED = frozenset({"log", "log2", "sin", "cos", "tanh", "erf"})
_TRANSCENDENTAL = _APPROXIMATED | {"exp", "exp2", "pow"}


def _running(node: Reduce, carry: Array, terms: Array, dtype: np.dtype[Any]) -> Array:
    """Every partial result, taking one term after another."""
    row = np.concatenate([carry[:, np.newaxis], terms], axis=1).astype(dtype, copy=False)
    return _ACCUMULATORS[node.kind].accumulate(row, axis=1, dtype=dtype)


class Declared:
    """Arithmetic in the kernel's own types. A value is (declared,)."""

    def __init__(self, codec: Codec | None = None) -> None:
        self.codec = codec or Codec()

    def apply(self, node: Op, args: list[Array], ideal: bool = False) -> Array:
        """`ideal` leaves a float result unrounded, unless rounding is what the node is for."""
        unrounded = ideal and node.type.is_float
        if node.name == "bitcast":
            bits = encode(args[0], node.args[0].type)
            result = self.codec.decode(bits.view(storage_dtype(node.type)), node.type)
        elif node.name in CONVERSIONS:
            result = self.codec.rounded(args[0], node.type, node.name == "saturate")
        else:
            result = np.asarray(_FUNCTIONS[node.name](*args))
            result = result if unrounded else self.codec.rounded(result, node.type)
        return result.astype(np.float64, copy=False) if unrounded else result

    def exact(self, values: Array, element: Format) -> Value:
        return (values,)

    def operate(self, node: Op, args: list[Value]) -> Value:
        return (self.apply(node, [arg[0] for arg in args]),)

    def accumulate(self, node: Reduce, carry: Value, terms: Value) -> Value:
        """Takes in a row of terms for each element of `carry`."""
        total = _running(node, carry[0], terms[0], exact_dtype(node.type))[:, -1]
        return (total.astype(value_dtype(node.type)),)

    def sort(self, keys: Value, items: Value | None) -> Value:
        """Each row of `items`, or of the positions themselves, in the order of `keys`."""
        order = np.argsort(keys[0], axis=1, kind="stable")
        return (np.take_along_axis(items[0], order, 1) if items else order,)


class Bounded(Declared):
    """A value is (declared, ideal, slack): in the kernel's types, in f64, and the error allowed.

    Slack is a few roundings at each operation, carried forward by trying both its ends. A sum adds
    a multiple of the error that it really shows, so the bound is neither worst-case nor hopeful.
    """

    def exact(self, values: Array, element: Format) -> Value:
        return values, values.astype(np.float64) if element.is_float else values, np.zeros(())

    def operate(self, node: Op, args: list[Value]) -> Value:
        ideals = [arg[1] for arg in args]
        ideal, slack = self.apply(node, ideals, ideal=True), np.zeros(())
        for number, (_, centre, own) in enumerate(args):
            if own.any():
                ends = _ends(centre, own, node.args[number].type)
                moved = [
                    self.apply(node, [*ideals[:number], end, *ideals[number + 1 :]], True)
                    for end in ends
                ]
                slack = slack + np.maximum(*(_distance(each, ideal) for each in moved))
        if node.type.is_float and node.name in ROUNDING:
            size = abs(ideals[0]) + abs(ideals[1]) if node.name in ("add", "sub") else abs(ideal)
            if node.name == "fma":
                size = abs(ideals[0] * ideals[1]) + abs(ideals[2])
            if node.name in _TRANSCENDENTAL and not node.type.is_narrow:
                size = 4 * size + (node.name in _APPROXIMATED)
            slack = slack + _roundings(size, node.type)
        return *super().operate(node, args), ideal, slack

    def accumulate(self, node: Reduce, carry: Value, terms: Value) -> Value:
        (declared,) = super().accumulate(node, carry, terms)
        partial = _running(node, carry[1], terms[1], carry[1].dtype)
        ideal = partial[:, -1]
        if node.kind in ("max", "min"):
            slack = np.maximum(carry[2], terms[2].max(axis=1))
        elif node.kind == "sum":
            slack = carry[2] + terms[2].sum(axis=1)
        else:
            factors = zip(
                (carry[2][:, np.newaxis], terms[2]), (partial[:, :1], terms[1]), strict=True
            )
            slack = abs(ideal) * sum(np.nan_to_num(s / abs(v)).sum(axis=1) for s, v in factors)
        if node.type.is_float and node.kind in ("sum", "prod"):
            size = abs(ideal) * math.sqrt(partial.shape[1])
            if node.kind == "sum":
                size = abs(terms[1]).sum(axis=1) + np.sqrt(np.square(partial).sum(axis=1))
            shown = np.nan_to_num(abs(declared - ideal) - carry[2], posinf=0).clip(0)
            slack = slack + _roundings(size, node.type) + 4 * shown
        return declared, ideal, slack

    def sort(self, keys: Value, items: Value | None) -> Value:
        (declared,), (ideal,) = (
            super().sort(keys, items),
            super().sort(keys[1:], items and items[1:]),
        )
        slack = items[2].max(axis=1, keepdims=True, initial=0) if items else np.zeros(())
        if items is not keys and keys[2].any():
            # Keys that are within their error of each other may come in either order.
            gaps = np.diff(np.sort(keys[1]), prepend=-np.inf, append=np.inf)
            close = np.minimum(gaps[:, 1:], gaps[:, :-1]) <= 2 * keys[2].max(axis=1, keepdims=True)
            slack = np.where(close, np.inf, slack)
        return declared, ideal, slack


def _roundings(size: Array, element: Format) -> Array:
    units = 1 if element.is_narrow else 2
    return np.nan_to_num(
        units * (size * 2.0**-element.mantissa + element.smallest_subnormal), posinf=0
    )


def _ends(centre: Array, slack: Array, element: Format) -> tuple[Array, Array]:
    if element.is_float:
        return centre - slack, centre + slack
    if element.kind == "bool":
        return centre & (slack == 0), centre | (slack > 0)
    low, high = (
        np.where(slack > 0, encode(centre + sign * slack, element), centre) for sign in (-1, 1)
    )
    return low, high


def _distance(left: Array, right: Array) -> Array:
    apart = abs(left.astype(np.float64) - right)
    return np.where(same(left, right), 0, np.where(np.isnan(apart), np.inf, apart))
