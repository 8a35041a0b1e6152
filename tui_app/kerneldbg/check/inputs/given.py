"""A user's arrays: where they lie, and how they fit a kernel's tensors."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from kerneldbg.check.inputs.sets import generate, normal
from kerneldbg.errors import InputError
from kerneldbg.formats.npy import as_stored
from kerneldbg.ir.program import Tensor
from kerneldbg.native.shared import Array, SharedArray


def output_paths(first: Path, count: int) -> list[Path]:
    """Further outputs lie beside the first: FILE.npy, FILE.1.npy, ..."""
    return [first.with_suffix(f".{n}{first.suffix}") if n else first for n in range(count)]


def completed(
    given: Mapping[str, Array], tensors: Sequence[Tensor], seed: int
) -> dict[str, SharedArray]:
    """The inputs of one call: the user's, and realistic values for the rest.

    Users keep outputs that were made from these, so a seed must give the same in every release.
    """
    return {
        each.name: SharedArray.holding(each.type, given[each.name][np.newaxis])
        if each.name in given
        else generate(each, 1, [normal(independent=True)], [seed, number])
        for number, each in enumerate(tensors)
    }


def fit_all(arrays: Mapping[str, Array], tensors: Sequence[Tensor]) -> dict[str, Array]:
    by_name = {tensor.name: tensor for tensor in tensors}
    for name in arrays.keys() - by_name.keys():
        raise InputError(f"--input {name}: the kernel's inputs are {', '.join(by_name) or 'none'}")
    return {name: fit(array, by_name[name], f"--input {name}") for name, array in arrays.items()}


def fit(array: Array, tensor: Tensor, what: str) -> Array:
    """The array as stored bits. Values of another type are taken only if none changes."""
    place = f"{getattr(array, 'filename', None) or 'the array'} ({what})"
    if array.shape != tensor.shape:
        raise InputError(
            f"{place}: its shape is {list(array.shape)}, but {tensor.name} is {list(tensor.shape)}"
        )
    return as_stored(array, tensor.type, place)
