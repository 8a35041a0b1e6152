"""What a correct compiler may do to the result of each float operation, as formulas in f64.

A rule takes the operands `A` and `B` and the result `R`, and gives a result that is as good. It
adds noise of about the error that another order of evaluation would have, and leaves alone what
comes out the same in every order.
"""

import math
from collections.abc import Callable

from kerneldbg.ir.nodes import Const, Node, Var, cast, op, select
from kerneldbg.ir.numbers import BOOL, F32, F64, U64, Format

A, B, R = (Var(F64, name) for name in "abr")
# It is random, between -1 and 1.
NOISE = Var(F64, "noise")
# Exact results stay exact; whole numbers count as exact; sums keep their order; any sum's zero
# has either sign; any zero factor may be a mask; and the range of the format has no ends.
SWITCHES = STRICT, WHOLE, ORDERED, SIGNLESS, MASKED, UNBOUNDED = tuple(
    Var(BOOL, name) for name in ("strict", "whole", "ordered", "signless", "masked", "unbounded")
)

# In units in the last place. The bound is a few times the widest result, so more is allowed.
ARITHMETIC_ULP, NARROW_ULP, ARGUMENT_ULP, LIBRARY_ULP = 2, 0.5, 2, 16

# It is told the format, and whether the operation is a term of a sum or adds one.
Rule = Callable[[Format, bool], Node]


def _unit(element: Format, ulp: float = ARITHMETIC_ULP) -> float:
    """Narrow arithmetic is done in f32, and rounded once."""
    if element.is_narrow:
        return NARROW_ULP * 2.0**-element.mantissa + _unit(F32, ulp)
    return ulp * 2.0**-element.mantissa


def _size(value: Node) -> Node:
    return op("abs", value)


def _is_zero(value: Node) -> Node:
    return op("eq", value, 0)


def _is_finite(value: Node) -> Node:
    return op("lt", _size(value), math.inf)


def _fits(value: Node, mantissa: int) -> Node:
    return _is_zero(cast(value, U64, "bitcast") & ((1 << F64.mantissa - mantissa) - 1))


def _not(condition: Node) -> Node:
    return condition ^ True


def _within_range(result: Node, element: Format, may_overflow: Node) -> Node:
    """Another order, or a wider format, might not have overflowed."""
    overflows = may_overflow & op("gt", _size(R), element.largest)
    bounded = select(UNBOUNDED & overflows, op("copysign", element.largest / 4, R), result)
    return _any_nan(bounded)


def _any_nan(result: Node) -> Node:
    """Its sign and payload depend on the order of operands, and a total order tells them apart."""
    bits = cast(NOISE, U64, "bitcast") | F64.nan_code
    return select(op("ne", result, result), cast(bits, F64, "bitcast"), result)


def total(element: Format, of_terms: bool) -> Node:
    """The error goes with the operands, since another order would not cancel them first."""
    exact = A + B
    share = exact - A
    error = (A - (exact - share)) + (B - share)
    size, finite = _size(A) + _size(B), _is_finite(A) & _is_finite(B)
    short = _fits(A, element.mantissa // 2) & _fits(B, element.mantissa // 2)
    # Ties such as x + 0.5 must stay ties.
    tidy = short & op("ge", 4 * _size(exact), size) & _fits(exact, element.mantissa)
    whole = op("eq", op("floor", A), A) & op("eq", op("floor", B), B)
    counted = WHOLE & whole & op("le", size, 2.0**element.mantissa)
    # A long sum in a narrow format stalls if it keeps its order. A wider accumulator does not.
    ordered = ORDERED & (not (of_terms and element.is_narrow))
    settled = _is_zero(A) | _is_zero(B) | STRICT & _is_zero(error) & (tidy | counted | ordered)
    moves = _is_finite(exact) & _not(settled)
    scale = select(ordered, op("min", _size(A), _size(B)), size)
    result = select(moves, exact + (error + NOISE * scale * _unit(element)), R)
    could_overflow = op("gt", size, element.largest / 4) & op("gt", NOISE, 0) & _not(UNBOUNDED)
    result = select(moves & could_overflow, op("copysign", math.inf, R), result)
    opposed_infinities = op("eq", A, op("neg", B)) & _not(finite)
    result = select(UNBOUNDED & opposed_infinities, Const(F64, 0), result)
    return _within_range(select(SIGNLESS | of_terms, _either_zero(result), result), element, finite)


def _either_zero(result: Node) -> Node:
    return select(_is_zero(A) & _is_zero(B), op("copysign", 0, NOISE), result)


def _rounded(exact: Node, residual: Node, element: Format) -> Node:
    is_normal = op("ge", _size(exact), element.smallest_normal)
    settled = STRICT & _is_zero(residual) & _fits(exact, element.mantissa) & is_normal
    ordinary = _is_finite(A) & _is_finite(B) & _not(_is_zero(A) | _is_zero(B))
    error = _size(exact) * _unit(element) + 2 * element.smallest_subnormal
    moves = ordinary & _is_finite(exact) & _not(settled)
    result = select(moves, op("copysign", exact + NOISE * error, R), R)
    return _within_range(result, element, ordinary)


def product(element: Format, is_term: bool) -> Node:
    """A term that is multiplied by zero padding, or by a mask, may be left out though it be NaN."""
    result = _rounded(A * B, op("fma", A, B, op("neg", A * B)), element)
    dropped = UNBOUNDED & (MASKED | is_term) & (_is_zero(A) | _is_zero(B))
    return select(dropped, Const(F64, 0), result)


def quotient(element: Format, _: bool) -> Node:
    exact = op("div", A, B)
    return _rounded(exact, op("fma", exact, B, op("neg", A)), element)


def root(element: Format, _: bool) -> Node:
    exact = op("sqrt", A)
    return _rounded(exact, op("fma", exact, exact, op("neg", A)), element)


def extremum(_: Format, __: bool) -> Node:
    return _either_zero(R)


def _approximate(ulp: float, element: Format) -> Node:
    """An approximation need not keep subnormal values."""
    is_tiny = op("lt", _size(R), element.smallest_normal)
    error = select(is_tiny, Const(F64, element.smallest_normal), _size(R) * _unit(element, ulp))
    moves = _is_finite(A) & _is_finite(R) & _not(_is_zero(A) & _is_zero(R))
    # All at once, or a sum of many would never come to zero.
    moved = select(is_tiny & _not(UNBOUNDED), Const(F64, 0), R + NOISE * error)
    return select(moves, op("copysign", moved, R), _either_zero_result())


def _either_zero_result() -> Node:
    return select(_is_zero(R), op("copysign", 0, NOISE), R)


def argument(element: Format, _: bool) -> Node:
    """Of a library function, whose approximation first reduces it to a small range."""
    return select(_is_zero(R), R, _approximate(ARGUMENT_ULP, element))


def exponential(element: Format, _: bool) -> Node:
    may_overflow = _is_finite(A) & _not(_is_zero(A))
    return _within_range(_approximate(LIBRARY_ULP, element), element, may_overflow)


def library(element: Format, _: bool) -> Node:
    """An approximation may ignore infinite arguments. That of exp may not, since masks need it."""
    # Not in the runs that do away with overflow, or one NaN would only give way to another.
    ignored = _not(UNBOUNDED) & op("eq", _size(A), math.inf)
    return select(ignored, Const(F64, math.nan), exponential(element, _))


def periodic(element: Format, _: bool) -> Node:
    """An approximation shifts its argument by quarter turns, so its error is no less near zero."""
    return library(element, _) + NOISE * _unit(element, ARGUMENT_ULP)


APPROXIMATED = (exponential, library, periodic)
