"""Keeps a check to the inputs and results for which its reference is defined."""

import bisect
import contextlib
import zlib
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from kerneldbg.caches import cached_property
from kerneldbg.check.inputs.sets import Inputs
from kerneldbg.check.inputs.steering import Steering, steering
from kerneldbg.check.interface import laid_out, logical
from kerneldbg.check.reference import Reference
from kerneldbg.check.running import Arrays, Executable
from kerneldbg.errors import CrashError, InvalidError, NotRunnableError
from kerneldbg.instrument.undefined.alarm import Alarm
from kerneldbg.instrument.undefined.risks import Risk, may_be_undefined
from kerneldbg.instrument.undefined.watch import Observation, Watch
from kerneldbg.ir.module import Module
from kerneldbg.ir.program import Tensor
from kerneldbg.native.protocol import Tiling
from kerneldbg.native.runner import Runner
from kerneldbg.native.shared import Array, SharedArray
from kerneldbg.trace.stage import Stage

# Watching is many times slower, so longer code than this is watched only to excuse a stage.
WATCHED_SECONDS = 0.2


def module_to_watch(stage: Stage, code: object, certain: bool, runner: Runner) -> Module | None:
    """A long stage is never watched in order to blame it, so it is not translated for that."""
    if certain and isinstance(code, Module) and not code.program and code.seconds > WATCHED_SECONDS:
        return None
    if stage.with_poison:
        return stage.with_poison(certain=certain, runner=runner)
    return code if isinstance(code, Module) and not (code.program or stage.source) else None


class Watched:
    """A stage's code, under the reference's names. `certain` is as for `Watch`."""

    def __init__(self, stage: Stage, code: object, reference: Reference, certain: bool) -> None:
        self.cause = ""
        self._stage, self._reference, self._certain = stage, reference, certain
        self._module = module_to_watch(stage, code, certain, reference.runner)
        self._is_long = bool(self._module and self._module.seconds > WATCHED_SECONDS)

    @cached_property
    def risk(self) -> Risk | None:
        return may_be_undefined(self._module, self._certain) if self._module else None

    @cached_property
    def _alarm(self) -> Alarm | None:
        return Alarm.of(self._module, self.risk) if self._module and self._certain else None

    @cached_property
    def _watch(self) -> Watch | None:
        with contextlib.suppress(NotRunnableError):
            if self._module and self.risk:
                return Watch(self._module, self._reference.runner, self._certain)
        return None

    def __bool__(self) -> bool:
        """Whether it is watched as a matter of course."""
        return not self._is_long and self._watch is not None

    def stop(self) -> None:
        self._watch = None

    def _is_silent(self, arrays: Arrays, calls: int, tiling: Tiling | None) -> bool:
        with contextlib.suppress(NotRunnableError, InvalidError, CrashError):
            if self._alarm and not self._alarm.rings(self._reference.runner, arrays, calls, tiling):
                return True
        # Inputs that need the watch once will mostly need it again.
        self._alarm = None
        return False

    def observe(
        self, inputs: Inputs, at_any_cost: bool = False, tiling: Tiling | None = None
    ) -> Observation | None:
        if not (self._module and (at_any_cost or not self._is_long) and self.risk):
            return None
        names = Executable.of(self._module, self._reference).names
        arrays = {each.name: inputs.arrays[names[each.name]] for each in self._module.inputs}
        try:
            with laid_out(self._module, arrays) as stored:
                if self._is_silent(stored, inputs.calls, tiling) or not self._watch:
                    return None
                seen = self._watch.observe(stored, inputs.calls, tiling)
        except (NotRunnableError, CrashError):
            self.stop()
            return None
        if cause := seen.cause:
            place = f", at line {self._stage.file_line(cause.line)}" if cause.line else ""
            self.cause = cause.what + place
        undefined = {
            names[each.name]: logical(each, seen.undefined[each.name]).reshape(inputs.calls, -1)
            for each in self._module.signature.outputs
            if each.name in seen.undefined
        }
        return replace(seen, undefined=undefined)


class Domain:
    """The inputs that a reference is defined on."""

    def __init__(self, watched: Watched, reference: Reference, seed: int) -> None:
        self._watched, self._reference, self._seed = watched, reference, seed

    @property
    def is_blind(self) -> bool:
        """Whether it may be undefined somewhere, and we have not looked where."""
        return bool(self._watched.risk) and not self._watched

    @property
    def cause(self) -> str:
        return self._watched.cause

    def defined_part(self, inputs: Inputs, at_any_cost: bool = False) -> Inputs | None:
        """A call that is undefined gives way to one that is not, since a stage may trap on it."""
        if not (seen := self._watched.observe(inputs, at_any_cost)):
            return inputs
        if seen.unfinished.all() and inputs.kind in ("given", "exact"):
            # It is merely long, or else it hangs, which a plain run will show.
            self._watched.stop()
            return inputs
        lost = seen.abandoned | seen.unfinished
        if lost.all():
            return None
        undefined = {
            name: (at | lost[:, np.newaxis]).ravel() for name, at in seen.undefined.items()
        }
        return replace(
            inputs.without(lost) if lost.any() else inputs,
            undefined={name: at for name, at in undefined.items() if at.any()},
        )

    def confined(self, inputs: Inputs, but: Collection[str] = ()) -> Inputs:
        """Each index that is out of its table's range is drawn again, from all of that range.

        One that the program clamps is always drawn again, but some stay on inputs that seek edges.
        """
        arrays = dict(inputs.arrays)
        clamped = {name: (each.low, each.high) for name, each in self.steering.items()}
        for name, (low, high) in (clamped | self._ranges).items():
            if name not in but:
                # Two indexes must not be alike, nor one from set to set.
                old = arrays[name].array
                random = np.random.default_rng([self._seed, zlib.crc32(old.tobytes())])
                anywhere = random.integers(low, high, old.shape, old.dtype, endpoint=True)
                ends = random.choice(np.array([low, high], old.dtype), old.shape)
                inside = np.where(random.random(old.shape) < 1 / 16, ends, anywhere)
                again = (old < low) | (old > high)
                if name not in self._ranges:
                    use = self.steering[name]
                    is_free = inputs.are_unusual and not (use.counts or use.binds)
                    again = random.random(old.shape) >= is_free / 2
                new = np.where(again, inside, old)
                arrays[name] = SharedArray.holding(arrays[name].type, new)
        return replace(inputs, arrays=arrays)

    @cached_property
    def steering(self) -> dict[str, Steering]:
        return steering(self._reference.program) if self._reference.program else {}

    @cached_property
    def _ranges(self) -> dict[str, tuple[int, int]]:
        """Of each integer input that cannot take every value, as an index or a trip count can't."""
        tensors = self._reference.inputs if self._watched else ()
        integers = [each for each in tensors if each.type.kind in ("signed", "unsigned")]
        if not integers:
            return {}
        ones = {each.name: _filled(each, 1) for each in tensors}
        ranges = {each.name: self._range(each, ones) for each in integers}
        return {name: found for name, found in ranges.items() if found}

    def _range(self, tensor: Tensor, others: dict[str, SharedArray]) -> tuple[int, int] | None:
        def fails(value: int) -> bool:
            seen = self._watched.observe(
                Inputs("edge", others | {tensor.name: _filled(tensor, value)})
            )
            return bool(seen and (seen.abandoned | seen.unfinished).any())

        lowest, largest = int(tensor.type.lowest), int(tensor.type.largest)
        if fails(1) or not (fails(largest) or (lowest and fails(-1))):
            return None
        width = bisect.bisect(range(largest.bit_length()), False, key=lambda n: fails(1 << n))
        # Past this it is no index, and its leading bit will do.
        step = 1 << max(width - 24, 0)
        values = range(1 << width - 1, min(1 << width, largest + 1), step)
        high = values[bisect.bisect(values, False, key=fails) - 1]
        return (-high if lowest and not fails(-high) else 0), high


def _filled(tensor: Tensor, value: int) -> SharedArray:
    shared = SharedArray(tensor.type, tensor.shape)
    shared.array[...] = tensor.type.encode(value) if tensor.type.is_narrow else value
    return shared


def newly_undefined(seen: Observation, inputs: Inputs, output: Tensor) -> Array:
    """The elements that a stage leaves undefined, and its reference does not."""
    own = (seen.undefined[output.name] | seen.abandoned[:, np.newaxis]).ravel()
    return np.asarray(own & ~inputs.undefined.get(output.name, np.False_))
