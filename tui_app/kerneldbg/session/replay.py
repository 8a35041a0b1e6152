"""Runs again, with probes, the one call of a kernel in which a witness was seen."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from kerneldbg.check.result import Witness, spell_bits
from kerneldbg.evaluate.arrays import decode, poison
from kerneldbg.ir.module import Module
from kerneldbg.ir.signature import meant
from kerneldbg.native.runner import Runner
from kerneldbg.native.shared import Array, SharedArray, storage_dtype
from kerneldbg.phrases import listed
from kerneldbg.trace.probes import LOG, Probes, Site

FEW_LANES = 8
# The bits of each lane, for each value in the order in which it was computed.
Log = list[tuple[Site, list[int]]]


@dataclass(frozen=True)
class Replay:
    module: Module
    probes: Probes
    names: Mapping[str, str]
    witness: Witness
    runner: Runner

    @property
    def _sources(self) -> dict[str, SharedArray]:
        """The inputs that have an element for each of the output's."""
        arrays = {
            b.name: self.witness.inputs.arrays[self.names[b.name]] for b in self.module.inputs
        }
        return {name: a for name, a in arrays.items() if math.prod(a.shape) == self._size}

    @property
    def _size(self) -> int:
        outputs = (b for b in self.module.outputs if self.names.get(b.name) == self.witness.output)
        return math.prod(next(outputs).shape)

    def _element(self, source: SharedArray) -> Array:
        return source.array.reshape(-1)[self.witness.position :][:1]

    @property
    def failing_input(self) -> str:
        return ", ".join(
            f"{self.names[name]} = {spell_bits(self._element(source)[0], source.type)}"
            for name, source in self._sources.items()
        )

    @property
    def arguments(self) -> str:
        """All of the call's inputs, if they are few. One vector is better followed lane by lane."""
        inputs = {self.names[b.name]: b for b in self.module.inputs}
        sizes = [math.prod(each.shape) for each in inputs.values()]
        one_vector = sizes == [self._size] and self._size > 1
        if one_vector or max(sizes, default=0) > FEW_LANES:
            return ""
        spelled = []
        for name in inputs:
            source = self.witness.inputs.arrays[name]
            lanes = source.array[self.witness.call % source.calls].reshape(-1)
            spelled.append(f"{name} = {vector([spell_bits(bits, source.type) for bits in lanes])}")
        return ", ".join(spelled)

    def variations(self) -> Iterator[dict[str, Array]]:
        """The failing element's bytes turned over, cleared, and made ordinary."""
        for name, source in self._sources.items():
            own = self._element(source).view(np.uint8)
            mask = (1 << min(source.type.bits, 8)) - 1
            yield from ({name: each & mask} for each in (~own, own & 0, own & 0 | 0x41))

    def run(self, changes: Mapping[str, Array]) -> tuple[Log, Array]:
        witness, at = self.witness, self.witness.position % self._size
        arrays = {b.name: SharedArray(b.type, b.shape, dense=False) for b in self.module.outputs}
        for buffer in self.module.inputs:
            given = witness.inputs.arrays[self.names[buffer.name]]
            call = given.array[witness.call % given.calls][None]
            arrays[buffer.name] = SharedArray.holding(given.type, call)
        cells = {name: each.array.reshape(-1)[at : at + 1] for name, each in arrays.items()}
        output = next(b.name for b in self.module.outputs if self.names[b.name] == witness.output)
        poison(cells[output])
        for name, bits in changes.items():
            cells[name].view(np.uint8)[:] = bits
        self.runner.run(self.module, arrays)
        element = meant(arrays[output].type, witness.type)
        outcome = decode(cells[output].view(storage_dtype(element)), element).copy()
        return list(self.probes.read(arrays[LOG.name].array[0])), outcome


def vector(lanes: list[str]) -> str:
    return f"<{listed(lanes, FEW_LANES)}>" if lanes[1:] else lanes[0]
