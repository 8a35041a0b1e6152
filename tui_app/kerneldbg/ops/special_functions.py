"""The functions that no C library of ours has, by the approximations that compilers use for them.

A more exact formula would set a compiler's own expansion of the op apart from the op.
"""

import math
from collections.abc import Sequence

from kerneldbg.ir.nodes import Const, Node, op, select
from kerneldbg.ir.numbers import F64

# M. Giles, "Approximating the erfinv function": the middle, then the tails.
_ERF_INV = (
    (2.81022636e-08, 3.43273939e-07, -3.5233877e-06, -4.39150654e-06, 0.00021858087,
     -0.00125372503, -0.00417768164, 0.246640727, 1.50140941),
    (-0.000200214257, 0.000100950558, 0.00134934322, -0.00367342844, 0.00573950773,
     -0.0076224613, 0.00943887047, 1.00167406, 2.83297682),
)  # fmt: skip
# Lanczos' series for g = 7.
_LANCZOS_SHIFT, _LANCZOS_BASE = 7.5, 0.99999999999980993
_LANCZOS = (
    676.5203681218851, -1259.1392167224028, 771.32342877765313, -176.61502916214059,
    12.507343278686905, -0.13857109526572012, 9.9843695780195716e-6, 1.5056327351493116e-7,
)  # fmt: skip


def erf_inv(x: Node) -> Node:
    w = op("neg", op("log1p", x * op("neg", x)))
    if x.type == F64:
        inside = op("copysign", _refined_erf_inv(op("abs", x), w), x)
    else:
        middle, tail = map(_polynomial, _ERF_INV, (w - 2.5, op("sqrt", w) - 3))
        inside = select(op("lt", w, 5), middle, tail) * x
    return select(op("eq", op("abs", x), 1), x * math.inf, inside)


def _refined_erf_inv(x: Node, w: Node) -> Node:
    """Winitzki's three digits, which each of two steps of Halley's method triples."""
    t, u = w * -0.5 + 2 / (math.pi * 0.147), w * (1 / 0.147)
    y = op("sqrt", op("div", u, op("sqrt", t * t + u) + t))
    for _ in range(2):
        miss = select(op("lt", x, 0.5), op("erf", y) - x, op("sub", 1, x) - op("erfc", y))
        slope = op("exp", op("neg", y * y)) * (2 / math.sqrt(math.pi))
        y = y - op("div", 1, op("div", slope, miss) + y)
    return y


def lgamma(x: Node) -> Node:
    z, t, log_t = _lanczos_point(x)
    stirling = (z + 0.5 - op("div", t, log_t)) * log_t + math.log(2 * math.pi) / 2
    direct = stirling + op("log", _lanczos_sum(z))
    fraction = op("abs", x) - op("floor", op("abs", x))
    log_sine = op("log", op("sin", op("min", fraction, op("sub", 1, fraction)) * math.pi))
    reflected = op("sub", math.log(math.pi), log_sine) - direct
    finite = select(op("lt", x, 0.5), reflected, direct)
    return select(op("eq", op("abs", x), math.inf), math.inf, finite)


def digamma(x: Node) -> Node:
    z, t, log_t = _lanczos_point(x)
    terms = [op("div", -c, (z + n) * (z + n)) for n, c in enumerate(_LANCZOS, 1)]
    ratio = op("div", sum(terms[1:], terms[0]), _lanczos_sum(z))
    direct = log_t + ratio - op("div", _LANCZOS_SHIFT - 0.5, t)
    angle = (x + op("abs", op("floor", x + 0.5))) * math.pi
    reflected = direct - op("div", op("cos", angle) * math.pi, op("sin", angle))
    is_pole = op("le", x, 0) & op("eq", x, op("floor", x))
    return select(is_pole, math.nan, select(op("lt", x, 0.5), reflected, direct))


def _lanczos_point(x: Node) -> tuple[Node, Node, Node]:
    """Below a half, Euler's reflection formula needs the function at 1 - x."""
    z = select(op("lt", x, 0.5), op("neg", x), x - 1)
    log_t = op("log1p", op("div", z, _LANCZOS_SHIFT)) + math.log(_LANCZOS_SHIFT)
    return z, z + _LANCZOS_SHIFT, log_t


def _lanczos_sum(z: Node) -> Node:
    base: Node = Const(z.type, _LANCZOS_BASE)
    return sum((op("div", c, z + n) for n, c in enumerate(_LANCZOS, 1)), base)


def _polynomial(coefficients: Sequence[float], x: Node) -> Node:
    value: Node = Const(x.type, x.type.round(coefficients[0]))
    for each in coefficients[1:]:
        value = value * x + each
    return value
