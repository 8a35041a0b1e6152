"""The events behind one element. A long run is repeated, to log one window of it at a time."""

import bisect
import heapq
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kerneldbg.errors import CancelledError, InvalidError, NotRunnableError
from kerneldbg.evaluate.arrays import poison
from kerneldbg.instrument.coverage import LONGEST_TEXT
from kerneldbg.instrument.launching import paced
from kerneldbg.instrument.tracing.launcher import FINISHED, WINDOW, traced
from kerneldbg.instrument.tracing.sites import CONSTANTS, Site
from kerneldbg.ir.buffer import Buffer
from kerneldbg.ir.module import Module
from kerneldbg.native.protocol import Box, Tiling
from kerneldbg.native.runner import Runner
from kerneldbg.native.shared import Array, SharedArray
from kerneldbg.native.tasks import Plan

# An address in a buffer or a global is its number, from 1, above this many bits of offset.
# So it is the same in every run, and above any address of the heap or the stack.
OFFSET_BITS = 56
# It only sizes the time limit.
EVENT_SECONDS = 1e-9


@dataclass(frozen=True)
class Limits:
    # Of the whole run. A matmul of 256 cubed has about 10^8.
    events: int = CONSTANTS - 1
    # That are logged at once, at 32 bytes each.
    window: int = 1 << 22
    # That a tree is made of.
    kept: int = 100_000
    # After which the run is not repeated for another window.
    seconds: float = 30


class Event(NamedTuple):
    site: Site
    sources: tuple[int, ...]
    bits: int
    address: int


class Run:
    """One call of a module. `inputs` are as it stores them. Raises NotRunnableError."""

    def __init__(
        self,
        module: Module,
        inputs: Mapping[str, SharedArray],
        output: Buffer,
        boxes: Sequence[Sequence[Box]],
        runner: Runner,
        limits: Limits,
        tiling: Tiling | None = None,
    ) -> None:
        if len(module.text) > LONGEST_TEXT:
            raise NotRunnableError("its code is too long to trace")
        self.module, self.output, self._runner, self._limits = module, output, runner, limits
        self._tiling = tiling or Tiling()
        self._traced = traced(module, output, boxes, limits.window)
        self.constants = list(self._traced.sites.constants)
        self.events: dict[int, Event] = {}
        # Why some events are missing, if they are.
        self.cut = ""
        self._arrays = {**inputs, WINDOW.name: SharedArray(WINDOW.type, WINDOW.shape)}
        for each in self._traced.module.outputs:
            self._arrays[each.name] = SharedArray(each.type, each.shape, dense=False)
        self._is_long = False
        self._log(1, min(limits.window, limits.events))
        if not self._array(FINISHED):
            self._is_long = True
            self._log(1, limits.events)
        if not (past := int(self._array(FINISHED))):
            raise NotRunnableError(
                f"tracing was cut: the run computes more than {limits.events:,} numbers, "
                "or writes more than 128 MiB"
            )
        self.count = past - 1
        self.writers: Array = self._array(self._traced.writers).copy()
        self.results: Array = self._array(output).reshape(-1).copy()

    def address(self, position: int) -> int:
        """Of an element of the output."""
        start = self.module.buffers.index(self.output) + 1 << OFFSET_BITS
        return start + position * self.output.type.size

    def initial(self, buffer: Buffer, address: int) -> int:
        """The bits of an element of an input."""
        elements = self._array(buffer).reshape(-1).view(f"u{buffer.type.size}")
        return int(elements[address % (1 << OFFSET_BITS) // buffer.type.size])

    def gather(self, roots: Iterable[int]) -> None:
        """Adds these to `events` with all that they came from, the latest first."""
        deadline, room = time.monotonic() + self._limits.seconds, self._limits.kept
        wanted = sorted(-each for each in roots if each)
        while wanted:
            if (number := -heapq.heappop(wanted)) in self.events:
                continue
            if self._runner.cancel.is_set():
                raise CancelledError
            if (room := room - 1) < 0:
                self.cut = f"tracing stopped after {self._limits.kept:,} steps back"
                return
            if number not in self._logged:
                if time.monotonic() > deadline:
                    self.cut = f"tracing stopped after {self._limits.seconds:g} s"
                    return
                self._log(max(number - self._limits.window + 1, 1), number)
            event = self.events[number] = self._read(number)
            for each in event.sources:
                if 0 < each < CONSTANTS:
                    heapq.heappush(wanted, -each)

    def next_writers(self, reads: Iterable[tuple[int, int]]) -> dict[tuple[int, int], int]:
        """For each address and writer, the next store there. Only a short run is searched."""
        if self.count > self._limits.window:
            return {}
        rows = self._array(self._traced.log)[: self.count]
        is_store = np.array([each.kind in ("store", "copy") for each in self._traced.sites.sites])
        stores = np.flatnonzero(is_store[rows[:, 0].astype(np.uint32)]) if len(rows) else rows[:, 0]
        stores = stores[np.argsort(rows[stores, 3], kind="stable")]
        addresses, found = rows[stores, 3], {}
        starts = self._array(self._traced.extents)[:, 0].tolist()
        for address, writer in reads:
            region, offset = divmod(address, 1 << OFFSET_BITS)
            real = np.uint64(offset + (starts[region - 1] if region else 0))
            there = stores[addresses.searchsorted(real) : addresses.searchsorted(real, "right")]
            if len(later := there[there.searchsorted(writer) :]):
                found[address, writer] = int(later[0]) + 1
        return found

    def _read(self, number: int) -> Event:
        head, tail, bits, address = self._rows[number - self._logged.start].tolist()
        (a, index), (c, b) = divmod(head, 1 << 32), divmod(tail, 1 << 32)
        site, sources = self._traced.sites.sites[index], [a, b, c]
        if site.kind == "reduce":
            sources[1:] = range(b - site.instruction.operands[-1].type.lanes + 1, b + 1)
        # The shadow of a poison lane is any number at all.
        known = (
            n if 0 < n < number or 0 <= n - CONSTANTS < len(self.constants) else 0 for n in sources
        )
        bits = self._placed(bits) if site.kind == "copy" else bits
        return Event(site, tuple(known), bits, self._placed(address))

    def _placed(self, address: int) -> int:
        at = bisect.bisect(self._extents, (address + 1,)) - 1
        start, size, region = self._extents[at]
        return (region << OFFSET_BITS) + address - start if 0 <= address - start < size else address

    def _array(self, buffer: Buffer) -> Array:
        return self._arrays[buffer.name].array[0, ...]

    def _log(self, first: int, last: int) -> None:
        self._array(WINDOW)[:] = first, self._limits.window, last
        for each in self.module.outputs:
            poison(self._arrays[each.name].array)
        module = paced(self._traced.module, last * EVENT_SECONDS, self._is_long)
        try:
            # A partial plan maps only the pages that it touches, and most of the log stays empty.
            plan = Plan([[()]], module.seconds, partial=True, tiling=self._tiling)
            self._runner.run(module, self._arrays, plan, optimised=not module.quick)
        except InvalidError as error:
            raise NotRunnableError(f"it cannot be traced: {error}") from None
        self._logged = range(first, min(first + self._limits.window, last + 1))
        self._rows = self._array(self._traced.log)
        extents = enumerate(self._array(self._traced.extents).tolist(), 1)
        self._extents = sorted((start, size, region) for region, (start, size) in extents)
