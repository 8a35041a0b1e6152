"""Checks logs and small graphs on every core. Their time goes in Python, which threads can't share.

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
from dataclasses import replace
from multiprocessing.connection import Connection

from kerneldbg.check.result import Result
from kerneldbg.check.settings import Settings
from kerneldbg.formats.logs.reader import Log
from kerneldbg.ir.module import Module
from kerneldbg.ir.program import Program
from kerneldbg.session.checker import Checker
from kerneldbg.trace.stage import Stage
from kerneldbg.trace.trace import Trace

# A fork starts a worker and a reference of its own, which fewer stages than this do not repay.
STAGES_A_PROCESS, MOST_PROCESSES = 6, 8
# Larger graphs keep the cores busy one at a time, and two at once could outgrow --max-memory.
MOST_ELEMENTS = 1 << 20
# So many forms in a log count as one stage, since a fork must also find their references again.
FORMS_A_STAGE = 8
# A check holds several times a stage's tensors, and all the forks must fit in a part of the limit.
MEMORY_SHARE = 8 * MOST_PROCESSES

Job = tuple[Trace, Stage]


def check_together(
    traces: Sequence[Trace], settings: Settings, check: Callable[[Trace, Stage], object]
) -> dict[Stage, Result]:
    """Calls `check` on this process's share of their stages, and gives the forks' results."""
    jobs = [(t, each) for t in traces if t.complete for each in t.given if _stands_alone(t, each)]
    logged = [(t, each) for t in traces if _is_settled_log(t) for each in t.given]
    forms = sum(len(_forms(each)) for _, each in logged)
    worth = (len(jobs) + forms // FORMS_A_STAGE) // STAGES_A_PROCESS
    count = min(settings.resources.threads, worth, MOST_PROCESSES)
    jobs += logged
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
                for number, form, result in connection.recv():
                    results[_forms(jobs[number][1])[form]] = result
    return results


def _is_settled_log(trace: Trace) -> bool:
    """Where constants are left out, a stage's reference turns on the results before it."""
    return isinstance(trace, Log) and trace.complete and not trace.lacks_constants


def _forms(stage: Stage) -> list[Stage]:
    """Those of it and its parts that have code of their own to check."""
    return [each for each in (*stage.parts, stage) if not (each.same_as or each.host)]


def _fits(trace: Trace, stage: Stage, settings: Settings) -> bool:
    """Whether it is small enough for a fork, as is the model that must run to give it inputs."""
    launcher = trace.launcher(stage)
    codes = [each.build() for each in (stage, launcher and launcher.model) if each]
    held = [t.size * t.type.size for e in codes if isinstance(e, Program) for t in e.tensors]
    held += [buffer.bytes for e in codes if isinstance(e, Module) for buffer in e.buffers]
    return sum(held) <= settings.resources.memory // MEMORY_SHARE


def _stands_alone(trace: Trace, stage: Stage) -> bool:
    """Whether it is a small graph whose reference is already known."""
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
            for place, form in enumerate(_forms(stage)):
                # The parent meets any fault for itself, and reports it.
                with contextlib.suppress(Exception):
                    if result := _sound_result(checker, trace, form):
                        sound.append((number, place, result))
    with contextlib.suppress(BrokenPipeError):
        connection.send(sound)


def _sound_result(checker: Checker, trace: Trace, stage: Stage) -> Result | None:
    trace.settle(stage)
    is_logged = isinstance(trace, Log)
    if is_logged and not _fits(trace, stage, checker.settings):
        return None
    noted = len(trace.findings)
    result = checker.check(trace, stage)
    if result.status not in ("match", "reference") or len(trace.findings) > noted:
        return None
    # The outputs of thousands of stages are too much to keep.
    return replace(result, evidence=None) if is_logged else result


def _die_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(0)
