"""The memory of one run: where each buffer lies, and the watch that is kept on it."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable

from kerneldbg.errors import CrashError
from kerneldbg.native.protocol import POISON, Memory, Request, Step
from kerneldbg.native.regions import CANARY, HIGH_CANARY, LOW_CANARY, Region
from kerneldbg.native.store import Kept, Store

# Beyond this a new temporary starts as zeros, which come free, unless its code is under suspicion.
POISONED_BYTES = 16 << 20


class Workspace:
    """A buffer that shares its region is guarded and poisoned as if the region were new to it."""

    def __init__(self, request: Request, store: Store, mapped: Callable[[Memory], Region]) -> None:
        """`mapped` gives the region of an input's or an output's file."""
        self._request, self._store = request, store
        self._memories = {each.name: each for each in request.memories}
        self.recalled = {
            each.name: kept
            for each in request.memories
            if each.shared is None and each.fingerprint and (kept := store.recall(each.fingerprint))
        }
        # By host: one region, or one for each thread.
        self._regions = {name: [kept.region] for name, kept in self.recalled.items()}
        self._for_store: list[tuple[Memory, Region]] = []
        self._untouched: set[Region] = set()
        self._allocate(mapped)

        sharers = Counter(each.host for each in request.memories)
        self._residents = [each for each in request.memories if sharers[each.host] == 1]
        self._arrivals: defaultdict[int, list[Memory]] = defaultdict(list)
        self._departures: defaultdict[int, list[Memory]] = defaultdict(list)
        for each in request.memories:
            if sharers[each.host] > 1:
                self._arrivals[each.life[0]].append(each)
                self._departures[each.life[-1]].append(each)
        # Whether any buffers take turns, and so need `before` and `after`.
        self.is_shared = bool(self._arrivals)
        self._move_in(self._residents)

    def _allocate(self, mapped: Callable[[Memory], Region]) -> None:
        request = self._request
        wanted: list[Memory] = []
        for memory in request.memories:
            if memory.host != memory.name or memory.name in self.recalled:
                continue
            if memory.role == "local":
                wanted += [memory] * request.threads
            elif self._is_file(memory):
                self._regions[memory.name] = [mapped(memory)]
            elif self._is_sparse(memory):
                self._regions[memory.name] = [Region(memory.size, dense=False)]
            else:
                wanted.append(memory)
        in_use = sum(kept.region.size for kept in self.recalled.values())
        stale = self._store.recycle([memory.size for memory in wanted], in_use)
        for memory, old in zip(wanted, stale, strict=True):
            region = old or Region(memory.size)
            self._regions.setdefault(memory.name, []).append(region)
            self._for_store.append((memory, region))
            if not old:
                self._untouched.add(region)

    def _is_file(self, memory: Memory) -> bool:
        return memory.role == "constant" or (memory.shared is not None and self._request.calls == 1)

    def _is_sparse(self, memory: Memory) -> bool:
        """Whether a partial run touches so little of it that new pages are cheapest."""
        return self._request.sparse and memory.size > POISONED_BYTES

    def address(self, name: str, thread: int = 0) -> int:
        memory = self._memories[name]
        region = self._regions[memory.host][thread if memory.role == "local" else 0]
        return region.address_of(memory.size)

    def pointers(self, step: Step, thread: int) -> list[int]:
        return [self.address(name, thread) + offset for name, offset in step.pointers]

    def before(self, step: int, low: bool = True) -> None:
        self._move_in(self._arrivals[step], LOW_CANARY if low else HIGH_CANARY)

    def after(self, step: int) -> None:
        self._move_out(self._departures[step])

    def raise_canaries(self) -> None:
        for memory in self._residents:
            for region in self._regions[memory.host]:
                if memory.role != "output" and not region.overrun():
                    region.arm(HIGH_CANARY)

    def finish(self, seconds: dict[str, float]) -> None:
        """Hands the regions to the store, with the time that each tensor took."""
        self._move_out(self._residents)
        computed = [Kept(r, m.fingerprint, seconds.get(m.name, 0)) for m, r in self._for_store]
        self._store.keep([*computed, *self.recalled.values()])

    def _move_in(self, memories: Iterable[Memory], canary: int = LOW_CANARY) -> None:
        for memory in memories:
            for region in self._regions[memory.host]:
                if not (self._is_file(memory) or memory.name in self.recalled):
                    region.narrow(memory.size)
                    self._wipe(memory, region)
                # With one canary, a copy from beside an input to beside an output would not show.
                region.arm(CANARY if memory.role == "output" else canary)

    def _wipe(self, memory: Memory, region: Region) -> None:
        """What was there before could pass for an element that this run never writes."""
        zeros_serve = self._request.optimised and memory.size > POISONED_BYTES
        if self._is_sparse(memory):
            region.discard()
        elif not (zeros_serve and region in self._untouched):
            region.fill(POISON)
        self._untouched.discard(region)

    def _move_out(self, memories: Iterable[Memory]) -> None:
        for memory in memories:
            for region in self._regions[memory.host]:
                if side := region.overrun():
                    raise CrashError(f"it wrote {side} of {memory.name}")
                region.narrow(region.size)
