"""The ops that combine or order many elements."""

from dataclasses import replace

from kerneldbg import ops
from kerneldbg.ir.graph import Value
from kerneldbg.ops import normalisation
from kerneldbg.ops.expansion import call_region
from kerneldbg.ops.shape_rules import Ints, require, require_same, require_types
from kerneldbg.translate.graph.stablehlo.reading import Op, Rule


def _dot_general(own: Op) -> Value:
    kinds = ("contracting", "batching")
    names = (f"{side}_{kind}_dimensions" for kind in kinds for side in ("lhs", "rhs"))
    left, right, left_batch, right_batch = (own.ints(name, ()) for name in names)
    return own.add(ops.DotGeneral(left, right, left_batch, right_batch, own.element))


def _dot(own: Op) -> Value:
    require(all(each.rank in (1, 2) for each in own.operands), "it takes vectors and matrices")
    return own.add(ops.DotGeneral((own.operands[0].rank - 1,), (0,), type=own.element))


def _window(own: Op, dilations: str, base_dilations: str, padding: Ints = ()) -> ops.Window:
    padding = padding or own.ints("padding", ())
    spreads = own.ints(dilations, ()), own.ints(base_dilations, ())
    return ops.Window(own.ints("window_strides", ()), padding[::2], padding[1::2], *spreads)


def convolution_of(own: Op, padding: Ints = ()) -> ops.Convolution:
    def axes(operand: str, *roles: str) -> Ints:
        named = (own.integer(f"{operand}_{role}_dimension", 0) for role in roles)
        return (*named, *own.ints(f"{operand}_spatial_dimensions", ()))

    return ops.Convolution(
        axes("input", "batch", "feature"),
        axes("kernel", "output_feature", "input_feature"),
        axes("output", "batch", "feature"),
        _window(own, "rhs_dilation", "lhs_dilation", padding),
        tuple(map(bool, own.ints("window_reversal", ()))),
        own.integer("feature_group_count"),
        own.integer("batch_group_count"),
        own.element,
    )


def _convolution(own: Op, padding: Ints = ()) -> Value:
    return own.builder.add(convolution_of(own, padding), *own.operands[:2])


def _reduce_window(own: Op) -> list[Value]:
    window = _window(own, "window_dilations", "base_dilations")
    return own.add_all(ops.ReduceWindow(own.ints("window_dimensions"), own.formula(0), window))


def _select_and_scatter(own: Op) -> Value:
    sizes = own.ints("window_dimensions", (1,) * own.operands[0].rank)
    window = _window(own, "window_dilations", "base_dilations")
    return own.add(ops.SelectAndScatter(sizes, own.formula(0), own.formula(1), window))


def _sort(own: Op) -> list[Value]:
    axis = own.integer("dimension", -1)
    return own.add_all(ops.Sort(axis + own.operands[0].rank if axis < 0 else axis, own.formula(0)))


def _top_k(own: Op) -> list[Value]:
    largest = bool(own.integer("largest", True))
    return own.add_all(ops.TopK(own.integer("k"), own.operands[0].rank - 1, largest))


def _map(own: Op) -> Value:
    body = own.formula(0)
    require_same("operands' shapes", (each.shape for each in own.operands))
    require_types("its region takes", body.inputs, [replace(v, shape=()) for v in own.operands])
    require([each.shape for each in body.outputs] == [()], "its region must give one scalar")
    return own.builder.elementwise(lambda *args: call_region(body, *args)[0], *own.operands)


def _features(own: Op) -> normalisation.BatchNorm:
    axis, epsilon = own.integer("feature_index"), float(own.attribute("epsilon"))
    return normalisation.BatchNorm(own.builder, own.operands[0], axis, epsilon)


RULES: dict[str, Rule] = {
    "dot_general": _dot_general,
    "dot": _dot,
    "convolution": _convolution,
    "dynamic_conv": lambda own: _convolution(own, own.known(2)),
    "reduce": lambda own: own.add_all(ops.Reduce(own.ints("dimensions"), own.formula(0))),
    "reduce_window": _reduce_window,
    "select_and_scatter": _select_and_scatter,
    "sort": _sort,
    "top_k": _top_k,
    "topk": _top_k,
    "map": _map,
    "batch_norm_inference": lambda own: _features(own).inference(*own.operands[1:]),
    "batch_norm_training": lambda own: _features(own).training(*own.operands[1:]),
    "batch_norm_grad": lambda own: _features(own).gradients(*own.operands[1:]),
}
