"""A checker for each core, for traces that are too small to keep the cores busy one at a time."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from kerneldbg.check.settings import Settings
from kerneldbg.errors import CancelledError
from kerneldbg.session.checker import Checker
from kerneldbg.trace.trace import Trace

# Lowering holds the interpreter's lock, so further threads would only wait for it.
MOST_CHECKERS = 8


class CheckerPool:
    """Threads and workers start on first use. Setting `cancel` stops them all."""

    def __init__(self, settings: Settings, cancel: threading.Event) -> None:
        self.size = min(settings.resources.threads, MOST_CHECKERS)
        self._settings = replace(settings, resources=replace(settings.resources, threads=1))
        self._cancel = cancel
        self._checkers: dict[int, Checker] = {}
        self._threads = ThreadPoolExecutor(self.size)

    def map(
        self, work: Callable[[Checker, Trace], None], traces: Iterable[Trace]
    ) -> Iterator[Trace]:
        """Yields each trace, in order, once its work is done."""

        def serve(trace: Trace) -> Trace:
            if self._cancel.is_set():
                raise CancelledError("cancelled")
            if (thread := threading.get_ident()) not in self._checkers:
                self._checkers[thread] = Checker(self._settings)
                self._checkers[thread].runner.cancel = self._cancel
            work(self._checkers[thread], trace)
            return trace

        return self._threads.map(serve, traces)

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        for checker in list(self._checkers.values()):
            checker.close()
