"""How far the results of some code move when its roundings are disturbed."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from weakref import WeakKeyDictionary

import numpy as np

from kerneldbg.caches import cached_property
from kerneldbg.check.arrays import distance
from kerneldbg.check.inputs.sets import Inputs
from kerneldbg.check.reference import Reference
from kerneldbg.check.running import Executable, values_at
from kerneldbg.errors import CrashError, NotRunnableError, TimedOutError
from kerneldbg.instrument.rounding.disturbed import CONTROL, SLOWDOWN, Noise, disturbed
from kerneldbg.ir.module import Module
from kerneldbg.native.runner import Runner
from kerneldbg.native.shared import Array, SharedArray

# Code that takes less than this is run whole, so that every stage can share the runs.
WHOLE_SECONDS = 0.002


@dataclass
class _Runs:
    """By output: the undisturbed values, and the farthest each has moved in so many runs."""

    undisturbed: Mapping[str, Array]
    widest: dict[int, Mapping[str, Array]] = field(default_factory=dict)


class Spread:
    """Runs are made only when a question needs them, and are seeded by their number."""

    def __init__(self, module: Callable[[], Module], reference: Reference, runner: Runner) -> None:
        self._module, self._reference, self._runner = module, reference, runner
        self._runs: WeakKeyDictionary[Inputs, dict[object, _Runs]] = WeakKeyDictionary()

    @cached_property
    def _code(self) -> Executable:
        return Executable.of(self._module(), self._reference)

    @cached_property
    def _disturbed(self) -> Executable | None:
        if not (module := disturbed(self._code.module)):
            return None
        return Executable(module, {**self._code.names, CONTROL.name: CONTROL.name})

    def of(self, inputs: Inputs, output: str, positions: Array, runs: int, noise: Noise) -> Array:
        """The farthest that each of those elements moves in so many runs."""
        if not self._disturbed:
            return np.zeros(len(positions))
        wanted, found = self._started(inputs, output, positions, noise)
        done = max((each for each in found.widest if each <= runs), default=0)
        widest = dict(found.widest.get(done, {}))
        for run in range(done + 1, runs + 1):
            for name, values in self._run(inputs, wanted, noise, run).items():
                moved = distance(values, found.undisturbed[name])
                widest[name] = np.maximum(moved, widest.get(name, 0))
        found.widest[runs] = widest
        return widest[output] if wanted else widest[output][positions]

    def undisturbed(self, inputs: Inputs, output: str, positions: Array) -> Array:
        wanted, found = self._started(inputs, output, positions, Noise())
        return found.undisturbed[output] if wanted else found.undisturbed[output][positions]

    def _started(
        self, inputs: Inputs, output: str, positions: Array, noise: Noise
    ) -> tuple[Mapping[str, Array] | None, _Runs]:
        """The elements that its runs compute, or None for all, and the runs so far."""
        module = self._code.module
        whole = not module.program or module.seconds * inputs.calls < WHOLE_SECONDS
        wanted = None if whole else {output: positions}
        known = self._runs.setdefault(inputs, {})
        key = noise, None if whole else (output, positions.tobytes())
        if key not in known:
            known[key] = _Runs(self._run(inputs, wanted, noise, 0))
        return wanted, known[key]

    def _run(
        self, inputs: Inputs, wanted: Mapping[str, Array] | None, noise: Noise, run: int
    ) -> Mapping[str, Array]:
        assert self._disturbed
        arrays = inputs.arrays | {CONTROL.name: noise.control(run, inputs.calls)}
        outputs = {
            each.name: SharedArray(each.type, each.shape, inputs.calls, dense=not wanted)
            for each in self._code.meant(self._reference.outputs)
        }
        plan = self._code.plan(wanted) if wanted else None
        if plan:
            plan = replace(plan, boxes=[[()], *plan.boxes], seconds=SLOWDOWN * plan.seconds)
        try:
            self._disturbed.run(self._runner, arrays, outputs, plan)
        except CrashError as crash:
            if isinstance(crash, TimedOutError) or not run:
                raise NotRunnableError(f"the effect of rounding is not known: {crash}") from None
            # A disturbed value was an index or a trip count. The other runs will have to do.
            return self._run(inputs, wanted, noise, 0)
        return {
            name: values_at(outputs[name], wanted[name] if wanted else None)
            for name in wanted or outputs
        }
