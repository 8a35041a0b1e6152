"""A part of a stage's graph, and what a format must offer to write one in its own spelling."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from kerneldbg.errors import KerneldbgError
from kerneldbg.ir.graph import TensorType
from kerneldbg.native.shared import Array


class UnwritableError(KerneldbgError):
    """The format cannot spell this cut, so the search tries another."""


@dataclass(frozen=True)
class Port:
    """An input or an output. Both stages of a step have the same ones, in the same order."""

    # An identifier, for a format that pairs by name.
    name: str
    # Before any shrinking.
    type: TensorType
    # The values of the graph that it stands for. An output has one. An input that only the other
    # stage reads has none, and is declared all the same.
    values: tuple[str, ...]


@dataclass(frozen=True)
class Cut:
    """The file's ops that lead from `inputs` to `outputs`. Values go by their names in the graph.

    An input may stand for a constant, which is how a weight is left out.
    """

    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    # Each axis of an old size gets the new one, as does each attribute or constant that states it.
    sizes: Mapping[int, int] = field(default_factory=dict)
    # Stored bits, already shrunk, for constants that do not keep their own. Any other constant
    # keeps its leading corner.
    constants: Mapping[str, Array] = field(default_factory=dict)

    def shape(self, shape: Collection[int]) -> tuple[int, ...]:
        return tuple(self.sizes.get(size, size) for size in shape)

    def restated(self, text: str) -> str:
        """The text of an attribute whose numbers are all sizes. The 64 of `i64` is none."""
        return re.sub(r"(?<![a-wyz\d])\d+", lambda n: str(self.shape([int(n[0])])[0]), text)

    def cropped(self, array: Array) -> Array:
        return np.asarray(array[tuple(slice(size) for size in self.shape(array.shape))])


class Writer(Protocol):
    """Cuts one stage's file. All that it writes is read back and checked, so it may guess."""

    @property
    def suffix(self) -> str: ...

    @property
    def boundaries(self) -> Collection[str]:
        """The values of the graph that can be ports, since the file has them too."""

    def write(self, cut: Cut) -> bytes:
        """Raises UnwritableError where the format cannot spell it."""
