"""The NumPy type that holds each format's bits, and the bytes that several values share."""

from typing import Any

import numpy as np

from kerneldbg.ir.numbers import Format
from kerneldbg.ir.signature import Packing

Array = np.ndarray[Any, Any]


def storage_dtype(element: Format) -> np.dtype[Any]:
    """How a format lies in memory and in `.npy`: a narrow float as an unsigned integer."""
    letter = {"float": "f", "signed": "i", "unsigned": "u", "bool": "b"}[element.kind]
    return np.dtype(f"{'u' if element.is_narrow else letter}{element.size}")


def packed(values: Array, packing: Packing) -> Array:
    """The bytes that hold the last axis of `values`, which have a byte each."""
    bits = np.unpackbits(values.view(np.uint8)[..., None], -1, packing.bits, bitorder="little")
    stream = bits.reshape(*values.shape[:-1], values.shape[-1] * packing.bits)
    return np.packbits(stream, -1, bitorder="little")


def unpacked(data: Array, packing: Packing, element: Format, count: int) -> Array:
    """The first `count` values in the last axis of `data`, with a byte each."""
    byte, slot = np.divmod(np.arange(count), packing.per_byte)
    spare = 8 - packing.bits
    raised = data.view(np.uint8)[..., byte] << (spare - slot * packing.bits).astype(np.uint8)
    return np.asarray(raised.view(storage_dtype(element)) >> spare)
