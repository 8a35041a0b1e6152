"""Deals stages out to the pool by history, so that a function's reference is set up only once."""

import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from weakref import WeakValueDictionary

from kerneldbg.check.boxes import GLIMPSES
from kerneldbg.check.inputs.sets import Inputs
from kerneldbg.check.result import Result
from kerneldbg.formats.logs.reader import Log
from kerneldbg.formats.onnx.levels import Levels
from kerneldbg.native.child import POLL_SECONDS
from kerneldbg.session.checks import Checks
from kerneldbg.session.halving import Search, histories, with_code
from kerneldbg.session.pool import Answer, Pool, keyed, most_processes
from kerneldbg.trace.stage import Stage
from kerneldbg.trace.trace import Trace

# A process starts a worker and sets up references of its own, which fewer checks do not repay.
GRAPHS_A_PROCESS, FORMS_A_PROCESS, CASES_A_PROCESS = 6, 24, 3
# Larger graphs keep the cores busy one at a time.
MOST_ELEMENTS = 1 << 20
# A huge log is checked in so many times its size, of which each process takes about this much.
HUGE_FACTOR, PROCESS_BYTES = 1.5, 250_000_000
FEWEST_STOLEN = 2
KILLED = Result("not_run", "two processes died while checking it, perhaps for want of memory")


@dataclass(eq=False)
class _Job:
    """A history, or the later part of one. With a `search`, only what that asks for is checked."""

    trace: Trace
    forms: list[Stage]
    search: Search | None = None
    seconds: list[float] = field(default_factory=list)

    @property
    def kernels(self) -> int:
        """If it is a model's, it runs them all at each stage, and is costly to set up."""
        return len(self.trace.includes(self.forms[-1]))

    @property
    def weight(self) -> int:
        return len(self.forms) * (1 + self.kernels)

    @property
    def worth_splitting(self) -> bool:
        """The first check includes the setting up, which whoever takes half must do again."""
        if self.search or (half := len(self.forms) // 2) < FEWEST_STOLEN:
            return False
        first, *later = self.seconds or [0]
        return half * statistics.median(later) > first if later else not self.kernels


class Dealer:
    """It gives the results to `checks`. A stage that it leaves with none is for that to check.

    With `halves` it searches each history first. Unless it `bisects`, it then deals out the rest.
    A huge log with no room for a pool is checked here in the same order, with one job's judges.
    """

    def __init__(
        self, checks: Checks, traces: Sequence[Trace], bisects: bool, halves: bool
    ) -> None:
        self._checks, self._stages, self._bisects = checks, keyed(traces), bisects
        self._keys = {stage: key for key, stage in self._stages.items()}
        self._repeats: defaultdict[Stage | None, list[Stage]] = defaultdict(list)
        for stage in self._keys:
            self._repeats[stage.same_as].append(stage)
        resources = checks.settings.resources
        most, afforded = most_processes(resources), _afforded(traces)
        if afforded is not None and not resources.insists:
            most = min(most, afforded)
        is_dealt = most > 1 or afforded is not None
        jobs = [job for each in traces if is_dealt for job in self._jobs_of(each, halves)]
        size = min(most, int(sum(_worth(e, bisects) for e in jobs)), len(jobs) if bisects else most)
        self._pool = Pool(traces, checks.settings, size) if size > 1 else None
        if self._pool:
            # Its worker would only take up memory. It starts again when it is needed.
            checks.checker.runner.close()
        elif afforded is None:
            jobs = []
        # Those that are unfinished, in the order in which they are dealt.
        self._jobs: dict[Trace, list[_Job]] = {}
        for job in jobs:
            self._jobs.setdefault(job.trace, []).append(job)
        self._held: dict[int, _Job] = {}
        self._in_hand: dict[int, tuple[_Job, Stage]] = {}
        self._first_wrong: dict[Trace, int] = {}
        self._fatal: set[Stage] = set()
        self._doubted: list[tuple[Trace, Stage]] = []
        self._inputs: WeakValueDictionary[object, Inputs] = WeakValueDictionary()

    def _jobs_of(self, trace: Trace, halves: bool) -> list[_Job]:
        forms = [e for e in with_code(trace) if e in self._keys and self._suits(trace, e)]
        if trace.case:
            return [_Job(trace, forms)] if forms else []
        jobs, dealt, checks = [], set[Stage](), self._checks
        for history in histories(trace, forms):
            search = Search(trace, history, checks.known, checks.glimpses) if halves else None
            jobs.append(_Job(trace, [each for each in history if each not in dealt], search))
            dealt.update(history)
        return sorted(jobs, key=lambda job: -job.weight)

    def _suits(self, trace: Trace, form: Stage) -> bool:
        checks = self._checks
        if not trace.complete or checks.known(form) or checks.must_hold(trace, form):
            return False
        if trace.case or isinstance(trace, Log):
            return True
        reference = trace.reference(form)
        if isinstance(trace, Levels) or not (reference.graph and reference.program):
            return False
        return sum(each.size for each in reference.program.tensors) <= MOST_ELEMENTS

    def is_at_work_on(self, trace: Trace) -> bool:
        return trace in self._jobs

    def close(self) -> None:
        self._jobs.clear()
        if self._pool:
            self._pool.close()

    def step(self, on_stage: Callable[[Trace, Stage], None]) -> None:
        if self._pool:
            self._deal(self._pool, on_stage)
        else:
            self._check_here(on_stage)
        if not self._jobs:
            self.close()

    def _deal(self, pool: Pool, on_stage: Callable[[Trace, Stage], None]) -> None:
        """Gives each idle process a stage, and waits a moment for answers."""
        for process in pool.alive:
            if process not in self._in_hand and (work := self._next_for(process)):
                job, form = self._in_hand[process] = work
                self._held[process] = job
                settled = [self._keys[each] for each in self._settled(job, form)]
                pool.submit(process, self._keys[form], settled, self._glances(job))
                on_stage(job.trace, form)
        for process, answer in pool.answers(POLL_SECONDS):
            if answer.died:
                self._held.pop(process, None)
            if work := self._in_hand.pop(process, None):
                self._take(*work, answer)
        if not pool.alive:
            for job in [each for jobs in self._jobs.values() for each in jobs]:
                self._finish(job)

    def _check_here(self, on_stage: Callable[[Trace, Stage], None]) -> None:
        last, checker = self._held.get(0), self._checks.checker
        if work := self._next_for(0):
            job, form = work
            self._held[0], started = job, time.monotonic()
            on_stage(job.trace, form)
            if job is not last:
                checker.forget()
            job.trace.settle(form)
            result = checker.check(job.trace, form, False, None, self._glances(job))
            self._take(job, form, Answer(result, seconds=time.monotonic() - started))
        if not self._jobs:
            checker.forget()

    def _glances(self, job: _Job) -> bool:
        return bool(self._bisects and job.search and job.search.glances)

    def _settled(self, job: _Job, form: Stage) -> list[Stage]:
        """Finding a reference takes a parse, which the process has already made."""
        forms = job.forms if job.search and not job.seconds else [form]
        return [each for one in forms for each in (one, *self._repeats[one])]

    def _next_for(self, process: int) -> tuple[_Job, Stage] | None:
        """It keeps to its job, unless another stands between the user and the first wrong stage."""
        own = self._held.pop(process, None)
        own = own if own and own in self._jobs.get(own.trace, ()) else None
        jobs = [own] if own else []
        for trace in self._jobs:
            jobs += (e for e in self._jobs[trace] if e not in self._held.values())
            if jobs:
                break
        job = next(filter(self._is_urgent, jobs), jobs[0]) if jobs else self._stolen()
        if not job:
            return None
        form = job.search.next() if job.search else job.forms[0]
        if not form:
            # It shares its forms with a history that has been searched since.
            self._searched(job)
        return (job, form) if form else None

    def _is_urgent(self, job: _Job) -> bool:
        """A model counts as urgent, since leaving it would mean setting it up again."""
        if (wrong := self._first_wrong.get(job.trace)) is None or job.search or job.kernels:
            return True
        return job.trace.position(job.forms[0]) <= wrong

    def _stolen(self) -> _Job | None:
        """The later half of the longest job."""
        long = (e for jobs in self._jobs.values() for e in jobs if e.worth_splitting)
        if not (job := max(long, key=lambda each: each.weight, default=None)):
            return None
        kept = (len(job.forms) + 1) // 2
        job.forms, stolen = job.forms[:kept], _Job(job.trace, job.forms[kept:])
        self._jobs[job.trace].append(stolen)
        return stolen

    def _take(self, job: _Job, form: Stage, answer: Answer) -> None:
        trace, result = job.trace, answer.result
        for note in answer.notes:
            trace.note(note)
        for key, reference in answer.references.items():
            trace.adopt(self._stages[key], self._stages[reference])
        if answer.died and form not in self._fatal:
            self._fatal.add(form)
            return
        if result and result in GLIMPSES:
            self._checks.glimpses[form] = result
            return
        result = KILLED if answer.died else result
        if result and result.status in ("differs", "crashed") and trace.lacks_constants:
            # It may start afresh, which turns on the results before it and changes those after.
            self._doubted.append((trace, form))
            result = None
        if not result:
            self._finish(job)
            return
        self._share_inputs(result)
        self._checks.take(trace, form, result, answer.seconds)
        job.seconds.append(answer.seconds)
        if result.fails:
            position = trace.position(form)
            self._first_wrong[trace] = min(position, self._first_wrong.get(trace, position))
        if not job.search:
            job.forms.remove(form)
        if not (job.search.next() if job.search else job.forms):
            self._searched(job)

    def _searched(self, job: _Job) -> None:
        """What its search did not need goes behind the searches that are still to come."""
        rest = [] if self._bisects else [e for e in job.forms if not self._checks.known(e)]
        if rest:
            self._jobs[job.trace].append(_Job(job.trace, rest))
        self._finish(job)

    def _share_inputs(self, result: Result) -> None:
        """Each witness arrives with a copy of its inputs, and a fault has many wrong stages."""
        if inputs := result.witness and result.witness.inputs:
            layout = tuple((n, e.type, e.array.shape) for n, e in inputs.arrays.items())
            inputs.arrays = self._inputs.setdefault((inputs.digest, layout), inputs).arrays

    def _finish(self, job: _Job) -> None:
        self._jobs[trace := job.trace].remove(job)
        if not self._jobs[trace]:
            del self._jobs[trace]
            for form in (form for owner, form in self._doubted if owner is trace):
                self._checks.forget_after(trace, form)


def _afforded(traces: Sequence[Trace]) -> int | None:
    """How many processes a huge log has room for, besides this one."""
    sizes = [each.bytes for each in traces if isinstance(each, Log) and each.is_huge]
    return int(HUGE_FACTOR * max(sizes) / PROCESS_BYTES) - 1 if sizes else None


def _worth(job: _Job, bisects: bool) -> float:
    """As a share of the work that repays one process."""
    if job.trace.case:
        return 1 / CASES_A_PROCESS
    if isinstance(job.trace, Log):
        return len(job.forms) / FORMS_A_PROCESS
    return (min(len(job.forms), 2) if bisects else len(job.forms)) / GRAPHS_A_PROCESS
