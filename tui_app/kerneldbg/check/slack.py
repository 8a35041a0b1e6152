"""How far an honest evaluation of an expression may stray from its value."""

import math

import numpy as np

from kerneldbg.check.arithmetic import ROUNDING, Declared, Value, running
from kerneldbg.check.arrays import encode, same
from kerneldbg.ir.nodes import Op, Reduce
from kerneldbg.ir.numbers import Format
from kerneldbg.native.shared import Array

# The errors of a sum's terms may all lean one way by this many units in their last place.
SHARED_ROUNDINGS = 256
# Polynomial approximations of these have an absolute error near their zeros.
_APPROXIMATED = frozenset({"log", "log2", "sin", "cos", "tanh", "erf"})
_TRANSCENDENTAL = _APPROXIMATED | {"exp", "exp2", "pow"}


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
        partial = running(node, carry[1], terms[1], carry[1].dtype)
        ideal = partial[:, -1]
        if node.kind in ("max", "min"):
            # A term that loses by more than its own error, as a masked one does, adds none.
            carried = _overreach(carry[1], carry[2], ideal)
            slack = np.maximum(
                carried, _overreach(terms[1], terms[2], ideal[:, np.newaxis]).max(axis=1)
            )
        elif node.kind == "sum":
            slack = carry[2] + _summed_errors(terms[1], terms[2], node.type)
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
        (declared,) = super().sort(keys, items)
        (ideal,) = super().sort(keys[1:], items and items[1:])
        order = np.argsort(keys[1], axis=1, kind="stable")
        slack = np.take_along_axis(items[2], order, 1) if items else np.zeros(())
        if not keys[2].any():
            return declared, ideal, slack
        centres, errors = (np.take_along_axis(part, order, 1) for part in keys[1:])
        if items is keys:
            ends = np.sort(centres - errors), np.sort(centres + errors)
            return declared, ideal, np.maximum(*(_distance(end, centres) for end in ends))
        return declared, ideal, np.where(_may_trade_places(centres, errors), np.inf, slack)


def _summed_errors(terms: Array, errors: Array, element: Format) -> Array:
    """Large errors add as independent ones do. The worst case would grow with each sum of a chain
    until it allowed any value."""
    worst: Array = errors.sum(axis=1)
    if not (element.is_float and worst.any()):
        return worst
    shared = SHARED_ROUNDINGS * 2.0**-element.mantissa * abs(terms).sum(axis=1)
    independent = np.sqrt(np.square(errors).sum(axis=1))
    return np.asarray(np.minimum(worst, np.fmax(shared, independent)))


def _overreach(values: Array, slack: Array, winner: Array) -> Array:
    """How far beyond the winner of a max or a min each value's error could carry it."""
    return np.where(np.isinf(slack), np.inf, (slack - _distance(values, winner)).clip(0))


def _may_trade_places(keys: Array, errors: Array) -> Array:
    """Which keys of each sorted row are within their error of another."""
    low, high = keys - 2 * errors, keys + 2 * errors
    highest_before = np.fmax.accumulate(high, axis=1)[:, :-1]
    lowest_after = np.fmin.accumulate(low[:, ::-1], axis=1)[:, ::-1][:, 1:]
    close = np.zeros(keys.shape, bool)
    close[:, 1:] = highest_before > low[:, 1:]
    close[:, :-1] |= lowest_after < high[:, :-1]
    return close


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
