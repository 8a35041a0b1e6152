"""Checks small graphs on every core. Their time goes in Python, which threads cannot share.

A fork has the traces as they were read, and sends back only the stages that match. Any other is
checked again here, so what a user is told never depends on which process came to a stage first.
"""

import contextlib
import mmap
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from multiprocessing.connection import Connection

from kerneldbg.check.result import Result
from kerneldbg.check.settings import Settings
from kerneldbg.session.checker import Checker
from kerneldbg.trace.stage import Stage
from kerneldbg.trace.trace import Trace

# A fork starts a worker and a reference of its own, which fewer stages than this do not repay.
STAGES_A_PROCESS, MOST_PROCESSES = 6, 8
# Larger graphs keep the cores busy one at a time, and two at once could outgrow --max-memory.
MOST_ELEMENTS = 1 << 20

Job = tuple[Trace, Stage]


def check_together(
    traces: Sequence[Trace], settings: Settings, check: Callable[[Trace, Stage], object]
) -> dict[Stage, Result]:
    """Calls `check` on this process's share of their stages, and gives the forks' results."""
    jobs = [(t, each) for t in traces if t.complete for each in t.given if _stands_alone(t, each)]
    count = min(settings.resources.threads, len(jobs) // STAGES_A_PROCESS, MOST_PROCESSES)
    # A lock that another thread holds would never be released in a fork.
    if count < 2 or sys.platform != "linux" or threading.active_count() > 1:
        return {}
    taken, context = mmap.mmap(-1, len(jobs)), multiprocessing.get_context("fork")
    results: dict[Stage, Result] = {}
    with contextlib.ExitStack() as stack:
        connections = []
        for number in range(1, count):
            # Neighbours share a reference, so each process takes a stretch of them.
            last = len(jobs) * number // (count - 1) - 1
            order = [(last - step) % len(jobs) for step in range(len(jobs))]
            ours, theirs = context.Pipe(duplex=False)
            fork = context.Process(
                target=_serve, args=(jobs, _claimed(order, taken), settings, theirs)
            )
            with theirs, contextlib.suppress(OSError):
                fork.start()
                stack.callback(fork.join)
                stack.callback(fork.kill)
            connections.append(stack.enter_context(ours))
        for number in _claimed(range(len(jobs)), taken):
            check(*jobs[number])
        for connection in connections:
            with contextlib.suppress(EOFError, OSError):
                results |= {jobs[number][1]: result for number, result in connection.recv()}
    return results


def _stands_alone(trace: Trace, stage: Stage) -> bool:
    """A stage of a log does not, since its reference may turn on the results before it."""
    if (stage.function and not trace.is_module) or stage.parts or stage.same_as or trace.case:
        return False
    reference = trace.reference(stage)
    if not (reference.graph and reference.program):
        return False
    return sum(each.size for each in reference.program.tensors) <= MOST_ELEMENTS


def _claimed(order: Iterable[int], taken: mmap.mmap) -> Iterator[int]:
    """Two processes may claim one at the same instant, which only repeats its check."""
    for number in order:
        if not taken[number]:
            taken[number] = 1
            yield number


def _serve(
    jobs: Sequence[Job], numbers: Iterable[int], settings: Settings, connection: Connection
) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_die_with_parent, daemon=True).start()
    sound = []
    with contextlib.closing(Checker(settings)) as checker:
        for number in numbers:
            trace, stage = jobs[number]
            noted = len(trace.findings)
            # The parent meets any fault for itself, and reports it.
            with contextlib.suppress(Exception):
                result = checker.check(trace, stage)
                if result.status in ("match", "reference") and len(trace.findings) == noted:
                    sound.append((number, result))
    with contextlib.suppress(BrokenPipeError):
        connection.send(sound)


def _die_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(0)
