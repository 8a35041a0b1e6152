"""Arithmetic, comparisons, logic and casts."""

import functools
import math

from kerneldbg.errors import NotRunnableError
from kerneldbg.ir.graph import Value
from kerneldbg.ir.nodes import Node, cast, op, select
from kerneldbg.ir.numbers import BOOL, F8E8M0FNU, F32, F64, FP8, I64, U64, integer
from kerneldbg.native.shared import exact_dtype
from kerneldbg.ops import Bitcast
from kerneldbg.ops.functions import (
    ANY,
    FLOATS,
    FUNCTIONS,
    NUMBERS,
    Function,
    comparison,
    reciprocal,
)
from kerneldbg.ops.shape_rules import require
from kerneldbg.translate.onnx.node import Op, reads
from kerneldbg.translate.onnx.ops.arrays import alike, widened

_SAME_NAME = (
    "Add", "Sub", "Mul", "Div", "Neg", "Sqrt", "Floor", "Ceil", "And", "Or", "Xor", "Not",
    "Exp", "Expm1", "Log", "Log1p", "Erf", "Sin", "Cos", "Tan", "Asin", "Acos", "Atan",
    "Sinh", "Cosh", "Tanh", "Asinh", "Acosh", "Atanh",
)  # fmt: skip
_FUNCTIONS = {
    **{name: FUNCTIONS[name.lower()] for name in _SAME_NAME},
    **{f"Bitwise{name}": FUNCTIONS[name.lower()] for name in ("And", "Or", "Xor", "Not")},
    "Round": FUNCTIONS["roundeven"],
    "Sigmoid": FUNCTIONS["logistic"],
    "Reciprocal": Function(1, FLOATS, reciprocal),
    "Abs": Function(1, NUMBERS, lambda x: x if x.type.kind == "unsigned" else op("abs", x)),
    "Sign": Function(
        1,
        NUMBERS,
        lambda x: op("min", x, 1) if x.type.kind == "unsigned" else FUNCTIONS["sign"].formula(x),
    ),
    "IsNaN": Function(1, ANY, lambda x: op("ne", x, x)),
    "Equal": comparison("eq"),
    "Less": comparison("lt"),
    "LessOrEqual": comparison("le"),
    "Greater": comparison("gt"),
    "GreaterOrEqual": comparison("ge"),
}
# What each adds to the mantissa of an f64 before it is cut off.
_ROUND_MODES = {"up": (1 << F64.mantissa) - 1, "nearest": 1 << F64.mantissa - 1, "down": 0}


def _applied(own: Op, function: Function, *operands: Value) -> Value:
    count, element = function.arity, alike(*operands)[0].type
    require(len(operands) == count, f"it takes {count} operands, not {len(operands)}")
    require(element.kind in function.kinds, f"it does not work on {element}")
    return own.builder.map(function.formula, *operands)


@reads(*_FUNCTIONS)
def _function(own: Op) -> Value:
    if own.op_type == "Erf" and not own.operand(0).type.is_float:
        raise NotRunnableError("we run it only on floats")
    return _applied(own, _FUNCTIONS[own.op_type], *own.operands)


@reads("Sum", "Mean", "Max", "Min")
def _variadic(own: Op) -> Value:
    combiner = own.op_type.lower() if own.op_type in ("Max", "Min") else "add"
    terms = [widened(own, each) for each in alike(*own.operands)]
    total = functools.reduce(functools.partial(_applied, own, FUNCTIONS[combiner]), terms)
    if own.op_type == "Mean":
        total = own.builder.map(lambda x: op("div", x, len(terms)), total)
    return own.builder.convert(total, own.operand(0).type)


def _floored_remainder(x: Node, y: Node) -> Node:
    rest = FUNCTIONS["remainder"].formula(x, y)
    floored = select(op("ne", rest, 0) & (op("lt", rest, 0) ^ op("lt", y, 0)), rest + y, rest)
    return op("copysign", floored, y) if x.type.is_float else floored


@reads("Mod")
def _mod(own: Op) -> Value:
    floored = Function(2, NUMBERS, _floored_remainder)
    return _applied(own, FUNCTIONS["remainder"] if own.integer("fmod") else floored, *own.operands)


@reads("BitShift")
def _bit_shift(own: Op) -> Value:
    direction, is_signed = own.word("direction"), own.operand(0).type.kind == "signed"
    require(direction in ("LEFT", "RIGHT"), f"its direction cannot be {direction}")
    right = "shift_right_arithmetic" if is_signed else "shift_right_logical"
    return _applied(own, FUNCTIONS["shift_left" if direction == "LEFT" else right], *own.operands)


@reads("Pow")
def _pow(own: Op) -> Value:
    builder, base, exponent = own.builder, own.operand(0), own.operand(1)
    element = base.type
    if not (element.is_float or exponent.type.is_float):
        operands = builder.broadcast_together(base, builder.convert(exponent, element))
        return FUNCTIONS["pow"](builder, *operands)
    # Every variance in an old model is written so, and a product is far quicker than a call.
    bits = None if exponent.rank else builder.array(exponent)
    if bits is not None and bits.view(exact_dtype(exponent.type)) == 2:
        return own.builder.map(lambda x: x * x, base)
    work = element if exponent.type == element else F64
    return own.builder.map(
        lambda x, y: cast(op("pow", cast(x, work), cast(y, work)), element), base, exponent
    )


@reads("IsInf")
def _is_inf(own: Op) -> Value:
    source, ends = own.operand(0), (own.integer("detect_negative"), own.integer("detect_positive"))
    if not any(ends):
        return own.builder.splat(BOOL, False, source.shape)
    name = "is_inf" if all(ends) else "is_neg_inf" if ends[0] else "is_pos_inf"
    return _applied(own, FUNCTIONS[name], source)


@reads("Clip")
def _clip(own: Op) -> Value:
    """A bound that is left out lets infinity through, as in the op's function body."""
    source, bounds = own.operand(0), {}
    for number, name, combiner in ((1, "min", "max"), (2, "max", "min")):
        if own.opset < 11 and name in own.written:
            bounds[combiner] = own.builder.splat(source.type, own.number(name))
        elif bound := own.optional(number):
            bounds[combiner] = bound

    def clipped(x: Node, *limits: Node) -> Node:
        for combiner, limit in zip(bounds, limits, strict=True):
            x = op(combiner, x, limit)
        return x

    return own.builder.map(clipped, *alike(source, *bounds.values()))


@reads("Where")
def _where(own: Op) -> Value:
    condition = own.operand(0)
    require(condition.type == BOOL, f"its condition cannot be {condition.type}")
    return own.builder.map(select, condition, *alike(own.operand(1), own.operand(2)))


def _power_of_two(x: Node, carry: int, saturates: bool) -> Node:
    """ONNX leaves a negative number open. As in ONNX Runtime, it is one that is too small."""
    x = cast(x, F64)
    held = op("min", op("max", x, F8E8M0FNU.lowest), F8E8M0FNU.largest)
    power = cast(cast(held, U64, "bitcast") + carry & F64.top_exponent_code, F64, "bitcast")
    return cast(select(op("eq", x if saturates else held, x), power, math.nan), F8E8M0FNU)


@reads("Cast", "CastLike")
def _cast(own: Op) -> Value:
    source = own.operand(0)
    target = own.element("to") if own.op_type == "Cast" else own.operand(1).type
    saturates, mode = bool(own.integer("saturate", 1)), own.word("round_mode", "up")
    if source.type == target:
        return source
    if target == F8E8M0FNU:
        require(mode in _ROUND_MODES, f"its round_mode cannot be {mode}")
        return own.builder.map(lambda x: _power_of_two(x, _ROUND_MODES[mode], saturates), source)
    if source.type.is_float and target.is_sub_byte and not target.is_float:
        # Unlike a wider integer, it is the nearest, and wraps.
        return own.builder.map(
            lambda x: cast(cast(op("roundeven", cast(x, F64)), I64), target), source
        )
    if not (saturates and target in FP8):
        return own.builder.convert(source, target)

    def saturated(x: Node) -> Node:
        x = x if x.type == F64 else cast(x, F32)
        if target.specials == "fnuz" and own.opset < 24:
            x = select(op("eq", op("abs", x), math.inf), math.nan, x)
        return cast(x, target, "saturate")

    return own.builder.map(saturated, source)


@reads("BitCast")
def _bit_cast(own: Op) -> Value:
    source, target = own.operand(0), own.element("to")
    widths = {8 if each == BOOL else each.bits for each in (source.type, target)}
    require(len(widths) == 1, f"{source.type} is not as wide as {target}")
    if source.type == BOOL:
        return own.add(Bitcast(target), own.builder.convert(source, integer(8)))
    if target == BOOL:
        return own.builder.convert(own.add(Bitcast(integer(8)), source), BOOL)
    return own.add(Bitcast(target), source)
