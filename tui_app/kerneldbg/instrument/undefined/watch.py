"""Runs a module to see which of its results are undefined, and why."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from kerneldbg.errors import InvalidError, NotRunnableError
from kerneldbg.instrument.launching import paced
from kerneldbg.instrument.undefined.causes import NUMBER, UNFINISHED, Cause
from kerneldbg.instrument.undefined.launcher import STEPS, VERDICT, shadow_of, watched
from kerneldbg.ir.module import Module
from kerneldbg.native import tasks
from kerneldbg.native.protocol import Tiling
from kerneldbg.native.runner import Runner
from kerneldbg.native.shared import Array, SharedArray

# A step is one instruction. All the calls share a brief run's steps, or if none finishes in
# those, a patient run's.
BRIEF_STEPS, PATIENT_STEPS = 1 << 25, 1 << 29
FEWEST_STEPS, MOST_STEPS = 1 << 12, 1 << 34
# What we allow for each term of a sum, in code that nothing has optimised.
TERM_STEPS = 32
# It only sizes time limits, and turns a module's estimate into steps.
STEP_SECONDS = 1e-9


@dataclass(frozen=True)
class Observation:
    """`undefined` says nothing of a call that is abandoned or unfinished."""

    # By output, with the shape (calls, elements).
    undefined: dict[str, Array]
    # For each call, whether it had undefined behaviour.
    abandoned: Array
    # For each call, whether it ran out of steps or of memory.
    unfinished: Array
    # The commonest of those that reached an output or ended a call.
    cause: Cause | None


class Watch:
    """Raises NotRunnableError if the module cannot be watched.

    A reference is undefined wherever more than one result is right. With `certain`, only what is
    surely poison, undef or undefined behaviour counts, as it must for a stage that is to be blamed.
    """

    def __init__(self, module: Module, runner: Runner, certain: bool = False) -> None:
        self._module, self._runner, self._certain = module, runner, certain
        # Each byte but an input's has two more for its shadow.
        runner.resources.admit(
            sum(b.bytes * (1 if b.role in ("input", "constant") else 3) for b in module.buffers)
        )
        try:
            self._watched = watched(module, certain)
        except InvalidError as error:
            raise NotRunnableError(f"it cannot be watched: {error}") from None
        self._steps = _steps_for(module)
        self._is_long = False

    def observe(
        self, inputs: Mapping[str, SharedArray], calls: int, tiling: Tiling | None = None
    ) -> Observation:
        brief = max(BRIEF_STEPS // calls, FEWEST_STEPS)
        if not (self._is_long and self._steps > brief):
            seen = self._run(inputs, calls, brief, tiling, is_long=False)
            if not (seen.unfinished.any() if self._steps > brief else seen.unfinished.all()):
                return seen
            self._is_long = True
        return self._run(
            inputs, calls, max(self._steps, PATIENT_STEPS // calls), tiling, is_long=True
        )

    def _run(
        self,
        inputs: Mapping[str, SharedArray],
        calls: int,
        steps: int,
        tiling: Tiling | None,
        is_long: bool,
    ) -> Observation:
        module = paced(self._watched.module, steps * STEP_SECONDS, is_long)
        arrays = {each.name: inputs[each.name] for each in self._module.inputs}
        arrays |= {each.name: SharedArray(each.type, each.shape, calls) for each in module.outputs}
        arrays[STEPS.name] = SharedArray.holding(STEPS.type, np.full(calls, steps))
        plan = tiling and tasks.tiled(module, tiling)
        try:
            self._runner.run(module, arrays, plan, optimised=not module.quick)
        except InvalidError as error:
            raise NotRunnableError(f"it cannot be watched: {error}") from None
        verdicts = arrays[VERDICT.name].array
        unfinished = verdicts == UNFINISHED
        abandoned = (verdicts != 0) & ~unfinished
        undefined, reached = {}, [verdicts[abandoned]]
        for output in self._module.outputs:
            shadows = self._by_element(arrays[shadow_of(output).name].array)
            shadows[verdicts != 0] = 0
            undefined[output.name] = shadows != 0
            reached.append(shadows[shadows != 0])
        counts = np.bincount(np.concatenate(reached) & NUMBER)
        cause = self._watched.causes[int(counts.argmax())] if len(counts) else None
        return Observation(undefined, abandoned, unfinished, cause)

    def _by_element(self, bytewise: Array) -> Array:
        shadows: Array = bytewise[..., 0].copy()
        for byte in range(1, bytewise.shape[-1]):
            (np.minimum if self._certain else np.maximum)(shadows, bytewise[..., byte], out=shadows)
        return shadows


def _steps_for(module: Module) -> int:
    """Enough for its own estimate, and for a matmul of its buffers' sizes."""
    read, written = (
        sum(math.prod(each.shape) for each in side) for side in (module.inputs, module.outputs)
    )
    terms = module.seconds / STEP_SECONDS + 4 * (read + written) + read * math.sqrt(written)
    return min(int(TERM_STEPS * terms), MOST_STEPS)
