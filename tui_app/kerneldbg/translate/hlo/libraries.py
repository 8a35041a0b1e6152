"""Calls of cuBLAS, cuDNN and oneDNN: a product or a convolution, and what is done to its result."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from kerneldbg import ops
from kerneldbg.errors import NotRunnableError
from kerneldbg.hlo import attributes
from kerneldbg.ir.graph import Value
from kerneldbg.ir.nodes import Node, op, select
from kerneldbg.ir.numbers import F32, I32, Format
from kerneldbg.ops.functions import FUNCTIONS
from kerneldbg.ops.shape_rules import Ints, require
from kerneldbg.translate.graph.stablehlo.reductions import convolution_of
from kerneldbg.translate.hlo import spellings
from kerneldbg.translate.hlo.reader import HloOp, HloRule

_logistic = FUNCTIONS["logistic"].formula
_ACTIVATIONS: dict[str, Callable[[Node], Node]] = {
    "RELU": lambda x: op("max", x, 0),
    "RELU6": lambda x: op("min", op("max", x, 0), 6),
    "ELU": lambda x: select(op("gt", x, 0), x, op("expm1", x)),
    "TANH": lambda x: op("tanh", x),
    "SIGMOID": _logistic,
    "GELU_ERF": lambda x: x * ((op("erf", x * math.sqrt(0.5)) + 1) * 0.5),
    **dict.fromkeys(("SILU", "SWISH"), lambda x: x * _logistic(x)),
    **dict.fromkeys(
        ("GELU", "GELU_TANH"),
        lambda x: x * ((op("tanh", (x + x * x * x * 0.044715) * math.sqrt(2 / math.pi)) + 1) * 0.5),
    ),
}
# Older versions give cuDNN's activation by its number.
_MODES = {"0": "kNone", "1": "kSigmoid", "2": "kRelu", "3": "kRelu6", "5": "kTanh"}


def _settings(own: HloOp, section: str) -> Mapping[str, Any]:
    """Older versions have no sections."""
    whole = attributes.configuration(own.written("backend_config", ""))
    return dict(whole.get(section, whole))


def _accumulator(own: HloOp) -> Format:
    if not own.element.is_float and own.element.bits < 32:
        raise NotRunnableError(f"its library saturates to {own.element}")
    return F32 if own.element.is_narrow else own.element


def _scaled(own: HloOp, value: Value, factor: float) -> Value:
    if factor == 1:
        return value
    return FUNCTIONS["mul"](own.builder, value, own.builder.splat(value.type, factor, value.shape))


def _plus(own: HloOp, total: Value, term: Value, factor: float = 1, axes: Ints = ()) -> Value:
    """`term` lies along `axes`, or else lines up as in NumPy."""
    term = _scaled(own, own.builder.convert(term, total.type), factor)
    if axes:
        term = own.builder.add(ops.Broadcast(total.shape, axes), term)
    return FUNCTIONS["add"](own.builder, total, own.builder.broadcast_to(term, total.shape))


def _activated(own: HloOp, value: Value, name: str) -> Value:
    if name not in _ACTIVATIONS:
        raise NotRunnableError(f"{name} is not a fused step that we can run")
    return own.builder.elementwise(_ACTIVATIONS[name], value)


def _results(own: HloOp, made: Sequence[Value], unused: Sequence[Value]) -> list[Value]:
    """Scratch memory may follow them."""
    scratch = own.instruction.shape.leaves[len(made) :]
    if unused or any(each.element not in ("s8", "u8") for each in scratch):
        raise NotRunnableError("it has operands or results whose meaning we do not know")
    return own.padded([own.builder.convert(each, own.element) for each in made])


def _gemm(own: HloOp) -> list[Value]:
    """(left, right, matrix if beta is not 0, vector if the epilogue has a bias)"""
    settings, (left, right, *rest) = _settings(own, "gemm_backend_config"), own.operands
    numbers = settings["dot_dimension_numbers"]
    names = (f"{s}_{kind}_dimensions" for kind in ("contracting", "batch") for s in ("lhs", "rhs"))
    a, b, c, d = (tuple(map(int, numbers.get(name, ()))) for name in names)
    total = own.builder.add(ops.DotGeneral(a, b, c, d, _accumulator(own)), left, right)
    total = _scaled(own, own.builder.reshape(total, own.shape), settings["alpha_real"])
    if beta := settings.get("beta"):
        total = _plus(own, total, rest.pop(0), beta)
    before_activation, kept = total, []
    for step in settings.get("epilogue", "DEFAULT").split("_"):
        if step == "BIAS":
            # It lies along the axes that are last in memory.
            bias, order = rest.pop(0), own.instruction.shape.leaves[0].major_to_minor
            total = before_activation = _plus(own, total, bias, 1, (*sorted(order[-bias.rank :]),))
        elif step == "AUX":
            kept = [before_activation]
        elif step != "DEFAULT":
            total = _activated(own, total, step)
    return _results(own, [total, *kept], rest)


def _matmul(own: HloOp) -> list[Value]:
    """oneDNN's: NumPy's product, then fused steps that take the other operands in turn."""
    settings, (left, right, *rest) = _settings(own, "onednn_matmul_config"), own.operands
    if settings.get("optimization_config", settings).get("weights_prepacked"):
        raise NotRunnableError("its weights are packed in oneDNN's own order")
    if not left.rank == right.rank > 1:
        raise NotRunnableError("its operands are not matrices of one rank")
    batch = tuple(range(left.rank - 2))
    inner = left.rank - 1 - bool(settings.get("transpose_a"))
    other = left.rank - 2 + bool(settings.get("transpose_b"))
    product = ops.DotGeneral((inner,), (other,), batch, batch, _accumulator(own))
    total, fused = own.builder.add(product, left, right), settings.get("fusions", {})
    factors = fused.get("alpha_typecast", [])
    factors = [*factors] if isinstance(factors, list) else [factors]
    for step in fused.get("ops", settings.get("fused_ops", ())):
        if step in ("BIAS", "BINARY_ADD", "SUM"):
            total = _plus(own, total, rest.pop(0))
        elif step == "LINEAR":
            total = _scaled(own, total, F32.decode(I32.encode(factors.pop(0))))
        else:
            total = _activated(own, total, step)
    return _results(own, [total], rest)


def _forward(own: HloOp) -> ops.Convolution:
    """All of cuDNN's calls describe the forward convolution."""
    described = convolution_of(replace(own, attributes=spellings.convolution(own)))
    if own.operands[0].rank != len(described.input_axes):
        raise NotRunnableError("its features are in cuDNN's vectors")
    return replace(described, type=_accumulator(own))


def _cudnn(own: HloOp, total: Value) -> list[Value]:
    """(first, second, bias, side input), of which the last two may be absent."""
    written = _settings(own, "cudnn_conv_backend_config")
    settings = {key.replace("_", "").lower(): value for key, value in written.items()}
    total, rest = _scaled(own, total, settings.get("convresultscale", 1)), [*own.operands[2:]]
    if rest[1:]:
        total = _plus(own, total, rest.pop(1), settings.get("sideinputscale", 0))
    if rest:
        total = _plus(own, total, rest.pop(0), 1, _forward(own).result_axes[1:2])
    mode = str(settings.get("activationmode", "kNone"))
    if (mode := _MODES.get(mode, mode)) == "kLeakyRelu":
        slope = float(settings.get("leakyrelualpha", 0))
        total = own.builder.elementwise(lambda x: select(op("gt", x, 0), x, x * slope), total)
    elif mode != "kNone":
        total = _activated(own, total, mode.removeprefix("k").upper())
    return _results(own, [total], rest)


def _convolution(own: HloOp) -> list[Value]:
    return _cudnn(own, own.builder.add(_forward(own), *own.operands[:2]))


def _geometry(forward: ops.Convolution) -> tuple[Ints, Ints, Ints]:
    """The strides, the low padding and the kernel's dilations."""
    window, count = forward.window, len(forward.input_axes) - 2
    if any(forward.reversed) or {*window.base_dilations} - {1} or forward.batch_groups > 1:
        raise NotRunnableError("it is the gradient of a convolution that cuDNN does not have")
    ones = (1,) * count
    return window.strides or ones, window.low or (0,) * count, window.dilations or ones


def _reaches(shape: Ints, axes: Ints, steps: Ints) -> list[int]:
    """From the first element to the last on each spatial axis, when they are `steps` apart."""
    return [(shape[axis] - 1) * step for axis, step in zip(axes[2:], steps, strict=True)]


def _swapped(axes: Ints) -> Ints:
    return (axes[1], axes[0], *axes[2:])


def _input_gradient(own: HloOp) -> list[Value]:
    forward, (gradient, kernel), builder = _forward(own), own.operands, own.builder
    strides, low, dilations = _geometry(forward)
    spans = _reaches(kernel.shape, forward.kernel_axes, dilations)
    spread = _reaches(gradient.shape, forward.result_axes, strides)
    wanted = _reaches(own.shape, forward.input_axes, (1,) * len(low))
    window = ops.Window(
        (),
        tuple(span - pad for span, pad in zip(spans, low, strict=True)),
        tuple(size + pad - reach for size, pad, reach in zip(wanted, low, spread, strict=True)),
        dilations,
        strides,
    )
    # Within each group, the kernel's input and output features change places.
    kernel, groups = builder.transpose(kernel, forward.kernel_axes), forward.feature_groups
    outputs, inputs, *sizes = kernel.shape
    require(groups > 0 and outputs % groups == 0, "its groups do not divide its features")
    kernel = builder.reshape(kernel, (groups, outputs // groups, inputs, *sizes))
    kernel = builder.transpose(kernel, (0, 2, 1, *range(3, kernel.rank)))
    kernel = builder.reshape(kernel, (groups * inputs, outputs // groups, *sizes))
    axes = forward.result_axes, tuple(range(kernel.rank)), forward.input_axes
    backward = ops.Convolution(*axes, window, (True,) * len(low), groups, 1, forward.type)
    return _cudnn(own, builder.add(backward, gradient, kernel))


def _kernel_gradient(own: HloOp) -> list[Value]:
    forward, (image, gradient) = _forward(own), own.operands
    strides, low, dilations = _geometry(forward)
    spans = _reaches(own.shape, forward.kernel_axes, dilations)
    spread = _reaches(gradient.shape, forward.result_axes, strides)
    had = _reaches(image.shape, forward.input_axes, (1,) * len(low))
    high = tuple(
        a + b - size - pad for a, b, size, pad in zip(spans, spread, had, low, strict=True)
    )
    a, b, c = map(_swapped, (forward.input_axes, forward.result_axes, forward.kernel_axes))
    window = ops.Window(dilations, low, high, strides)
    backward = ops.Convolution(a, b, c, window, (), 1, forward.feature_groups, forward.type)
    return _cudnn(own, own.builder.add(backward, image, gradient))


TARGETS: dict[str, HloRule] = {
    "__cublas$gemm": _gemm,
    "__cublas$lt$matmul": _gemm,
    "__onednn$matmul": _matmul,
    "__cudnn$convForward": _convolution,
    "__cudnn$convBiasActivationForward": _convolution,
    "__cudnn$convBackwardInput": _input_gradient,
    "__cudnn$convBackwardFilter": _kernel_gradient,
}
