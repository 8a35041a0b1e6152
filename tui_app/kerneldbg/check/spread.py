"""How far the results of some code move when its roundings are disturbed."""

from collections.abc import Callable, Mapping, MutableMapping
from dataclasses import dataclass, field, replace
from weakref import WeakKeyDictionary

import cachetools
import numpy as np

from kerneldbg.caches import cached_property
from kerneldbg.check.flushing import Flushing
from kerneldbg.check.inputs.sets import Inputs
from kerneldbg.check.reference import Reference
from kerneldbg.check.running import Arrays, Executable, Positions, values_at
from kerneldbg.errors import CrashError, NotRunnableError, TimedOutError
from kerneldbg.evaluate.arrays import distance
from kerneldbg.instrument.rounding.coarse import coarsely_disturbed
from kerneldbg.instrument.rounding.disturbed import CONTROL, SLOWDOWN, Noise, disturbed
from kerneldbg.ir.module import Module
from kerneldbg.native.shared import Array, SharedArray
from kerneldbg.native.tasks import CALL_SECONDS, Plan

# How many series of runs are kept for each set of inputs.
KEPT = 6
# A run that would take longer than this is disturbed coarsely, if it can be.
FINE_SECONDS = 2
SMALL_BYTES = 1 << 20
# Hasty code takes this many times its estimate. Careful compiling takes so long for a character.
HASTE, CHARACTER_SECONDS = 8, 2e-6


@dataclass
class _Runs:
    """Of some calls: all their elements, or just those that are `wanted`."""

    arrays: Arrays
    calls: int
    wanted: Positions | None
    noise: Noise
    code: Executable
    plan: Plan | None = None
    # By output: the values, and the farthest that each has moved in so many runs.
    undisturbed: Mapping[str, Array] = field(default_factory=dict)
    widest: dict[int, Mapping[str, Array]] = field(default_factory=dict)


class Spread:
    """Runs are made only when a question needs them, and are seeded by their number."""

    def __init__(self, module: Callable[[], Module], reference: Reference) -> None:
        self._module, self._reference = module, reference
        self._runs: WeakKeyDictionary[Inputs, MutableMapping[object, _Runs]] = WeakKeyDictionary()
        self._small: dict[int, Arrays] = {}
        self._lost_seconds = 0.0

    def flushed(self, inputs: Inputs, output: str, positions: Array) -> Array:
        """The reference's values if its library functions take subnormals for zero."""
        if not (program := self._reference.program):
            return np.full(len(positions), np.nan)
        return self._reference.evaluator(program, inputs, Flushing()).at(output, positions)

    @cached_property
    def _code(self) -> Executable:
        return Executable.of(self._module(), self._reference)

    @cached_property
    def _disturbed(self) -> Executable | None:
        if not (module := disturbed(self._code.module)):
            return None
        return Executable(module, {**self._code.names, CONTROL.name: CONTROL.name})

    @cached_property
    def _coarse(self) -> Executable | None:
        """For a deep model, in which even one element takes long."""
        program, outputs = self._code.module.program, self._reference.outputs
        if not program or SLOWDOWN * self._code.module.seconds < FINE_SECONDS:
            return None
        middles = {each.name: np.array([each.size // 2]) for each in outputs if each.size}
        is_deep = SLOWDOWN * self._code.plan(middles).seconds > FINE_SECONDS
        if not (is_deep and (module := coarsely_disturbed(program))):
            return None
        return Executable(module, {**self._code.names, CONTROL.name: CONTROL.name})

    @property
    def rounds(self) -> bool:
        return self._disturbed is not None

    def of(self, inputs: Inputs, output: str, positions: Array, runs: int, noise: Noise) -> Array:
        """The farthest that each of those elements moves in so many runs."""
        if not self._disturbed:
            return np.zeros(len(positions))
        found, places = self._started(inputs, output, positions, noise)
        done = max((each for each in found.widest if each <= runs), default=0)
        widest = dict(found.widest.get(done, {}))
        for run in range(done + 1, runs + 1):
            for name, values in self._run(found, run).items():
                moved = distance(values, found.undisturbed[name])
                widest[name] = np.maximum(moved, widest.get(name, 0))
        found.widest[runs] = widest
        return np.asarray(widest[output][places])

    def undisturbed(self, inputs: Inputs, output: str, positions: Array) -> Array:
        found, places = self._started(inputs, output, positions, Noise(), fine=True)
        return np.asarray(found.undisturbed[output][places])

    def _started(
        self, inputs: Inputs, output: str, positions: Array, noise: Noise, fine: bool = False
    ) -> tuple[_Runs, Array]:
        """The runs that compute those elements, and where they are among its values."""
        size = next(each.size for each in self._reference.outputs if each.name == output)
        calls, numbers = np.unique(positions // size, return_inverse=True)
        places, module = numbers * size + positions % size, self._code.module
        coarse = None if fine else self._coarse
        # Launching each element by itself may take longer than computing them all.
        is_brief = SLOWDOWN * module.seconds < CALL_SECONDS * len(positions) * len(module.launches)
        whole = coarse or is_brief or not module.program or len(calls) * size <= 4 * len(positions)
        key = noise, not coarse, calls.tobytes(), None if whole else (output, places.tobytes())
        if inputs not in self._runs:
            self._runs[inputs] = cachetools.LRUCache(KEPT)
        if key not in (known := self._runs[inputs]):
            code = coarse or self._disturbed
            assert code
            arrays = inputs.arrays if len(calls) == inputs.calls else inputs.of_calls(calls)
            found = _Runs(arrays, len(calls), None if whole else {output: places}, noise, code)
            found.undisturbed = self._run(found, 0)
            known[key] = found
        return known[key], places if whole else np.arange(len(places))

    def _compiled(self, runs: _Runs) -> Executable:
        """Hastily, until the runs have lost as much time as careful compiling takes."""
        module = runs.code.module
        self._lost_seconds += HASTE * runs.calls * (runs.plan or module).seconds
        quick = self._lost_seconds < CHARACTER_SECONDS * len(module.text)
        return replace(runs.code, module=replace(module, quick=quick))

    def _room(self, runs: _Runs) -> Arrays:
        """Zeros. Small ones serve again, since mapping them takes longer than a run does."""
        if outputs := self._small.get(runs.calls):
            for shared in outputs.values():
                shared.array.fill(0)
            return outputs
        outputs = {
            each.name: SharedArray(each.type, each.shape, runs.calls, dense=not runs.wanted)
            for each in self._code.meant(self._reference.outputs)
        }
        if sum(each.array.nbytes for each in outputs.values()) <= SMALL_BYTES:
            self._small = {runs.calls: outputs}
        return outputs

    def _run(self, runs: _Runs, number: int) -> Mapping[str, Array]:
        arrays = {**runs.arrays, CONTROL.name: runs.noise.control(number, runs.calls)}
        outputs = self._room(runs)
        if runs.wanted and not runs.plan:
            plan = self._code.plan(runs.wanted)
            runs.plan = replace(plan, boxes=[[()], *plan.boxes], seconds=SLOWDOWN * plan.seconds)
        try:
            self._compiled(runs).run(self._reference.runner, arrays, outputs, runs.plan)
        except CrashError as crash:
            if isinstance(crash, TimedOutError) or not number:
                raise NotRunnableError(f"the effect of rounding is not known: {crash}") from None
            # A disturbed value was an index or a trip count. The other runs will have to do.
            return runs.undisturbed
        wanted = runs.wanted or dict.fromkeys(outputs)
        return {name: values_at(outputs[name], at) for name, at in wanted.items()}
