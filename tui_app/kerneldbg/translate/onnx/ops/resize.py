"""Resize and Upsample, one axis at a time. Which elements they blend is worked out beforehand."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from kerneldbg.errors import InvalidError, NotRunnableError
from kerneldbg.ir.graph import Value
from kerneldbg.ir.nodes import Node, select
from kerneldbg.ir.numbers import BOOL, F32, F64, I64
from kerneldbg.native.shared import Array
from kerneldbg.ops import Broadcast, Gather, Indexing, admit_constant
from kerneldbg.ops.shape_rules import other_axes, require, require_axes, require_each
from kerneldbg.translate.onnx.node import Op, axes_within, reads
from kerneldbg.translate.onnx.ops.arrays import reduced, widened

T = TypeVar("T", Array, Node)
_NEAREST: dict[str, Callable[[Array], Array]] = {
    "round_prefer_floor": lambda x: np.ceil(x - 0.5),
    "round_prefer_ceil": lambda x: np.floor(x + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}
_REACH = {"linear": 1, "bilinear": 1, "cubic": 2}


@dataclass(frozen=True)
class _Stretch:
    """An axis whose part from `start` to `end` goes from `old` elements to `new`."""

    axis: int
    old: int
    new: int
    scale: float
    start: float
    end: float

    def coordinates(self, mode: str) -> Array:
        """Where in the input each element of the result lies."""
        admit_constant(F64, (self.new,))
        x, last = np.arange(self.new, dtype=float), self.old - 1
        centred = (x + 0.5) / self.scale - 0.5
        match mode:
            case "asymmetric":
                return x / self.scale
            case "half_pixel":
                return centred
            case "tf_half_pixel_for_nn":
                return centred + 0.5
            case "half_pixel_symmetric":
                return centred + (self.old - self.new / self.scale) / 2
            case "pytorch_half_pixel":
                return centred if self.new > 1 else x
            case "align_corners":
                return x * last / max(self.new - 1, 1)
            case "tf_crop_and_resize":
                share = x / (self.new - 1) if self.new > 1 else x + 0.5
                return (self.start + share * (self.end - self.start)) * last
        raise InvalidError(f"`{mode}` is not a transformation of coordinates")


@reads("Resize", "Upsample")
def _resize(own: Op) -> Value:
    source, mode = own.operand(0), own.word("mode")
    require(mode == "nearest" or mode in _REACH, f"`{mode}` is not a mode")
    if mode != "nearest" and not source.type.is_float:
        raise NotRunnableError("ONNX does not say how a blend of integers is rounded")
    transformation = own.word("coordinate_transformation_mode", "asymmetric")
    own.ignore("nearest_mode", "cubic_coeff_a", "exclude_outside", "antialias")
    filler = own.number("extrapolation_value", 0)
    result, outside = source if mode == "nearest" else widened(own, source), []
    for each in _stretches(own, source, transformation == "tf_crop_and_resize"):
        if (each.new, each.scale, each.start, each.end) == (each.old, 1, 0, 1):
            continue
        at = each.coordinates(transformation)
        result = (_nearest if mode == "nearest" else _blended)(own, result, each, at)
        if transformation == "tf_crop_and_resize":
            outside.append((each.axis, (at < 0) | (at > each.old - 1)))
    for axis, line in outside:
        mask = own.add(Broadcast(result.shape, (axis,)), own.constant(line, BOOL))
        result = own.builder.elementwise(
            select, mask, own.builder.splat(result.type, filler), result
        )
    return own.builder.convert(result, source.type)


def _stretches(own: Op, source: Value, crops: bool) -> list[_Stretch]:
    axes = axes_within(own.ints("axes", range(source.rank)), source.rank)
    require_axes(axes, source.rank)
    old, count = [source.shape[axis] for axis in axes], len(axes)
    is_early = own.op_type == "Upsample" or own.opset < 11
    scales = own.listed(1, "scales") if is_early else own.listed(2, default=())
    policy = own.word("keep_aspect_ratio_policy", "stretch")
    if new := own.listed(3, default=()):
        require_each(count, sizes=new)
        scales = [size / max(before, 1) for size, before in zip(new, old, strict=True)]
        if policy != "stretch":
            scales = [{"not_larger": min, "not_smaller": max}[policy](scales)] * count
            new = [int(scales[0] * before + 0.5) for before in old]
    else:
        require_each(count, scales=scales)
        require(all(0 < each < math.inf for each in scales), "its scales must be positive")
        new = [int(F32.round(scale * before)) for scale, before in zip(scales, old, strict=True)]
    own.ignore(1)
    region = own.listed(1) if crops else (0,) * count + (1,) * count
    require_each(2 * count, ends_of_its_region=region)
    return list(map(_Stretch, axes, old, new, scales, region[:count], region[count:]))


def _nearest(own: Op, source: Value, stretch: _Stretch, at: Array) -> Value:
    rounding = own.word("nearest_mode", "ceil" if stretch.scale < 1 else "floor")
    require(rounding in _NEAREST, f"`{rounding}` is not a way to round")
    # A scale such as 0.6 is not exact, and that must not decide a tie.
    return _taken(own, source, stretch, _NEAREST[rounding](at.astype(np.float32)))


def _blended(own: Op, source: Value, stretch: _Stretch, at: Array) -> Value:
    squeeze = min(stretch.scale, 1) if own.integer("antialias", 0) else 1
    reach = _REACH[own.word("mode")]
    side = math.ceil(reach / squeeze)
    admit_constant(F64, (stretch.new, 2 * side))
    taps = np.floor(at)[:, None] + np.arange(1 - side, 1 + side)
    far = abs(taps - at[:, None]) * squeeze
    weights = 1 - far
    if reach == 2:
        a = own.number("cubic_coeff_a")
        weights = np.where(far <= 1, *cubic_weights(far, a))
    weights *= far < reach
    if own.integer("exclude_outside", 0):
        weights *= (taps >= 0) & (taps < stretch.old)
    totals = weights.sum(1, keepdims=True)
    table = own.constant(weights / np.where(totals, totals, 1), source.type)
    taken, axis = _taken(own, source, stretch, taps), stretch.axis
    spread = own.add(Broadcast(taken.shape, (axis, axis + 1)), table)
    terms = own.builder.elementwise(Node.__mul__, taken, spread)
    return reduced(own, "add", terms, [axis + 1], keep=False)


def cubic_weights(far: T, a: float) -> tuple[T, T]:
    """Keys' kernel, for a distance up to 1 and for one from 1 to 2."""
    return (far * (a + 2) - (a + 3)) * far * far + 1, (((far - 5) * far + 8) * far - 4) * a


def _taken(own: Op, source: Value, stretch: _Stretch, at: Array) -> Value:
    """The axis gives way to those of `at`. Beyond either end, the end repeats."""
    axis, shape = stretch.axis, source.shape
    kept = other_axes(source.rank + at.ndim - 1, range(axis, axis + at.ndim))
    indexing = Indexing(tuple(kept), (axis,), (axis,), at.ndim)
    sizes = (*shape[:axis], 1, *shape[axis + 1 :])
    return own.add(Gather(indexing, sizes), source, own.constant(at.clip(0, stretch.old - 1), I64))
