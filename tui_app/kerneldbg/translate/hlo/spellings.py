"""The ops that StableHLO has too: what it calls each, and each one's attributes."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from kerneldbg.hlo import attributes
from kerneldbg.mlir.attributes import Attribute
from kerneldbg.ops.shape_rules import require
from kerneldbg.translate.graph.reader import Results
from kerneldbg.translate.graph.stablehlo import SHARED
from kerneldbg.translate.graph.stablehlo.movements import GATHER_AXES, SCATTER_AXES
from kerneldbg.translate.hlo.reader import HloOp, HloRule

Named = dict[str, Attribute]
_ALIKE = (
    "abs acos acosh add and asin asinh atan2 atanh bitcast-convert cbrt ceil clamp convert cosh "
    "cosine count-leading-zeros divide dynamic-update-slice erf exponential exponential-minus-one "
    "floor is-finite log log-plus-one logistic map maximum minimum multiply negate not or popcnt "
    "power remainder reshape round-nearest-afz round-nearest-even rsqrt select shift-left "
    "shift-right-arithmetic shift-right-logical sign sine sinh sqrt subtract tan tanh xor"
)
_RENAMED = {"broadcast": "broadcast_in_dim", "dot": "dot_general"}


def shared(name: str, own: HloOp, **named: Attribute) -> Results:
    """StableHLO's op of that name, with these attributes."""
    return SHARED[name](replace(own, attributes=named))


def _lists(**names: str) -> Callable[[HloOp], Named]:
    return lambda own: {theirs: own.listed(ours, "") for theirs, ours in names.items()}


def _numbers(*names: str) -> Callable[[HloOp], Named]:
    return lambda own: {name: int(own.written(name)) for name in names}


def _axis(own: HloOp) -> Named:
    require(len(axes := own.listed("dimensions")) == 1, "it needs one dimension")
    return {"dimension": axes[0]}


def _indexing(names: Sequence[str], own: HloOp) -> Named:
    axes: Named = {name: own.listed(name, "") for name in names}
    return axes | _numbers("index_vector_dim")(own)


def _compare(own: HloOp) -> Named:
    is_total = own.written("order", "") == "TOTAL" and own.operands[0].type.is_float
    kind = own.written("type", "TOTALORDER" if is_total else "NOTYPE")
    return {"comparison_direction": own.written("direction"), "compare_type": kind}


def _slice(own: HloOp) -> Named:
    names = ("start_indices", "limit_indices", "strides")
    return dict(zip(names, attributes.ranges(own.written("slice")), strict=True))


def _pad(own: HloOp) -> Named:
    amounts = [*attributes.columns(own.written("padding", "")), *[(0,) * len(own.shape)] * 3]
    names = ("edge_padding_low", "edge_padding_high", "interior_padding")
    return dict(zip(names, amounts, strict=False))


def _window(own: HloOp) -> Named:
    fields = attributes.fields(own.written("window", ""))
    names = {
        "size": ["window_dimensions"],
        "stride": ["window_strides"],
        "lhs_dilate": ["lhs_dilation", "base_dilations"],
        "rhs_dilate": ["rhs_dilation", "window_dilations"],
        "rhs_reversal": ["window_reversal"],
    }
    named: Named = {"padding": [*zip(*attributes.columns(fields.get("pad", "")), strict=True)]}
    for ours, theirs in names.items():
        named |= dict.fromkeys(theirs, attributes.columns(fields.get(ours, "")))
    return named


def convolution(own: HloOp) -> Named:
    """`dim_labels=b01f_01io->b01f` says what each axis of the operands and the result is."""
    named = _window(own)
    for count in ("feature_group_count", "batch_group_count"):
        named[count] = int(own.written(count, "1"))
    data, kernel = {"b": "batch", "f": "feature"}, {"i": "input_feature", "o": "output_feature"}
    labels = own.written("dim_labels").replace("->", "_").split("_")
    for part, axes in zip(("input", "kernel", "output"), labels, strict=True):
        for letter, role in (kernel if part == "kernel" else data).items():
            named[f"{part}_{role}_dimension"] = axes.index(letter)
        named[f"{part}_spatial_dimensions"] = [axes.index(str(n)) for n in range(len(axes) - 2)]
    return named


def _features(own: HloOp) -> Named:
    return {"epsilon": float(own.written("epsilon"))} | _numbers("feature_index")(own)


_ATTRIBUTES: dict[str, Callable[[HloOp], Named]] = {
    **dict.fromkeys(_ALIKE.split(), _lists()),
    **dict.fromkeys(("reduce", "reverse"), _lists(dimensions="dimensions")),
    **dict.fromkeys(("concatenate", "sort", "get-dimension-size"), _axis),
    **dict.fromkeys(("reduce-window", "select-and-scatter"), _window),
    **{f"batch-norm-{kind}": _features for kind in ("inference", "training", "grad")},
    "broadcast": _lists(broadcast_dimensions="dimensions"),
    "transpose": _lists(permutation="dimensions"),
    "dynamic-slice": _lists(slice_sizes="dynamic_slice_sizes"),
    "dot": _lists(
        lhs_contracting_dimensions="lhs_contracting_dims",
        rhs_contracting_dimensions="rhs_contracting_dims",
        lhs_batching_dimensions="lhs_batch_dims",
        rhs_batching_dimensions="rhs_batch_dims",
    ),
    "iota": lambda own: {"iota_dimension": int(own.written("iota_dimension", "0"))},
    "reduce-precision": _numbers("exponent_bits", "mantissa_bits"),
    "topk": lambda own: _numbers("k")(own) | {"largest": own.written("largest", "") != "false"},
    "gather": partial(_indexing, (*GATHER_AXES, "slice_sizes")),
    "scatter": lambda own: _indexing(SCATTER_AXES, own) | {"whole_slices": True},
    "compare": _compare,
    "slice": _slice,
    "pad": _pad,
    "convolution": convolution,
}


def _respelled(own: HloOp) -> Results:
    opcode = own.instruction.opcode
    require(not any(each.shape.is_tuple for each in own.sources), "it cannot take a tuple")
    name = _RENAMED.get(opcode) or opcode.replace("-", "_")
    return shared(name, own, **_ATTRIBUTES[opcode](own))


RULES: dict[str, HloRule] = dict.fromkeys(_ATTRIBUTES, _respelled)
