"""The coefficients are minimax fits over each range, rounded to f32 one at a time."""

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from kerneldbg.ir.loops import Assign, Kernel, Nest, Statement, Store, bound_names, map_statements
from kerneldbg.ir.names import Names
from kerneldbg.ir.nodes import Const, Node, Op, Operand, Var, cast, op, select, transform
from kerneldbg.ir.numbers import F32, I32
from kerneldbg.lower.base import TargetPass

# Adding this rounds a small number to an integer, and leaves that in the lowest bits.
ROUNDER = 1.5 * 2**23
# Labels those steps, whose rounding is their purpose and is no source of error.
TO_INTEGER = "rounding to an integer"
# The first part has so few bits that its multiples are exact.
LN2_HIGH = 355 / 512
LN2_LOW = math.log(2) - LN2_HIGH
# Beyond these, exp is 0 or infinite, and tanh and erf are 1.
EXP_LEAST, EXP_MOST, TANH_MOST, ERF_MOST = -104.0, 89.0, 10.0, 4.0
# (exp(r) - 1 - r) / r^2, for |r| <= ln(2) / 2.
EXP = 0.49999994, 0.16666521, 0.041668266, 0.008368676, 0.0013820743
# (tanh(x) - x) / x^3, in x^2, for |x| < TANH_NEAR.
TANH_NEAR = 0.625
TANH = -0.33333284, 0.13331486, -0.053743172, 0.020649709, -0.005716203
# erf(x) / x - 1, in x^2, for |x| < 1.
ERF = 0.12837917, -0.3761263, 0.11283618, -0.026855126, 0.005190734, -8.0307614e-4, 7.920368e-5
# log(1 - erf(x)), in x - 1, from there on.
ERF_TAIL = -1.8496056, -2.6389627, -0.843173, -0.041256525, 0.009437671, -0.001466137, 8.5264655e-5


@dataclass(frozen=True)
class ExpandFunctions(TargetPass):
    """Spells out exp, tanh and erf of f32 as polynomials, since the C library takes no vectors.

    exp(x)   ->   whole = round(x / ln2);  rest = x - whole*ln2;  (1 + rest + ...) * 2**whole
    """

    name = "expand-functions"

    def apply(self, kernel: Kernel) -> Kernel:
        return kernel.map(self._expanded)

    def _expanded(self, nest: Nest) -> Nest:
        names = Names(bound_names(nest))

        def expand(statement: Statement) -> Iterator[Statement]:
            # Scalars too, or an element's value would depend on where its box ends.
            if isinstance(statement, Assign | Store):
                expansion = _Expansion(names, self.target.has_fma)
                statement = replace(statement, value=transform(statement.value, expansion.expand))
                yield from expansion.statements
            yield statement

        return replace(nest, body=map_statements(nest.body, expand))


class _Expansion:
    """Each is within 2 ulp, with or without FMA. A NaN fails every test, and so is passed on."""

    def __init__(self, names: Names, has_fma: bool) -> None:
        self.statements: list[Statement] = []
        self._names, self._has_fma = names, has_fma
        self._origin, self._note = 0, ""
        self._known: dict[Node, Node] = {}

    def expand(self, node: Node) -> Node:
        if not (isinstance(node, Op) and node.type == F32 and node.name in _FUNCTIONS):
            return node
        if node not in self._known:
            self._origin, self._note = node.origin, node.name
            value = _FUNCTIONS[node.name](self, self._let("x", node.args[0]))
            self._known[node] = self._let(f"{node.name}_x", value)
        return self._known[node]

    def exp(self, x: Node) -> Node:
        x = self._at_most(x, EXP_MOST)
        near_one, whole = self._exp_parts(select(op("lt", x, EXP_LEAST), EXP_LEAST, x))
        # In two steps, since a subnormal or a very large result needs a power that f32 lacks.
        half = self._let("half", whole >> 1)
        return near_one * _power_of_two(half) * _power_of_two(whole - half)

    def tanh(self, x: Node) -> Node:
        size = self._at_most(op("abs", x), TANH_MOST)
        square = self._let("square", size * size)
        near = self._let("near", self._fma(self._polynomial(TANH, square) * square, size, size))
        far = op("sub", 1, op("div", 2, self._moderate_exp(size + size) + 1))
        return op("copysign", select(op("lt", size, TANH_NEAR), near, far), x)

    def erf(self, x: Node) -> Node:
        size = self._at_most(op("abs", x), ERF_MOST)
        square = self._let("square", size * size)
        near = self._let("near", self._fma(self._polynomial(ERF, square), size, size))
        tail = self._polynomial(ERF_TAIL, self._let("excess", size - 1))
        far = op("sub", 1, self._moderate_exp(tail))
        return op("copysign", select(op("lt", size, 1), near, far), x)

    def _moderate_exp(self, x: Node) -> Node:
        near_one, whole = self._exp_parts(x)
        return near_one * _power_of_two(whole)

    def _exp_parts(self, x: Node) -> tuple[Node, Node]:
        """A number near 1, and the power of two that scales it to exp(x)."""
        x = self._let("power", x)
        shifted = self._let("shifted", self._fma(x, 1 / math.log(2), ROUNDER), TO_INTEGER)
        whole = self._let("whole", shifted - ROUNDER, TO_INTEGER)
        rest = self._let("rest", self._fma(whole, -LN2_LOW, self._fma(whole, -LN2_HIGH, x)))
        exponent = cast(shifted, I32, "bitcast") - F32.encode(ROUNDER)
        return self._polynomial((1, 1, *EXP), rest), self._let("exponent", exponent)

    def _polynomial(self, coefficients: Sequence[float], x: Node) -> Node:
        """From the constant term up."""
        terms: list[Node] = [_number(each) for each in reversed(coefficients)]
        return self._let("series", functools.reduce(lambda a, b: self._fma(a, x, b), terms))

    def _fma(self, *operands: Operand) -> Node:
        a, b, c = (each if isinstance(each, Node) else _number(each) for each in operands)
        return op("fma", a, b, c) if self._has_fma else a * b + c

    def _at_most(self, x: Node, most: float) -> Node:
        return self._let("capped", select(op("gt", x, most), most, x))

    def _let(self, name: str, value: Node, note: str = "") -> Node:
        if isinstance(value, Var):
            return value
        variable = Var(value.type, self._names.fresh(name), value.lanes)
        note = note or self._note
        self.statements.append(Assign(variable, value, origin=self._origin, note=note))
        return variable


_FUNCTIONS = {"exp": _Expansion.exp, "tanh": _Expansion.tanh, "erf": _Expansion.erf}


def _number(value: float) -> Const:
    return Const(F32, F32.round(value))


def _power_of_two(exponent: Node) -> Node:
    return cast((exponent + F32.bias) << F32.mantissa, F32, "bitcast")
