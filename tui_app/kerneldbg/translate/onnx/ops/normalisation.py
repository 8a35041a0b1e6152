"""The normalisations. A variance is of the differences from the mean, so nothing cancels."""

from collections.abc import Sequence

from kerneldbg.errors import NotRunnableError
from kerneldbg.ir.graph import Value
from kerneldbg.ir.nodes import Node, op, select
from kerneldbg.ir.numbers import F32, F64
from kerneldbg.ops import ReduceWindow, Window, scalar_region
from kerneldbg.ops.functions import reciprocal
from kerneldbg.ops.normalisation import BatchNorm
from kerneldbg.ops.shape_rules import require, require_positive
from kerneldbg.translate.onnx.node import Op, reads
from kerneldbg.translate.onnx.ops.arrays import along, floats, mean, reduced, widened

# ONNX Runtime emits LayerNormalization in opsets that have no schema to give its defaults.
_EPSILON = F32.round(1e-5)


def _source(own: Op) -> Value:
    """`stash_type` may ask for more precision."""
    source = widened(own, floats(own.operand(0)))
    return own.builder.convert(source, F64) if own.element("stash_type", F32) == F64 else source


def _standardised(own: Op, centred: Value, axes: Sequence[int]) -> tuple[Value, Value]:
    """Over its root mean square, and that root."""
    epsilon = own.number("epsilon", _EPSILON)
    variance = mean(own, own.builder.map(lambda x: x * x, centred), axes)
    deviation = own.builder.map(lambda v: op("sqrt", v + epsilon), variance)
    return own.builder.map(lambda x, d: op("div", x, d), centred, deviation), deviation


def _centred(own: Op, source: Value, axes: Sequence[int]) -> tuple[Value, Value]:
    centre = mean(own, source, axes)
    return own.builder.map(Node.__sub__, source, centre), centre


def _affine(own: Op, normal: Value, scale: Value, bias: Value | None = None) -> Value:
    builder = own.builder
    terms = [builder.convert(each, normal.type) for each in (scale, bias) if each]
    terms = [builder.broadcast_to(each, normal.shape) for each in terms]
    return own.builder.map((lambda x, a, b: x * a + b) if bias else Node.__mul__, normal, *terms)


@reads("LayerNormalization")
def _layer(own: Op) -> list[Value | None]:
    source, stash = _source(own), own.element("stash_type", F32)
    axes = range(own.axis(source.rank, default=-1), source.rank)
    centred, centre = _centred(own, source, axes)
    normal, deviation = _standardised(own, centred, axes)
    result = _affine(own, normal, own.operand(1), own.optional(2))
    results: list[Value | None] = [own.builder.convert(result, own.operand(0).type), None, None]
    if own.wants(1):
        results[1] = own.builder.convert(centre, stash)
    if own.wants(2):
        results[2] = own.builder.convert(own.builder.map(reciprocal, deviation), stash)
    return results


@reads("RMSNormalization")
def _root_mean_square(own: Op) -> Value:
    source, scale = _source(own), own.operand(1)
    normal, _ = _standardised(own, source, range(own.axis(source.rank), source.rank))
    return own.builder.convert(_affine(own, normal, scale), scale.type)


@reads("InstanceNormalization", "GroupNormalization")
def _group(own: Op) -> Value:
    source = _source(own)
    require(source.rank > 1, f"{source} has no channels")
    batch, channels, *space = source.shape
    groups = own.integer("num_groups") if own.op_type == "GroupNormalization" else channels
    require(groups > 0 and channels % groups == 0, f"{channels} channels are not {groups} groups")
    grouped = own.builder.reshape(source, (batch, groups, channels // groups, *space))
    axes = range(2, grouped.rank)
    normal, _ = _standardised(own, _centred(own, grouped, axes)[0], axes)
    # Before opset 21 a scale and a bias belong to a group, and from then on to a channel.
    if own.opset >= 21:
        normal = own.builder.reshape(normal, source.shape)
    result = _affine(own, normal, *(along(own, own.operand(n), 1, normal) for n in (1, 2)))
    return own.builder.convert(own.builder.reshape(result, source.shape), own.operand(0).type)


@reads("BatchNormalization")
def _batch(own: Op) -> list[Value]:
    builder, source, momentum = own.builder, _source(own), own.number("momentum")
    scale, bias, *running = (builder.convert(own.operand(n), source.type) for n in range(1, 5))
    # A vector is a batch with one channel.
    channels = own.builder.reshape(source, (*source.shape, 1)) if source.rank == 1 else source
    norm = BatchNorm(builder, channels, 1, own.number("epsilon"))
    if own.integer("training_mode", 0):
        result, *current = norm.training(scale, bias)
        statistics = [
            own.builder.map(lambda old, new: old * momentum + new * (1 - momentum), *pair)
            for pair in zip(running, current, strict=True)
        ]
    elif any(map(own.wants, range(1, 5))):
        raise NotRunnableError("we give its statistics only with `training_mode`")
    else:
        result, statistics = norm.inference(scale, bias, *running), []
    result = builder.convert(own.builder.reshape(result, source.shape), own.operand(0).type)
    return [result, *(builder.convert(each, own.operand(3).type) for each in statistics)]


@reads("LpNormalization")
def _lp(own: Op) -> Value:
    source, order = _source(own), own.integer("p")
    require(order in (1, 2), f"its p must be 1 or 2, not {order}")
    terms = own.builder.map(lambda x: op("abs", x) if order == 1 else x * x, source)
    norm = reduced(own, "add", terms, [own.axis(source.rank)])
    norm = norm if order == 1 else own.builder.map(lambda x: op("sqrt", x), norm)
    result = own.builder.map(lambda x, n: select(op("eq", n, 0), 0, op("div", x, n)), source, norm)
    return own.builder.convert(result, own.operand(0).type)


@reads("LRN")
def _local_response(own: Op) -> Value:
    source, size = _source(own), own.integer("size")
    require(source.rank > 1, f"{source} has no channels")
    require_positive(sizes=[size])
    element, bias, beta = source.type, own.number("bias"), own.number("beta")
    window = Window(low=((size - 1) // 2,), high=(size // 2,)).on([1], source.rank)
    sizes = (1, size, *(1 for _ in source.shape[2:]))
    adding = ReduceWindow(sizes, scalar_region(Node.__add__, element, element), window)
    totals = own.add(
        adding, own.builder.map(lambda x: x * x, source), own.builder.splat(element, 0)
    )
    alpha = element.round(own.number("alpha") / size)
    result = own.builder.map(
        lambda x, t: op("div", x, op("pow", t * alpha + bias, beta)), source, totals
    )
    return own.builder.convert(result, own.operand(0).type)
