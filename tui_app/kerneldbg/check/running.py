"""Runs compiled code on a reference's inputs, whole or in part."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from kerneldbg.check import interface
from kerneldbg.check.reference import Reference
from kerneldbg.evaluate.arrays import decode, poison, poison_like
from kerneldbg.evaluate.positions import coordinates
from kerneldbg.ir.module import Module
from kerneldbg.ir.program import Tensor
from kerneldbg.ir.signature import meant
from kerneldbg.native import tasks
from kerneldbg.native.protocol import Timing
from kerneldbg.native.runner import Runner, Watcher
from kerneldbg.native.shared import Array, SharedArray

# By the reference's name for each.
Arrays = Mapping[str, SharedArray]
Positions = Mapping[str, Array]

PARTIAL_SECONDS = 0.04
FEWEST_POSITIONS = 16


@dataclass(frozen=True)
class Executable:
    """A module, the reference's name for each of its buffers, and whether to apply O3."""

    module: Module
    names: Mapping[str, str]
    optimised: bool = False

    @staticmethod
    def of(module: Module, reference: Reference, optimised: bool = False) -> Executable:
        names = interface.pair(module, reference.inputs, reference.outputs)
        return Executable(module, names, optimised)

    def meant(self, outputs: Sequence[Tensor]) -> list[Tensor]:
        """The reference's outputs, each in the format that this code writes it in."""
        own = {self.names[each.name]: each.type for each in self.module.outputs}
        return [replace(each, type=meant(own[each.name], each.type)) for each in outputs]

    def plan(self, positions: Positions) -> tasks.Plan:
        wanted = {}
        for buffer in self.module.outputs:
            if (at := positions.get(self.names[buffer.name])) is not None:
                points = np.stack(coordinates(at, buffer.shape), axis=-1)[:, 1:]
                wanted[buffer.name] = np.stack([points, points], axis=-1)
        return tasks.needed(self.module, wanted)

    def affordable(self, positions: Positions, calls: int) -> tuple[Positions, tasks.Plan]:
        """As many of the first positions as can be computed in moments."""
        plan = self.plan(positions)
        while plan.seconds * calls > PARTIAL_SECONDS:
            fewer = {n: at[: max(len(at) // 2, FEWEST_POSITIONS)] for n, at in positions.items()}
            cheaper = self.plan(fewer)
            if cheaper.seconds > 0.9 * plan.seconds:
                break
            positions, plan = fewer, cheaper
        return positions, plan

    def run(
        self,
        runner: Runner,
        inputs: Arrays,
        outputs: Arrays,
        plan: tasks.Plan | None = None,
        watcher: Watcher | None = None,
        reuse: bool = False,
    ) -> Timing:
        module, names = self.module, self.names
        arrays = {each.name: inputs[names[each.name]] for each in module.inputs}
        arrays |= {each.name: outputs[names[each.name]] for each in module.outputs}
        with interface.laid_out(module, arrays) as stored:
            return runner.run(
                module, stored, plan, optimised=self.optimised, reuse=reuse, watcher=watcher
            )


def mark_unwritten(outputs: Arrays, positions: Positions | None = None) -> None:
    for name, shared in outputs.items():
        if positions is None:
            poison(shared.array)
        else:
            shared.array.reshape(-1)[positions[name]] = poison_like(shared.array)


def values_at(shared: SharedArray, positions: Array | None = None) -> Array:
    bits = shared.array.reshape(-1)
    return decode(bits.copy() if positions is None else bits[positions], shared.type)
