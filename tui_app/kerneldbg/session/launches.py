"""Runs a model once for what it passes to its kernels, and tries their stages on that."""

from collections.abc import Callable, MutableMapping, Sequence
from dataclasses import replace
from functools import partial
from weakref import WeakSet

import cachetools

from kerneldbg.check.definedness import module_to_watch
from kerneldbg.check.inputs.sets import Inputs
from kerneldbg.check.interface import logical, pair
from kerneldbg.check.judge import Judge
from kerneldbg.check.model import Stepwise
from kerneldbg.check.request import Request
from kerneldbg.check.result import Result
from kerneldbg.check.running import Executable
from kerneldbg.errors import CrashError, InvalidError, NotRunnableError
from kerneldbg.evaluate.arithmetic import Arithmetic
from kerneldbg.evaluate.arrays import encode, unwritten
from kerneldbg.ir.module import Module
from kerneldbg.ir.program import Program
from kerneldbg.ir.signature import input_names
from kerneldbg.lower.pipeline import legalise
from kerneldbg.native.protocol import without_lines
from kerneldbg.native.shared import Array, SharedArray
from kerneldbg.trace.launches import Calls, Launcher, Record
from kerneldbg.trace.stage import Code, Stage
from kerneldbg.trace.trace import Trace

# A log lowers one kernel after another, so few are in hand at once.
KEPT_SETS = 8
_CANNOT_RUN = NotRunnableError, InvalidError, CrashError


class Launches:
    def __init__(self, judge: Callable[[Trace, Stage], Judge]) -> None:
        self._judge = judge
        # Gives the record of a model, by making it unless another process has.
        self.once: Callable[[Stage, Callable[[], Record]], Record] = lambda _, make: make()
        self._run: WeakSet[Launcher] = WeakSet()
        self._noted: WeakSet[Calls] = WeakSet()
        self._inputs: MutableMapping[Calls, Inputs] = cachetools.LRUCache(KEPT_SETS)

    def calls(self, trace: Trace, stage: Stage) -> Sequence[Calls]:
        if not (launcher := trace.launcher(stage)):
            return ()
        if launcher not in self._run:
            try:
                launcher.take(self.once(launcher.model, partial(self._record, trace, launcher)))
            except _CANNOT_RUN as error:
                trace.note(
                    f"The kernels of @{launcher.model.function} were not tried on the values "
                    f"that it passes to them: {error}."
                )
            self._run.add(launcher)
        return launcher.calls(stage)

    def _record(self, trace: Trace, launcher: Launcher) -> Record:
        trace.settle(launcher.model)
        if program := launcher.traced():
            judge = self._judge(trace, trace.reference(launcher.model))
            return launcher.read(_evaluated(program, judge))
        module, name = launcher.journalled()
        judge = self._judge(trace, trace.reference(launcher.model))
        own = replace(module, buffers=tuple(e for e in module.buffers if e.name != name))
        plain = Executable.of(own, judge.reference)
        [buffer] = (each for each in module.outputs if each.name == name)
        journal = SharedArray(buffer.type, buffer.shape, dense=False)
        inputs = judge.inputs.most_ordinary.arrays.items()
        first = {n: SharedArray.holding(each.type, each.array[:1]) for n, each in inputs}
        # No tensor can have this name.
        outputs = unwritten(plain.meant(judge.reference.outputs)) | {"": journal}
        Executable(module, {**plain.names, name: ""}).run(judge.reference.runner, first, outputs)
        return launcher.read([journal.array[0]])

    def usual(self, calls: Sequence[Calls], judge: Judge, code: Code) -> Inputs | None:
        """The inputs of those calls that the stage serves as it stands."""
        found = next((each for each in calls if not each.reference), None)
        return self._fitted(found, judge, legalise(code)) if found else None

    def failure(self, calls: Sequence[Calls], trace: Trace, stage: Stage) -> Result | None:
        """In the other calls, if there is one."""
        for each in (each for each in calls if each.reference):
            try:
                if (result := self._tried(each, trace, stage)).fails:
                    return result
            except _CANNOT_RUN as error:
                if each not in self._noted:
                    self._noted.add(each)
                    trace.note(f"@{stage.function} was not tried in all of its calls: {error}.")
        return None

    def alone(self, calls: Sequence[Calls], trace: Trace, stage: Stage) -> Result:
        """The whole result of a stage that runs in these calls and in no other way."""
        results = [self._tried(each, trace, stage) for each in calls]
        return min(results, key=lambda each: (not each.fails, each.status == "match"))

    def _tried(self, calls: Calls, trace: Trace, stage: Stage) -> Result:
        assert calls.reference
        try:
            judge = self._judge(trace, calls.reference)
            inputs = self._fitted(calls, judge, judge.reference.module)
            judge.reference.prepare(inputs)
        except _CANNOT_RUN as error:
            raise NotRunnableError(f"its reference cannot run in them: {error}") from None
        code = (fitted := calls.fitted(stage)).build()
        try:
            if calls.sole:
                result, _ = judge.judge(fitted, code, Request(passed=inputs))
            else:
                result = _judged_on(judge, fitted, code, inputs)
        except CrashError as error:
            return replace(Result.of(error), reason=f"in the model's calls: {error}")
        if not (witness := result.witness):
            return result
        witness.inputs.apart = True
        call = calls.titles[witness.call] if witness.inputs.kind == "passed" else "calls"
        return replace(result, reason=f"in the model's {call}: {result.reason}")

    def _fitted(self, calls: Calls, judge: Judge, module: Module) -> Inputs:
        if calls not in self._inputs:
            names = pair(module, judge.reference.inputs, judge.reference.outputs)
            known = {each.name: each for each in judge.reference.inputs}
            arrays, passed = {}, calls.inputs()
            for port in module.signature.inputs:
                values, tensor = logical(port, passed[port.name]), known[names[port.name]]
                values = values.reshape(len(values), *tensor.shape)
                arrays[tensor.name] = SharedArray.holding(tensor.type, values)
            self._inputs[calls] = Inputs("passed", arrays, len(calls.titles))
        return self._inputs[calls]


def placeless(module: Module | None) -> Module | None:
    return module and replace(module, text=without_lines(module.text))


def _judged_on(judge: Judge, stage: Stage, code: Code, inputs: Inputs) -> Result:
    """The judge serves these calls alone, so code that has matched in them need not run again."""
    if not isinstance(code, Module):
        return judge.judge_on(stage, code, inputs)
    modules = code, module_to_watch(stage, code, True, judge.reference.runner)
    key = hash(tuple(map(placeless, modules))), code.fast_maths
    if not (result := judge.seen.get(key)):
        result = judge.judge_on(stage, code, inputs)
        if result.status == "match":
            judge.seen[key] = Result("match")
    return result


def _evaluated(program: Program, judge: Judge) -> list[Array]:
    """The stored bits of its outputs, on the first call of the most ordinary inputs."""
    runner, bits = judge.reference.runner, judge.inputs.most_ordinary.bits
    names = input_names(program.inputs, judge.reference.inputs)
    first = {own: bits[name][:1] for own, name in names.items()}
    own = Stepwise.under(runner, program, first, Arithmetic(in_order=False))
    values = {each.name: own.step(each) for each in program.definitions}
    return [encode(values[each.name], each.type) for each in program.results]
