"""Keeps a check to the inputs and results for which its reference is defined."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kerneldbg.check.inputs import Inputs
from kerneldbg.errors import CrashError, InvalidError, NotRunnableError
from kerneldbg.formats.llvm.undefined.watched import (
    ABANDONED,
    STEPS,
    STEPS_LEFT,
    poison_of,
    watched,
)
from kerneldbg.ir.module import Module
from kerneldbg.native.runner import Runner
from kerneldbg.native.shared import Array, SharedArray

# Branches that one set of inputs may take in all. Code that needs more is not watched.
MOST_STEPS = 1 << 20
# A large integer may be a trip count, so a call gets this many times the steps of a plain one.
PATIENCE = 32


class Definedness:
    def __init__(self, module: Module, runner: Runner) -> None:
        self._outputs, self._watched, self._runner = module.outputs, watched(module), runner
        self._steps = 0

    @staticmethod
    def of(module: Module, runner: Runner, plain: Sequence[Inputs]) -> "Definedness | None":
        """None if the module cannot be watched on `plain`, which are small numbers."""
        try:
            self = Definedness(module, runner)
            allowed = MOST_STEPS // plain[0].calls
            left = np.hstack([self._run(each, allowed)[STEPS_LEFT.name] for each in plain])
        except (NotRunnableError, InvalidError, CrashError):
            return None
        if (left < 0).any():
            return None
        self._steps = min(PATIENCE * (allowed - int(left.min()) + 8), 4 * allowed)
        return self

    def sifted(self, inputs: Inputs) -> tuple[Inputs, dict[str, Array]] | None:
        """The inputs, and which elements of each output are poison; or None if all are.

        A call that is undefined becomes a copy of one that is not, since any stage may trap on it.
        """
        report = self._run(inputs, self._steps)
        poison: dict[str, Array] = {
            each.name: report[poison_of(each).name].reshape(inputs.calls, -1, each.type.size).max(2)
            for each in self._outputs
        }
        useless = report[ABANDONED.name] | np.hstack([*poison.values()]).all(axis=1)
        if useless.all():
            return None
        calls = np.where(useless, useless.argmin(), np.arange(inputs.calls))
        if useless.any():
            inputs = rearranged(inputs, calls)
        return inputs, {name: each[calls].reshape(-1) for name, each in poison.items()}

    def _run(self, inputs: Inputs, steps: int) -> dict[str, Array]:
        outputs = {
            b.name: SharedArray(b.type, b.shape, inputs.calls) for b in self._watched.outputs
        }
        allowed = SharedArray.holding(STEPS.type, np.full(inputs.calls, steps, np.int64))
        self._runner.run(self._watched, inputs.arrays | outputs | {STEPS.name: allowed})
        return {name: shared.array for name, shared in outputs.items()}


def rearranged(inputs: Inputs, calls: Array) -> Inputs:
    """Those calls, in that order."""
    arrays = {
        name: SharedArray.holding(each.type, each.array[calls])
        for name, each in inputs.arrays.items()
    }
    probe, focus = inputs.probe, {}
    if probe:
        # Edge values fill each call's array from its start.
        width = min(arrays[probe.name].array[0].size, len(probe.bits))
        bits = arrays[probe.name].array.reshape(len(calls), -1)[:, :width].reshape(-1)
        probe = replace(probe, bits=bits)
        focus = dict.fromkeys(inputs.focus, np.arange(len(bits)))
    return Inputs(inputs.kind, arrays, len(calls), focus, probe)
