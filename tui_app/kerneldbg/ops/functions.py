"""Elementwise functions by name, for formats whose integers have a sign and no undefined case.

Where StableHLO leaves a result to the implementation, these give XLA's.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from kerneldbg.ir.graph import Value
from kerneldbg.ir.nodes import TRANSCENDENTALS, Const, Node, bits_of, cast, op, select
from kerneldbg.ir.numbers import BOOL, F32, integer
from kerneldbg.ops import special_functions
from kerneldbg.ops.builder import GraphBuilder
from kerneldbg.ops.shape_rules import require, require_same
from kerneldbg.ops.sorting import total_order

Formula = Callable[..., Node]
FLOATS, INTEGERS = ("float",), ("signed", "unsigned")
NUMBERS, BITS = (*FLOATS, *INTEGERS), (*INTEGERS, "bool")
ANY = (*NUMBERS, "bool")


@dataclass(frozen=True)
class Function:
    """Its operands have one type, whose format is of one of these kinds."""

    arity: int
    kinds: Sequence[str]
    formula: Formula

    def __call__(self, builder: GraphBuilder, *operands: Value) -> Value:
        require(len(operands) == self.arity, f"it takes {self.arity} operands, not {len(operands)}")
        require_same("operands", (each.tensor_type for each in operands))
        require(operands[0].type.kind in self.kinds, f"it does not work on {operands[0].type}")
        if self is FUNCTIONS["pow"] and not operands[0].type.is_float:
            return _integer_power(builder, *operands)
        return builder.elementwise(self.formula, *operands)


def rounded_once(formula: Formula) -> Formula:
    """A narrow float would round after each step of a formula."""

    def widened(*args: Node) -> Node:
        if not args[0].type.is_narrow:
            return formula(*args)
        return cast(formula(*(cast(each, F32) for each in args)), args[0].type)

    return widened


def reciprocal(x: Node) -> Node:
    return op("div", 1, x)


def rsqrt(x: Node) -> Node:
    return reciprocal(op("sqrt", x))


def logistic(x: Node) -> Node:
    return reciprocal(op("exp", op("neg", x)) + 1)


def comparison(name: str, in_total_order: bool = False) -> Function:
    key = total_order if in_total_order else lambda x: x
    return Function(2, ANY, lambda x, y: op(name, key(x), key(y)))


def _or_logical(name: str, on_bools: str) -> Function:
    return Function(2, ANY, lambda x, y: op(on_bools if x.type == BOOL else name, x, y))


def _signed(x: Node) -> Node:
    return cast(x, integer(x.type.bits), "bitcast")


def _all_ones(x: Node) -> Const:
    return Const(x.type, x.type.round(-1))


def _divide(x: Node, y: Node) -> Node:
    quotient = op("div", x, y)
    return quotient if x.type.is_float else select(op("eq", y, 0), _all_ones(x), quotient)


def _remainder(x: Node, y: Node) -> Node:
    return op("fmod", x, y) if x.type.is_float else x - op("div", x, y) * y


def _shift(name: str, x: Node, amount: Node) -> Node:
    """An amount counts as unsigned, and may shift every bit out."""
    amount = bits_of(amount)
    shifted = op(name, bits_of(x), amount)
    return cast(select(op("lt", amount, x.type.bits), shifted, 0), x.type, "bitcast")


def _arithmetic_shift(x: Node, amount: Node) -> Node:
    amount = op("min", bits_of(amount), x.type.bits - 1)
    return cast(_signed(x) >> _signed(amount), x.type, "bitcast")


def _count(tests: Sequence[Node], like: Node) -> Node:
    ones = [select(each, Const(like.type, 1), 0) for each in tests]
    return sum(ones[1:], ones[0])


def _population(x: Node) -> Node:
    return _count([op("ne", x >> n & 1, 0) for n in range(x.type.bits)], x)


def _leading_zeros(x: Node) -> Node:
    return _count([op("eq", bits_of(x) >> n, 0) for n in range(x.type.bits)], x)


def _sign(x: Node) -> Node:
    """A zero and a NaN are their own."""
    if not x.type.has_zero:
        return select(op("eq", x, x), 1, x)
    return select(op("gt", x, 0), 1, select(op("lt", x, 0), -1, x))


def _next_after(x: Node, target: Node) -> Node:
    bits, sign = bits_of(x), bits_of(target) & x.type.sign_bit
    is_outwards = op("lt", x, target) ^ op("lt", x, 0)
    code = select(op("eq", x, 0), sign | 1, select(is_outwards, bits + 1, bits - 1))
    if x.type.specials == "fnuz":
        code = select(op("eq", code, x.type.nan_code), 0, code)
    stepped = select(op("eq", x, target), target, cast(code, x.type, "bitcast"))
    return select(op("ne", x, x) | op("ne", target, target), math.nan, stepped)


def _against(name: str, limit: float, of: Formula = lambda x: x) -> Function:
    """A narrow format may have no infinity to compare with."""
    return Function(
        1, FLOATS, lambda x: op(name, of(cast(x, F32) if x.type.is_narrow else x), limit)
    )


def _integer_power(builder: GraphBuilder, base: Value, exponent: Value) -> Value:
    """By squaring. As one formula it would double in size with each bit of the exponent."""

    def step(bit: int, so_far: Node, x: Node, n: Node) -> Node:
        return so_far * so_far * select(op("ne", n >> bit & 1, 0), x, 1)

    def truncated(power: Node, x: Node, n: Node) -> Node:
        return select(op("lt", n, 0) & op("ne", op("abs", x), 1), 0, power)

    power = builder.splat(base.type, 1, base.shape)
    for bit in reversed(range(base.type.bits)):
        power = builder.elementwise(partial(step, bit), power, base, exponent)
    return builder.elementwise(truncated, power, base, exponent)


_ON_FLOATS: dict[str, Formula] = {
    "rsqrt": rsqrt,
    "logistic": logistic,
    "erf_inv": special_functions.erf_inv,
    "lgamma": special_functions.lgamma,
    "digamma": special_functions.digamma,
}
_ROUNDED_EXACTLY = dict.fromkeys(("sqrt", "floor", "ceil", "round", "roundeven"), 1)
FUNCTIONS: dict[str, Function] = {
    **{
        name: Function(arity, FLOATS, partial(op, name))
        for name, arity in (TRANSCENDENTALS | _ROUNDED_EXACTLY).items()
    },
    **{name: Function(1, FLOATS, rounded_once(each)) for name, each in _ON_FLOATS.items()},
    **{name: Function(2, BITS, partial(op, name)) for name in ("and", "or", "xor")},
    "not": Function(1, BITS, lambda x: x ^ _all_ones(x)),
    "add": _or_logical("add", "or"),
    "mul": _or_logical("mul", "and"),
    "max": _or_logical("max", "or"),
    "min": _or_logical("min", "and"),
    "sub": Function(2, NUMBERS, partial(op, "sub")),
    "div": Function(2, NUMBERS, _divide),
    "remainder": Function(2, NUMBERS, _remainder),
    "pow": Function(2, NUMBERS, partial(op, "pow")),
    "neg": Function(1, NUMBERS, partial(op, "neg")),
    "abs": Function(1, ("float", "signed"), partial(op, "abs")),
    "sign": Function(1, ("float", "signed"), _sign),
    "square": Function(1, NUMBERS, lambda x: x * x),
    "shift_left": Function(2, INTEGERS, partial(_shift, "shl")),
    "shift_right_logical": Function(2, INTEGERS, partial(_shift, "shr")),
    "shift_right_arithmetic": Function(2, INTEGERS, _arithmetic_shift),
    "population": Function(1, INTEGERS, _population),
    "leading_zeros": Function(1, INTEGERS, _leading_zeros),
    "next_after": Function(2, FLOATS, _next_after),
    "is_finite": _against("lt", math.inf, partial(op, "abs")),
    "is_inf": _against("eq", math.inf, partial(op, "abs")),
    "is_pos_inf": _against("eq", math.inf),
    "is_neg_inf": _against("eq", -math.inf),
}
