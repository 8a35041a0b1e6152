"""Processes that check stages side by side, as threads cannot: a check's time goes in Python.

Each has the traces as they were read, and a checker and a worker of its own. Only `_fork` knows how
a process came by its traces: all that crosses afterwards is pickled, and names stages by `Key`.
"""

import contextlib
import gc
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from multiprocessing.connection import Connection, Pipe, wait
from typing import cast

from kerneldbg.caches import release_freed
from kerneldbg.check.result import Result
from kerneldbg.check.settings import Settings
from kerneldbg.native.runner import Resources
from kerneldbg.session.checker import Checker
from kerneldbg.session.evidence import EvidenceBudget
from kerneldbg.session.forks import fork
from kerneldbg.session.shelf import Parcel, Shelf
from kerneldbg.trace.launches import Record
from kerneldbg.trace.stage import Stage
from kerneldbg.trace.trace import Trace

MOST_PROCESSES = 8
# Of --max-memory, for each process. Its caches and its worker's can come to about this much.
LEAST_SHARE = 512 << 20
# What all the workers together keep between runs.
KEPT_BYTES = 128 << 20
# A process takes one history after another, so it seldom goes back to a judge.
JUDGES_BYTES = 2 << 20

# The numbers of a trace, of a stage among those that its file gave, and of a part, where 0 is the
# stage itself. Lowerings and branches leave them as they are.
Key = tuple[int, int, int]


@dataclass(frozen=True)
class Answer:
    """With no `result`, the process `died`, or else it leaves the stage to the caller."""

    result: Result | None = None
    references: Mapping[Key, Key] = field(default_factory=dict)
    # What the check added to the findings of the trace.
    notes: Sequence[str] = ()
    seconds: float = 0
    died: bool = False


@dataclass(frozen=True)
class _Wanted:
    """Asks for a model's record. The reply is None if that is for it to make."""

    model: Key


@dataclass(frozen=True)
class _Made:
    """It has no `record` if the model could not run."""

    model: Key
    record: Parcel | None


def keyed(traces: Sequence[Trace]) -> dict[Key, Stage]:
    return {
        (number, place, part): form
        for number, trace in enumerate(traces)
        for place, stage in enumerate(trace.given)
        for part, form in enumerate((stage, *stage.parts))
    }


def most_processes(resources: Resources) -> int:
    # A lock that another thread holds would never be released in a fork.
    if sys.platform != "linux" or threading.active_count() > 1:
        return 0
    return min(resources.threads, resources.memory // LEAST_SHARE, MOST_PROCESSES)


class Pool:
    """Its processes go by number. Each takes one stage at a time, and one that dies is gone."""

    def __init__(self, traces: Sequence[Trace], settings: Settings, size: int) -> None:
        own = settings.resources
        share = _Share(max(own.threads // size, 1), own.timeout, own.memory, sharers=size)
        settings, self._shelf = replace(settings, resources=share), Shelf()
        self._processes: dict[int, tuple[int, Connection]] = {}
        self._records: dict[Key, Parcel | None] = {}
        # For the record of a model, the process that is making it, and those that wait for it.
        self._makers: dict[Key, int] = {}
        self._wanting: dict[Key, list[int]] = {}
        serve = partial(_serve, traces, settings, self._shelf)
        for number in range(size):
            with contextlib.suppress(OSError):
                self._processes[number] = _fork(serve)

    @property
    def alive(self) -> list[int]:
        return [*self._processes]

    def submit(
        self, process: int, form: Key, settled: Sequence[Key] = (), glance: bool = False
    ) -> None:
        """The answer gives the references of `form` and of `settled`."""
        self._send(process, (form, settled, glance))

    def _send(self, process: int, message: object) -> None:
        # `answers` tells of a process that has died.
        with contextlib.suppress(OSError):
            self._processes[process][1].send(message)

    def answers(self, seconds: float) -> Iterator[tuple[int, Answer]]:
        """Those that have come, or else the first to come within that time."""
        ready = wait([each for _, each in self._processes.values()], seconds)
        for number, (_, connection) in [*self._processes.items()]:
            if connection in ready:
                try:
                    answer = connection.recv()
                except (EOFError, OSError):
                    self._stop(number)
                    answer = Answer(died=True)
                if isinstance(answer, _Wanted):
                    self._wanting.setdefault(answer.model, []).append(number)
                elif isinstance(answer, _Made):
                    self._records[answer.model] = answer.record
                    self._makers.pop(answer.model)
                self._pass_records()
                if isinstance(answer, Answer):
                    yield number, answer

    def _pass_records(self) -> None:
        """One process runs a model for what it passes to its kernels, while the others wait."""
        for model, waiting in self._wanting.items():
            while waiting and self._makers.get(model) not in self._processes:
                if (process := waiting.pop()) in self._processes:
                    self._send(process, record := self._records.get(model))
                    if not record:
                        self._makers[model] = process

    def _stop(self, number: int) -> None:
        process, connection = self._processes.pop(number)
        os.kill(process, signal.SIGKILL)
        os.waitpid(process, 0)
        connection.close()

    def close(self) -> None:
        """Cancels the checks in hand."""
        for number in self.alive:
            self._stop(number)
        self._shelf.close()


class _OverShareError(Exception):
    """It is no KerneldbgError, so that no check takes it for a stage's status."""


@dataclass(frozen=True)
class _Share(Resources):
    """What one process may use. The user's limit still decides what cannot run at all."""

    sharers: int = 1

    @property
    def kept(self) -> int:
        return KEPT_BYTES // self.sharers

    def admit(self, size: int) -> None:
        super().admit(size)
        if size > self.memory // self.sharers:
            raise _OverShareError


def _fork(serve: Callable[[Connection], None]) -> tuple[int, Connection]:
    ours, theirs = Pipe()

    def live() -> None:
        ours.close()
        serve(theirs)

    with theirs:
        return fork(live), ours


def _serve(
    traces: Sequence[Trace], settings: Settings, shelf: Shelf, connection: Connection
) -> None:
    from threadpoolctl import threadpool_limits

    # Ctrl-C is for the parent alone.
    signal.pthread_sigmask(signal.SIG_SETMASK, [signal.SIGINT])
    threadpool_limits(settings.resources.threads)
    server = _Server(traces, settings, shelf, connection)
    while True:
        connection.send(server.answer(*connection.recv()))


class _Server:
    def __init__(
        self, traces: Sequence[Trace], settings: Settings, shelf: Shelf, connection: Connection
    ) -> None:
        self._shelf = shelf
        self._traces, self._stages, self._connection = traces, keyed(traces), connection
        self._keys = {stage: key for key, stage in self._stages.items()}
        self._checker, self._evidence = Checker(settings, JUDGES_BYTES), EvidenceBudget()
        self._checker.launches.once = self._once
        self._checker.runner.start()

    def _once(self, model: Stage, make: Callable[[], Record]) -> Record:
        self._connection.send(_Wanted(key := self._keys[model]))
        if not (parcel := self._connection.recv()):
            try:
                parcel = self._shelf.put(make())
            finally:
                self._connection.send(_Made(key, parcel))
        self._drop_model()
        return cast(Record, self._shelf.get(parcel))

    def _drop_model(self) -> None:
        """It goes on to the kernels, and a model's values beside its record would be the peak."""
        self._checker.make_room()
        gc.collect()
        release_freed()

    def answer(self, key: Key, settled: Sequence[Key], glance: bool) -> Answer:
        trace, stage = self._traces[key[0]], self._stages[key]
        noted, started = len(trace.findings), time.monotonic()
        try:
            trace.settle(stage)
            result = self._checker.check(trace, stage, False, None, glance)
            references = {}
            for each in (key, *settled):
                trace.settle(self._stages[each])
                if reference := self._keys.get(trace.reference(self._stages[each])):
                    references[each] = reference
        except Exception:
            # The caller meets the same fault for itself, and reports it, or has more memory.
            return Answer(notes=trace.findings[noted:])
        if stage.function:
            result = self._evidence.lightened(result)
        return Answer(result, references, trace.findings[noted:], time.monotonic() - started)
