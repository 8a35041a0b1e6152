"""Recovers the axis and the factor that a `__DLT` placeholder leaves out."""

import math
from collections.abc import Iterator
from dataclasses import replace

from kerneldbg.errors import InputError
from kerneldbg.ir.indexes import Linear, Ranges, interval, linear, ranges_of, scoped
from kerneldbg.ir.nodes import Node, Read
from kerneldbg.ir.notation import spell
from kerneldbg.ir.program import Layout, Program


def _reads(program: Program, name: str | None = None) -> Iterator[tuple[Read, Ranges]]:
    for tensor in program.computes:
        for node, ranges in scoped(tensor.body, ranges_of(tensor.axes)):
            if isinstance(node, Read) and name in (None, node.tensor):
                yield node, ranges


def _candidates(layout: Layout) -> Iterator[Layout]:
    for axis, extent in enumerate(layout.shape):
        small = [factor for factor in range(2, math.isqrt(extent) + 1) if extent % factor == 0]
        for factor in sorted({*small, *(extent // factor for factor in small)}):
            yield replace(layout, axis=axis, factor=factor)


def stated(layout: Layout, axis: int, factor: int) -> Layout:
    if not (0 <= axis < len(layout.shape) and factor > 0 and layout.shape[axis] % factor == 0):
        raise InputError(
            f"--layout {layout.name}={axis}:{factor} does not fit the shape {list(layout.shape)}: "
            "the factor must divide the axis"
        )
    return replace(layout, axis=axis, factor=factor)


def infer(layout: Layout, program: Program, previous: Program) -> list[Layout]:
    """The layouts that turn an old read of the source into a new read of `layout`.

    Those that reach the same element are preferred. Failing that, only strides are compared:
    a dropped constant is a fault to report, and must not be fitted away.
    """
    kept = {read for read, _ in _reads(program, layout.source)}
    old = [read for read, _ in _reads(previous, layout.source)]
    pairs = [
        (before, after, ranges)
        for before in [read for read in old if read not in kept] or old
        for after, ranges in _reads(program, layout.name)
        if len(before.indexes) == len(after.indexes)
    ]
    for fits in (_same_element, _same_strides):
        if found := [c for c in _candidates(layout) if any(fits(c, *pair) for pair in pairs)]:
            return found
    return []


def _same_element(layout: Layout, old: Read, new: Read, ranges: Ranges) -> bool:
    indexes = list(old.indexes)
    position = indexes[layout.axis]
    indexes[layout.axis] = layout.block * (position % layout.factor) + position // layout.factor
    return all(
        linear(a, ranges) == linear(b, ranges) for a, b in zip(indexes, new.indexes, strict=True)
    )


def _same_strides(layout: Layout, old: Read, new: Read, ranges: Ranges) -> bool:
    forms = [linear(each, ranges) for each in old.indexes]
    quotient, remainder = forms[layout.axis].split(layout.factor)
    forms[layout.axis] = quotient + remainder * layout.block
    return all(
        a.strides == linear(b, ranges).strides for a, b in zip(forms, new.indexes, strict=True)
    )


def guess(layout: Layout, program: Program) -> tuple[Layout, Node | None]:
    """A layout, with the index that hints at it: one that steps over all its blocks."""
    for read, ranges in [*_reads(program, layout.name), *_reads(program)]:
        for position, index in enumerate(read.indexes):
            steps = {
                (stride, high - low + 1)
                for atom, stride in linear(index, ranges).strides.items()
                for low, high in [interval(atom, ranges)]
            }
            fitting = [each for each in _candidates(layout) if (each.block, each.factor) in steps]
            if fitting:
                return min(fitting, key=lambda each: each.axis != position), index
    return layout, None


def seam_warning(layout: Layout, program: Program) -> str | None:
    """Neighbours across a seam are far apart in the source, so a window should not span one."""
    if layout.factor == 1:
        return None
    for read, ranges in _reads(program, layout.name):
        form = linear(read.indexes[layout.axis], ranges)
        within = form.split(layout.block)[1]
        low, high = within.interval(ranges)
        if high // layout.block > low // layout.block and _slides(within, ranges):
            return (
                f"The read {spell(read)} crosses the seams between the {layout.factor} blocks of "
                f"{layout.block} that {layout.name} has on axis {layout.axis}: there it takes "
                f"elements of the next block, where {layout.source} would have had padding."
            )
    return None


def _slides(form: Linear, ranges: Ranges) -> bool:
    """Whether the index is shifted, or is a window: two of its terms reach the same element."""
    return form.constant != 0 or form.overlaps(ranges)
