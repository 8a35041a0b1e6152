"""The activations. A formula's parameters after `x` are the op's attributes."""

import inspect
import math
from functools import partial

from kerneldbg.ir.graph import Value
from kerneldbg.ir.nodes import Node, cast, op, select
from kerneldbg.ir.numbers import F64
from kerneldbg.ops.functions import FUNCTIONS, Formula, rounded_once
from kerneldbg.ops.shape_rules import require
from kerneldbg.translate.onnx.node import Op, reads
from kerneldbg.translate.onnx.ops.arrays import alike, floats


def _elu(x: Node, alpha: float) -> Node:
    return select(op("lt", x, 0), op("expm1", x) * alpha, x)


def _leaky_relu(x: Node, alpha: float | Node) -> Node:
    return select(op("lt", x, 0), x * alpha, x)


def _hard_sigmoid(x: Node, alpha: float, beta: float) -> Node:
    return op("max", op("min", x * alpha + beta, 1), 0)


def _softplus(x: Node) -> Node:
    return op("max", x, 0) + op("log1p", op("exp", op("neg", op("abs", x))))


def _gelu(x: Node, approximate: str) -> Node:
    require(approximate in ("none", "tanh"), f"it has no approximation called {approximate}")
    if approximate == "none":
        return x * 0.5 * (op("erf", x * x.type.round(math.sqrt(0.5))) + 1)
    cubic = x + x * x * x * x.type.round(0.044715)
    return x * 0.5 * (op("tanh", cubic * x.type.round(math.sqrt(2 / math.pi))) + 1)


def _shrink(x: Node, lambd: float, bias: float) -> Node:
    real = x if x.type.is_float else cast(x, F64)
    above = select(op("gt", real, lambd), real - bias, 0)
    return cast(select(op("lt", real, -lambd), real + bias, above), x.type)


_ACTIVATIONS: dict[str, Formula] = {
    "Relu": lambda x: op("max", x, 0),
    "LeakyRelu": _leaky_relu,
    "ThresholdedRelu": lambda x, alpha: select(op("gt", x, alpha), x, 0),
    "Elu": _elu,
    "Selu": lambda x, alpha, gamma: _elu(x, alpha) * gamma,
    "Celu": lambda x, alpha: select(op("lt", x, 0), op("expm1", op("div", x, alpha)) * alpha, x),
    "HardSigmoid": _hard_sigmoid,
    "HardSwish": lambda x: x * _hard_sigmoid(x, x.type.round(1 / 6), 0.5),
    "Swish": lambda x, alpha: x * FUNCTIONS["logistic"].formula(x * alpha),
    "Softplus": _softplus,
    "Softsign": lambda x: op("div", x, op("abs", x) + 1),
    "Mish": lambda x: x * op("tanh", _softplus(x)),
    "Gelu": _gelu,
    "Shrink": _shrink,
}


@reads(*_ACTIVATIONS)
def _activation(own: Op) -> Value:
    formula, source = _ACTIVATIONS[own.op_type], own.operand(0)
    _, *names = inspect.signature(formula).parameters
    bound = partial(formula, **{name: own.attribute(name) for name in names})
    takes_integers = own.op_type in ("Relu", "Shrink")
    return own.builder.map(rounded_once(bound), source if takes_integers else floats(source))


@reads("PRelu")
def _prelu(own: Op) -> Value:
    return own.builder.map(_leaky_relu, *alike(own.operand(0), own.operand(1)))
