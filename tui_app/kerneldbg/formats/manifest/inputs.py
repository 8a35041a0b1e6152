"""A case's input: the base buffer, and the view of it that is sorted."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from kerneldbg.errors import InputError
from kerneldbg.evaluate.arrays import wrapped
from kerneldbg.formats.npy import as_stored, load_array
from kerneldbg.ir.numbers import Format
from kerneldbg.native.shared import Array, storage_dtype

PERIOD = 257
RECIPE = (
    "Assumed: the manifest does not record this input, so element i of the base is taken to be "
    "(17*i + 31) % 257, less 128 unless the type is unsigned."
)

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Window:
    """A view of a buffer of `size` elements."""

    size: int
    shape: Shape
    strides: Shape
    offset: int = 0


def plain(shape: Shape) -> Window:
    strides = tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
    return Window(math.prod(shape), shape, strides)


def _transpose(shape: Shape) -> Window:
    return Window(math.prod(shape), shape[::-1], plain(shape).strides[::-1])


def _strided(shape: Shape) -> Window:
    return Window(2 * math.prod(shape), shape, tuple(2 * each for each in plain(shape).strides))


def _reverse(shape: Shape) -> Window:
    strides = (*plain(shape).strides[:-1], -1)
    return Window(math.prod(shape), shape, strides, max(shape[-1] - 1, 0))


def _broadcast(shape: Shape) -> Window:
    if len(shape) < 2:
        raise InputError("kind broadcast repeats axis 1, so it needs two axes or more")
    base = plain((shape[0], 1, *shape[2:]))
    return Window(base.size, shape, (base.strides[0], 0, *base.strides[2:]))


def _offset(shape: Shape) -> Window:
    if len(shape) != 1:
        raise InputError(f"kind offset takes one axis, not {len(shape)}")
    return Window(shape[0] + 1, shape, (1,), 1)


KINDS: dict[str, Callable[[Shape], Window]] = {
    "plain": plain,
    "transpose": _transpose,
    "strided": _strided,
    "reverse": _reverse,
    "broadcast": _broadcast,
    "offset": _offset,
}


def explicit(shape: Shape, strides: Shape, offset: int) -> Window:
    """Over the smallest buffer that holds it."""
    reach = sum(max(step * (extent - 1), 0) for step, extent in zip(strides, shape, strict=False))
    return Window(max(offset + reach + 1, 0), shape, strides, offset)


def recipe(element: Format, size: int) -> Array:
    return np.resize(_period(element), size)


@functools.cache
def _period(element: Format) -> Array:
    values = (17 * np.arange(PERIOD) + 31) % PERIOD
    if element.kind != "unsigned":
        values -= 128
    codes = [element.encode(value) for value in values.tolist()]
    return wrapped(np.array(codes, f"u{element.size}").view(storage_dtype(element)), element)


def from_file(path: Path, element: Format) -> Array:
    """A copy, since a mapping would hold a descriptor for each case of the manifest."""
    if not path.is_file():
        raise InputError(f"input {path}: no such file")
    try:
        array = load_array(path)
    except InputError as error:
        raise InputError(f"input {error}") from None
    return np.array(as_stored(array, element, f"input {path}"))
