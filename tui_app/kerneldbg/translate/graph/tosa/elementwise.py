"""The ops that work on each element by itself."""

from collections.abc import Callable
from functools import partial

from kerneldbg.ir.graph import Value
from kerneldbg.ir.nodes import Const, Node, cast, op, select
from kerneldbg.ir.numbers import BOOL, F64, I32, Format
from kerneldbg.ops.functions import (
    ANY,
    BITS,
    FLOATS,
    INTEGERS,
    NUMBERS,
    Formula,
    logistic,
    reciprocal,
    rsqrt,
)
from kerneldbg.ops.shape_rules import require, require_same
from kerneldbg.translate.fixed_point import fits, saturated, scaled, wide
from kerneldbg.translate.formulas import as_unsigned, leading_zeros
from kerneldbg.translate.graph.tosa.reading import TosaOp, floating, integral, reads

BOOLS = ("bool",)


def _own(name: str) -> Formula:
    return partial(op, name)


# How many operands each takes, of which kinds, and its formula.
_PLAIN: dict[str, tuple[int, tuple[str, ...], Formula]] = {
    **{
        n: (1, FLOATS, _own(n))
        for n in ("ceil", "floor", "exp", "log", "sin", "cos", "tanh", "erf")
    },
    "reciprocal": (1, FLOATS, reciprocal),
    "rsqrt": (1, FLOATS, rsqrt),
    "sigmoid": (1, FLOATS, logistic),
    "pow": (2, FLOATS, _own("pow")),
    "equal": (2, ANY, _own("eq")),
    "greater": (2, NUMBERS, _own("gt")),
    "greater_equal": (2, NUMBERS, _own("ge")),
    "clz": (1, INTEGERS, leading_zeros),
    "bitwise_not": (1, BITS, lambda x: x ^ x.type.decode((1 << x.type.bits) - 1)),
    "logical_not": (1, BOOLS, lambda x: x ^ True),
    **{f"bitwise_{n}": (2, BITS, _own(n)) for n in ("and", "or", "xor")},
    **{f"logical_{n}": (2, BOOLS, _own(n)) for n in ("and", "or", "xor")},
}
# Those that are undefined just where LLVM's instruction is.
_PARTIAL = {
    **dict.fromkeys(("intdiv", "int_div"), (2, INTEGERS, _own("div"))),
    "logical_left_shift": (2, INTEGERS, _own("shl")),
    "logical_right_shift": (2, INTEGERS, as_unsigned(_own("shr"))),
}


def _uniform(tosa: TosaOp, count: int, kinds: tuple[str, ...]) -> list[Value]:
    operands = tosa.take(count)
    require_same("operands' formats", (each.type for each in operands))
    require(operands[0].type.kind in kinds, f"it cannot take {operands[0].type}")
    return operands


@reads(*_PLAIN)
@reads(*_PARTIAL, partial_on=integral)
def _tabled(tosa: TosaOp) -> Value:
    count, kinds, formula = (_PLAIN | _PARTIAL)[tosa.name]
    return tosa.map(formula, *_uniform(tosa, count, kinds))


def checked(tosa: TosaOp, formula: Formula, *operands: Value) -> Value:
    """The last step of an op, which must not overflow an i32."""
    if operands[0].type == I32:
        tosa.defined_where(lambda *args: fits(formula(*map(wide, args)), I32), *operands)
    return tosa.map(formula, *operands)


@reads("add", "sub", "abs", partial_on=integral)
def _arithmetic(tosa: TosaOp) -> Value:
    return checked(tosa, _own(tosa.name), *_uniform(tosa, 1 + (tosa.name != "abs"), NUMBERS))


@reads("negate", partial_on=integral)
def _negate(tosa: TosaOp) -> Value:
    [source], points = tosa.take_quantised(1, "input_zp", "output_zp")
    if source.type.is_float or (source.type.bits >= 32 and not any(points)):
        return checked(tosa, _own("neg"), source)
    before, after = (each or tosa.graph.splat(source.type, 0) for each in points)
    return tosa.map(
        lambda x, a, b: saturated(wide(a) - wide(x) + wide(b), x.type), source, before, after
    )


@reads("mul", partial_on=integral)
def _mul(tosa: TosaOp) -> Value:
    left, right, *rest = tosa.take(2, 3)
    require_same("operands' formats", (left.type, right.type))
    element = tosa.element
    shift = tosa.scalar(rest[0]) if rest else tosa.graph.splat(I32, tosa.get("shift", 0))
    if element != I32 or tosa.is_zero(shift):
        return tosa.map(lambda x, y: cast(x, element) * cast(y, element), left, right)
    operands = left, right, shift
    tosa.defined_where(lambda x, y, n: op("eq", n, 0) | fits(scaled(x, y, n), I32), *operands)
    return tosa.map(lambda x, y, n: cast(scaled(x, y, n), I32), *operands)


@reads("arithmetic_right_shift", partial_on=integral)
def _arithmetic_right_shift(tosa: TosaOp) -> Value:
    def rounded(x: Node, n: Node) -> Node:
        return (x >> n) + select(op("gt", n, 0), x >> op("max", n, 1) - 1 & 1, 0)

    return tosa.map(rounded if tosa.get("round") else _own("shr"), *_uniform(tosa, 2, INTEGERS))


@reads("maximum", "minimum")
def _extreme(tosa: TosaOp) -> Value:
    return tosa.map(tosa.extreme(tosa.name[:3]), *_uniform(tosa, 2, NUMBERS))


@reads("clamp")
def _clamp(tosa: TosaOp) -> Value:
    [source] = _uniform(tosa, 1, NUMBERS)
    element = source.type

    def bound(end: str) -> float:
        if f"{end}_val" in tosa.operation.attributes:
            return element.round(tosa.get(f"{end}_val"))
        if element.is_float:
            return element.round(tosa.get(f"{end}_fp"))
        return min(max(int(tosa.get(f"{end}_int")), element.lowest), element.largest)

    low, high = bound("min"), bound("max")
    require(low <= high, f"its least value {low} is above its greatest {high}")
    return tosa.map(lambda x: tosa.extreme("min")(tosa.extreme("max")(x, low), high), source)


@reads("select")
def _select(tosa: TosaOp) -> Value:
    picker, chosen, otherwise = tosa.take(3)
    require(picker.type == BOOL, f"its condition is {picker.type}")
    require_same("operands' formats", (chosen.type, otherwise.type))
    return tosa.map(select, picker, chosen, otherwise)


def _nearest(element: Format) -> Callable[[Node], Node]:
    """It saturates by itself, so that only a NaN leaves the conversion undefined."""

    def formula(x: Node) -> Node:
        whole = op("max", op("roundeven", cast(x, F64)), element.lowest)
        is_large = op("ge", whole, element.largest)
        return select(is_large, Const(element, element.largest), cast(whole, element))

    return formula


@reads("cast", partial_on=floating)
def _cast(tosa: TosaOp) -> Value:
    [source] = tosa.take(1)
    if source.type.is_float and tosa.element.kind in INTEGERS:
        return tosa.map(_nearest(tosa.element), source)
    return tosa.graph.convert(source, tosa.element)
