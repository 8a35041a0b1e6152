"""The process in which native code runs."""

import ctypes
import functools
import os
import resource
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle
from typing import Any

from kerneldbg.caches import release_freed, remembering
from kerneldbg.errors import KerneldbgError, NotRunnableError
from kerneldbg.limits import STACK_BYTES
from kerneldbg.native.child import connect_to_parent
from kerneldbg.native.crew import Crew
from kerneldbg.native.jit import Linker
from kerneldbg.native.protocol import TILES, Memory, Progress, Request, Step, Timing
from kerneldbg.native.regions import Region
from kerneldbg.native.store import Store
from kerneldbg.native.workspace import Workspace

LIBRARY_BYTES = 4 << 20
# Compiling this many characters leaves enough freed memory to be worth handing back.
LONG_TEXT = 100_000

Function = Any


class Worker:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._sending = threading.Lock()
        self._linker = Linker()
        self._link = remembering(self._linker.link, lambda library: library.size, LIBRARY_BYTES)
        self._store = Store()
        self._files: dict[int, int] = {}
        self._mapped: dict[tuple[int, str], Region] = {}

    def serve(self) -> None:
        while True:
            request: Request = self._connection.recv()
            self._update_files(request)
            try:
                self._send(self._run(request))
            except KerneldbgError as error:
                self._send(error)
            except (MemoryError, OSError) as error:
                self._send(NotRunnableError(f"the worker is out of memory: {error}"))
            if len(request.text) > LONG_TEXT:
                release_freed()

    def _send(self, message: object) -> None:
        with self._sending:
            self._connection.send(message)

    def _update_files(self, request: Request) -> None:
        for key in request.new_files:
            self._files[key] = recv_handle(self._connection)
        for key in request.closed_files:
            os.close(self._files.pop(key))
        self._mapped = {key: each for key, each in self._mapped.items() if key[0] in self._files}

    def _run(self, request: Request) -> Timing:
        started = time.perf_counter()
        symbols = tuple(step.symbol for step in request.steps)
        library = self._link(request.text, symbols, request.optimised, request.quick)
        compile_seconds = time.perf_counter() - started

        tiles = (ctypes.c_int64 * (len(request.tiling) + 1))()
        if TILES in library.addresses:
            tiles = type(tiles).from_address(library.addresses[TILES])
        tiles[: len(request.tiling)] = [*request.tiling]
        self._store.budget = request.kept
        space = Workspace(request, self._store, lambda memory: self._shared(memory, request))
        functions = [_function(library.addresses[step.symbol], step) for step in request.steps]
        pool = _pool(request.threads)
        # The pool's threads have the large stacks, so one of them leads.
        if request.calls > 1:
            run = functools.partial(self._run_calls, request, functions, space)
        else:
            run = functools.partial(self._run_steps, request, functions, space, pool)
        rounds = [pool.submit(run, number == 0).result() for number in range(request.repeat)]
        best = min(rounds, key=sum)
        space.finish({step.tensor: each for step, each in zip(request.steps, best, strict=True)})
        return Timing(compile_seconds, sum(best), tuple(space.recalled), tiles[-1])

    def _shared(self, memory: Memory, request: Request) -> Region:
        assert memory.shared is not None
        key = memory.shared, memory.role
        if key not in self._mapped:
            calls = 1 if memory.role == "constant" else request.calls
            size, file = memory.size * calls, self._files[memory.shared]
            self._mapped[key] = Region(size, file, memory.role == "output", not request.sparse)
        return self._mapped[key]

    def _run_steps(
        self,
        request: Request,
        functions: list[Function],
        space: Workspace,
        pool: ThreadPoolExecutor,
        watched: bool,
    ) -> list[float]:
        """The time of each step. A round that only repeats another need not be `watched`."""

        def job(number: int, step: Step) -> Callable[[], None]:
            def report(box: int) -> None:
                self._send(Progress(number, box))

            threads = min(len(step.boxes), step.threads or request.threads, request.threads)
            pointers = [space.pointers(step, thread) for thread in range(max(threads, 1))]
            if threads > 1:
                address = ctypes.cast(functions[number], ctypes.c_void_p).value or 0
                return crew.job(address, pointers, step.boxes, report if step.reported else None)

            def alone() -> None:
                for box, bounds in enumerate(step.boxes):
                    functions[number](*pointers[0], *bounds)
                    if step.reported:
                        report(box)

            return alone

        shared = (len(e.pointers) + len(e.boxes[0]) for e in request.steps if len(e.boxes) > 1)
        seconds = []
        with closing(Crew(self._linker, pool, max(shared, default=0))) as crew:
            for number, step in enumerate(request.steps):
                if watched:
                    space.before(number)
                if kept := space.recalled.get(step.tensor):
                    seconds.append(kept.seconds)
                else:
                    run = job(number, step)
                    started = time.perf_counter()
                    run()
                    seconds.append(time.perf_counter() - started)
                if watched:
                    space.after(number)
        return seconds

    def _run_calls(
        self, request: Request, functions: list[Function], space: Workspace, watched: bool
    ) -> list[float]:
        """Calls a small kernel on each slice of its inputs, through the same guarded buffers."""
        slices = [
            (each, self._shared(each, request).address_of(each.size * request.calls))
            for each in request.memories
            if each.shared is not None and each.role != "constant"
        ]
        ins = [(space.address(each.name), address, each.size) for each, address in slices]
        outs = [at for at, (each, _) in zip(ins, slices, strict=True) if each.role == "output"]
        launches = [
            [(*space.pointers(step, 0), *box) for box in step.boxes] for step in request.steps
        ]
        watched = watched and space.is_shared
        seconds = [0.0] * len(request.steps)
        for call in range(request.calls):
            # A maximum ignores a low value that it reads astray, and a minimum a high one.
            if call == 1:
                space.raise_canaries()
            for own, address, size in ins:
                ctypes.memmove(own, address + call * size, size)
            for number, boxes in enumerate(launches):
                if watched:
                    space.before(number, low=call == 0)
                started = time.perf_counter()
                for arguments in boxes:
                    functions[number](*arguments)
                seconds[number] += time.perf_counter() - started
                if watched:
                    space.after(number)
            for own, address, size in outs:
                ctypes.memmove(address + call * size, own, size)
        return seconds


@functools.cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads)


def _function(address: int, step: Step) -> Function:
    bounds = len(step.boxes[0]) if step.boxes else 0
    arguments = [ctypes.c_void_p] * len(step.pointers) + [ctypes.c_int64] * bounds
    return ctypes.CFUNCTYPE(None, *arguments)(address)


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    threading.stack_size(STACK_BYTES)
    Worker(connect_to_parent()).serve()
