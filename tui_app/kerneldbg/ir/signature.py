"""What goes into a stage and comes out of it, and how each tensor lies in memory."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from kerneldbg.errors import InvalidError
from kerneldbg.ir.buffer import Buffer
from kerneldbg.ir.graph import Value
from kerneldbg.ir.indexes import ceil_div
from kerneldbg.ir.numbers import Format
from kerneldbg.ir.program import Input, Tensor, axes_of


@dataclass(frozen=True)
class Storage:
    """A map from logical index to memory. Memory is a row-major array with an axis for each digit.

    A digit is a logical axis and an extent. The digits of one axis spell its index, the most
    significant first, and what they count beyond its extent is padding. For a 5x6 matrix:

        transposed      (1, 6), (0, 5)
        in 4x4 tiles    (0, 2), (1, 2), (0, 4), (1, 4)
    """

    digits: tuple[tuple[int, int], ...]

    @staticmethod
    def of(
        shape: Sequence[int], order: Sequence[int], tiles: Mapping[int, int] | None = None
    ) -> Storage:
        """`order` lists the axes, outermost first. `tiles` gives some of them an inner size."""
        tiles = tiles or {}
        outer = ((axis, ceil_div(shape[axis], tiles.get(axis, 1))) for axis in order)
        return Storage((*outer, *tiles.items()))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(extent for _, extent in self.digits)

    def padded(self, axis: int) -> int:
        return math.prod(extent for each, extent in self.digits if each == axis)


@dataclass(frozen=True)
class Packing:
    """Several values in each byte, in row-major order, from the start of their buffer.

    Rows are not padded, so one may start inside a byte. Only the last byte may have spare bits.
    IREE, XLA and ONNX all put the first value in the lowest bits.
    """

    per_byte: int = 2

    @staticmethod
    def of(element: Format) -> Packing | None:
        """None for a format that takes whole bytes, as a bool and a float of six bits do."""
        return Packing(8 // element.bits) if element.bits in (2, 4) else None

    @property
    def bits(self) -> int:
        return 8 // self.per_byte

    def bytes(self, count: int) -> int:
        return ceil_div(count, self.per_byte)


@dataclass(frozen=True)
class Port(Input):
    """An input or an output, in its logical shape. With no `storage` it is row-major."""

    storage: Storage | None = None
    # Someone else's code may take a tensor as flat memory, or a float as its bits.
    raw: bool = False
    # It applies after `storage`. The buffer keeps its shape, and the bytes past the last are spare.
    packing: Packing | None = None

    @staticmethod
    def of(each: Tensor | Buffer, raw: bool = False) -> Port:
        return Port(each.name, each.type, axes_of(each.shape), raw=raw)

    def __str__(self) -> str:
        return f"{self.type}{list(self.shape)}"

    def has_shape_of(self, other: Port) -> bool:
        is_flat = self.raw and len(self.shape) <= 1
        return self.shape == other.shape or (is_flat and self.size == other.size)

    def has_type_of(self, other: Port) -> bool:
        return (meant(self.type, other.type) if self.raw else self.type) == other.type


@dataclass(frozen=True)
class Signature:
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]

    @staticmethod
    def of(inputs: Iterable[Tensor], outputs: Iterable[Tensor]) -> Signature:
        return Signature(tuple(map(Port.of, inputs)), tuple(map(Port.of, outputs)))

    def paired(self, reference: Signature) -> dict[str, str]:
        """The reference's name for each port. Outputs go by order, and may change their format."""
        known = {each.name: each for each in reference.inputs}
        strangers = [each.name for each in self.inputs if each.name not in known]
        if strangers and len(self.inputs) != len(known):
            raise InvalidError(f"it reads {strangers[0]}, which is not an input of the reference")
        if len(self.outputs) != len(reference.outputs):
            raise InvalidError(
                f"it has {len(self.outputs)} outputs, "
                f"and the reference has {len(reference.outputs)}"
            )
        names = input_names(self.inputs, reference.inputs)
        pairs = [("input", each, known[names[each.name]]) for each in self.inputs]
        pairs += [("output", *each) for each in zip(self.outputs, reference.outputs, strict=True)]
        for role, own, other in pairs:
            if not (own.has_shape_of(other) and (role == "output" or own.has_type_of(other))):
                raise InvalidError(
                    f"its {role} {own.name} is {own}, but the reference's {other.name} is {other}"
                )
        return {own.name: other.name for _, own, other in pairs}


def meant(own: Format, theirs: Format) -> Format:
    """An integer as wide as the reference's narrow float, or its integer, holds those bits."""
    stored_as_integer = theirs.is_narrow or not theirs.is_float
    holds_bits = not own.is_float and own.bits == theirs.bits and stored_as_integer
    return theirs if holds_bits else own


def input_names(own: Sequence[Tensor | Value], theirs: Sequence[Tensor | Value]) -> dict[str, str]:
    """The reference's name for each input. They go by name if they can, and else by order."""
    names, known = [each.name for each in own], [each.name for each in theirs]
    return dict(zip(names, names if set(names) <= set(known) else known, strict=False))
