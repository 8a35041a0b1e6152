"""The process in which native code runs."""

import ctypes
import math
import os
import resource
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle

from kerneldbg.caches import release_freed, remembering
from kerneldbg.errors import CrashError, KerneldbgError, NotRunnableError
from kerneldbg.limits import STACK_BYTES
from kerneldbg.native.child import connect_to_parent
from kerneldbg.native.jit import Linker
from kerneldbg.native.protocol import POISON, Memory, Progress, Request, Step, Timing
from kerneldbg.native.regions import CANARY, HIGH_CANARY, LOW_CANARY, Region
from kerneldbg.native.store import Kept, Store

# Beyond this a new temporary starts as zeros, which come free, unless its code is under suspicion.
POISONED_BYTES = 16 << 20
LIBRARY_BYTES = 4 << 20
# Compiling this many characters leaves enough freed memory to be worth handing back.
LONG_TEXT = 100_000

Regions = dict[str, Region]


class Worker:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._sending = threading.Lock()
        self._link = remembering(Linker().link, lambda library: library.size, LIBRARY_BYTES)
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

        recalled = {
            memory.name: kept
            for memory in request.memories
            if memory.shared is None
            and memory.fingerprint
            and (kept := self._store.recall(memory.fingerprint))
        }
        threads, spare = self._allocate(request, recalled)
        watched = {region: name for regions in threads for name, region in regions.items()}
        # With one canary for all, a copy from beside an input to beside an output would not show.
        outputs = {memory.name for memory in request.memories if memory.role == "output"}
        for region, name in watched.items():
            region.arm(CANARY if name in outputs else LOW_CANARY)
        functions = [_function(library.addresses[step.symbol], step) for step in request.steps]

        seconds = {name: kept.seconds for name, kept in recalled.items()}
        best = math.inf
        with ThreadPoolExecutor(request.threads) as pool:
            for _ in range(request.repeat):
                started = time.perf_counter()
                if request.calls > 1:
                    pool.submit(self._run_calls, request, functions, threads[0]).result()
                else:
                    seconds |= {
                        step.tensor: self._run_step(pool, number, step, functions[number], threads)
                        for number, step in enumerate(request.steps)
                        if step.tensor not in recalled
                    }
                best = min(best, time.perf_counter() - started)
        for region, name in watched.items():
            if side := region.overrun():
                raise CrashError(f"it wrote {side} of {name}")
        computed = [Kept(region, m.fingerprint, seconds.get(m.name, 0)) for m, region in spare]
        self._store.keep([*computed, *recalled.values()])
        saved = sum(kept.seconds for kept in recalled.values())
        return Timing(compile_seconds, best + saved, tuple(recalled))

    def _allocate(
        self, request: Request, recalled: dict[str, Kept]
    ) -> tuple[list[Regions], list[tuple[Memory, Region]]]:
        """Each thread's regions, and those of them that are to go to the store afterwards."""
        common = {name: kept.region for name, kept in recalled.items()}
        own: list[Regions] = [{} for _ in range(request.threads)]
        wanted: list[tuple[Memory, Regions]] = []
        for memory in request.memories:
            if memory.role == "local":
                wanted += [(memory, regions) for regions in own]
            elif memory.shared is not None and request.calls == 1:
                common[memory.name] = self._shared(memory, request)
            elif request.sparse and memory.size > POISONED_BYTES:
                # A partial run touches so little of it that a new one is cheapest.
                common[memory.name] = Region(memory.size, dense=False)
            elif memory.name not in recalled:
                wanted.append((memory, common))
        in_use = sum(kept.region.size for kept in recalled.values())
        stale = self._store.recycle([memory.size for memory, _ in wanted], in_use)
        suspect = not (request.optimised or request.sparse)
        for (memory, regions), old in zip(wanted, stale, strict=True):
            regions[memory.name] = old or Region(memory.size)
            # What an earlier run left could pass for an element that this one never writes.
            if old or suspect or memory.size <= POISONED_BYTES:
                regions[memory.name].fill(POISON)
        return [common | regions for regions in own], [(m, each[m.name]) for m, each in wanted]

    def _shared(self, memory: Memory, request: Request) -> Region:
        assert memory.shared is not None
        key = memory.shared, memory.role
        if key not in self._mapped:
            size, file = memory.size * request.calls, self._files[memory.shared]
            self._mapped[key] = Region(size, file, memory.role == "output", not request.sparse)
        return self._mapped[key]

    def _run_step(
        self,
        pool: ThreadPoolExecutor,
        number: int,
        step: Step,
        function: Callable[..., None],
        threads: list[Regions],
    ) -> float:
        started = time.perf_counter()
        # Iterating over a range is atomic, so the threads can share it as their queue.
        queue = iter(range(len(step.boxes)))

        def drain(regions: Regions) -> None:
            addresses = _addresses(step, regions)
            for box in queue:
                function(*addresses, *step.boxes[box])
                if step.reported:
                    self._send(Progress(number, box))

        list(pool.map(drain, threads[: min(len(step.boxes), step.threads or len(threads))]))
        return time.perf_counter() - started

    def _run_calls(
        self, request: Request, functions: list[Callable[..., None]], regions: Regions
    ) -> None:
        """Calls a small kernel on each slice of its inputs, through the same guarded buffers."""
        slices = [
            (memory, self._shared(memory, request).address, regions[memory.name])
            for memory in request.memories
            if memory.shared is not None
        ]
        for call in range(request.calls):
            # A maximum ignores a low value that it reads astray, and a minimum a high one.
            for memory in request.memories if call == 1 else ():
                if memory.role != "output" and not regions[memory.name].overrun():
                    regions[memory.name].arm(HIGH_CANARY)
            for memory, address, region in slices:
                ctypes.memmove(region.address, address + call * memory.size, memory.size)
            for step, function in zip(request.steps, functions, strict=True):
                for box in step.boxes:
                    function(*_addresses(step, regions), *box)
            for memory, address, region in slices:
                if memory.role == "output":
                    ctypes.memmove(address + call * memory.size, region.address, memory.size)


def _addresses(step: Step, regions: Regions) -> list[int]:
    return [regions[name].address + offset for name, offset in step.pointers]


def _function(address: int, step: Step) -> Callable[..., None]:
    bounds = len(step.boxes[0]) if step.boxes else 0
    arguments = [ctypes.c_void_p] * len(step.pointers) + [ctypes.c_int64] * bounds
    return ctypes.CFUNCTYPE(None, *arguments)(address)


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    threading.stack_size(STACK_BYTES)
    Worker(connect_to_parent()).serve()
