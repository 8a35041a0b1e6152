"""The ops that work on each element by itself."""

from functools import partial

from kerneldbg import ops
from kerneldbg.ir.graph import Value
from kerneldbg.ir.nodes import COMPARISONS, select
from kerneldbg.ir.numbers import BOOL
from kerneldbg.ops.functions import FUNCTIONS, Function, comparison
from kerneldbg.ops.shape_rules import require, require_same
from kerneldbg.translate.graph.reader import Results
from kerneldbg.translate.graph.stablehlo.reading import Op, Rule

_ALIKE = (
    "abs add and or xor not sign remainder logistic rsqrt sqrt cbrt floor ceil log tan tanh atan2 "
    "is_finite shift_left shift_right_logical shift_right_arithmetic "
    "acos acosh asin asinh atan atanh cosh sinh erf erfc erf_inv lgamma digamma next_after square "
    "is_inf is_pos_inf is_neg_inf"
)
_NAMES = {name: name for name in _ALIKE.split()} | {
    "subtract": "sub", "multiply": "mul", "divide": "div", "power": "pow", "negate": "neg",
    "maximum": "max", "minimum": "min", "sine": "sin", "cosine": "cos", "exponential": "exp",
    "exponential_minus_one": "expm1", "log_plus_one": "log1p", "round_nearest_afz": "round",
    "round_nearest_even": "roundeven", "popcnt": "population",
    "count_leading_zeros": "leading_zeros",
}  # fmt: skip
_COMPARED = {"float": ("FLOAT", "TOTALORDER"), "signed": ("SIGNED",)}


def _apply(function: Function, own: Op) -> Value:
    return function(own.builder, *own.operands)


def _compare(own: Op) -> Value:
    direction, kind = own.word("comparison_direction"), own.word("compare_type", "NOTYPE")
    element = own.operands[0].type
    require(direction.lower() in COMPARISONS, f"{direction} is not a direction")
    fits = kind in ("NOTYPE", *_COMPARED.get(element.kind, ("UNSIGNED", "SIGNED")))
    require(fits, f"it cannot compare {element} as {kind}")
    return _apply(comparison(direction.lower(), kind == "TOTALORDER"), own)


def _select(own: Op) -> Value:
    test, chosen, otherwise = own.operands
    require(test.type == BOOL, f"its condition is {test.type}")
    require(test.shape in ((), chosen.shape), f"{test} cannot choose between two of {chosen}")
    require_same("choices", (chosen.tensor_type, otherwise.tensor_type))
    return own.builder.elementwise(select, *own.operands)


def _clamp(own: Op) -> Value:
    low, value, high = own.operands
    require_same("operands' formats", (each.type for each in own.operands))
    require({low.shape, high.shape} <= {(), value.shape}, f"its bounds do not fit {value}")
    least, most = FUNCTIONS["min"].formula, FUNCTIONS["max"].formula
    return own.builder.elementwise(lambda a, x, b: least(most(x, a), b), *own.operands)


def _broadcasting(rule: Rule, own: Op) -> Results:
    """CHLO's `broadcast_add` and its kin. The operand of lower rank may say where its axes go."""
    operands, rank = own.operands, max(each.rank for each in own.operands)
    if axes := own.ints("broadcast_dimensions", ()):
        operands = [
            each if each.rank == rank else _lifted(own, each, axes, rank) for each in operands
        ]
    return rule(own.with_operands(own.builder.broadcast_together(*operands)))


def _lifted(own: Op, value: Value, axes: tuple[int, ...], rank: int) -> Value:
    sizes = dict(zip(axes, value.shape, strict=True))
    shape = tuple(sizes.get(axis, 1) for axis in range(rank))
    return own.builder.add(ops.Broadcast(shape, axes), value)


RULES: dict[str, Rule] = {
    **{theirs: partial(_apply, FUNCTIONS[ours]) for theirs, ours in _NAMES.items()},
    "compare": _compare,
    "select": _select,
    "clamp": _clamp,
    "convert": lambda own: own.add(ops.Convert(own.element)),
    "bitcast_convert": lambda own: own.add(ops.Bitcast(own.element)),
    "reduce_precision": lambda own: own.add(
        ops.ReducePrecision(own.integer("exponent_bits"), own.integer("mantissa_bits"))
    ),
}
_BROADCAST = (
    "add subtract multiply divide remainder power maximum minimum and or xor atan2 compare select "
    "next_after shift_left shift_right_logical shift_right_arithmetic"
)
BROADCASTING = {f"broadcast_{n}": partial(_broadcasting, RULES[n]) for n in _BROADCAST.split()}
RULES |= BROADCASTING
