"""Gives each stage its status: it is judged, then diagnosed, and proved where it can be."""

import contextlib
from collections.abc import Iterator, MutableMapping
from dataclasses import replace
from weakref import WeakKeyDictionary

import cachetools

from kerneldbg.analyse.diagnosis.fitting import diagnosed
from kerneldbg.analyse.diagnosis.manifests import check_case
from kerneldbg.analyse.explain.tree import Tree
from kerneldbg.analyse.proof.prover import Prover
from kerneldbg.analyse.proof.settling import settle
from kerneldbg.check.definedness import module_to_watch
from kerneldbg.check.judge import Judge
from kerneldbg.check.live import Observer
from kerneldbg.check.model import Model, is_deep_model
from kerneldbg.check.reference import Evaluated, Executed, Recorded, Reference
from kerneldbg.check.request import Request
from kerneldbg.check.result import Result
from kerneldbg.check.settings import Settings
from kerneldbg.errors import (
    CancelledError,
    InputError,
    KerneldbgError,
    NotRunnableError,
    TimedOutError,
    TooSlowError,
)
from kerneldbg.formats.logs.reader import Log
from kerneldbg.formats.series import Series
from kerneldbg.ir.module import Recording
from kerneldbg.ir.program import Program
from kerneldbg.ir.signature import input_names
from kerneldbg.lower.pipeline import legalise
from kerneldbg.native.runner import Runner
from kerneldbg.session.launches import Launches, placeless
from kerneldbg.trace.stage import Code, Stage
from kerneldbg.trace.trace import Trace

# A log's functions take turns, so their judges are kept while their inputs are small. Expected
# values and baselines come to a few times as much.
KEPT_BYTES, LEAST_BYTES = 16 << 20, 256 << 10
UNPLACED = (
    "the log leaves out the passes that place its buffers, so print the IR after every pass; "
    "with them in their early places, it {}: {}"
)


class Checker:
    """Serves one thread at a time."""

    def __init__(self, settings: Settings, room: int = KEPT_BYTES) -> None:
        self.settings, self._room = settings, room
        self.runner = Runner(settings.resources)
        self.prover = Prover(self.runner.cancel)
        self._judges: dict[Stage, Judge] = {}
        self.launches = Launches(self.judge)
        # A culprit and its explanation ask for the same two.
        self.trees: MutableMapping[object, Tree] = cachetools.LRUCache(2)
        self._too_slow: WeakKeyDictionary[Judge, str] = WeakKeyDictionary()

    def close(self) -> None:
        self.runner.close()
        self.prover.close()

    def check(
        self,
        trace: Trace,
        stage: Stage,
        run: bool = False,
        observer: Observer | None = None,
        glance: bool = False,
    ) -> Result:
        """`run` executes the whole kernel at least once, even that of a reference."""
        try:
            result = self._check(trace, stage, Request(run, observer, glance=glance))
        except (CancelledError, InputError):
            raise
        except KerneldbgError as error:
            result = Result.of(error)
        except MemoryError:
            return Result("not_run", "there is not enough memory")
        # Its buffers were put where an early stage had them, which only a match bears out.
        first = trace.first_unplaced(stage) if result.status in ("differs", "crashed") else None
        if first and (first is stage or self.check(trace, first).status != "match"):
            return Result("not_run", UNPLACED.format(result.status, result.reason))
        return _respelled(result, trace.reference(stage))

    def _check(self, trace: Trace, stage: Stage, request: Request) -> Result:
        reference = trace.reference(stage)
        if trace.case and stage is not reference and not stage.source:
            return check_case(trace.case, stage, self.settings, self.runner)
        calls = self.launches.calls(trace, stage)
        if any(each.sole for each in calls):
            trace.settle(stage)
            return self.launches.alone(calls, trace, stage)
        code = stage.build()
        if isinstance(code, Program):
            self.prover.check_bounds(code)
        if stage is reference and not request.run:
            # Someone else's code may crash or be undefined, and must have run to be a reference.
            if not isinstance(code, Program) or stage.with_poison:
                self.judge(trace, stage)
            return Result("reference")
        self.runner.start()
        try:
            judge = self.judge(trace, reference)
        except (CancelledError, InputError):
            raise
        except KerneldbgError as error:
            if stage is reference:
                raise
            lead = f"its reference, {trace.title(reference)}, cannot run"
            raise NotRunnableError.because(lead, error) from None
        request = replace(request, passed=self.launches.usual(calls, judge, code))
        with self._in_time(judge):
            result = self._judged(judge, stage, code, request)
        if result.status == "match":
            result = self.launches.failure(calls, trace, stage) or result
        if stage is reference:
            return result if result.fails else replace(result, status="reference", effects={})
        if stage.program and (program := judge.reference.program):
            names = input_names(stage.program.inputs, program.inputs)
            return settle(result, self.prover.compare(program, stage.program, names), judge, stage)
        return result

    @contextlib.contextmanager
    def _in_time(self, judge: Judge) -> Iterator[None]:
        """A reference that is itself out of time leaves no stage to blame, or to wait for."""
        if judge not in self._too_slow:
            try:
                yield
                return
            except (TimedOutError, TooSlowError):
                try:
                    judge.reference.expected(next(judge.inputs.sets()), judge.reference.outputs[0])
                except TooSlowError as error:
                    self._too_slow[judge] = str(error)
                else:
                    raise
        raise TooSlowError(f"its reference cannot run: {self._too_slow[judge]}")

    def _judged(self, judge: Judge, stage: Stage, code: Code, request: Request) -> Result:
        is_users = isinstance(code, Recording) or (isinstance(code, Program) and not stage.source)
        if is_users or request.observer:
            return diagnosed(*judge.judge(stage, code, request), judge.reference, stage.name)
        module = legalise(code)
        watched = module_to_watch(stage, code, True, self.runner) if stage.with_poison else None
        modules = module, watched
        how = module.fast_maths, request.run, request.passed is None
        # Code from another place in the file computes the same, but a result may name its lines.
        here, anywhere = (hash(modules), how), (hash(tuple(map(placeless, modules))), how, None)
        if not (result := judge.seen.get(here) or judge.seen.get(anywhere)):
            result = diagnosed(*judge.judge(stage, module, request), judge.reference, stage.name)
            names_lines = result.status != "match" or result.unreached or result.findings
            judge.seen[here if names_lines else anywhere] = result
        return result

    def judge(self, trace: Trace, reference: Stage) -> Judge:
        judge, settings = self._judges.pop(reference, None), self.settings
        saved = trace.inputs if isinstance(trace, Series | Log) else None
        if saved and not (settings.archive or settings.inputs):
            settings = replace(settings, archive=saved)
        if not judge or judge.settings != settings:
            self.make_room()
            code = reference.build()
            held = self._reference(trace, reference, code)
            judge = Judge(
                reference, code.kernel if isinstance(code, Recording) else code, held, settings
            )
            judge.inputs.fixed = trace.fixed
        self._judges[reference] = judge
        return judge

    def forget(self) -> None:
        """Drops its judges, and its worker, in which LLVM keeps a little of all that it links."""
        while self._judges:
            self._judges.popitem()[1].inputs.forget()
        self.runner.close()

    def make_room(self) -> None:
        """Before a new reference allocates, so that two large ones are never held at once."""
        room = self._room
        for stage, judge in reversed([*self._judges.items()]):
            if (size := max(judge.inputs.bytes, LEAST_BYTES)) > room:
                self._judges.pop(stage).inputs.forget()
            else:
                room -= size

    def _reference(self, trace: Trace, stage: Stage, code: Code) -> Reference:
        if isinstance(code, Recording):
            return Recorded(code, self.runner)
        if not isinstance(code, Program):
            return Executed(legalise(code), self.runner)
        family = [s.program for s in trace.given if s.program and trace.reference(s) is stage]
        in_order = bool(self.settings.tolerance)
        is_model = stage.function or (stage.graph and code.has_weights)
        kind = Model if is_model and is_deep_model(code) else Evaluated
        return kind(code, family, self.settings.seed, self.runner, in_order)


def _respelled(result: Result, reference: Stage) -> Result:
    if not (reference.graph and result.witness):
        return result
    reason, *findings = map(reference.graph.respelled, (result.reason, *result.findings))
    return replace(result, reason=reason, findings=tuple(findings))
