"""Runs modules in a worker, and starts another whenever one dies."""

import os
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from multiprocessing.reduction import send_handle

from kerneldbg import limits
from kerneldbg.errors import InvalidError, NotRunnableError
from kerneldbg.ir.module import Hosted, Launch, Module
from kerneldbg.native import tasks
from kerneldbg.native.child import Child, timed_out, with_second_try
from kerneldbg.native.fingerprints import fingerprints
from kerneldbg.native.host import Host
from kerneldbg.native.protocol import Box, Memory, Progress, Request, Step, Timing
from kerneldbg.native.shared import SharedArray, allow_many_arrays, shared_constant
from kerneldbg.native.sharing import Sharing
from kerneldbg.native.store import BUDGET_BYTES, MOST_REGIONS

BASE_SECONDS = 20
# How many times its estimate a run may take before it counts as hung.
PATIENCE = 100

# Told of each finished box, with the share of the run that is done.
Watcher = Callable[[Launch, Box, float], None]


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclass(frozen=True)
class Resources:
    threads: int = field(default_factory=available_cores)
    timeout: float | None = None
    memory: int = limits.MEMORY_BYTES
    # Whether the user asked for that many threads, whatever memory they take.
    insists: bool = False

    @property
    def kept(self) -> int:
        """The bytes that its worker may keep between runs."""
        return BUDGET_BYTES

    def admit(self, size: int) -> None:
        if size > self.memory:
            raise NotRunnableError(
                f"its tensors take {size / 2**30:,.1f} GiB, over the limit of "
                f"{self.memory / 2**30:.3g} GiB (--max-memory)"
            )

    def admit_run(self, module: Module) -> int:
        """Counts, and returns, the bytes that it has at once."""
        self.admit(size := Sharing.of(module).bytes(self.threads))
        return size


class Runner:
    """Serves one thread at a time. Setting `cancel` stops the run in hand."""

    def __init__(self, resources: Resources | None = None) -> None:
        self.resources = resources or Resources()
        self.cancel = threading.Event()
        allow_many_arrays()
        self._child: Child | None = None
        self._sent: dict[int, weakref.ref[SharedArray]] = {}
        self._hosts: dict[str, Host] = {}

    def host(self, module: str) -> Host:
        return self._hosts.setdefault(module, Host(module, self.cancel, self.resources.timeout))

    def start(self) -> Child:
        if not (self._child and self._child.alive):
            self._stop()
            self._child = Child("kerneldbg.native.worker")
        return self._child

    def close(self) -> None:
        self._stop()
        for host in [*self._hosts.values()]:
            host.close()

    def _stop(self) -> None:
        if self._child:
            self._child.close()
        self._child, self._sent = None, {}

    @with_second_try
    def run(
        self,
        module: Module,
        arrays: Mapping[str, SharedArray],
        plan: tasks.Plan | None = None,
        *,
        optimised: bool = False,
        repeat: int = 1,
        reuse: bool = False,
        watcher: Watcher | None = None,
    ) -> Timing:
        """Fills the outputs among `arrays`. `optimised` applies LLVM's O3 first.

        `reuse` shares intermediates with other such runs, and promises that no input ever changes.
        """
        if isinstance(module, Hosted):
            return self.host(module.host).run(module, arrays, repeat)
        room = min(self.resources.memory - self.resources.admit_run(module), self.resources.kept)
        plan = plan or tasks.whole(module, self.resources.threads)
        child = self.start()
        calls = max((array.calls for array in arrays.values()), default=1)
        constants = {e.name: shared_constant(e.constant) for e in module.buffers if e.constant}
        arrays = {**arrays, **constants}
        new, closed = self._file_changes(arrays.values())
        keys = {name: array.key for name, array in arrays.items()}
        prints = {}
        if reuse and len(module.launches) > 1 and not plan.partial and calls == repeat == 1:
            inputs = {each.name: keys[each.name] for each in module.inputs}
            inputs |= {name: keys[name] for name in constants}
            prints = fingerprints(module, optimised, plan.boxes, inputs)
        request = Request(
            module.text,
            optimised,
            memories=list(_memories(module, keys, prints, room, calls)),
            steps=list(_steps(module, plan, reported=bool(watcher) and not plan.partial)),
            threads=1 if plan.partial else self.resources.threads,
            calls=calls,
            repeat=repeat,
            sparse=plan.partial,
            new_files=list(new),
            closed_files=closed,
            quick=module.quick,
            tiling=plan.tiling,
            kept=self.resources.kept,
        )
        limit = self.resources.timeout or BASE_SECONDS + PATIENCE * plan.seconds * calls * repeat
        try:
            child.connection.send(request)
            for array in new.values():
                send_handle(child.connection, array.file, 0)
            return self._await(child, module, plan, time.monotonic() + limit, watcher)
        except (InvalidError, NotRunnableError):
            raise
        except BaseException as error:
            failure = child.death() if isinstance(error, ConnectionError) else error
            self.close()
            if isinstance(error, TimeoutError):
                raise timed_out(limit) from None
            raise failure from None

    def _file_changes(
        self, arrays: Iterable[SharedArray]
    ) -> tuple[dict[int, SharedArray], list[int]]:
        """The arrays that the worker lacks, and the keys of those that it may now close."""
        new = {array.key: array for array in arrays if array.key not in self._sent}
        closed = [key for key, array in self._sent.items() if array() is None]
        for key in closed:
            del self._sent[key]
        self._sent |= {key: weakref.ref(array) for key, array in new.items()}
        return new, closed

    def _await(
        self,
        child: Child,
        module: Module,
        plan: tasks.Plan,
        deadline: float,
        watcher: Watcher | None,
    ) -> Timing:
        done = 0.0
        while isinstance(message := child.receive(deadline, self.cancel), Progress):
            assert watcher
            launch, boxes = module.launches[message.step], plan.boxes[message.step]
            done += launch.seconds / len(boxes) / (module.seconds or 1)
            watcher(launch, boxes[message.box], min(done, 1))
        assert isinstance(message, Timing)
        return message


def _memories(
    module: Module, keys: Mapping[str, int], prints: Mapping[str, bytes], room: int, calls: int
) -> Iterator[Memory]:
    """A temporary that is to be kept cannot share, so only those are kept that fit in `room`."""
    kept: dict[str, bytes] = {}
    for each in module.buffers:
        fits = each.bytes <= room and len(kept) < MOST_REGIONS
        if each.role == "temporary" and each.name in prints and fits:
            kept[each.name] = prints[each.name]
            room -= each.bytes
    sharing = Sharing.of(module, apart=kept, calls=calls)
    for each in module.buffers:
        name = each.name
        host, life = sharing.hosts[name], sharing.lives.get(name, range(0))
        yield Memory(name, each.role, each.bytes, host, life, keys.get(name), kept.get(name))


def _steps(module: Module, plan: tasks.Plan, reported: bool) -> Iterator[Step]:
    for launch, boxes in zip(module.launches, plan.boxes, strict=True):
        pointers = [module.place(name) for name in launch.buffers]
        yield Step(launch.symbol, launch.tensor, pointers, boxes, reported, launch.threads)
